"""Quirks of modifiers, which apply to any rule."""

from typing import Any

from optlab.arrays.backend import Array
from optlab.arrays.bundle import Bundle
from optlab.core.modifiers import ClipNorm, SlowWeights
from optlab.core.quirks import quirk
from optlab.core.rule import Slots, Update
from optlab.ops import where


@quirk("ClipNorm.ClipEachArray")
class ClipEachArray(ClipNorm):
    """Each array's gradient is clipped by its own norm, not by the norm of all of them."""

    def gradient(self, w: Array, g: Array, objective: Any) -> Array:
        clip = super().gradient
        return Bundle(clip(w, part, objective) for part in g.parts)


@quirk("SlowWeights.LateSlowWeights")
class LateSlowWeights(SlowWeights):
    """Lookahead's slow weights are first copied at step k, so nothing changes until step 2k."""

    def finish(self, rule: Any, w: Array, g: Array, t: Array, step: Array, slots: Slots) -> Update:
        slow = where(t == self.lookahead_k, w - step, slots["slow"])
        return super().finish(rule, w, g, t, step, {"slow": slow})

    def due(self, rule: Any, t: Array) -> Array:
        return t % self.lookahead_k == 0

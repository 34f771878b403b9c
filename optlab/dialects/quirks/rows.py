"""Quirks of the operators that update an embedding table's rows."""

from typing import Any

from optlab.arrays.backend import Array
from optlab.core.modifiers import WeightDecay
from optlab.core.quirks import quirk
from optlab.core.rule import Slots, Update


@quirk("WeightDecay.FallingDecay")
class FallingDecay(WeightDecay):
    """The decay is divided by 1 + (t − 1) · lr_decay, as the rate is."""

    def finish(self, rule: Any, w: Array, g: Array, t: Array, step: Array, slots: Slots) -> Update:
        fall = 1 + (t - 1) * getattr(rule, "lr_decay", 0.0)
        return super().finish(rule, w / fall, g, t, step, slots)

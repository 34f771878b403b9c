"""Quirks of Rprop."""

import math
import numbers
from typing import Any

from optlab.arrays.backend import Array
from optlab.core.quirks import quirk
from optlab.core.rule import Slots, Update
from optlab.ops import where, zeros_like
from optlab.rules.sign import Rprop


def is_within(lr: Any, low: float = 0.0, high: float = math.inf) -> bool:
    """Whether the rate is a fixed number strictly between two limits."""
    return isinstance(lr, numbers.Real) and low < float(lr) < high


@quirk("Rprop.NeverPauses")
class NeverPauses(Rprop):
    """The rate only starts the step sizes, so the weights move even when it is 0."""

    def running(self) -> Array:
        return True


@quirk("Rprop.LateLimits")
class LateLimits(Rprop):
    """A step size is brought within its limits only when it grows or shrinks, not at the start."""

    def resize(self, delta: Array, agreement: Array) -> Array:
        return where(agreement == 0, delta, super().resize(delta, agreement))


@quirk("Rprop.LateMove")
class LateMove(Rprop):
    """Each move is made one step late, or not at all if the sign has flipped by then."""

    def init(self, w: Array) -> Slots:
        return super().init(w) | {"pending": zeros_like(w)}

    def update(
        self, w: Array, g: Array, t: Array, delta: Array, g_prev: Array, **slots: Array
    ) -> Update:
        step, new = super().update(w, g, t, delta, g_prev)
        return where(g * g_prev < 0, 0.0, slots["pending"]), new | {"pending": step}

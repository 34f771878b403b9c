"""Quirks of Adafactor and of its Big Vision form."""

import math
from typing import Any

import numpy as np

from optlab.arrays.backend import Array
from optlab.arrays.conversion import dtype_name
from optlab.arrays.rounding import rounded
from optlab.core.hyper import hyper
from optlab.core.modifiers import WeightDecay
from optlab.core.quirks import quirk
from optlab.core.rule import Slots, Update
from optlab.ops import maximum, minimum, ratio, sqrt, where, zeros_like
from optlab.rules.adafactor import Adafactor, Axes, BigVisionAdafactor, Factored


@quirk("Factored.LargestAxes")
class LargestAxes(Factored):
    """The two longest axes are factored, not the last two."""

    def matrices(self, w: Array) -> list[tuple[int, int]]:
        first, second = sorted(sorted(range(w.ndim), key=lambda i: w.shape[i])[-2:])
        return [(first, second)]


@quirk("Factored.LeadingAxes")
class LeadingAxes(Factored):
    """The first two axes are factored if they are long enough, and only otherwise the last two."""

    def matrices(self, w: Array) -> list[tuple[int, int]]:
        return [(0, 1), *super().matrices(w)]


@quirk("Factored.Unfactored")
class Unfactored(Factored):
    """Nothing is factored: every entry keeps its own average."""

    def factored(self, w: Array) -> Axes:
        return None


@quirk("Factored.Unclipped")
class Unclipped(Factored):
    """The update's root mean square is not limited."""

    def clipped(self, u: Array) -> Array:
        return u


@quirk("Factored.OffsetMemory")
class OffsetMemory(Factored):
    """The averages' memory grows with the step number less an offset."""

    decay_offset: float = hyper(0.0, "Steps before the averages' memory starts to grow.")

    def beta(self, t: Array) -> Array:
        return super().beta(maximum(t - self.decay_offset, 1.0))


@quirk("Factored.FlooredRoot")
class FlooredRoot(Factored):
    """ε is a floor under the mean of the rows and under the root that divides the gradient."""

    eps_floor: float | None = hyper(None, "The floor; by default, machine epsilon.", at_least=0)

    def root(self, slots: Slots, axes: Axes) -> Array:
        root, least = super().root(slots, axes), self.eps_floor
        if least is None:
            least = float(np.finfo(dtype_name(root)).eps)
        if axes is not None:
            level = self.level(slots["row"], axes[0])
            root = root * sqrt(ratio(level, maximum(level, least), 0.0))
        return maximum(root, least)


@quirk("Factored.CompressedAverage")
class CompressedAverage(Factored):
    """The average of an array that is not factored is rounded to float16 between steps."""

    def direction(self, g: Array, t: Array, slots: Slots) -> Update:
        u, slots = super().direction(g, t, slots)
        if "v" not in slots:
            return u, slots
        # What overflows float16 stays infinite, and that entry's update is zero from then on.
        v = slots["v"]
        return u, {"v": where(v < 65520, rounded(minimum(v, 65504.0), "float16"), math.inf)}


@quirk("Adafactor.UncappedRate")
class UncappedRate(Adafactor):
    """The rate is used as given, not capped at 1/√t."""

    def relative_step(self, lr: Array, t: Array) -> Array:
        return lr


@quirk("Adafactor.RisingRate")
class RisingRate(Adafactor):
    """The rate is multiplied by the step number, as a warm-up."""

    def relative_step(self, lr: Array, t: Array) -> Array:
        return super().relative_step(lr * t, t)


@quirk("Adafactor.AbsoluteStep")
class AbsoluteStep(Adafactor):
    """The step is not multiplied by the root mean square of the weights."""

    def scale(self, w: Array) -> Array:
        return 1.0


@quirk("Adafactor.AveragedStep")
class AveragedStep(Adafactor):
    """The step is a running average of Adafactor's steps, with the rate inside it."""

    momentum: float = hyper(
        0.9, "Decay of the average step, m.", at_least=0, at_most=1, slider=(0, 0.999, "log1m")
    )

    def init(self, w: Array) -> Slots:
        return super().init(w) | {"m": zeros_like(w)}

    def update(self, w: Array, g: Array, t: Array, **slots: Array) -> Update:
        m = slots.pop("m")
        step, slots = super().update(w, g, t, **slots)
        m = self.momentum * m + (1 - self.momentum) * step
        return m, slots | {"m": m}


@quirk("WeightDecay.DecayByStepSize")
class DecayByStepSize(WeightDecay):
    """Weight decay is multiplied by the whole step size, not by the rate alone."""

    def finish(self, rule: Any, w: Array, g: Array, t: Array, step: Array, slots: Slots) -> Update:
        if self.decay_mode in ("decoupled", "corrected"):
            w = w * ratio(rule.relative_step(rule.lr, t) * rule.scale(w), rule.lr, 0.0)
        return super().finish(rule, w, g, t, step, slots)


@quirk("BigVisionAdafactor.HalfPrecisionMomentum")
class HalfPrecisionMomentum(BigVisionAdafactor):
    """The momentum, and each update that enters it, is rounded to 16 bits."""

    momentum_dtype: str = hyper("bfloat16", "The format of m.", choices=("bfloat16", "float16"))

    def average(self, m: Array, u: Array) -> Array:
        m = super().average(m, rounded(u, self.momentum_dtype))
        # The sum is made in float32, which decides the many cases that are nearly ties.
        return rounded(rounded(m, "float32"), self.momentum_dtype)

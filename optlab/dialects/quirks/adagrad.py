"""Quirks of AdaGrad, RMSprop, FTRL and MADGRAD."""

from optlab.arrays.backend import Array
from optlab.core.hyper import hyper
from optlab.core.quirks import quirk
from optlab.core.rule import Slots, Update
from optlab.ops import ratio, sqrt, where, zeros_like
from optlab.rules.adagrad import AdaGrad, RMSprop
from optlab.rules.dual_averaging import FTRL, MADGRAD


@quirk("AdaGrad.EpsInSum")
class EpsInSum(AdaGrad):
    """ε is added under the root, not to it."""

    def denominator(self, v: Array) -> Array:
        # Where v is 0 so is g, and an ε of 0 is allowed.
        return where(v > 0, sqrt(v + self.eps), 1.0)


@quirk("AdaGrad.FallingRate")
class FallingRate(AdaGrad):
    """The rate is divided by 1 + (t − 1) · lr_decay."""

    lr_decay: float = hyper(0.0, "How fast the rate falls.", at_least=0, slider=(0, 1))

    def update(self, w: Array, g: Array, t: Array, v: Array) -> Update:
        step, slots = super().update(w, g, t, v)
        return step / (1 + (t - 1) * self.lr_decay), slots


@quirk("RMSprop.EpsInAverage")
class EpsInAverage(RMSprop):
    """ε is added under the root, not to it."""

    def denominator(self, v: Array) -> Array:
        return sqrt(v + self.eps)


@quirk("RMSprop.PrimedAverage")
class PrimedAverage(RMSprop):
    """The average of squared gradients starts above zero, which shortens the first steps."""

    initial_scale: float = hyper(1.0, "Where v starts.", at_least=0, slider=(0, 100))

    def init(self, w: Array) -> Slots:
        return super().init(w) | {"v": zeros_like(w) + self.initial_scale}


@quirk("RMSprop.CorrectedAverages")
class CorrectedAverages(RMSprop):
    """The averages are divided by 1 − αᵗ, which corrects them for starting at zero."""

    def spread(self, t: Array, slots: Slots) -> Array:
        return super().spread(t, {k: x / (1 - self.alpha**t) for k, x in slots.items()})


@quirk("RMSprop.RateInsideRoll")
class RateInsideRoll(RMSprop):
    """The rate is applied before the momentum, so a change of rate takes effect only gradually."""

    def roll(self, u: Array, m: Array) -> tuple[Array, Array]:
        _, m = super().roll(self.lr * u, m)
        return m, m


@quirk("RMSprop.NesterovRoll")
class NesterovRoll(RMSprop):
    """The momentum looks one step ahead, as Nesterov's does."""

    def roll(self, u: Array, m: Array) -> tuple[Array, Array]:
        step, m = super().roll(u, m)
        return self.momentum * step + self.lr * u, m


@quirk("FTRL.ForgottenStart")
class ForgottenStart(FTRL):
    """z starts at zero, so the first step discards part or all of the initial weights."""

    def init(self, w: Array) -> Slots:
        return super().init(w) | {"z": zeros_like(w)}


@quirk("FTRL.RateOutsideSum")
class RateOutsideSum(FTRL):
    """z sums g, not ηg, so a change of rate rescales the weights themselves."""

    def update(self, w: Array, g: Array, t: Array, z: Array, n: Array) -> Update:
        step, slots = super().update(w, g, t, self.lr * z, n)
        return step, slots | {"z": ratio(slots["z"], self.lr, z)}


@quirk("FTRL.Shrinkage")
class Shrinkage(FTRL):
    """A further L2 penalty's gradient is added to z, but not to the sum of squares."""

    shrinkage: float = hyper(0.0, "The multiple of w that is added.", at_least=0, slider=(0, 1))

    def update(self, w: Array, g: Array, t: Array, z: Array, n: Array) -> Update:
        return super().update(w, g, t, z + self.lr * self.shrinkage * w, n)


@quirk("MADGRAD.EpsInRate")
class EpsInRate(MADGRAD):
    """ε is added to every rate, even one of 0, as well as to the denominator."""

    def weight(self, t: Array) -> Array:
        return super().weight(t) + self.eps * t**0.5


@quirk("MADGRAD.InferredStart")
class InferredStart(MADGRAD):
    """The start is worked back from the current weights, so outside changes to them last."""

    def update(self, w: Array, g: Array, t: Array, s: Array, v: Array, w0: Array) -> Update:
        return super().update(w, g, t, s, v, w + self.reach(s, v))

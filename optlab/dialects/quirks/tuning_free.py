"""Quirks of Polyak's step size, Prodigy and the schedule-free rules."""

import sys

from optlab.arrays.backend import Array
from optlab.core.hyper import hyper, unchecked
from optlab.core.quirks import quirk
from optlab.core.rule import Slots, Update
from optlab.ops import dot, max, maximum, minimum, ratio, sqrt, where
from optlab.rules.schedule_free import ScheduleFreeAdamW, ScheduleFreeSGD
from optlab.rules.tuning_free import PolyakSGD, Prodigy


@quirk("PolyakSGD.ScaledGradient")
class ScaledGradient(PolyakSGD):
    """The gradient is scaled before the rate is worked out, so a smaller scale steps further."""

    scaling: float = hyper(1.0, "Multiplies the gradient.", at_least=0)

    def update(self, w: Array, g: Array, t: Array, loss: Array) -> Update:
        return super().update(w, self.scaling * g, t, loss)


@quirk("PolyakSGD.NegativeGap")
class NegativeGap(PolyakSGD):
    """A loss below f* gives a negative rate, which steps uphill."""

    def gap(self, loss: Array) -> Array:
        return loss - self.f_min


@quirk("PolyakSGD.RestsOnTinyGradient")
class RestsOnTinyGradient(PolyakSGD):
    """There is no step once ‖g‖² + ε is down to 2.2e-16."""

    def update(self, w: Array, g: Array, t: Array, loss: Array) -> Update:
        step, slots = super().update(w, g, t, loss)
        return where(dot(g, g) + self.eps <= sys.float_info.epsilon, 0.0, step), slots


@quirk("Prodigy.CorrectedRate")
class CorrectedRate(Prodigy):
    """The rate is multiplied by Adam's two corrections for starting at zero."""

    # The decoupled modifier knows nothing of this rate. `DecayByEstimate` stands in for it.
    modifiers = {}

    def update(self, w: Array, g: Array, t: Array, **slots: Array) -> Update:  # type: ignore[override]
        count = max(t)
        corrected = self.replace(lr=self.lr * sqrt(1 - self.beta2**count) / (1 - self.beta1**count))
        return super(CorrectedRate, corrected).update(w, g, t, **slots)


@quirk("Prodigy.DecayByEstimate")
class DecayByEstimate(Prodigy):
    """Weight decay is decoupled, and multiplied by the estimate d as well as by the rate."""

    weight_decay: float = hyper(0.0, "Strength of the pull to zero.", at_least=0, slider=(0, 1))
    modifiers = {}

    def update(self, w: Array, g: Array, t: Array, d: Array, **slots: Array) -> Update:  # type: ignore[override]
        step, slots = super().update(w, g, t, d=d, **slots)
        return step + self.lr * d * self.weight_decay * w, slots


@quirk("Prodigy.NewEstimateInEpsilon")
class NewEstimateInEpsilon(Prodigy):
    """ε is multiplied by the new estimate d, not by the one that the rest of the step uses."""

    def update(self, w: Array, g: Array, t: Array, d: Array, **slots: Array) -> Update:  # type: ignore[override]
        step, slots = super().update(w, g, t, d=d, **slots)
        root = sqrt(slots["v"])
        return step * ratio(root + d * self.eps, root + slots["d"] * self.eps, 1.0), slots


@quirk("Prodigy.SafeguardedWarmup")
class SafeguardedWarmup(Prodigy):
    """The sum s leaves out the rate, which holds the estimate d back during a warm-up."""

    def rate_in_s(self) -> Array:
        return 1.0


@quirk("ScheduleFreeSGD.PeakRateShare")
class PeakRateShare(ScheduleFreeSGD):
    """Each z counts in the average by the largest rate so far, the next step's included."""

    next_lr: float | None = hyper(None, "The next step's rate, if it is not lr.", at_least=0)

    def init(self, w: Array) -> Slots:
        return super().init(w) | {"peak": 0.0}

    def update(self, w: Array, g: Array, t: Array, peak: Array, **slots: Array) -> Update:  # type: ignore[override]
        peak = maximum(peak, self.lr if self.next_lr is None else self.next_lr)
        rule = unchecked(self, next_lr=peak)
        step, slots = super(PeakRateShare, rule).update(w, g, t, **slots)
        return step, slots | {"peak": peak}

    def share(self, lr: Array) -> Array:
        return super().share(self.next_lr)


@quirk("ScheduleFreeSGD.OtherSharePower")
class OtherSharePower(ScheduleFreeSGD):
    """Each z counts in the average by a power of its rate other than 2; at 0, all count alike."""

    share_power: float = hyper(2.0, "The power of the rate.", at_least=0, slider=(0, 4))

    def share(self, lr: Array) -> Array:
        return lr**self.share_power


@quirk("ScheduleFreeAdamW.DecaySparesZ")
class DecaySparesZ(ScheduleFreeAdamW):
    """Weight decay shrinks w before the step, and never reaches z."""

    def update(self, w: Array, g: Array, t: Array, **slots: Array) -> Update:  # type: ignore[override]
        pull = self.lr * self.weight_decay * w
        undecayed = self.replace(weight_decay=0.0)
        step, slots = super(DecaySparesZ, undecayed).update(w - pull, g, t, **slots)
        return pull + step, slots


@quirk("ScheduleFreeAdamW.BuiltInWarmup")
class BuiltInWarmup(ScheduleFreeAdamW):
    """The gradient's share of the step grows in a line over the first steps."""

    warmup_steps: float = hyper(1.0, "Length of the warm-up.", above=0, slider=(1, 200))

    def update(self, w: Array, g: Array, t: Array, **slots: Array) -> Update:  # type: ignore[override]
        warming = self.replace(lr=self.lr * minimum(t / self.warmup_steps, 1.0))
        return super(BuiltInWarmup, warming).update(w, g, t, **slots)

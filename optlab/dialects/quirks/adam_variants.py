"""Quirks of the rules that build on Adam."""

from optlab.arrays.backend import Array
from optlab.core.hyper import hyper
from optlab.core.quirks import quirk
from optlab.core.rule import Slots, Update
from optlab.ops import abs, maximum, where
from optlab.rules.adam_ahead import NAdam, OptimisticAdam, look_ahead
from optlab.rules.adam_scales import AdaBelief, Adamax, AMSGrad, RAdam, Yogi


@quirk("AMSGrad.MaximumOfCorrected")
class MaximumOfCorrected(AMSGrad):
    """The running maximum is of v̂, not of v, so the large early corrections stay in it."""

    def update(self, w: Array, g: Array, t: Array, m: Array, v: Array, v_max: Array) -> Update:  # type: ignore[override]
        correction = 1 - self.beta2**t
        step, slots = super().update(w, g, t, m, v, v_max * correction)
        return step, slots | {"v_max": slots["v_max"] / correction}


@quirk("Adamax.EpsilonOutsideMaximum")
class EpsilonOutsideMaximum(Adamax):
    """ε is added after the maximum, not to |g| inside it, so it does not decay with u."""

    def largest(self, g: Array, u: Array) -> Array:
        return maximum(self.beta2 * (u - self.eps), abs(g)) + self.eps


@quirk("RAdam.EpsilonAfterCorrection")
class EpsilonAfterCorrection(RAdam):
    """ε is added to √v̂, not to √v."""

    def denominator(self, t: Array, v: Array) -> Array:
        return self.root(t, v) + self.eps


@quirk("RAdam.WaitForVariance")
class WaitForVariance(RAdam):
    """Until v is trusted there is no step at all, in place of one of plain momentum."""

    def direction(self, g: Array, t: Array, m_hat: Array, v: Array) -> Array:
        return where(self.rho(t) > self.threshold, super().direction(g, t, m_hat, v), 0.0)


@quirk("AdaBelief.SeparateFloor")
class SeparateFloor(AdaBelief):
    """What each step adds to v is a second number, eps_root, not the ε of the denominator."""

    eps_root: float = hyper(1e-16, "Added to v at each step.", at_least=0, slider=(1e-16, 1, "log"))

    def floor(self) -> Array:
        return self.eps_root


@quirk("Yogi.NonzeroStart")
class NonzeroStart(Yogi):
    """v starts at 10⁻⁶, not at zero."""

    def init(self, w: Array) -> Slots:
        slots = super().init(w)
        return slots | {"v": slots["v"] + 1e-6}


@quirk("NAdam.ConstantMomentum")
class ConstantMomentum(NAdam):
    """The momentum μ is β₁ from the first step, and does not rise to it from β₁/2."""

    def mu(self, t: Array) -> Array:
        return self.beta1

    def ahead(self, g: Array, t: Array, m: Array, product: Array) -> Array:
        # The power differs from the running product once a schedule has changed β₁.
        return super().ahead(g, t, m, self.beta1**t)


@quirk("NAdam.PresentCorrection")
class PresentCorrection(NAdam):
    """The look-ahead's m is corrected for this step, by 1 − β₁ᵗ, not for the next, by 1 − β₁ᵗ⁺¹."""

    def ahead(self, g: Array, t: Array, m: Array, product: Array) -> Array:
        return look_ahead(m, g, self.mu(t), self.mu(t + 1), 1 - product, 1 - product)


@quirk("OptimisticAdam.UnscaledOptimism")
class UnscaledOptimism(OptimisticAdam):
    """The weight of the direction's change is a rate of its own, not multiplied by lr."""

    def extrapolate(self, u: Array, change: Array) -> Array:
        return super().extrapolate(u, 0.0) + self.beta * change

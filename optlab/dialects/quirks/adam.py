"""Quirks of Adam, which its subclasses can have too."""

from optlab.arrays.backend import Array
from optlab.core.hyper import hyper
from optlab.core.quirks import quirk
from optlab.core.rule import Update
from optlab.ops import maximum, rms, sqrt, where
from optlab.rules.adam import Adam
from optlab.rules.adam_ahead import look_ahead


@quirk("Adam.EpsilonUnderRoot")
class EpsilonUnderRoot(Adam):
    """A second ε, eps_root, is added to v̂ under the root."""

    eps_root: float = hyper(0.0, "Added under the root.", at_least=0, slider=(1e-16, 1, "log"))

    def direction(self, g: Array, t: Array, m_hat: Array, v: Array) -> Array:
        return super().direction(g, t, m_hat, v + self.eps_root * (1 - self.beta2**t))


@quirk("Adam.EpsilonBeforeCorrection")
class EpsilonBeforeCorrection(Adam):
    """ε is added to √v, not √v̂, so early on it counts for more: ε / √(1 − β₂ᵗ)."""

    def direction(self, g: Array, t: Array, m_hat: Array, v: Array) -> Array:
        correction = 1 - self.beta2**t
        return sqrt(correction) * super().direction(g, t, m_hat, v * correction)


@quirk("Adam.UncorrectedM")
class UncorrectedM(Adam):
    """m is not corrected for starting at zero."""

    def direction(self, g: Array, t: Array, m_hat: Array, v: Array) -> Array:
        return super().direction(g, t, m_hat * (1 - self.beta1**t), v)


@quirk("Adam.UncorrectedV")
class UncorrectedV(Adam):
    """v is not corrected for starting at zero."""

    def direction(self, g: Array, t: Array, m_hat: Array, v: Array) -> Array:
        return super().direction(g, t, m_hat, v * (1 - self.beta2**t))


@quirk("Adam.Nesterov")
class Nesterov(Adam):
    """The step uses the value that m is about to take, β₁m + (1 − β₁)g, divided by 1 − β₁ᵗ."""

    def direction(self, g: Array, t: Array, m_hat: Array, v: Array) -> Array:
        now = 1 - self.beta1**t
        m_hat = look_ahead(m_hat * now, g, self.beta1, self.beta1, now, now)
        return super().direction(g, t, m_hat, v)


@quirk("Adam.DozatNesterov")
class DozatNesterov(Adam):
    """The step looks ahead as NAdam's does: m̂ is β₁m / (1 − β₁ᵗ⁺¹) + (1 − β₁)g / (1 − β₁ᵗ)."""

    def direction(self, g: Array, t: Array, m_hat: Array, v: Array) -> Array:
        now, soon = 1 - self.beta1**t, 1 - self.beta1 ** (t + 1)
        m_hat = look_ahead(m_hat * now, g, self.beta1, self.beta1, now, soon)
        return super().direction(g, t, m_hat, v)


@quirk("Adam.ClipByStaleness")
class ClipByStaleness(Adam):
    """An array's step shrinks when v lags behind its gradient, as the RMS of g / √v̂ shows."""

    clipping_threshold: float = hyper(
        1.0, "The RMS of g / √v̂ above which the step shrinks.", above=0, slider=(0.1, 10, "log")
    )

    def direction(self, g: Array, t: Array, m_hat: Array, v: Array) -> Array:
        excess = rms(super().direction(g, t, g, v)) / self.clipping_threshold
        return super().direction(g, t, m_hat, v) / maximum(excess, 1.0)


@quirk("Adam.SkipZeros")
class SkipZeros(Adam):
    """An entry whose gradient is zero counts as absent: it stays put, and so do its m and v."""

    def update(self, w: Array, g: Array, t: Array, m: Array, v: Array) -> Update:
        step, slots = super().update(w, g, t, m, v)
        m, v = where(g != 0, slots["m"], m), where(g != 0, slots["v"], v)
        return where(g != 0, step, 0.0), {"m": m, "v": v}

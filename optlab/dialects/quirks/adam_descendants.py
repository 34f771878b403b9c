"""Quirks of Adan, ADOPT, LaProp and MARS."""

from typing import Any

from optlab.arrays.backend import Array
from optlab.core.hyper import hyper
from optlab.core.modifiers import Cautious, WeightDecay
from optlab.core.quirks import quirk
from optlab.core.rule import Rule, Slots, Update
from optlab.ops import sign, where
from optlab.rules.adam import Adam
from optlab.rules.adan import Adan
from optlab.rules.adopt import ADOPT, LaProp
from optlab.rules.common import decay, epsilon
from optlab.rules.mars import MARSLion


@quirk("Adan.ShortExtrapolation")
class ShortExtrapolation(Adan):
    """The gradient difference is weighted by 1 − β₂, not by β₂."""

    def ahead(self, g: Array, change: Array) -> Array:
        return g + (1 - self.beta2) * change


@quirk("Adan.AdanEpsilonUnderRoot")
class AdanEpsilonUnderRoot(Adan):
    """A second ε, eps_root, is added to n̂ under the root."""

    eps_root: float = epsilon(1e-8, "Added under the root.")

    def direction(self, g: Array, t: Array, m_hat: Array, v_hat: Array, n: Array) -> Array:
        return super().direction(g, t, m_hat, v_hat, n + self.eps_root * (1 - self.beta3**t))


@quirk("Adan.CautiousMomentum")
class CautiousMomentum(Adan):
    """Caution masks only the average gradient, so the average difference can still go uphill."""

    def direction(self, g: Array, t: Array, m_hat: Array, v_hat: Array, n: Array) -> Array:
        return super().direction(g, t, Cautious().before_rescale(self, None, g, m_hat), v_hat, n)


@quirk("ADOPT.GivenBound")
class GivenBound(ADOPT):
    """The clipping bound is a given function of the step, not a power of it."""

    clip_bound: float = hyper(1.0, "The largest scaled gradient.", at_least=0)

    def bound(self, t: Array) -> Array:
        return self.clip_bound


@quirk("ADOPT.AdoptNesterov")
class AdoptNesterov(ADOPT):
    """The step uses the value that m would take if the same gradient came again."""

    def update(self, w: Array, g: Array, t: Array, m: Array, v: Array) -> Update:
        _, slots = super().update(w, g, t, m, v)
        return super().update(w, g, t, slots["m"], v)[0], slots


@quirk("WeightDecay.NoFirstDecay")
class NoFirstDecay(WeightDecay):
    """Decoupled decay is left out of the first step."""

    def finish(self, rule: Any, w: Array, g: Array, t: Array, step: Array, slots: Slots) -> Update:
        decayed, slots = super().finish(rule, w, g, t, step, slots)
        return where(t > 1, decayed, step), slots


@quirk("WeightDecay.DecayAfterStep")
class DecayAfterStep(WeightDecay):
    """Decoupled decay shrinks the weights after they have moved, not before."""

    def finish(self, rule: Any, w: Array, g: Array, t: Array, step: Array, slots: Slots) -> Update:
        return super().finish(rule, w - step, g, t, step, slots)


@quirk("LaProp.RateWeightedMomentum")
class RateWeightedMomentum(LaProp):
    """Each gradient counts in m in proportion to the learning rate of its own step."""

    def weights_by_rate(self) -> bool:
        return True


@quirk("Rule.AdamForVectors")
class AdamForVectors(Rule):
    """Vectors and scalars get plain Adam, with a rate and betas of their own."""

    lr: float
    lr_1d_factor: float = hyper(1.0, "The share of lr that vectors get.", at_least=0)
    beta1_1d: float = decay(0.9, "Adam's β₁ for vectors.")
    beta2_1d: float = decay(0.99, "Adam's β₂ for vectors.")
    eps_1d: float = epsilon(1e-8, "Adam's ε for vectors.")

    def _adam(self) -> Adam:
        lr = self.lr * self.lr_1d_factor
        return Adam(lr=lr, beta1=self.beta1_1d, beta2=self.beta2_1d, eps=self.eps_1d)

    def init(self, w: Array) -> Slots:
        return super().init(w) if w.ndim > 1 else self._adam().init(w)

    def update(self, w: Array, g: Array, t: Array, **slots: Array) -> Update:
        return (super().update if w.ndim > 1 else self._adam().update)(w, g, t, **slots)

    def rescale(self, w: Array, step: Array) -> Array:
        return super().rescale(w, step) if w.ndim > 1 else step

    def decay_scale(self, w: Array, g: Array) -> Array:
        return super().decay_scale(w, g) if w.ndim > 1 else self.lr_1d_factor


@quirk("MARSLion.SignAfterCaution")
class SignAfterCaution(MARSLion):
    """The sign is taken after caution, so the entries that are kept are not scaled up."""

    def rescale(self, w: Array, step: Array) -> Array:
        return self.lr * sign(step)

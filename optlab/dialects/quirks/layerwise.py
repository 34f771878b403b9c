"""Quirks of the rules that size or project each array's step."""

from typing import Any

from optlab.arrays.backend import Array
from optlab.core.hyper import hyper
from optlab.core.quirks import quirk
from optlab.core.rule import Rule, Slots, Update
from optlab.ops import maximum, minimum, norm, sum, where, zeros_like
from optlab.rules.layerwise import LAMB, LARS, Fromage, NovoGrad
from optlab.rules.projected import SGDP


def _own_decay() -> Any:
    """A `weight_decay` that hides the modifier's, which takes over if the quirk is removed."""
    return hyper(0.0, "Strength of the pull to zero.", at_least=0, slider=(0, 1))


@quirk("Rule.NoTrustRatio")
class NoTrustRatio(Rule):
    """The trust ratio is skipped, so the step is not sized to the weights."""

    def trust(self, w_norm: Array, u_norm: Array) -> Array:
        return 1.0


@quirk("LAMB.CappedTrustRatio")
class CappedTrustRatio(LAMB):
    """The trust ratio is at most 1, so it can only shorten a step."""

    def trust(self, w_norm: Array, u_norm: Array) -> Array:
        return minimum(super().trust(w_norm, u_norm), 1.0)


@quirk("LAMB.SummedGradients")
class SummedGradients(LAMB):
    """m is a fading sum of gradients, not their average, and so 1 / (1 − β₁) times as large."""

    def direction(self, g: Array, t: Array, m_hat: Array, v: Array) -> Array:
        return super().direction(g, t, m_hat / (1 - self.beta1), v)


@quirk("LARS.SummedNorms")
class SummedNorms(LARS):
    """The trust ratio divides by ‖g‖ + λ‖w‖, not by ‖g + λw‖."""

    weight_decay: float = _own_decay()

    def resized(self, w: Array, g: Array) -> Array:
        w_norm, g_norm = norm(w), norm(g)
        bound = where(g_norm > 0, g_norm + self.weight_decay * w_norm, 0.0)
        return self.trust(w_norm, bound) * (g + self.weight_decay * w)


@quirk("NovoGrad.DecayInsideMomentum")
class DecayInsideMomentum(NovoGrad):
    """Weight decay is added to the normalised gradient, and so builds up in the momentum."""

    weight_decay: float = _own_decay()
    modifiers = {}

    def moment(self, w: Array, g: Array, m: Array, v: Array) -> Array:
        return super().moment(w, g, m, v) + self.weight_decay * w


@quirk("NovoGrad.AveragedGradients")
class AveragedGradients(NovoGrad):
    """What is added to m is first multiplied by 1 − β₁, which makes m an average."""

    def moment(self, w: Array, g: Array, m: Array, v: Array) -> Array:
        return self.beta1 * m + (1 - self.beta1) * super().moment(w, g, 0.0, v)


@quirk("NovoGrad.EpsilonUnderNorm")
class EpsilonUnderNorm(NovoGrad):
    """A second ε, eps_root, is added to v under the root."""

    eps_root: float = hyper(0.0, "Added under the root.", at_least=0, slider=(1e-16, 1, "log"))

    def moment(self, w: Array, g: Array, m: Array, v: Array) -> Array:
        return super().moment(w, g, m, v + self.eps_root)


@quirk("NovoGrad.RestartFromZero")
class RestartFromZero(NovoGrad):
    """v starts at the first gradient that is not zero, rather than at the first gradient."""

    def update(self, w: Array, g: Array, t: Array, m: Array, v: Array, **slots: Array) -> Update:
        return super().update(w, g, where(v == 0, 1, t), m, v, **slots)


@quirk("NovoGrad.LargestNorm")
class LargestNorm(NovoGrad):
    """The gradient is divided by the root of the largest v so far, as in AMSGrad."""

    def init(self, w: Array) -> Slots:
        return super().init(w) | {"v_max": zeros_like(sum(w))}

    def update(self, w: Array, g: Array, t: Array, m: Array, v: Array, **slots: Array) -> Update:
        v = super().update(w, g, t, m, v)[1]["v"]
        v_max = maximum(slots["v_max"], v)
        m = self.moment(w, g, m, v_max)
        return self.lr * m, {"m": m, "v": v, "v_max": v_max}


@quirk("Fromage.FlooredNorms")
class FlooredNorms(Fromage):
    """Both norms in the trust ratio are at least min_norm."""

    min_norm: float = hyper(1e-6, "The least norm assumed.", at_least=0, slider=(1e-8, 10, "log"))

    def trust(self, w_norm: Array, g_norm: Array) -> Array:
        return super().trust(maximum(w_norm, self.min_norm), maximum(g_norm, self.min_norm))


@quirk("SGDP.DecayAtFullSpeed")
class DecayAtFullSpeed(SGDP):
    """Weight decay is divided by 1 − μ, as if it had built up in the momentum."""

    def decay_scale(self, w: Array, g: Array) -> Array:
        return super().decay_scale(w, g) / (1 - self.momentum)

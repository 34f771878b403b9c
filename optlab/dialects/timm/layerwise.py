"""timm's LAMB, LARS, NovoGrad and projected optimizers."""

from typing import Any

from optlab.core.schedules import as_schedule, peak
from optlab.dialects.library import Recipe, moments, number, recipe, warn_ignored
from optlab.dialects.quirks import layerwise as quirks
from optlab.dialects.quirks.adam import UncorrectedM, UncorrectedV
from optlab.dialects.quirks.sgd import Dampened
from optlab.dialects.timm import CAUTIOUS, CORRECTED, DECOUPLED, NESTEROV, decay_mode, timm
from optlab.rules.layerwise import LAMB, LARS, NovoGrad
from optlab.rules.projected import SGDP, AdamP


@timm.optimizer(
    "lamb",
    lambw=DECOUPLED,
    lambc={"trust_clip": True},
    lambcw={"trust_clip": True, "decoupled_decay": True},
    lambcd=DECOUPLED | CORRECTED,
    clamb=CAUTIOUS,
    clambw=CAUTIOUS | DECOUPLED,
)
def lamb(
    lr: Any = 1e-3,
    bias_correction: Any = True,
    betas: Any = (0.9, 0.999),
    eps: Any = 1e-6,
    weight_decay: Any = 0.01,
    grad_averaging: Any = True,
    max_grad_norm: Any = 1.0,
    trust_clip: Any = False,
    always_adapt: Any = False,
    caution: Any = False,
    decoupled_decay: Any = False,
    corrected_weight_decay: Any = False,
) -> Recipe:
    corrected = decay_mode(corrected_weight_decay, decoupled_decay) == "corrected"
    adapts = weight_decay or always_adapt
    return recipe(
        LAMB,
        (trust_clip and quirks.CappedTrustRatio) if adapts else quirks.NoTrustRatio,
        not bias_correction and UncorrectedM,
        not bias_correction and UncorrectedV,
        not grad_averaging and quirks.SummedGradients,
        clip_norm=max_grad_norm,
        cautious=caution,
        # The trust ratio takes the norm of weights that have already decayed.
        decay_mode="before" if decoupled_decay else "rescaled",
        peak_lr=peak(as_schedule(lr) or lr) if corrected else None,
        **moments(lr, betas, eps, weight_decay),
    )


@timm.optimizer(
    "lars",
    larc={"trust_clip": True},
    nlars=NESTEROV,
    nlarc={"nesterov": True, "trust_clip": True},
)
def lars(
    lr: Any = 1.0,
    momentum: Any = 0.0,
    dampening: Any = 0.0,
    weight_decay: Any = 0.0,
    nesterov: Any = False,
    trust_coeff: Any = 1e-3,
    eps: Any = 1e-8,
    trust_clip: Any = False,
    always_adapt: Any = False,
) -> Recipe:
    if nesterov and (not momentum or dampening):
        raise ValueError(
            f"nesterov=True needs momentum above 0 and dampening 0, not {momentum!r} and "
            f"{dampening!r}. Change those, or set nesterov=False."
        )
    made = recipe(
        LARS,
        quirks.SummedNorms if weight_decay else not always_adapt and quirks.NoTrustRatio,
        lr=lr,
        momentum=momentum,
        nesterov=nesterov,
        trust_coefficient=trust_coeff,
        eps=eps,
        trust_clip=trust_clip,
        weight_decay=weight_decay or None,
    )
    if dampening and momentum:
        return made.plus(Dampened, dampening=dampening, dampen_first_step=False)
    if dampening:
        warn_ignored("timm", "dampening", "without momentum")
    return made


@timm.optimizer(
    "novograd",
    novogradw=DECOUPLED,
    novogradc=DECOUPLED | CORRECTED,
)
def novograd(
    lr: Any = 1e-3,
    betas: Any = (0.95, 0.98),
    eps: Any = 1e-8,
    weight_decay: Any = 0.0,
    grad_averaging: Any = False,
    amsgrad: Any = False,
    decoupled_decay: Any = False,
    corrected_weight_decay: Any = False,
) -> Recipe:
    made = recipe(
        NovoGrad,
        amsgrad and quirks.LargestNorm,
        grad_averaging and quirks.AveragedGradients,
        weight_decay and not decoupled_decay and quirks.DecayInsideMomentum,
        quirks.RestartFromZero,
        follow="paper",
        **moments(lr, betas, eps, weight_decay),
    )
    corrected = decay_mode(corrected_weight_decay, decoupled_decay) == "corrected"
    return made.plus(decay_mode="corrected") if corrected else made


_ADAMP = {"wd_ratio": 0.01, "nesterov": True}


@timm.optimizer(adamp=_ADAMP, cadamp=_ADAMP | CAUTIOUS)
def adamp(
    lr: Any = 1e-3,
    betas: Any = (0.9, 0.999),
    eps: Any = 1e-8,
    weight_decay: Any = 0.0,
    delta: Any = 0.1,
    wd_ratio: Any = 0.1,
    nesterov: Any = False,
    caution: Any = False,
) -> Recipe:
    return recipe(
        AdamP,
        delta=delta,
        wd_ratio=wd_ratio,
        nesterov=nesterov,
        cautious=caution,
        **moments(lr, betas, eps, weight_decay),
    )


@timm.optimizer(sgdp=NESTEROV, csgdp=NESTEROV | CAUTIOUS)
def sgdp(
    lr: Any,
    momentum: Any = 0.0,
    dampening: Any = 0.0,
    weight_decay: Any = 0.0,
    nesterov: Any = False,
    eps: Any = 1e-8,
    delta: Any = 0.1,
    wd_ratio: Any = 0.1,
    caution: Any = False,
) -> Recipe:
    if weight_decay and as_schedule(momentum) is None:
        number("momentum, with weight_decay,", momentum, below=1)
    made = recipe(
        SGDP,
        weight_decay and momentum and quirks.DecayAtFullSpeed,
        lr=lr,
        momentum=momentum,
        nesterov=nesterov,
        eps=eps,
        delta=delta,
        wd_ratio=wd_ratio,
        cautious=caution,
        weight_decay=weight_decay or None,
    )
    return made.plus(Dampened, dampening=dampening) if dampening else made

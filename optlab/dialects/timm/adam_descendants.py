"""timm's Adan, Adopt, LaProp and Mars."""

from typing import Any

from optlab.dialects.library import Recipe, choice, moments, recipe, unpack, warn_ignored
from optlab.dialects.quirks import adam_descendants as quirks
from optlab.dialects.timm import CAUTIOUS, CORRECTED, decay_mode, timm
from optlab.rules.adan import Adan
from optlab.rules.adopt import ADOPT, LaProp
from optlab.rules.mars import MARS, MARSLion

_ADOPTW = {"decoupled": True}


@timm.optimizer(
    "adan", adanw={"no_prox": True}, cadan=CAUTIOUS, cadanw=CAUTIOUS | {"no_prox": True}
)
def adan(
    lr: Any = 1e-3,
    betas: Any = (0.98, 0.92, 0.99),
    eps: Any = 1e-8,
    weight_decay: Any = 0.0,
    no_prox: bool = False,
    caution: bool = False,
) -> Recipe:
    return recipe(
        Adan,
        caution and quirks.CautiousMomentum,
        decay_mode="decoupled" if no_prox else "proximal",
        **moments(lr, betas, eps, weight_decay, size=3),
    )


@timm.optimizer(
    "adopt",
    adoptw=_ADOPTW,
    adoptc=_ADOPTW | CORRECTED,
    cadopt=CAUTIOUS,
    cadoptw=CAUTIOUS | _ADOPTW,
    cadoptc=CAUTIOUS | _ADOPTW | CORRECTED,
)
def adopt(
    lr: Any = 1e-3,
    betas: Any = (0.9, 0.9999),
    eps: Any = 1e-6,
    clip_exp: Any = 0.333,
    weight_decay: Any = 0.0,
    decoupled: bool = False,
    corrected_weight_decay: bool = False,
    caution: bool = False,
    maximize: bool = False,
) -> Recipe:
    made = recipe(
        ADOPT,
        decoupled and weight_decay and quirks.NoFirstDecay,
        decay_mode=decay_mode(corrected_weight_decay, decoupled, "decoupled"),
        cautious=caution,
        maximize=maximize,
        **moments(lr, betas, eps, weight_decay),
    )
    return made.plus(clipped=False) if clip_exp is None else made.plus(clip_power=clip_exp)


@timm.optimizer("laprop", lapropc=CORRECTED, claprop=CAUTIOUS)
def laprop(
    lr: Any = 4e-4,
    betas: Any = (0.9, 0.999),
    eps: Any = 1e-15,
    weight_decay: Any = 0.0,
    caution: bool = False,
    corrected_weight_decay: bool = False,
) -> Recipe:
    return recipe(
        LaProp,
        quirks.RateWeightedMomentum,
        weight_decay and quirks.DecayAfterStep,
        follow="paper",
        decay_mode=decay_mode(corrected_weight_decay),
        cautious=caution,
        **moments(lr, betas, eps, weight_decay),
    )


@timm.optimizer("mars", cmars=CAUTIOUS)
def mars(
    lr: Any = 3e-3,
    betas: Any = (0.9, 0.99),
    eps: Any = 1e-8,
    weight_decay: Any = 0.0,
    gamma: Any = 0.025,
    mars_type: str = "adamw",
    optimize_1d: bool = False,
    lr_1d_factor: Any = 1.0,
    betas_1d: Any = None,
    caution: bool = False,
) -> Recipe:
    beta1, beta2 = unpack("betas", betas, 2)
    if choice("mars_type", mars_type, "adamw", "lion") == "adamw":
        made = recipe(MARS, beta1=beta1, beta2=beta2, eps=eps)
    else:
        made = recipe(MARSLion, caution and quirks.SignAfterCaution, momentum=beta1)
    made = made.plus(lr=lr, gamma=gamma, weight_decay=weight_decay or None, cautious=caution)
    made = made.plus(follow="paper", optimize_1d=True)
    if optimize_1d:
        if lr_1d_factor != 1.0 or betas_1d:
            warn_ignored("timm", "lr_1d_factor and betas_1d", "with optimize_1d")
        if mars_type == "lion" and eps != 1e-8:
            warn_ignored("timm", "eps", "with mars_type='lion' and optimize_1d")
        return made
    beta1, beta2 = unpack("betas_1d", betas_1d or betas, 2)
    vectors = {"lr_1d_factor": lr_1d_factor, "beta1_1d": beta1, "beta2_1d": beta2, "eps_1d": eps}
    # It goes first, so that the other quirks act only on what it leaves to MARS.
    return recipe(made.rule, quirks.AdamForVectors, *made.quirks, **made.settings, **vectors)

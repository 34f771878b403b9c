"""timm's Adam and its relatives. Several of the names are torch's own classes."""

from typing import Any

from optlab.dialects.library import Recipe, recipe, warn_ignored
from optlab.dialects.quirks import adam_variants as quirks
from optlab.dialects.quirks.adam import ClipByStaleness
from optlab.dialects.timm import CAUTIOUS, CORRECTED, decay_mode, timm
from optlab.dialects.torch.adam import adam, adamax, adamw, nadam, radam, settings
from optlab.rules.adam_scales import AdaBelief, AMSGrad, RAdam

timm.optimizer("adam")(adam)
timm.optimizer("adamw")(adamw)
timm.optimizer("adamax")(adamax)
timm.optimizer("nadam")(nadam)
timm.optimizer("radam", radamw={"decoupled_weight_decay": True})(radam)


def _with_options(made: Recipe, caution: bool, corrected: bool, clipping_threshold: Any) -> Recipe:
    if clipping_threshold is not None:
        made = made.plus(ClipByStaleness, clipping_threshold=clipping_threshold)
    return made.plus(cautious=caution or None, decay_mode=decay_mode(corrected))


@timm.optimizer("adamwlegacy", adamc=CORRECTED, cadamw=CAUTIOUS, cadamc=CAUTIOUS | CORRECTED)
def adamw_legacy(
    lr: Any = 1e-3,
    betas: Any = (0.9, 0.999),
    eps: Any = 1e-8,
    weight_decay: Any = 1e-2,
    amsgrad: bool = False,
    caution: bool = False,
    corrected_weight_decay: bool = False,
    maximize: bool = False,
    clipping_threshold: Any = None,
) -> Recipe:
    made = adamw(lr, betas, eps, weight_decay, amsgrad, maximize)
    return _with_options(made, caution, corrected_weight_decay, clipping_threshold)


@timm.optimizer("nadamw", nadamc=CORRECTED, cnadamw=CAUTIOUS, cnadamc=CAUTIOUS | CORRECTED)
def nadamw(
    lr: Any = 1e-3,
    betas: Any = (0.9, 0.999),
    eps: Any = 1e-8,
    weight_decay: Any = 1e-2,
    caution: bool = False,
    corrected_weight_decay: bool = False,
    maximize: bool = False,
    clipping_threshold: Any = None,
) -> Recipe:
    made = nadam(lr, betas, eps, weight_decay, maximize=maximize)
    made = made.plus(quirks.ConstantMomentum, quirks.PresentCorrection)
    return _with_options(made, caution, corrected_weight_decay, clipping_threshold)


@timm.optimizer("nadamlegacy")
def nadam_legacy(
    lr: Any = 2e-3,
    betas: Any = (0.9, 0.999),
    eps: Any = 1e-8,
    weight_decay: Any = 0,
    schedule_decay: Any = 4e-3,
) -> Recipe:
    return nadam(lr, betas, eps, weight_decay, momentum_decay=schedule_decay)


@timm.optimizer("radamlegacy")
def radam_legacy(
    lr: Any = 1e-3, betas: Any = (0.9, 0.999), eps: Any = 1e-8, weight_decay: Any = 0
) -> Recipe:
    return radam(lr, betas, eps, weight_decay, decoupled_weight_decay=True)


@timm.optimizer(adabelief={"rectify": False}, radabelief={"rectify": True})
def adabelief(
    lr: Any = 1e-3,
    betas: Any = (0.9, 0.999),
    eps: Any = 1e-16,
    weight_decay: Any = 0,
    amsgrad: bool = False,
    decoupled_decay: bool = True,
    fixed_decay: bool = False,
    rectify: bool = True,
    degenerated_to_sgd: bool = True,
) -> Recipe:
    shared = settings(lr, betas, eps, weight_decay, decoupled_decay) | {"follow": "paper"}
    if fixed_decay and decoupled_decay:
        shared["decay_mode"] = "unscaled"
    elif fixed_decay:
        warn_ignored("timm", "fixed_decay", "without decoupled_decay")
    # AdaBelief, AMSGrad and RAdam each replace a different part of Adam, so one can serve as a
    # quirk of another.
    if rectify:
        if amsgrad:
            warn_ignored("timm", "amsgrad", "with rectify")
        return recipe(RAdam, AdaBelief, not degenerated_to_sgd and quirks.WaitForVariance, **shared)
    if not degenerated_to_sgd:
        warn_ignored("timm", "degenerated_to_sgd", "without rectify")
    return recipe(AdaBelief, amsgrad and AMSGrad, **shared)

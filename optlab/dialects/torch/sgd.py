"""torch's SGD, ASGD and Rprop."""

from typing import Any

from optlab.core.schedules import with_momentum
from optlab.dialects.library import Recipe, recipe, unpack, warn_ignored
from optlab.dialects.quirks.sgd import BuiltInDecay, Dampened, LateRate
from optlab.dialects.quirks.sign import NeverPauses, is_within
from optlab.dialects.torch import torch
from optlab.rules.sgd import ASGD, SGD, Momentum
from optlab.rules.sign import Rprop


@torch.optimizer("sgd")
def sgd(
    lr: Any = 1e-3,
    momentum: Any = 0,
    dampening: Any = 0,
    weight_decay: Any = 0,
    nesterov: bool = False,
    maximize: bool = False,
) -> Recipe:
    # A cyclic scheduler gives SGD a momentum even if it was made with none.
    in_effect = with_momentum({"lr": lr, "momentum": momentum}, ["momentum"])["momentum"]
    if nesterov and (not in_effect or dampening):
        raise ValueError(
            f"nesterov=True needs a momentum and no dampening, not momentum={momentum!r} and "
            f"dampening={dampening!r}. Change those, or pass nesterov=False."
        )
    common = {"lr": lr, "weight_decay": weight_decay or None, "maximize": maximize}
    if not in_effect:
        if dampening:
            warn_ignored("torch", "dampening", "without momentum")
        return recipe(SGD, **common)
    made = recipe(Momentum, momentum=momentum, nesterov=nesterov, **common)
    return made.plus(Dampened, dampening=dampening, dampen_first_step=False) if dampening else made


@torch.optimizer("asgd")
def asgd(
    lr: Any = 1e-2,
    lambd: Any = 1e-4,
    alpha: Any = 0.75,
    t0: Any = 1e6,
    weight_decay: Any = 0,
    maximize: bool = False,
) -> Recipe:
    made = recipe(ASGD, lambd and BuiltInDecay, LateRate, lr=lr, lambd=lambd, alpha=alpha, t0=t0)
    return made.plus(weight_decay=weight_decay or None, maximize=maximize)


@torch.optimizer("rprop")
def rprop(
    lr: Any = 1e-2, etas: Any = (0.5, 1.2), step_sizes: Any = (1e-6, 50), maximize: bool = False
) -> Recipe:
    minus, plus = unpack("etas", etas, 2)
    low, high = unpack("step_sizes", step_sizes, 2)
    if not (is_within(minus, 0, 1) and is_within(plus, 1)):
        raise ValueError(f"etas must be one number in (0, 1) and one above 1, not {etas!r}.")
    made = recipe(Rprop, lr=lr, eta_minus=minus, eta_plus=plus, min_step=low, max_step=high)
    return made.plus(not is_within(lr) and NeverPauses, maximize=maximize)

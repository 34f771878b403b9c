"""torch's Adam and its relatives, which are the rules as they stand, bar SparseAdam."""

from typing import Any

from optlab.dialects.library import Recipe, moments, recipe
from optlab.dialects.quirks.adam import EpsilonBeforeCorrection, SkipZeros
from optlab.dialects.torch import torch
from optlab.rules.adam import Adam
from optlab.rules.adam_ahead import NAdam
from optlab.rules.adam_scales import Adamax, AMSGrad, RAdam


def settings(
    lr: Any, betas: Any, eps: Any, weight_decay: Any, decoupled: bool, maximize: bool = False
) -> dict[str, Any]:
    """Our keywords for the arguments that this whole family takes."""
    more = {"decay_mode": "decoupled" if decoupled else "coupled", "maximize": maximize or None}
    return moments(lr, betas, eps, weight_decay) | more


@torch.optimizer("adam")
def adam(
    lr: Any = 1e-3,
    betas: Any = (0.9, 0.999),
    eps: Any = 1e-8,
    weight_decay: Any = 0,
    amsgrad: bool = False,
    maximize: bool = False,
    decoupled_weight_decay: bool = False,
) -> Recipe:
    shared = settings(lr, betas, eps, weight_decay, decoupled_weight_decay, maximize)
    return recipe(AMSGrad if amsgrad else Adam, **shared)


@torch.optimizer("adamw")
def adamw(
    lr: Any = 1e-3,
    betas: Any = (0.9, 0.999),
    eps: Any = 1e-8,
    weight_decay: Any = 1e-2,
    amsgrad: bool = False,
    maximize: bool = False,
) -> Recipe:
    return adam(lr, betas, eps, weight_decay, amsgrad, maximize, decoupled_weight_decay=True)


@torch.optimizer("adamax")
def adamax(
    lr: Any = 2e-3,
    betas: Any = (0.9, 0.999),
    eps: Any = 1e-8,
    weight_decay: Any = 0,
    maximize: bool = False,
) -> Recipe:
    return recipe(Adamax, **settings(lr, betas, eps, weight_decay, False, maximize))


@torch.optimizer("nadam")
def nadam(
    lr: Any = 2e-3,
    betas: Any = (0.9, 0.999),
    eps: Any = 1e-8,
    weight_decay: Any = 0,
    momentum_decay: Any = 4e-3,
    decoupled_weight_decay: bool = False,
    maximize: bool = False,
) -> Recipe:
    shared = settings(lr, betas, eps, weight_decay, decoupled_weight_decay, maximize)
    return recipe(NAdam, momentum_decay=momentum_decay, **shared)


@torch.optimizer("radam")
def radam(
    lr: Any = 1e-3,
    betas: Any = (0.9, 0.999),
    eps: Any = 1e-8,
    weight_decay: Any = 0,
    decoupled_weight_decay: bool = False,
    maximize: bool = False,
) -> Recipe:
    return recipe(RAdam, **settings(lr, betas, eps, weight_decay, decoupled_weight_decay, maximize))


@torch.optimizer("sparseadam")
def sparse_adam(
    lr: Any = 1e-3, betas: Any = (0.9, 0.999), eps: Any = 1e-8, maximize: bool = False
) -> Recipe:
    """Takes a dense gradient g, and steps as torch does on `g.to_sparse()`, which drops zeros."""
    return adam(lr, betas, eps, maximize=maximize).plus(SkipZeros, EpsilonBeforeCorrection)

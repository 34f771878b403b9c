"""torch's Adagrad, RMSprop and Adadelta."""

from typing import Any

from optlab.dialects.library import Recipe, recipe
from optlab.dialects.quirks.adagrad import FallingRate
from optlab.dialects.torch import torch
from optlab.rules.adagrad import Adadelta, AdaGrad, RMSprop


@torch.optimizer("adagrad")
def adagrad(
    lr: Any = 1e-2,
    lr_decay: Any = 0,
    weight_decay: Any = 0,
    initial_accumulator_value: Any = 0,
    eps: Any = 1e-10,
    maximize: bool = False,
) -> Recipe:
    made = recipe(AdaGrad, lr=lr, eps=eps, initial_accumulator_value=initial_accumulator_value)
    made = made.plus(weight_decay=weight_decay or None, maximize=maximize)
    return made.plus(FallingRate, lr_decay=lr_decay) if lr_decay else made


@torch.optimizer("rmsprop")
def rmsprop(
    lr: Any = 1e-2,
    alpha: Any = 0.99,
    eps: Any = 1e-8,
    weight_decay: Any = 0,
    momentum: Any = 0,
    centered: bool = False,
    maximize: bool = False,
) -> Recipe:
    made = recipe(RMSprop, lr=lr, alpha=alpha, eps=eps, momentum=momentum or None)
    return made.plus(centered=centered, weight_decay=weight_decay or None, maximize=maximize)


@torch.optimizer("adadelta")
def adadelta(
    lr: Any = 1.0, rho: Any = 0.9, eps: Any = 1e-6, weight_decay: Any = 0, maximize: bool = False
) -> Recipe:
    made = recipe(Adadelta, lr=lr, rho=rho, eps=eps)
    return made.plus(weight_decay=weight_decay or None, maximize=maximize)

"""OneFlow's SGD."""

from typing import Any

from optlab.dialects.library import Recipe, recipe, warn_ignored
from optlab.dialects.oneflow import oneflow
from optlab.dialects.quirks.sgd import Dampened, ReversedStep
from optlab.rules.sgd import SGD, Momentum


@oneflow.optimizer("sgd")
def sgd(
    lr: Any = 1e-3,
    momentum: Any = 0.0,
    dampening: Any = 0.0,
    weight_decay: Any = 0.0,
    nesterov: bool = False,
    maximize: bool = False,
) -> Recipe:
    if not momentum:
        unread = {"dampening": dampening, "nesterov": nesterov, "maximize": maximize}
        for name in filter(unread.get, unread):
            warn_ignored("OneFlow", name, "without momentum")
        return recipe(SGD, lr=lr, weight_decay=weight_decay or None)
    made = recipe(Momentum, lr=lr, momentum=momentum, nesterov=nesterov, maximize=maximize)
    made = made.plus(maximize and weight_decay and ReversedStep, weight_decay=weight_decay or None)
    return made.plus(Dampened, dampening=dampening) if dampening else made

"""The rate at which each rule starts on a network, when a figure is given only its name."""

from collections.abc import Mapping
from typing import Any

from optlab.core.optimizer import Optimizer
from optlab.core.registry import OptimizerLike
from optlab.dialects.catalog import create

RATES: dict[str, float] = {}


def for_network(optimizer: OptimizerLike, hyperparameters: Mapping[str, Any]) -> Optimizer:
    opt = create(optimizer, **hyperparameters)
    is_bare = isinstance(optimizer, str) and not opt.like and "lr" not in hyperparameters
    return opt.replace(lr=RATES[opt.name]) if is_bare and opt.name in RATES else opt

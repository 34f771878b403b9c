"""OneFlow's Adagrad and FTRL."""

import numbers
from typing import Any

from optlab.dialects.library import Recipe, recipe
from optlab.dialects.oneflow import oneflow
from optlab.dialects.quirks.adagrad import ForgottenStart, RateOutsideSum
from optlab.dialects.torch import adagrad as torch_adagrad
from optlab.rules.dual_averaging import FTRL


@oneflow.optimizer("adagrad")
def adagrad(
    lr: Any = 1e-3,
    lr_decay: Any = 0.0,
    weight_decay: Any = 0,
    initial_accumulator_value: Any = 0.0,
    eps: Any = 1e-10,
) -> Recipe:
    return torch_adagrad.adagrad(lr, lr_decay, weight_decay, initial_accumulator_value, eps)


@oneflow.optimizer("ftrl")
def ftrl(
    lr: Any = 1e-3,
    weight_decay: Any = 0.0,
    lr_power: Any = -0.5,
    initial_accumulator_value: Any = 0.1,
    lambda1: Any = 0.0,
    lambda2: Any = 0.0,
    beta: Any = 0.0,
) -> Recipe:
    if initial_accumulator_value == 0 and isinstance(lr_power, numbers.Real) and lr_power < 0:
        raise ValueError(
            f"lr_power={lr_power!r} divides by zero when initial_accumulator_value is 0. Raise "
            "that, or pass lr_power=0.5, which is the paper's rule."
        )
    # OneFlow does not negate the power, so its default makes the steps grow.
    made = recipe(FTRL, ForgottenStart, RateOutsideSum, lr=lr, beta=beta, power=lr_power)
    made = made.plus(lambda1=lambda1, lambda2=lambda2, weight_decay=weight_decay or None)
    return made.plus(initial_accumulator_value=initial_accumulator_value)

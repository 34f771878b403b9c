"""Keras's Adagrad and RMSprop, which are optax's, and its Adadelta and Ftrl."""

import numbers
from typing import Any

from optlab.dialects.keras import keras
from optlab.dialects.library import Recipe, recipe
from optlab.dialects.optax import adagrad as optax
from optlab.dialects.quirks.adagrad import ForgottenStart, RateOutsideSum, Shrinkage
from optlab.rules.adagrad import Adadelta
from optlab.rules.dual_averaging import FTRL


@keras.optimizer("adagrad")
def adagrad(
    learning_rate: Any = 1e-3, initial_accumulator_value: Any = 0.1, epsilon: Any = 1e-7
) -> Recipe:
    return optax.adagrad(learning_rate, initial_accumulator_value, epsilon)


@keras.optimizer("rmsprop")
def rmsprop(
    learning_rate: Any = 1e-3,
    rho: Any = 0.9,
    momentum: Any = 0.0,
    epsilon: Any = 1e-7,
    centered: bool = False,
) -> Recipe:
    return optax.rmsprop(learning_rate, rho, epsilon, centered=centered, momentum=momentum)


@keras.optimizer("adadelta")
def adadelta(learning_rate: Any = 1e-3, rho: Any = 0.95, epsilon: Any = 1e-7) -> Recipe:
    return recipe(Adadelta, lr=learning_rate, rho=rho, eps=epsilon)


@keras.optimizer("ftrl")
def ftrl(
    learning_rate: Any = 1e-3,
    learning_rate_power: float = -0.5,
    initial_accumulator_value: Any = 0.1,
    l1_regularization_strength: Any = 0.0,
    l2_regularization_strength: float = 0.0,
    l2_shrinkage_regularization_strength: float = 0.0,
    beta: Any = 0.0,
) -> Recipe:
    power = _times(-1, "learning_rate_power", learning_rate_power)
    # Keras's penalties are on w², and the paper's on w² / 2.
    lambda2 = _times(2, "l2_regularization_strength", l2_regularization_strength)
    shrinkage = _times(
        2, "l2_shrinkage_regularization_strength", l2_shrinkage_regularization_strength
    )
    made = recipe(FTRL, ForgottenStart, RateOutsideSum, lr=learning_rate, beta=beta, power=power)
    made = made.plus(lambda1=l1_regularization_strength, lambda2=lambda2)
    made = made.plus(initial_accumulator_value=initial_accumulator_value)
    return made.plus(Shrinkage, shrinkage=shrinkage) if shrinkage else made


def _times(factor: int, name: str, value: Any) -> float:
    """An argument in the rule's units, in which it cannot be negative."""
    if not (isinstance(value, numbers.Real) and factor * float(value) >= 0):
        side = "at least" if factor > 0 else "at most"
        raise ValueError(f"{name} must be a number that is {side} 0, not {value!r}.")
    return abs(factor * float(value))

"""Keras's SGD and Lion."""

from typing import Any

from optlab.dialects.keras import keras
from optlab.dialects.library import Recipe, recipe, warn_ignored
from optlab.dialects.optax import sgd as optax
from optlab.dialects.quirks.sgd import RateInsideMomentum
from optlab.rules.sgd import SGD, Momentum


@keras.optimizer("sgd")
def sgd(learning_rate: Any = 0.01, momentum: Any = 0.0, nesterov: bool = False) -> Recipe:
    if momentum:
        return recipe(
            Momentum, RateInsideMomentum, lr=learning_rate, momentum=momentum, nesterov=nesterov
        )
    if nesterov:
        warn_ignored("Keras", "nesterov", "without momentum")
    return recipe(SGD, lr=learning_rate)


@keras.optimizer("lion")
def lion(
    learning_rate: Any = 1e-3, beta_1: Any = 0.9, beta_2: Any = 0.99, weight_decay: Any = None
) -> Recipe:
    # The step does not read w, so decaying first is the same as optax's decoupled decay.
    return optax.lion(learning_rate, beta_1, beta_2, weight_decay)

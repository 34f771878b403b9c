"""AXLearn's SGD."""

from typing import Any

from optlab.dialects.axlearn import axlearn
from optlab.dialects.library import Recipe, recipe
from optlab.rules.sgd import Momentum


@axlearn.optimizer("sgd")
def sgd(
    learning_rate: Any, decouple_weight_decay: bool, momentum: Any = 0, weight_decay: Any = 0
) -> Recipe:
    # AXLearn keeps the buffer even without momentum.
    made = recipe(Momentum, lr=learning_rate, momentum=momentum, weight_decay=weight_decay or None)
    return made.plus(decay_mode="decoupled" if decouple_weight_decay else "coupled")

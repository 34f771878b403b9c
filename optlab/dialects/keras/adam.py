"""Keras's Adam and its relatives."""

from typing import Any

from optlab.dialects.keras import keras
from optlab.dialects.library import Recipe, like_adam
from optlab.dialects.quirks.adam import EpsilonBeforeCorrection
from optlab.dialects.quirks.adam_variants import EpsilonOutsideMaximum
from optlab.rules.adam import Adam
from optlab.rules.adam_ahead import NAdam
from optlab.rules.adam_scales import Adamax, AMSGrad
from optlab.rules.layerwise import LAMB


@keras.optimizer("adam", adamw={"weight_decay": 0.004})
def adam(
    learning_rate: Any = 1e-3,
    beta_1: Any = 0.9,
    beta_2: Any = 0.999,
    epsilon: Any = 1e-7,
    amsgrad: bool = False,
) -> Recipe:
    made = like_adam(AMSGrad if amsgrad else Adam, learning_rate, beta_1, beta_2, epsilon)
    return made.plus(EpsilonBeforeCorrection)


@keras.optimizer("adamax")
def adamax(
    learning_rate: Any = 1e-3, beta_1: Any = 0.9, beta_2: Any = 0.999, epsilon: Any = 1e-7
) -> Recipe:
    return like_adam(Adamax, learning_rate, beta_1, beta_2, epsilon).plus(EpsilonOutsideMaximum)


@keras.optimizer("nadam")
def nadam(
    learning_rate: Any = 1e-3, beta_1: Any = 0.9, beta_2: Any = 0.999, epsilon: Any = 1e-7
) -> Recipe:
    return like_adam(NAdam, learning_rate, beta_1, beta_2, epsilon).plus(momentum_decay=1.0)


@keras.optimizer("lamb")
def lamb(
    learning_rate: Any = 1e-3, beta_1: Any = 0.9, beta_2: Any = 0.999, epsilon: Any = 1e-7
) -> Recipe:
    return like_adam(LAMB, learning_rate, beta_1, beta_2, epsilon)

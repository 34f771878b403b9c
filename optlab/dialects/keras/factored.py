"""Keras's Adafactor."""

from typing import Any

from optlab.dialects.keras import keras
from optlab.dialects.library import Recipe, number, recipe, warn_ignored
from optlab.rules.adafactor import Adafactor


@keras.optimizer("adafactor")
def adafactor(
    learning_rate: Any = 1e-3,
    beta_2_decay: Any = -0.8,
    epsilon_1: Any = 1e-30,
    epsilon_2: Any = 1e-3,
    clip_threshold: Any = 1.0,
    relative_step: Any = True,
) -> Recipe:
    if not relative_step:
        warn_ignored("Keras", "relative_step=False")
    return recipe(
        Adafactor,
        lr=learning_rate,
        decay_rate=-number("beta_2_decay", beta_2_decay, at_most=0),
        eps1=epsilon_1,
        eps2=epsilon_2,
        clip_threshold=clip_threshold,
        weight_decay=None,
    )

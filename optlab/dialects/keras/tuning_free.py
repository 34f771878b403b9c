"""Keras's schedule-free AdamW."""

from typing import Any

from optlab.dialects.keras import keras
from optlab.dialects.library import Recipe, recipe
from optlab.dialects.quirks.tuning_free import BuiltInWarmup, DecaySparesZ, OtherSharePower
from optlab.rules.schedule_free import ScheduleFreeAdamW


@keras.optimizer("schedulefreeadamw")
def schedule_free_adamw(
    learning_rate: Any = 0.0025,
    beta_1: Any = 0.9,
    beta_2: Any = 0.999,
    epsilon: Any = 1e-8,
    warmup_steps: Any = 0,
    weight_decay: Any = None,
) -> Recipe:
    made = recipe(
        ScheduleFreeAdamW,
        OtherSharePower,
        weight_decay and DecaySparesZ,
        lr=learning_rate,
        beta=beta_1,
        beta2=beta_2,
        eps=epsilon,
        weight_decay=weight_decay or 0.0,
        share_power=0.0,
        follow="paper",
    )
    return made.plus(BuiltInWarmup, warmup_steps=warmup_steps) if warmup_steps > 0 else made

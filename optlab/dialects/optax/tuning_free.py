"""optax's Polyak step size, noisy SGD, Prodigy and schedule-free optimizers."""

import sys
from typing import Any

import numpy as np

from optlab.arrays.backend import backend_of
from optlab.core.schedules import as_schedule
from optlab.dialects.library import Recipe, choice, moments, recipe
from optlab.dialects.optax import optax
from optlab.dialects.quirks import tuning_free as quirks
from optlab.rules.noisy_sgd import NoisySGD
from optlab.rules.schedule_free import ScheduleFreeAdamW, ScheduleFreeSGD
from optlab.rules.schedules.combine import Shift
from optlab.rules.schedules.cycles import Warmup
from optlab.rules.tuning_free import PolyakSGD, Prodigy


@optax.optimizer("polyak_sgd")
def polyak_sgd(
    max_learning_rate: Any = 1.0,
    scaling: Any = 1.0,
    f_min: Any = 0.0,
    eps: Any = 0.0,
    variant: str = "sps",
) -> Recipe:
    choice("variant", variant, "sps", "sps+")
    made = recipe(PolyakSGD, lr=max_learning_rate, f_min=f_min, eps=eps)
    if not (isinstance(scaling, int | float) and scaling == 1):
        made = made.plus(quirks.ScaledGradient, scaling=scaling)
    return made.plus(quirks.RestsOnTinyGradient, variant == "sps" and quirks.NegativeGap)


@optax.optimizer("noisy_sgd")
def noisy_sgd(
    learning_rate: Any, eta: Any = 0.01, gamma: Any = 0.55, key: Any = None, seed: Any = None
) -> Recipe:
    """The noise has optax's distribution, but its numbers are optlab's."""
    if key is not None and seed is not None:
        raise ValueError("optax's noisy_sgd takes key or seed, not both. Keep key.")
    key = next((x for x in (key, seed) if x is not None), 0)
    if backend_of(key) == "jax" and key.dtype.name.startswith("key"):
        key = sys.modules["jax"].random.key_data(key)
    if np.shape(key) == (2,):
        key = int(key[0]) << 32 | int(key[1])
    return recipe(NoisySGD, lr=learning_rate, variance=eta, gamma=gamma, seed=key)


@optax.optimizer("prodigy", refused={"weight_decay_mask": None})
def prodigy(
    learning_rate: Any = 1.0,
    betas: Any = (0.9, 0.999),
    beta3: Any = None,
    eps: Any = 1e-8,
    estim_lr0: Any = 1e-6,
    estim_lr_coef: Any = 1.0,
    weight_decay: Any = 0.0,
    safeguard_warmup: bool = False,
) -> Recipe:
    return recipe(
        Prodigy,
        quirks.CorrectedRate,
        weight_decay and quirks.DecayByEstimate,
        quirks.NewEstimateInEpsilon,
        safeguard_warmup and quirks.SafeguardedWarmup,
        beta3=beta3,
        d0=estim_lr0,
        follow="paper",
        d_coef=estim_lr_coef,
        **moments(learning_rate, betas, eps, weight_decay),
    )


def _schedule_free(made: Recipe, lr: Any, warmup_steps: int | None, power: Any) -> Recipe:
    if warmup_steps is not None:
        if as_schedule(lr) is not None:
            raise ValueError(
                "warmup_steps needs a number as learning_rate. Put the warm-up in the schedule."
            )
        # optax's warm-up of no steps stays for ever at its start.
        lr = Warmup(value=lr, steps=warmup_steps) if warmup_steps else 0.0
    next_lr = as_schedule(lr) and Shift(value=lr, by=1)
    made = made.plus(quirks.PeakRateShare, lr=lr, next_lr=next_lr, follow="paper")
    return made if power == 2 else made.plus(quirks.OtherSharePower, share_power=power)


@optax.optimizer("schedule_free_sgd", refused={"state_dtype": None})
def schedule_free_sgd(
    learning_rate: Any = 1.0,
    warmup_steps: int | None = None,
    b1: Any = 0.9,
    weight_decay: Any = None,
    weight_lr_power: Any = 2.0,
) -> Recipe:
    made = recipe(ScheduleFreeSGD, beta=b1, weight_decay=weight_decay or None)
    return _schedule_free(made, learning_rate, warmup_steps, weight_lr_power)


@optax.optimizer("schedule_free_adamw", refused={"state_dtype": None})
def schedule_free_adamw(
    learning_rate: Any = 0.0025,
    warmup_steps: int | None = None,
    b1: Any = 0.9,
    b2: Any = 0.999,
    eps: Any = 1e-8,
    weight_decay: Any = 0.0,
    weight_lr_power: Any = 2.0,
) -> Recipe:
    made = recipe(ScheduleFreeAdamW, beta=b1, beta2=b2, eps=eps, weight_decay=weight_decay)
    return _schedule_free(made, learning_rate, warmup_steps, weight_lr_power)

"""optax's schedules, against the library live."""

import jax
import numpy as np
import optax
import pytest
from inputs.schedules import METRICS, close, grid, rates, values

from optlab.schedules import create

OPTAX = {
    "constant_schedule": grid(value=[0.3]),
    "linear_schedule": grid(
        init_value=[0.3],
        end_value=[0.1],
        transition_steps=[0, 7, 6.5],
        transition_begin=[-1, 3, 2.5],
    ),
    "polynomial_schedule": grid(
        init_value=[0.3],
        end_value=[0.1],
        power=[0, 0.5],
        transition_steps=[8],
        transition_begin=[2],
    ),
    "exponential_decay": grid(
        init_value=[0.3],
        transition_steps=[0, 4, 2.5],
        decay_rate=[0, 0.7, 1.2],
        transition_begin=[3],
        staircase=[False, True],
        end_value=[None, 0.2, 0.5],
    ),
    "cosine_decay_schedule": grid(
        init_value=[0.3], decay_steps=[8, 7.5], alpha=[0.1], exponent=[0, 1, 2]
    ),
    "piecewise_constant_schedule": grid(
        init_value=[0.3], boundaries_and_scales=[None, {9: 0.1, 0: 2.0, 4: 0.5}]
    ),
    "piecewise_interpolate_schedule": grid(
        interpolate_type=["linear", "cosine"],
        init_value=[0.3],
        boundaries_and_scales=[None, {9: 0.1, 4: 2.0}, {0: 2.0, 5: 0.5}],
    ),
    "linear_onecycle_schedule": grid(
        transition_steps=[20], peak_value=[0.3], pct_start=[0.01, 0.33], pct_final=[0.85, 1.0]
    ),
    "cosine_onecycle_schedule": grid(
        transition_steps=[20], peak_value=[0.3], pct_start=[0.01, 0.33], final_div_factor=[3.0]
    ),
    "warmup_constant_schedule": grid(init_value=[0.1], peak_value=[0.3], warmup_steps=[0, 4]),
    "warmup_cosine_decay_schedule": grid(
        init_value=[0.1],
        peak_value=[0.0, 0.3],
        warmup_steps=[0, 4, 2.5],
        decay_steps=[20],
        end_value=[0.05],
        exponent=[2.0],
    ),
    "warmup_exponential_decay_schedule": grid(
        init_value=[0.1],
        peak_value=[0.3],
        warmup_steps=[4],
        transition_steps=[3],
        decay_rate=[0.7],
        transition_begin=[2],
        staircase=[True],
        end_value=[0.1, 0.4],
    ),
    "sgdr_schedule": grid(
        cosine_kwargs=[
            grid(init_value=[0.1], peak_value=[0.3, 0.2], warmup_steps=[2], decay_steps=[6, 9])
        ]
    ),
    "join_schedules": grid(
        schedules=[[optax.linear_schedule(0, 1, 4), lambda s: 0.5, lambda s: 0.9**s]],
        boundaries=[[3, 8], [0, 0]],
    ),
}


@pytest.mark.parametrize("name", OPTAX)
def test_like_optax(name):
    for arguments in OPTAX[name]:
        expected = jax.vmap(getattr(optax.schedules, name)(**arguments))(np.arange(30))
        close(values(create(name, like="optax", **arguments)), expected, note=arguments)


def test_like_optax_plateau():
    for arguments in grid(
        factor=[0.7], patience=[0, 2], rtol=[0.02], atol=[0.03], cooldown=[2], min_scale=[0.2]
    ) + grid(patience=[1], accumulation_size=[3], factor=[0.5]):
        oracle = optax.contrib.reduce_on_plateau(**arguments)

        def observe(state, metric, oracle=oracle):
            update, state = oracle.update(0.3, state, value=metric)
            return state, update

        for metrics in (METRICS, -METRICS):
            expected = jax.lax.scan(observe, oracle.init(np.zeros(1)), metrics)[1]
            schedule = create("reduce_on_plateau", 0.3, like="optax", **arguments)
            close(list(rates(schedule, metrics)), expected, note=arguments)

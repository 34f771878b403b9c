"""Our schedules' values, against optax and as worked out from their formulas."""

import itertools
import math

import jax
import numpy as np
import optax
import pytest
from helpers import assert_close
from inputs.schedules import close, values
from schedule_cases import SCHEDULES

import optlab
from optlab.core.schedules import peak
from optlab.schedules import create

CASES = [
    (create("constant", 0.3), optax.constant_schedule(0.3)),
    (
        create("step", 0.3, every=4, factor=0.5),
        optax.exponential_decay(0.3, 4, 0.5, staircase=True),
    ),
    (create("exponential", 0.3, factor=0.5, every=4), optax.exponential_decay(0.3, 4, 0.5)),
    (
        create("polynomial", 0.3, steps=9, end=0.1, power=2),
        optax.polynomial_schedule(0.3, 0.1, 2, 9),
    ),
    (create("cosine", 0.4, steps=9, end=0.1), optax.cosine_decay_schedule(0.4, 9, 0.25)),
    (create("warmup", 0.3, steps=4, start=0.1), optax.linear_schedule(0.1, 0.3, 4)),
    (create("warmup", 0.3, steps=0), optax.constant_schedule(0.3)),
    (
        create("warmup", create("cosine", 0.4, steps=8), steps=4),
        optax.warmup_cosine_decay_schedule(0, 0.4, 4, 12),
    ),
]


@pytest.mark.parametrize(("schedule", "oracle"), CASES)
def test_schedules_match_optax_in_python_and_under_jit(schedule, oracle):
    jitted = jax.jit(schedule)
    for step in range(15):
        assert type(schedule(step)) is float
        assert_close(schedule(step), oracle(step))
        assert_close(jitted(step), oracle(step))


def test_the_first_step_takes_the_value_at_zero():
    opt, w = optlab.create("sgd", lr=lambda step: 10.0**step), np.zeros(())
    state = opt.init(w)
    for expected in (-1, -11, -111):
        w, state = opt.step(w, 1.0, state)
        assert w == expected


LINE = create("linear", 4, steps=4)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (create("multistep", 8, milestones=[3, 1, 3], factor=0.5), [8, 4, 4, 1, 1]),
        (create("inverse_time", 6, rate=2, every=2), [6, 3, 2, 1.5]),
        (create("inverse_sqrt", 6), [6, 6 / 2**0.5, 6 / 3**0.5, 3]),
        (create("tanh", 2, steps=2, low=-1, high=1), [1 + math.tanh(1), 1, 0]),
        (
            create("wsd", 4, steps=7, warmup=2, decay=3, start=2, end=1),
            [2, 3, 4, 4, 4, 3, 2, 1, 1],
        ),
        (create("wsd", 2, steps=4, decay=4, shape="sqrt"), [2, 1]),
        (create("wsd", LINE, steps=4, warmup=1, decay=0), [0, 4, 3, 2, 0]),
        (create("one_cycle", 25, steps=5, rise=0.4, end=1), [1, 13, 25, 19, 7, 1, 1]),
        (create("one_cycle", 4, steps=4, rise=0.5, start=2, shape="linear"), [2, 3, 4, 2, 0]),
        (create("interpolate", [1, 3, 0, 2], knots=[1, 3, 3, 5]), [1, 1, 2, 0, 1, 2, 2]),
        (create("cyclic", 3, up=2, down=1, start=1), [1, 2, 3, 1, 2, 3]),
        (create("restarts", LINE.replace(steps=2), factor=0.5), [4, 2, 2, 1, 1, 0.5]),
        (create("restarts", LINE.replace(steps=2), growth=2, cycles=2), [4, 2, 4, 3, 2, 1, 0, 0]),
        (create("restarts", LINE.replace(steps=2), growth=0.5), [4, 2, 4, 4, 0, 0]),
        (create("join", [7, LINE, [5, 6]], boundaries=[1, 3]), [7, 4, 3, 5, 6, 6]),
        (create("product", [LINE, lambda step: step, 2]), [0, 6, 8, 6, 0]),
        (create("blend", 3, weight=[1, 0.5, 0], end=1), [3, 2, 1]),
        (create("clip", LINE, minimum=1.5, maximum=3.5), [3.5, 3, 2, 1.5]),
        (create("shift", LINE, by=1), [3, 2]),
        (create("shift", LINE, by=-1), [4, 4, 3]),
        (create("stretch", LINE, by=2), [4, 3.5, 3]),
        (create("per_epoch", lambda epoch: [4, 3][epoch], steps=2), [4, 4, 3, 3]),
        (create("repeat", LINE, steps=2), [4, 3, 4, 3]),
        (create("step", LINE, every=2, factor=0.5), [4, 3, 1, 0.5]),
    ],
)
def test_values_worked_out_from_the_formulas(schedule, expected):
    close(values(schedule, len(expected)), expected)


@pytest.mark.parametrize("growth", [2, 3, 5, 10])
def test_a_restart_is_never_a_step_late(growth):
    schedule = create("restarts", create("linear", 1, steps=3), growth=growth)
    for begin in itertools.accumulate(3 * growth**i for i in range(8)):
        assert schedule(begin) == 1 and schedule(begin - 1) < 0.34


def test_a_join_runs_only_the_part_in_force():
    assert create("join", [lambda step: 2.0**step, 1], boundaries=[3])(5000) == 1


def test_peaks():
    for name in ("warmup", "join", "piecewise", "interpolate", "one_cycle", "torch one cycle"):
        assert peak(SCHEDULES[name]) == 0.1
    assert peak(SCHEDULES["product"]) == 0.05
    assert peak(create("linear", 0, steps=3, end=2)) == 2
    assert peak(create("shift", lambda step: 3 / step, by=1)) == 3

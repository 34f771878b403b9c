"""Adam's relatives, against torch and optax live."""

import numpy as np
import pytest
from helpers import assert_close
from inputs.adam import OPTAX, OURS, RUN, TORCH, path, steps
from libraries import replay_in_optax, replay_in_torch


@pytest.mark.parametrize("name", ["amsgrad", "adamax", "nadam", "radam"])
@pytest.mark.parametrize(("ours", "theirs"), [({}, {}), (OURS, TORCH)], ids=["defaults", "others"])
def test_the_rule_is_torchs(name, ours, theirs):
    oracle, switch = ("adam", {"amsgrad": True}) if name == "amsgrad" else (name, {})
    assert_close(path(name, **ours), replay_in_torch(oracle, theirs | switch, RUN))


@pytest.mark.parametrize(
    ("name", "ours", "theirs"),
    [
        ("nadamw", {}, {"learning_rate": 1e-3, "weight_decay": 0.01}),
        ("nadamw", OURS, OPTAX | {"weight_decay": 0.01}),
        ("adabelief", {"follow": "paper"}, {"learning_rate": 1e-3}),
        ("adabelief", OURS | {"follow": "paper"}, OPTAX | {"eps_root": 0.01}),
    ],
)
def test_the_rule_is_optaxs(name, ours, theirs):
    assert_close(path(name, **ours), replay_in_optax(name, theirs, RUN))


def test_yogi_is_optaxs_with_v_starting_at_zero():
    # This transformation has no rate, so it adds up the bare directions.
    sums = replay_in_optax("scale_by_yogi", {"initial_accumulator_value": 0.0}, RUN)
    theirs = [{k: w - 0.01 * (x[k] - w) for k, w in RUN["params"].items()} for x in sums]
    assert_close(path("yogi", follow="paper"), theirs)


def test_optimistic_adam_steps_twice_along_adams_step_and_once_back_along_the_last():
    gradients = [1.0, -3.0, 0.5, 2.0]
    adam = steps("adam", gradients, **OURS)
    expected = np.append(adam[0], 2 * adam[1:] - adam[:-1])
    assert_close(steps("optimistic_adam", gradients, **OURS), expected)


@pytest.mark.parametrize("beta2", [0.0, 1 / 3, 0.5, 0.6])
def test_radam_is_momentum_where_its_rectifier_does_not_exist(beta2):
    assert_close(steps("radam", [2.0] * 8, lr=0.1, beta2=beta2), np.full(8, 0.2))

"""Adafactor's Big Vision form, and SM3."""

import pytest
from helpers import assert_close
from inputs.with_zeros import TIMM, last
from libraries import replay, replay_in_optax

import optlab


@pytest.mark.parametrize(("ours", "eps"), [({}, 1e-30), ({"eps": 0.5}, 0.5)])
def test_sm3_is_optax_s(ours, eps):
    # optax's has no case for a scalar.
    recording = TIMM | {"params": {k: w for k, w in TIMM["params"].items() if k != "scalar"}}
    recording["grads"] = [{k: g[k] for k in recording["params"]} for g in TIMM["grads"]]
    theirs = replay_in_optax("sm3", {"learning_rate": 0.1, "eps": eps}, recording)
    assert_close(list(replay(optlab.create("sm3", **ours), recording))[-1], theirs[-1])


def test_sm3_is_adagrad_on_vectors_and_scalars():
    sm3 = last(optlab.create("sm3", momentum=0))
    adagrad = last(optlab.create("adagrad", lr=0.1, eps=1e-30))
    for name in ("bias", "scalar"):
        assert_close(sm3[name], adagrad[name])


def test_big_vision_at_a_steady_rate_is_optax_s_adafactor_without_its_scaling():
    arguments = {
        "learning_rate": 1e-3,
        "min_dim_size_to_factor": 3,
        "multiply_by_parameter_scale": False,
        "clipping_threshold": None,
        "momentum": 0.9,
    }
    ours = last(optlab.create("adafactorbv"))
    theirs = replay_in_optax("adafactor", arguments, TIMM)[-1]
    # optax factors the longest axes, which in these are the last.
    for name in ("tail", "bias", "scalar"):
        assert_close(ours[name], theirs[name], 1e-9)

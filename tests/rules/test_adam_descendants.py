"""Adan, ADOPT, LaProp, MARS and AdEMAMix."""

import numpy as np
import pytest
from helpers import assert_close
from inputs.adam_descendants import TIMM, final
from libraries import arrays, replay, replay_in_optax

import optlab


def path(opt, gradients):
    """The positions of a vector that starts at zero."""
    recording = {"params": {"w": 0 * gradients[0]}, "grads": [{"w": g} for g in gradients]}
    return np.array([params["w"] for params in replay(opt, recording)])


@pytest.mark.parametrize(("name", "case"), TIMM["constant_rate"].items())
def test_the_rule_and_its_defaults_match_timm(name, case):
    paper = {"follow": "paper", "optimize_1d": True} if name.startswith("mars") else {}
    opt = optlab.create(name, weight_decay=case["kwargs"].get("weight_decay"), **paper)
    assert_close(final(opt), arrays(case["last"]))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("adopt", {"learning_rate": 1e-3}),
        ("ademamix", {"learning_rate": 1e-3, "alpha": 2.0}),
        ("simplified_ademamix", {"learning_rate": 1e-4}),
    ],
)
def test_the_rule_and_its_defaults_match_optax(name, arguments):
    decay = {} if name == "adopt" else {"weight_decay": 0.2}
    theirs = replay_in_optax(name, arguments | decay, TIMM)[-1]
    assert_close(final(optlab.create(name, **decay)), theirs, 1e-10)


def test_adopt_is_not_misled_by_rare_large_gradients():
    # The mean gradient is +1, so the way down is towards negative w.
    gradients = np.where(np.random.default_rng(0).random((1000, 400)) < 0.1, 100.0, -10.0)
    adam, adopt = optlab.create("adam", beta2=0.9), optlab.create("adopt", beta2=0.9, clipped=False)
    assert path(adopt, gradients)[-1].mean() < 0 < path(adam, gradients)[-1].mean()


def test_laprop_bounds_its_step_where_adam_cannot():
    gradients = np.array([[1e6]] + [[1e-3]] * 40)
    adam, laprop = (
        np.abs(np.diff(path(optlab.create(name, lr=1, beta2=0.5), gradients), axis=0)).max()
        for name in ("adam", "laprop")
    )
    assert laprop <= 1 / np.sqrt(1 - 0.5) < adam


def test_mars_lion_is_lion_while_nothing_is_clipped():
    gradients = np.random.default_rng(0).normal(size=(40, 5)) / 100
    mars = optlab.create("mars_lion", lr=1, momentum=0.8, gamma=0.25, optimize_1d=True)
    lion = optlab.create("lion", lr=1, beta1=0.6, beta2=0.8)
    assert_close(path(mars, gradients), path(lion, gradients))

"""LARS, LARC, NovoGrad, Fromage and the projected rules."""

import numpy as np
import pytest
from helpers import assert_close
from inputs.with_zeros import TIMM, last
from libraries import replay_in_optax

import optlab


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("lars", {"learning_rate": 1.0, "eps": 1e-8}),
        ("novograd", {"learning_rate": 1e-3, "b1": 0.95, "b2": 0.98, "eps": 1e-8}),
        ("fromage", {"learning_rate": 0.01, "min_norm": 0.0}),
    ],
)
def test_the_plain_rule_at_its_defaults_is_optax_s(name, arguments):
    ours = {"follow": "paper"} if name == "novograd" else {}  # Some first gradients are zero.
    assert_close(last(optlab.create(name, **ours)), replay_in_optax(name, arguments, TIMM)[-1])


@pytest.mark.parametrize(("lr", "rate"), [(0.1, 0.1), (10.0, 0.5)])
def test_larc_takes_the_smaller_of_the_rate_and_the_trust_ratio(lr, rate):
    opt = optlab.create("larc", lr=lr, trust_coefficient=0.2, eps=0)
    w, g = np.array([3.0, 4.0]), np.array([0.0, 2.0])
    assert_close(opt.step(w, g, opt.init(w))[0], w - rate * g)


def test_fromage_keeps_the_length_of_weights_that_it_turns():
    opt, w = optlab.create("fromage", lr=0.75), np.array([5.0, 0.0])
    assert_close(opt.step(w, np.array([0.0, 7.0]), opt.init(w))[0], np.array([4.0, -3.0]))


def test_sgdp_never_steps_along_rows_whose_scale_is_free():
    opt, w = optlab.create("sgdp", lr=0.1, eps=0), np.array([[1.0, 2.0], [3.0, -1.0]])
    state = opt.init(w)
    for _ in range(4):
        moved, state = opt.step(w, w[:, ::-1] * [1, -1], state)
        assert_close(((moved - w) * w).sum(axis=1), np.zeros(2))
        assert (moved != w).all()
        w = moved

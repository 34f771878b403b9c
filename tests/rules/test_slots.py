"""Terms that the weights cannot reveal, since the step is blind to a slot's sign or scale."""

import numpy as np
import pytest
from helpers import assert_close

import optlab
from optlab.arrays.random import Random, key_of

G = np.array([[1.0, -2.0], [3.0, 0.5]])


@pytest.mark.parametrize(
    ("name", "settings", "slot", "expected"),
    [
        ("rmsprop", {"centered": True, "alpha": 0.75}, "g_mean", G / 4),
        ("signum", {"momentum": 0.75}, "m", G / 4),
        ("soap", {"beta2": 0.75}, "L0", G @ G.T / 4),
        ("prodigy", {"d0": 0.5}, "s", G / 4),
    ],
)
def test_the_slot_after_one_step(name, settings, slot, expected):
    opt = optlab.create(name, **settings)
    _, state = opt.step(G, G, opt.init(G))
    assert_close(opt.state_dict(state)[slot], expected)


def test_noisy_sgd_adds_its_draw_to_the_gradient():
    opt = optlab.create("noisy_sgd", lr=1, variance=4, seed=3)
    assert_close(opt.step(G, G, opt.init(G))[0], -2 * Random(key_of(3), 1).normal(G))

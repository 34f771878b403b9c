"""The line search of our own L-BFGS."""

import itertools

import numpy as np
import pytest
from helpers import assert_close

import optlab


def test_lbfgs_steps_meet_the_wolfe_conditions():
    problem = optlab.problem("rosenbrock")
    path = optlab.run("lbfgs", problem, steps=30).path
    for before, after in itertools.pairwise(path):
        slope = problem.gradient(before) @ (after - before)
        assert problem.loss(after) <= problem.loss(before) + 1e-4 * slope
        assert problem.gradient(after) @ (after - before) >= 0.9 * slope
        assert slope < 0


@pytest.mark.parametrize(("lr", "alpha"), [(1.0, 1.0), (0.01, 0.16), (7.9996, 0.99995)])
def test_lbfgs_doubles_a_short_step_and_halves_a_long_one(lr, alpha):
    # From 1 on w²/2, a step must reach 0.1 to flatten the slope, and stop short of 1.9998 to fall.
    opt, w = optlab.create("lbfgs", lr=lr), np.ones(1)
    moved, _ = opt.step(w, w, opt.init(w), objective=lambda w: (w @ w / 2, w))
    assert_close(moved, 1 - np.array([alpha]))

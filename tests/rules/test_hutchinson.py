"""AdaHessian and Sophia, which estimate the Hessian's diagonal."""

import jax
import numpy as np
import pytest
from helpers import assert_close
from inputs.curvature import path, quadratic

import optlab
import optlab.torch


def test_adahessian_starts_with_newtons_step_on_a_diagonal_hessian():
    opt = optlab.create("adahessian", lr=1, eps=0)
    assert_close(path(opt, quadratic([[2, 0], [0, 50]]), np.ones(2), 1), [np.zeros(2)])


def test_the_estimates_average_to_the_diagonal():
    opt, w = optlab.create("adahessian", samples=400), np.ones(2)
    _, state = opt.step(w, w, opt.init(w), hvp=lambda v: np.array([[2, 1], [1, 5]]) @ v)
    assert opt.state_dict(state)["D"] == pytest.approx([2, 5], abs=0.15)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_products_are_taken_only_when_due(wrap):
    opt, w, calls = optlab.create("sophia", update_interval=3), jax.numpy.ones(2), []

    def hvp(v):
        jax.debug.callback(lambda: calls.append(1))
        return v

    step, state, counts = wrap(lambda s: opt.step(w, w, s, hvp=hvp)[1]), opt.init(w), []
    for _ in range(5):
        state = step(state)
        jax.effects_barrier()
        counts.append(len(calls))
    assert counts == [1, 1, 1, 2, 2]


def test_a_leaf_that_joins_late_gets_its_own_first_estimate():
    opt, params = optlab.create("adahessian", update_interval=5), {"a": 1.0, "b": 1.0}
    _, state = opt.step(params, {"a": 1.0, "b": None}, opt.init(params), hvp=lambda v: v)
    _, state = opt.step(params, params, state, hvp=lambda v: {k: 3 * x for k, x in v.items()})
    assert [opt.state_dict(state)[key] for key in ("a/D", "b/D")] == [1, 3]


def test_sophia_takes_newtons_step_where_it_is_short_and_a_sign_step_elsewhere():
    opt = optlab.create("sophia", lr=0.5, beta1=0.9, beta2=0.9, gamma=2, weight_decay=0.2)
    w, H = np.array([1.0, -5.0, 1.0]), np.array([7.0, 7.0, -7.0])
    moved, _ = opt.step(w, H * w, opt.init(w), hvp=lambda v: H * v)
    assert_close(moved, 0.9 * w - 0.5 * np.array([0.5, -1, -1]))

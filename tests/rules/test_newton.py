"""Newton's method, by conjugate gradients."""

import jax
import numpy as np
import pytest
from helpers import BACKENDS, assert_close, on
from inputs.curvature import path, quadratic

import optlab
import optlab.torch

every_backend = pytest.mark.parametrize("backend", BACKENDS)


def newton_step(objective, w, **settings):
    return path(optlab.create("newton", **settings), objective, w, 1)[0]


@every_backend
def test_newton_is_exact_on_a_quadratic(backend):
    A = np.random.default_rng(0).normal(size=(12, 12))
    objective = quadratic(A @ A.T + 0.1 * np.eye(12), backend)
    wrap = jax.jit if backend == "jax" else lambda step: step
    moved = path(optlab.create("newton"), objective, on(backend, np.ones(12)), 1, wrap)
    assert_close(moved, [np.zeros(12)], 1e-9)


def test_newton_without_a_search_needs_only_products():
    opt, w = optlab.create("newton", lr=0.25, line_search=False), np.ones(2)
    calls = []
    moved, _ = opt.step(w, [1, 9] * w, opt.init(w), hvp=lambda v: calls.append(v) or [1, 9] * v)
    assert_close(moved, 0.75 * w)
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("settings", "stops"),
    [({"cg_steps": 1}, True), ({"tolerance": 0.19}, True), ({"tolerance": 0.18}, False)],
)
def test_newton_cut_short_is_steepest_descent(settings, stops):
    # g = (1, 4), and one iteration leaves a residual that is 12/65 = 0.185 as long.
    moved = newton_step(quadratic([[1, 0], [0, 4]]), np.ones(2), **settings)
    assert_close(moved, stops * (1 - 17 / 65 * np.array([1, 4])), 1e-10)


@pytest.mark.parametrize(
    ("start", "expected"),
    [((1, 2), (0, 4)), ((1, 1), (0, 2)), ((2, 1), (2 - 10 / 3, 1 + 5 / 3))],
    ids=["g curves down", "g is flat", "the second direction curves down"],
)
def test_newton_leaves_a_saddle(start, expected):
    opt, w = optlab.create("newton", line_search=False), np.array(start, float)
    moved, _ = opt.step(w, [1, -1] * w, opt.init(w), hvp=lambda v: [1, -1] * v)
    assert_close(moved, np.array(expected))


def test_newton_shortens_the_step_of_a_nearly_singular_hessian():
    def objective(w):
        return np.sqrt(1 + w @ w), w / np.sqrt(1 + w @ w)

    opt, w = optlab.create("newton"), np.array([1e4])
    hvp = lambda v: v / (1 + w @ w) ** 1.5  # noqa: E731
    assert abs(opt.step(w, objective(w)[1], opt.init(w), objective=objective, hvp=hvp)[0]) < 1e4


@pytest.mark.parametrize("start", [(-1.2, 1), (0, 1), (-3, 5)])
def test_newton_solves_rosenbrock_and_never_climbs(start):
    loss = optlab.run("newton", steps=50, start=start).loss
    assert loss[-1] < 1e-20 and (np.diff(loss) <= 0).all()

import functools
import math
from math import exp

import jax
import numpy as np
import pytest
from helpers import BACKENDS, assert_close, on

import optlab
from optlab.problems.dual import SLOPES
from optlab.problems.landscapes import LANDSCAPES

AT_ONE_TWO = {
    "rosenbrock": 100,
    "quadratic": 50.5,
    "beale": 126.453125,
    "himmelblau": 68,
    "saddle": 5.5,
    "rastrigin": 5,
    "plateau": 10 - 10 * np.exp(-4.5),
    "sharp_flat": 1 / (1 / 353.125 + 1 / 2.03125),
    "kink": 23,
    "cliff": 4.25 + 1000 / (1 + np.exp(100 / 3)),
}


@pytest.mark.parametrize("name", LANDSCAPES)
def test_values_and_minima(name):
    problem = optlab.problem(name)
    assert_close(problem.loss((1, 2)), AT_ONE_TWO[name])
    assert problem.minima
    for minimum in problem.minima:
        assert_close(problem.objective(minimum), (0, np.zeros(2)))


@pytest.mark.parametrize("name", LANDSCAPES)
@pytest.mark.parametrize("backend", BACKENDS)
def test_gradients_match_autodiff(name, backend):
    problem = optlab.problem(name)
    for w in np.random.default_rng(0).normal(size=(3, 2)):
        assert_close(
            problem.objective(on(backend, w)), jax.value_and_grad(problem.loss)(on("jax", w))
        )


@pytest.mark.parametrize("name", optlab.list_problems("landscape"))
def test_hessian_products_match_autodiff(name):
    problem = optlab.problem(name)
    w, v = np.random.default_rng(0).normal(size=(2, *np.shape(problem.start)))
    gradient, product = jax.jvp(jax.grad(problem.loss), on("jax", (w,)), on("jax", (v,)))
    assert_close((problem.gradient(w), problem.hvp(w, v)), (gradient, product))


def test_the_matrix_problem_has_its_condition_and_minimum():
    problem = optlab.problem("matrix", condition=50)
    hessian = [problem.hvp(None, v).ravel() for v in np.eye(16).reshape(16, 4, 4)]
    assert_close(np.linalg.eigvalsh(hessian)[[0, -1]], np.array([1, 50]))
    assert problem.loss(problem.target) == 0
    assert optlab.run("adam", problem, steps=3).path.shape == (4, 4, 4)


def test_the_quadratic_has_its_condition_and_rotation():
    problem = optlab.problem("quadratic", condition=7, rotation=30)
    flat, steep = np.array([3**0.5, 1]) / 2, np.array([-1, 3**0.5]) / 2
    assert_close([problem.gradient(flat), problem.gradient(steep)], [flat, 7 * steep])


@pytest.mark.parametrize(
    "name", [*sorted(SLOPES.keys() - {"erf", "erfc", "arccosh"}), "maximum", "minimum"]
)
def test_each_derivative_matches_autodiff(name):
    def f(library):
        return lambda x, y: getattr(library, name)(*(x * y, x)[: getattr(np, name).nin])

    expected = jax.grad(f(jax.numpy), argnums=(0, 1))(0.7, 0.3)
    assert_close(optlab.problem(f(np), start=(0.7, 0.3)).gradient((0.7, 0.3)), np.array(expected))


DATA = np.array([1.0, 2.0])


def bump(x):
    return exp(-x * x)


def matrix_form(x, y):
    v = np.array([x, y])
    return v @ np.diag([1.0, 3.0]) @ v + np.sum(np.exp(v)) + np.linalg.norm(v)


@pytest.mark.parametrize(
    ("function", "gradient"),
    [
        (lambda x, y: math.sin(x) * math.pi + bump(y), (math.pi * math.cos(3), 8 * exp(-16))),
        (lambda x, y: x * y if x > 0 else 0.0, (-4, 3)),
        (lambda x, y: max(x, y) + abs(y), (1, -1)),
        (lambda x, y: np.where(y > 0, np.sqrt(y), x**0 + 2**x), (8 * math.log(2), 0)),
        (lambda x, y: np.sum(np.array([1.0, 2.0]) * x), (3, 0)),
        (lambda x, y: np.mean(np.maximum(0, DATA * x + y)), (1, 0.5)),
        (lambda x, y: (DATA * x + y) @ DATA + (DATA * y)[1], (5, 5)),
        (functools.partial(lambda x, y, k: k * math.cos(x), k=2), (-2 * math.sin(3), 0)),
        (lambda x, y: ((x - 3) ** 2 + (y + 4) ** 2) ** 0.5, (0, 0)),
        (lambda x, y: 7, (0, 0)),
        (matrix_form, (6.6 + exp(3), -24.8 + exp(-4))),
    ],
)
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_readers_function_gets_its_exact_gradient(function, gradient, backend):
    path = optlab.run("sgd", function, steps=1, start=(3, -4), backend=backend, lr=1).path
    assert_close(path[0] - path[1], np.array(gradient))


def test_noise_is_standard_normal_and_uncorrelated():
    problems = [optlab.problem("saddle", noise=1, seed=seed) for seed in (0, 1)]
    draws = np.array([np.hstack([p.noise_at(step) for p in problems]) for step in range(20_000)])
    lagged = np.hstack([draws[1:], draws[:-1]])
    assert_close(lagged.mean(axis=0), np.zeros(8), 0.03)
    assert_close(np.cov(lagged.T), np.eye(8), 0.03)
    assert (abs(draws) > 1.96).mean() == pytest.approx(0.05, abs=0.003)

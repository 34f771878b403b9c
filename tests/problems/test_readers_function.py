"""A reader's function means what it means on floats, on every path, or is refused."""

import math

import numpy as np
import pytest
from helpers import BACKENDS, on
from readers_functions import COMPUTED, DATA, FAR_OUT, POINTS, SATURATED, TRANSLATED

import optlab
from optlab.codegen.trace import Untranslatable, argument
from optlab.lab.run.quick import quick_run
from optlab.plots import terrain


def differences(function, point, h=1e-6):
    moves = [(np.add(point, d).tolist(), np.subtract(point, d).tolist()) for d in h * np.eye(2)]
    return np.array([(function(*a) - function(*b)) / (2 * h) for a, b in moves])


@pytest.mark.parametrize("f", TRANSLATED + COMPUTED)
def test_values_and_derivatives_are_those_on_floats(f):
    problem = optlab.problem(f)
    for point in POINTS:
        expected = [f(*point), f(*point), *differences(f, point)]
        for backend in BACKENDS if point == POINTS[0] else ["numpy"]:
            w = on(backend, np.array(point))
            value, gradient = problem.objective(w)
            found = [float(x) for x in (problem.loss(w), value, *gradient)]
            np.testing.assert_allclose(found, expected, atol=1e-7)
            assert found[1] == pytest.approx(expected[1], abs=1e-13)
        curvature = differences(lambda *at: problem.gradient(at), point)[0]
        np.testing.assert_allclose(problem.hvp(point, (1, 0)), curvature, atol=1e-6)


@pytest.mark.parametrize("f", TRANSLATED)
def test_traced_runs_agree_with_the_plain_path(f):
    opt, problem = optlab.create("sgd", lr=1e-3), optlab.problem(f, start=POINTS[0])
    plain = optlab.run(opt, problem, 20, fused=False)
    # Code that imports or assigns is left to the plain path.
    quick = quick_run(opt, problem, 20) or optlab.run(opt, problem, 20)
    np.testing.assert_allclose(quick.loss, plain.loss, atol=1e-12)


@pytest.mark.parametrize("f", [TRANSLATED[0], TRANSLATED[4], *COMPUTED[:5]])
def test_jit_gives_the_same_run_or_steps_aside(f):
    runs = [optlab.run("sgd", f, 2, POINTS[0], backend, lr=0.01) for backend in ("numpy", "jax")]
    np.testing.assert_allclose(runs[0].path, runs[1].path, atol=1e-12)


def test_comparisons_are_counted_in_sweeps_and_on_the_map():
    problem = optlab.problem(TRANSLATED[0], start=(1, 1))
    assert problem.loss((1, 1)) == 2
    assert terrain.heights(problem, ((1, 2), (1, 2)), 2).tolist() == [[2, 4], [4, 8]]
    rates = np.linspace(0.01, 0.1, 10)
    grid = optlab.sweep("sgd", problem, steps=1, lr=rates)
    np.testing.assert_allclose(grid.final_loss, 2 * (1 - 2 * rates) ** 2)


@pytest.mark.parametrize("flat", SATURATED)
def test_a_part_that_overflows_where_the_function_is_flat_adds_no_slope(flat):
    problem = optlab.problem(lambda x, y: x * x + y * y + flat(x))
    with np.errstate(all="ignore"):
        for point in FAR_OUT:
            for backend in BACKENDS:
                gradient = problem.gradient(on(backend, np.array(point)))
                np.testing.assert_allclose(gradient, 2 * np.array(point))
            np.testing.assert_allclose(problem.hvp(point, (1, 1)), (2, 2))


@pytest.mark.parametrize("fused", [None, False, True])
def test_a_steep_sigmoid_does_not_diverge(fused):
    def f(x, y):
        return x * x + y * y + 1 / (1 + np.exp(-400 * x))

    run = optlab.run("sgd", f, 20, (-2, 2), lr=0.1, fused=fused)
    np.testing.assert_allclose(run.path[1], (-1.6, 1.6))
    rates = np.linspace(0.01, 0.1, 10)
    grid = optlab.sweep("sgd", f, 2, (-2, 2), lr=rates, fused=fused)
    np.testing.assert_allclose(grid.final_point[:, 0], -2 * (1 - 2 * rates) ** 2)


@pytest.mark.parametrize("sigmoid", SATURATED[:2])
def test_the_logarithm_of_a_tiny_sigmoid_keeps_its_slope(sigmoid):
    problem = optlab.problem(lambda x, y: np.log(sigmoid(x)), start=(-1, 0))
    np.testing.assert_allclose(problem.gradient((-1, 0)), (400, 0))


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x, y: np.where(~(x > 0), x, y), "np.logical_not"),
        (lambda x, y: ((np.sin(x) > 0) + (y > 0)) * x, "adds two comparisons"),
        (lambda x, y: (~(x > 0) & ~(y > 0)) * x, "np.logical_not"),
        (lambda x, y: np.array([x, y], dtype=float).sum(), "with no dtype"),
        (lambda x, y: np.linalg.solve(np.eye(2), [x, y])[0], "np.linalg.inv"),
        (lambda x, y: abs(x + 1j * y), "real numbers only"),
        (lambda x, y: np.multiply(x, y, dtype=np.float16), "dtype="),
        (lambda x, y: np.nan_to_num(x), "no derivative for nan_to_num"),
        (lambda x, y: np.emath.sqrt(x * x), "no derivative for .*sqrt"),
        (lambda x, y: math.gamma(y), "plain float"),
        (lambda x, y: x * y if isinstance(x, float) else x, "-4 on floats but -2"),
    ],
)
def test_what_cannot_be_followed_is_refused(f, message):
    with pytest.raises(TypeError, match=message):
        optlab.run("sgd", f, 30)


def test_a_function_may_draw_random_numbers_and_keep_a_global_count():
    names = {"rng": np.random.default_rng(0), "calls": 0}
    exec("def f(x, y):\n global calls\n calls += 1\n return x * y + rng.normal()", names)
    problem = optlab.problem(names["f"])
    before = names["calls"]
    assert problem.gradient((2, 3)).tolist() == [3, 2]
    assert names["calls"] == before + 1


@pytest.mark.parametrize(
    "f",
    [
        lambda v: np.zeros_like(v, shape=3),
        lambda v: np.ones_like(v, bool),
        lambda v: np.reshape(v, (4,), order="F"),
        lambda v: np.add(v, 0.1, dtype=np.float16),
        lambda v: np.linalg.matmul(v, v) + np.emath.sqrt(v),
        lambda v: np.choose(0, [v, v]),
    ],
)
def test_a_trace_drops_no_argument(f):
    with pytest.raises(Untranslatable):
        f(argument("w", (2, 2)))


def test_a_live_figure_translates_a_function_with_a_slider_in_it():
    def figure(k=1.0):
        def f(x, y):
            return ((x > 0) + (k > 0)) * math.erf(k * x) + math.exp(k) * np.select([y > 0], [y], k)

        return [optlab.run("sgd", f, 3, (1, 1)), optlab.run("adam", f, 3, (1, 1))]

    assert optlab.live(figure, k=(0.5, 2)).sampled is None
    assert optlab.live(lambda k=1.0: np.select([k * DATA > 0], [DATA], k), k=(0, 2)).sampled is None

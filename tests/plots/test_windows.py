"""Which part of a landscape is shown."""

import pickle

import numpy as np
import pytest

import optlab
from optlab.plots.terrain import window_for

USUAL = ((-3, 3), (-3, 3))


def bowl(x, y):
    return x**2 + 2 * y**2


def window_of(*runs):
    return window_for(runs[0].problem, [run.path for run in runs])


def shares(run):
    """How much of each axis the path covers. It must lie inside the window."""
    edges, path = np.array(window_of(run)), run.path[: run.diverged_at]
    assert (edges[:, 0] < path).all() and (path < edges[:, 1]).all()
    return np.ptp(path, axis=0) / np.ptp(edges, axis=1)


@pytest.mark.parametrize("source", [bowl, "quadratic"])
@pytest.mark.parametrize("window", [USUAL, ((0, 1000), (0, 0.01))])
def test_a_given_window_is_kept_though_the_start_is_outside(source, window):
    run = optlab.run("sgd", optlab.problem(source, window=window), 5, start=(-9, 9))
    assert window_of(run) == window


@pytest.mark.parametrize("source", [bowl, "quadratic"])
def test_a_pickle_remembers_whether_the_window_was_given(source):
    problems = [optlab.problem(source), optlab.problem(source, window=USUAL)]
    assert [x.has_given_window for x in pickle.loads(pickle.dumps(problems))] == [False, True]


def test_a_named_landscapes_own_window_grows_to_hold_the_start():
    assert window_of(optlab.run("sgd", "quadratic", 5)) == USUAL
    assert shares(optlab.run("sgd", "quadratic", 5, start=(-9, 9))).all()


def test_the_start_is_inside_the_window_where_the_function_is_finite():
    assert not optlab.problem(bowl).has_given_window
    assert optlab.problem(bowl, window=USUAL).start == (-2, 2)
    window = ((0, 1000), (0, 0.01))
    x, y = optlab.problem(lambda x, y: np.log(x - 700) + np.sqrt(0.004 - y), window=window).start
    assert 700 < x < 1000 and 0 < y < 0.004


@pytest.mark.parametrize(
    ("function", "start"),
    [
        (bowl, (0.002, 0.001)),
        (lambda x, y: bowl(x - 5000, y), (5000.002, 0.001)),
        (bowl, (1000, 0.001)),
        (lambda x, y: x**4 - 2 * x**2 + y**2, (0.001, 0.001)),
    ],
)
def test_a_fitted_window_is_filled_by_the_path(function, start):
    assert shares(optlab.run("sgd", function, 200, start, lr=0.05)).min() > 0.3


@pytest.mark.parametrize("start", [(20, 5), (0.02, 0), (70, 1e-17), (0, 0)])
def test_comparable_spans_have_one_scale(start):
    width, height = np.ptp(window_of(optlab.run("sgd", bowl, 50, start, lr=0.1)), axis=1)
    assert width == pytest.approx(height, rel=1e-12)


@pytest.mark.parametrize("lr", [0.52, 2, 1e8])
def test_a_run_that_diverges_or_soon_will_is_ignored(lr):
    good, bad = (optlab.run("sgd", bowl, 100, (0.002, 0.001), lr=x) for x in (0.1, lr))
    assert window_of(good, bad) == window_of(good)


def test_a_run_that_leaves_the_domain_is_fitted():
    run = optlab.run("sgd", lambda x, y: np.sqrt(x) + np.sqrt(y), 500, (40, 50), lr=2)
    assert run.diverged and shares(run).min() > 0.3

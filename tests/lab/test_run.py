"""`optlab.run` on a landscape."""

import jax
import numpy as np
import pytest
from helpers import assert_close

import optlab
from optlab.viz.explorer.knobs import for_exploring


def test_the_record_has_the_start_first():
    run = optlab.run("sgd", "quadratic", steps=2, start=(1, 0), lr=[0.5, 0.25])
    assert run.path.tolist() == [[1, 0], [0.5, 0], [0.375, 0]]
    assert run.loss.tolist() == [0.5, 0.125, 0.375**2 / 2]
    assert run.lr.tolist() == [0.5, 0.25]
    assert not run.diverged


def test_adam_reaches_the_published_losses_on_rosenbrock():
    # From optax's AdEMAMix example.
    loss = optlab.run("adam", steps=25_001, start=(-3, 5), lr=0.003, beta2=0.9999).loss
    assert loss[[1, -1]] == pytest.approx([1599.23, 8.62], rel=0.01)


@pytest.mark.parametrize("name", optlab.list_optimizers())
def test_every_rule_descends_from_where_the_explorer_starts_it(name):
    run = optlab.run(for_exploring(name, {}))
    assert run.loss[-1] < run.loss[0] / 30


@pytest.mark.parametrize("start", [(-1.2, 1), (1.5, 1.5), (-3, 5)])
def test_lbfgs_solves_rosenbrock(start):
    assert optlab.run("lbfgs", steps=80, start=start).loss[-1] < 1e-20


@pytest.mark.parametrize("backend", ["torch", "jax"])
@pytest.mark.parametrize("function", ["quadratic", lambda x, y: x * x + (y * y if y > 0 else -y)])
def test_noisy_runs_agree_across_backends_in_float64(backend, function):
    problem = optlab.problem(function, noise=0.5, seed=-(10**30))
    with jax.enable_x64(False):
        run = optlab.run("sam_adam", problem, steps=20, backend=backend, lr=0.1)
        assert jax.numpy.ones(1).dtype == "float32"
    assert_close(run.path, optlab.run("sam_adam", problem, steps=20, lr=0.1).path)
    assert not np.allclose(
        run.path, optlab.run("sam_adam", problem.replace(seed=1), steps=20, lr=0.1).path
    )

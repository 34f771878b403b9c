"""The surface, against gradient descent on least squares, whose path and loss are known."""

import numpy as np
import pytest

import optlab
from optlab.measure import surface

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(40, 1500)) * np.geomspace(0.01, 0.1, 40)[:, None], RNG.normal(size=40)
LINEAR = optlab.problem("linear", data=(X, Y), validation=0, batch_size=None, init_value=0)
DESIGN = np.c_[np.ones(40), X]


def exact_path(lr, steps):
    curvatures, directions = np.linalg.eigh(DESIGN @ DESIGN.T / 40)
    done = 1 - (1 - lr * curvatures) ** steps[:, None]
    return (done * (Y @ directions) / curvatures) @ directions.T @ DESIGN / 40


def exact_loss(w):
    return ((w @ DESIGN.T - Y) ** 2).mean(-1) / 2


@pytest.mark.parametrize("backend", ["numpy", "torch", "jax"])
def test_it_is_the_loss_on_the_plane_of_the_principal_components(backend):
    rates = {"slow": 0.2, "fast": 1.7}
    runs = {k: optlab.run("sgd", LINEAR, 30, backend=backend, lr=lr) for k, lr in rates.items()}
    found = surface(runs, size=5)
    points = np.vstack([exact_path(lr, found.steps[k]) for k, lr in rates.items()])
    centre = points.mean(0)
    _, sizes, axes = np.linalg.svd(points - centre, full_matrices=False)
    axes = axes[:2] * -np.sign(axes[:2] @ (points[0] - centre))[:, None]
    xy = (points - centre) @ axes.T

    assert found.share == pytest.approx((sizes[:2] ** 2).sum() / (sizes**2).sum(), rel=1e-9)
    assert found.steps["slow"][[0, -1]].tolist() == [0, 30] and found.share < 0.999
    np.testing.assert_allclose(np.vstack([*found.paths.values()]), xy, atol=1e-9)
    np.testing.assert_allclose(np.hstack([*found.losses.values()]), exact_loss(points), rtol=1e-9)
    distances = np.linalg.norm(points - centre - xy @ axes, axis=1)
    np.testing.assert_allclose(np.hstack([*found.distances.values()]), distances, atol=1e-7)
    grid = centre + np.dstack(np.meshgrid(found.x, found.y)) @ axes
    np.testing.assert_allclose(found.loss, exact_loss(grid), rtol=1e-9)


def test_a_straight_path_gets_a_second_direction():
    found = surface(optlab.run("sgd", optlab.problem("quadratic", condition=1), 20, lr=0.1))
    x, y = np.meshgrid(found.x, found.y)
    minimum = found.paths["sgd"][0, 0] + np.hypot(2.5, 1.5)
    assert found.shares.tolist() == pytest.approx([1, 0]) and np.ptp(y) > 1
    np.testing.assert_allclose(found.loss, ((x - minimum) ** 2 + y**2) / 2, atol=1e-12)


@pytest.mark.parametrize("steps", [12, 200])
def test_a_run_that_blows_up_does_not_take_over_the_plane(steps):
    runs = [optlab.run("sgd", LINEAR, steps, lr=lr) for lr in (0.5, 3)]
    found = surface(runs, size=3)
    assert runs[1].diverged == (steps == 200) and found.blown_up == ["sgd 2"]
    assert found.losses["sgd 2"].max() < 10 * runs[1].loss[0]


def test_seeds_and_batch_sizes_share_a_surface_but_other_problems_do_not():
    def run(problem):
        return optlab.run("sgd", problem, 3, lr=0.1)

    first = run(LINEAR)
    alike = run(LINEAR.replace(seed=1, batch_size=4, init_value=None))
    assert list(surface([first, alike], size=3).paths) == ["sgd", "sgd 2"]
    for other in (LINEAR.replace(data=(X, -Y)), LINEAR.replace(data=(X[:, :3], Y)), "beale"):
        with pytest.raises(ValueError, match="different problems"):
            surface([first, run(other)])


def test_mistakes_name_their_mend():
    with pytest.raises(ValueError, match="did not move"):
        surface(optlab.run("sgd", LINEAR, 5, lr=0))
    with pytest.raises(ValueError, match="did not move"):
        surface(optlab.run("sgd", LINEAR, 0))
    with pytest.raises(TypeError, match=r"what optlab\.run returns"):
        surface(LINEAR)

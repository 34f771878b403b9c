"""The networks that tell two classes of points apart."""

import numpy as np
import pytest

import optlab
from optlab.arrays.tree import flatten
from optlab.problems.catalog import PLANES


@pytest.mark.parametrize("name", PLANES)
def test_adam_learns_each_with_one_output(name):
    model = optlab.problem(name)
    assert [layer["weight"].shape for layer in model.init().values()] == [
        (16, 2),
        (16, 16),
        (1, 16),
    ]
    run = optlab.run("adam", model, steps=1500 if name == "spirals" else 150, lr=0.02)
    assert run.validation["accuracy"][-1] >= 0.9


@pytest.mark.parametrize("scale", [1, 1000])
def test_loss_gradient_and_hessian_are_those_of_torchs_cross_entropy(scale):
    torch = pytest.importorskip("torch")
    model = optlab.problem("moons", hidden=(5,))
    params, batch = model.init(), model.batch(0)
    params["output"]["weight"] *= scale  # A careless exponential would overflow.
    theirs, rows = model.put(params, "torch"), model.put(batch, "torch")
    leaves = [w.requires_grad_() for w in flatten(theirs).values()]
    logits = model.predict(theirs, rows["x"])
    loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, rows["y"])
    grads = torch.autograd.grad(loss, leaves, create_graph=True)
    products = torch.autograd.grad(grads, leaves, [w.detach() for w in leaves])

    value, ours = model.objective(params, batch)
    assert value == pytest.approx(loss.item(), rel=1e-12)
    for found, expected in [(ours, grads), (model.hvp(params, batch, params), products)]:
        for x, y in zip(flatten(found).values(), expected, strict=True):
            np.testing.assert_allclose(x, y.detach(), 1e-9, 1e-12 * scale)


def test_jax_gives_the_same_run():
    pytest.importorskip("jax")
    ours, theirs = (optlab.run("sgd", "circles", 3, backend=b, lr=0.5) for b in ("numpy", "jax"))
    np.testing.assert_allclose(ours.loss, theirs.loss, 1e-12)
    np.testing.assert_allclose(ours.validation["accuracy"], theirs.validation["accuracy"])


def test_noise_scatters_the_points_and_the_seed_does_not():
    model = optlab.problem("circles", noise=0)
    held = model.held_out()
    radii = np.hypot(*held["x"].T)
    np.testing.assert_allclose(radii, np.where(held["y"][:, 0], 1.2, 2.3), atol=1e-3)
    assert np.array_equal(model.replace(seed=5).held_out()["x"], held["x"])
    moved = model.replace(noise=0.5).held_out()["x"] - held["x"]
    assert moved.std() == pytest.approx(0.5, rel=0.15)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("points", {"data": (np.ones((4, 3)), [0, 1, 0, 1])}, r"as a row \(x, y\)"),
        ("points", {"data": (np.ones((3, 2)), [1, 2, 1])}, "with 0 or 1"),
        ("points", {"data": (np.ones((2, 2)), ["a", "b"])}, "with 0 or 1"),
        ("moons", {"data": (np.ones((2, 2)), [0, 1])}, 'Pass yours to the problem "points"'),
        ("moons", {"noise": -1}, "noise"),
    ],
)
def test_bad_options(name, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        optlab.problem(name, **options)

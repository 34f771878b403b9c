"""Gradients whose squares overflow, though the averages that hold a share of them do not."""

import jax
import numpy as np
import pytest
import torch
from helpers import on

import optlab

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

# The square of 3e19 is 2.6 times the largest float32. The ordinary gradients show a recovery.
GRADS = np.array([[1, -2, 3e19], [3e19, -2e19, 1], [2e19, 3e19, -1], [1, 2, 3]])
CASES = [
    *((name, {}) for name in ("adam", "adamw", "amsgrad", "nadam", "nadamw", "optimistic_adam")),
    *((name, {}) for name in ("ademamix", "simplified_ademamix", "laprop", "yogi", "adan", "lamb")),
    *((name, {}) for name in ("rmsprop", "adadelta", "madgrad", "schedule_free_adamw", "mars")),
    *((name, {}) for name in ("adahessian", "adamax")),
    ("rmsprop", {"centered": True, "momentum": 0.5}),
    ("adabelief", {"follow": "paper"}),
    ("prodigy", {"d0": 1.0, "d_coef": 0.0, "lr": 1e-3}),
    ("adam", {"like": "keras"}),
]


def walk(name, settings, grads, path="numpy", dtype="float32"):
    """How far the weights have moved after each step."""
    opt = optlab.create(name, fused=path == "fused", **settings)
    backend = {"jit": "jax", "fused": "numpy"}.get(path, path)

    def step(w, g, state):
        return opt.step(w, g, state, hvp=lambda z: g * z)

    step = jax.jit(step) if path == "jit" else step
    w = on(backend, np.zeros(grads.shape[1:], dtype))
    state, visited = opt.init(w), []
    for g in grads:
        w, state = step(w, on(backend, g.astype(dtype)), state)
        visited.append(np.array(w.tolist()))
    return np.array(visited)


def assert_as_in_float64(name, settings, grads, path):
    right = walk(name, settings, grads, dtype="float64")
    assert np.all(right[-1] != 0)
    # 1 - β₂ᵗ has only four digits in float32.
    np.testing.assert_allclose(walk(name, settings, grads, path), right, rtol=2e-4)


@pytest.mark.parametrize("path", ["numpy", "torch"])
@pytest.mark.parametrize(("name", "settings"), CASES)
def test_float32_takes_the_steps_of_float64(name, settings, path):
    assert_as_in_float64(name, settings, GRADS, path)


@pytest.mark.parametrize("path", ["fused", "jit"])
@pytest.mark.parametrize("name", ["adam", "rmsprop", "yogi", "madgrad"])
def test_no_compiler_reorders_the_products(name, path):
    assert_as_in_float64(name, {}, GRADS, path)


@pytest.mark.parametrize("name", ["adopt", "radam", "adabelief"])
def test_so_do_the_rules_whose_first_steps_are_apart(name):
    """ADOPT's first v is g² itself, and RAdam's first steps are as large as g."""
    assert_as_in_float64(name, {}, np.concatenate([np.ones((6, 3)), GRADS]), "numpy")


@pytest.mark.parametrize("path", ["numpy", "torch", "fused", "jit"])
@pytest.mark.parametrize(
    ("name", "settings"), [("adafactor", {}), ("adafactorbv", {}), ("adafactor", {"like": "torch"})]
)
@pytest.mark.parametrize("case", ["one entry", "every entry", "vector"])
def test_so_do_the_rules_that_average_rows_and_columns(name, settings, case, path):
    """A square, a row's sum of squares, or the sum of the rows' means is out of range."""
    grads = np.random.default_rng(0).normal(size=(6, 24, 32))
    if case == "one entry":
        grads[0, 1, 2] = grads[3, 4, 5] = 3e19
    elif case == "every entry":
        grads *= 1e19
    else:
        grads = grads[:, 0]
        grads[4, 1] = 3e19
    right = walk(name, settings, grads, dtype="float64")
    found = walk(name, settings, grads, path)
    np.testing.assert_allclose(found, right, atol=1e-5 * abs(right).max())


@pytest.mark.parametrize("name", ["Adam", "AdamW", "RMSprop", "Adadelta"])
def test_the_steps_are_torchs(name):
    w = torch.zeros(3, dtype=torch.float32)
    theirs = getattr(torch.optim, name)([w])
    for g, mine in zip(GRADS, walk(name.lower(), {}, GRADS, "torch"), strict=True):
        w.grad = torch.tensor(g, dtype=torch.float32)
        theirs.step()
        np.testing.assert_allclose(mine, w, rtol=1e-5)

"""Odd arrays, dtypes and tracing on numpy, torch and JAX."""

import jax
import ml_dtypes
import numpy as np
import pytest
import torch
from helpers import (
    BACKENDS,
    OPTIMIZERS,
    assert_close,
    assert_identical,
    on,
    random_tree,
    train,
    turn,
)

import optlab

every_optimizer = pytest.mark.parametrize("opt", OPTIMIZERS.values(), ids=OPTIMIZERS)
every_backend = pytest.mark.parametrize("backend", BACKENDS)


@every_optimizer
def test_state_keeps_its_type_through_a_float32_scan(opt):
    params = on("jax", {k: w.astype("float32") for k, w in random_tree(0).items()})
    carry = params, opt.init(params)
    after = jax.eval_shape(
        lambda: jax.lax.scan(lambda c, _: (turn(opt, *c), None), carry, length=2)
    )
    assert after[0][0]["weight"].dtype == "float32"


@every_optimizer
@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_inputs_are_unchanged_and_float32_stays_float32(opt, backend):
    params = on(backend, {k: w.astype("float32") for k, w in random_tree(0).items()})
    params, state = train(opt, params, opt.init(params), 2)
    before = on("numpy", params), opt.state_dict(state)
    new, new_state = turn(opt, params, state)
    assert_identical((params, opt.state_dict(state)), before)
    assert all(type(new[k]) is type(w) and new[k].dtype == w.dtype for k, w in params.items())
    dtypes = [
        {k: x.dtype for k, x in opt.state_dict(s).items()} for s in (opt.init(params), new_state)
    ]
    assert dtypes[0] == dtypes[1]


@pytest.mark.parametrize("name", optlab.list_optimizers())
@every_backend
def test_zero_gradients_and_empty_arrays_are_harmless(name, backend):
    shapes = {"matrix": (2, 3), "empty": (0, 3), "scalar": ()}
    params = on(backend, {k: np.ones(shape, "float32") for k, shape in shapes.items()})
    zeros = {k: 0 * w for k, w in params.items()}
    opt = optlab.create(name, weight_decay=0.0)
    moved, _ = opt.step(params, zeros, opt.init(params), objective=lambda p: (0.0, zeros))
    # These two move without a gradient by design: one shrinks the weights, one adds noise.
    assert_close(moved, params, 0.1 if name in ("fromage", "noisy_sgd") else 0)


@pytest.mark.parametrize("name", optlab.list_optimizers())
def test_a_rate_of_zero_moves_nothing(name):
    opt, params = optlab.create(name, lr=0), random_tree(0)
    assert_identical(train(opt, params, opt.init(params), 6)[0], params)


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_state_does_not_follow_a_reused_gradient_buffer(backend):
    opt, w, g = optlab.create("adan"), on(backend, np.ones(2)), on(backend, np.ones(2))
    _, state = opt.step(w, g, opt.init(w))
    g *= 0
    assert opt.state_dict(state)["g_prev"].tolist() == [1, 1]


@every_backend
@pytest.mark.parametrize(("gradient", "expected"), [(0.0, 1.0), (0.001, 0.875)])
def test_float16_is_stepped_in_float32(backend, gradient, expected):
    opt = optlab.create("adam", lr=0.125)
    w, g = on(backend, (np.ones(1, "float16"), np.full(1, gradient, "float16")))
    moved, _ = opt.step(w, g, opt.init(w))
    assert moved.dtype == w.dtype
    assert float(moved[0]) == expected


@pytest.mark.parametrize(
    "w",
    [
        np.ones(1, ml_dtypes.bfloat16),
        torch.ones(1, dtype=torch.bfloat16),
        jax.numpy.ones(1, "bfloat16"),
    ],
    ids=BACKENDS,
)
def test_steps_below_half_precision_add_up(w):
    opt, g = optlab.create("sgd", lr=2**-11), w
    state = opt.init(w)
    for _ in range(128):
        w, state = opt.step(w, g, state)
    assert float(w[0]) == 1 - 2**-4


@every_backend
def test_a_complex_number_is_two_reals(backend):
    opt = optlab.create("adam", lr=1, eps=0)
    w, g = on(backend, (np.zeros(1, complex), np.array([3 + 4j])))
    assert_close(opt.step(w, g, opt.init(w))[0], np.array([-1 - 1j]))


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_a_readers_rule_may_work_in_place(backend):
    class InPlace(optlab.Rule):
        def init(self, w):
            return {"m": w}

        def update(self, w, g, t, m):
            m += g
            g *= 2
            return g, {"m": m}

    opt, w = optlab.create(InPlace), on(backend, np.ones(2))
    state = opt.init(w)
    moved, _ = opt.step(w, w, state)
    assert [x.tolist() for x in (moved, w, opt.state_dict(state)["m"])] == [
        [-1, -1],
        [1, 1],
        [1, 1],
    ]


def test_torch_results_are_fresh_leaves():
    opt, w = optlab.create("adam"), torch.ones(2, requires_grad=True)
    state = opt.init(w)
    for _ in range(2):
        w, state = opt.step(w, torch.autograd.grad(w.square().sum(), w)[0], state)
    assert w.is_leaf and w.requires_grad


def test_a_learning_rate_can_be_differentiated():
    def final(lr):
        opt, w = optlab.create("momentum", lr=lr, momentum=0.5), jax.numpy.zeros(())
        state = opt.init(w)
        for _ in range(2):
            w, state = opt.step(w, jax.numpy.ones(()), state)
        return w

    assert jax.grad(final)(0.1) == -2.5


@every_backend
def test_a_large_weight_does_not_blur_another_ones_curvature(backend):
    def objective(w):
        x, y = np.asarray(w)  # Through numpy, so that no backend can differentiate it.
        return np.cosh(x) + (y - 1000) ** 2 / 2, on(backend, np.array([np.sinh(x), y - 1000]))

    opt, w = optlab.create("newton"), on(backend, np.array([0.5, 1000]))
    moved, _ = opt.step(w, objective(w)[1], opt.init(w), objective=objective)
    assert_close(moved, np.array([0.5 - np.tanh(0.5), 1000]), 1e-10)

"""torch's and optax's L-BFGS and line searches, against the libraries live."""

import jax
import numpy as np
import optax
import pytest
import torch
from helpers import assert_close, on
from inputs.curvature import optax_paths, pair, path

import optlab
import optlab.torch
from optlab import ops


def valley(params):
    x, y = params["x"], params["y"]
    loss = ops.sum((1 - x) ** 2 + 100 * (y - x**2) ** 2)
    return loss, {"x": 2 * (x - 1) - 400 * x * (y - x**2), "y": 200 * (y - x**2)}


def bowl(params):
    x, y = params["x"], params["y"]
    loss = ops.sum(x**4 / 4 + (x - y) ** 2 + y**2 / 2)
    return loss, {"x": x**3 + 2 * (x - y), "y": 3 * y - 2 * x}


def ripples(params):
    x, y = params["x"], params["y"]
    loss = ops.sum(ops.sin(5 * x) + x**2 / 10 + ops.sqrt(y**2 + 1e-2))
    return loss, {"x": 5 * ops.cos(5 * x) + x / 5, "y": y / ops.sqrt(y**2 + 1e-2)}


def crease(params):
    """Its slope never flattens, so searches fail; and it is NaN where y leaves (-4, 4)."""
    x, y = params["x"], params["y"]
    loss = ops.sum(ops.abs(x) + x**2 / 50 - ops.log(16 - y**2))
    return loss, {"x": ops.sign(x) + x / 25, "y": 2 * y / (16 - y**2)}


def torch_path(objective, start, steps, rates, **arguments):
    params = on("torch", start)
    oracle, history = torch.optim.LBFGS(params.values(), **arguments), []

    def closure():
        loss, grads = objective(params)
        for name, w in params.items():
            w.grad = grads[name]
        return loss

    for rate in np.resize(rates, steps):
        oracle.param_groups[0]["lr"] = float(rate)
        oracle.step(closure)
        history.append(on("numpy", params))
    return history


WOLFE = {"line_search_fn": "strong_wolfe", "max_eval": 25}


@pytest.mark.parametrize("objective", [valley, ripples])
@pytest.mark.parametrize(
    ("rates", "arguments"),
    [
        ([0.5, 0.2], {}),
        ([0.5], {"tolerance_grad": 3.0}),
        ([0.5], {"tolerance_change": 0.5}),
        ([1.0], WOLFE),
        ([0.01, 30.0, 0.05, 3.0], WOLFE),
        ([1e-3, 30.0], WOLFE | {"max_eval": 3}),
        ([1.0, 5.0], {"line_search_fn": "strong_wolfe"}),
    ],
)
def test_torch_lbfgs(objective, rates, arguments):
    arguments = arguments | {"max_iter": 1, "history_size": 3}
    opt = optlab.create("lbfgs", like="torch", lr=np.resize(rates, 8), **arguments)
    for seed in range(4):
        expected = torch_path(objective, pair(seed), 8, rates, **arguments)
        assert_close(path(opt, objective, pair(seed), 8), expected, 1e-8)


def test_torch_lbfgs_rests_and_resumes_on_changing_gradients():
    grads = np.array([[0.01, 0], [3, 4], [2, 1], [0.01, 0], [0.2, 0.1], [-1, -2], [1, 3]])
    arguments = {"max_iter": 1, "history_size": 3, "tolerance_grad": 0.01, "tolerance_change": 0.1}
    theirs, ours = iter(torch.tensor(grads)), iter(grads)
    start, opt = {"w": np.zeros(2)}, optlab.create("lbfgs", like="torch", lr=0.5, **arguments)
    expected = torch_path(lambda _: (0.0, {"w": next(theirs)}), start, 7, [0.5], **arguments)
    assert_close(path(opt, lambda _: (0.0, {"w": next(ours)}), start, 7), expected)


def in_torch(make, objective, start, steps):
    """The weights after some steps of a torch optimizer, and how often it called the closure."""
    params, calls = on("torch", start), []
    optimizer = make(list(params.values()))

    def closure():
        loss, grads = objective(params)
        for name, w in params.items():
            w.grad = grads[name]
        calls.append(loss)
        return loss

    for _ in range(steps):
        optimizer.step(closure)
    return params, len(calls)


SEARCH = {"line_search_fn": "strong_wolfe"}


@pytest.mark.parametrize(
    ("objective", "arguments"),
    [
        (bowl, {}),
        (valley, {"lr": 0.1}),
        (valley, {"lr": 0.1, "max_iter": 6, "max_eval": 4, "history_size": 3}),
        (bowl, {"lr": 0.5, "tolerance_grad": 0.05}),
        (bowl, {"lr": 0.5, "tolerance_change": 0.01}),
        (bowl, {"lr": 0.002, "tolerance_change": 0.003}),
        (valley, SEARCH),
        (valley, SEARCH | {"max_iter": 4, "history_size": 2}),
        (ripples, SEARCH | {"lr": 30.0, "max_iter": 5, "max_eval": 7}),
        (ripples, SEARCH | {"lr": 1e-3, "max_iter": 3, "max_eval": 4}),
    ],
)
def test_a_step_of_torchs_lbfgs_is_many_iterations(objective, arguments):
    def ours(params):
        return optlab.torch.create(params, "lbfgs", like="torch", **arguments)

    opt = optlab.create("lbfgs", like="torch", **arguments)
    for start in map(pair, range(2)):
        expected, calls = in_torch(lambda p: torch.optim.LBFGS(p, **arguments), objective, start, 2)
        assert_close(path(opt, objective, start, 2)[-1], expected, 1e-8)
        params, our_calls = in_torch(ours, objective, start, 2)
        assert_close(params, expected, 1e-8)
        assert our_calls == calls


def test_many_iterations_run_under_jit():
    opt = optlab.create("lbfgs", like="torch", max_iter=5, history_size=2, **SEARCH)
    expected = path(opt, valley, pair(0), 2)
    assert_close(path(opt, valley, on("jax", pair(0)), 2, jax.jit), expected, 1e-9)


def uneven(step):
    return ops.where(step % 2 == 0, 1e-2, 40.0)


@pytest.mark.parametrize(
    ("objective", "arguments"),
    [
        (valley, {}),
        (ripples, {"learning_rate": uneven}),
        (crease, {"learning_rate": 100.0}),
        (ripples, {"learning_rate": 0.3, "linesearch": None}),
        (ripples, {"learning_rate": 0.1, "linesearch": None, "scale_init_precond": False}),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_optax_lbfgs(objective, arguments):
    opt = optlab.create("lbfgs", like="optax", memory_size=3, **arguments)
    oracle = optax.lbfgs(memory_size=3, **arguments)
    for start, expected in optax_paths(oracle, objective, map(pair, range(6)), 8):
        assert_close(path(opt, objective, start, 8), expected, 1e-8)


@pytest.mark.parametrize(
    ("like", "arguments"),
    [("torch", WOLFE | {"history_size": 2, "max_iter": 1}), ("optax", {"memory_size": 2})],
)
def test_the_libraries_searches_run_on_torch_and_under_jit(like, arguments):
    opt = optlab.create("lbfgs", like=like, **arguments)
    expected = path(opt, valley, pair(0), 5)
    assert_close(path(opt, valley, on("torch", pair(0)), 5), expected, 1e-9)
    assert_close(path(opt, valley, on("jax", pair(0)), 5, jax.jit), expected, 1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_torchs_line_search_on_awkward_lines(seed):
    """Kinks, ripples and shallow falls, which the search's safeguards are there for."""
    rng, compared = np.random.default_rng(seed), 0
    for _ in range(60):
        sharp, ripple, pitch, lr = 10 ** rng.uniform([-1, -2, 0, -2], [3, 0, 1.5, 2])
        start, trials = rng.uniform(-3, 3, 1), int(rng.choice([2, 4, 8, 25]))

        def objective(params, sharp=sharp, ripple=ripple, pitch=pitch):
            w = params["w"]
            root = ops.sqrt(w**2 + 1 / sharp**2)
            loss = ops.sum(root + ripple * ops.sin(pitch * w))
            return loss, {"w": w / root + ripple * pitch * ops.cos(pitch * w)}

        settings = {"line_search_fn": "strong_wolfe", "max_eval": trials, "max_iter": 1}
        theirs, *nudged = (
            torch_path(objective, {"w": start + nudge}, 1, [lr], **settings)[-1]["w"]
            for nudge in (0, 1e-13, -1e-13)
        )
        # Where two trials nearly coincide, rounding alone decides torch's own answer.
        if np.allclose(nudged, theirs, 0, 1e-9):
            opt = optlab.create("lbfgs", like="torch", lr=lr, **settings)
            assert_close(path(opt, objective, {"w": start}, 1)[-1]["w"], theirs, 1e-8)
            compared += 1
    assert compared >= 50

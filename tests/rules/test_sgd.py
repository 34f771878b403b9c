"""The SGD, sign, AdaGrad and dual-averaging rules, and the options that no other test replays."""

import itertools
import json
import pathlib

import jax
import numpy as np
import optax
import pytest
import torch
from helpers import BACKENDS, assert_close, on

import optlab
from optlab.core.optimizer import Optimizer

DATA = json.loads((pathlib.Path(__file__).parent / "data" / "sgd.json").read_text())
START, GRADS, RATES = np.array(DATA["w"]), np.array(DATA["grads"]), DATA["rates"]
RATE_KEYWORD = {"optax": "learning_rate", "keras": "learning_rate"}

pytestmark = pytest.mark.filterwarnings("ignore:.*and so does optlab")


def walk(opt, backend="numpy", start=START, grads=GRADS, jit=False):
    w = on(backend, start)
    state, step = opt.init(w), jax.jit(opt.step) if jit else opt.step
    for g in grads:
        w, state = step(w, on(backend, g), state)
    return w, state


def like(library, name, rate, **kwargs):
    return optlab.create(name, like=library, **{RATE_KEYWORD.get(library, "lr"): rate}, **kwargs)


def in_torch(name, rates, **kwargs):
    w = torch.tensor(START)
    # torch keeps ASGD's rate in the default dtype.
    torch.set_default_dtype(torch.float64)
    try:
        oracle = getattr(torch.optim, name)([w], **kwargs | {"lr": rates[0]})
        for rate, g in zip(rates, GRADS, strict=True):
            oracle.param_groups[0]["lr"], w.grad = rate, torch.tensor(g)
            oracle.step()
    finally:
        torch.set_default_dtype(torch.float32)
    return w, oracle.state[w]


def in_optax(name, rate, **kwargs):
    schedule = jax.numpy.array(rate).__getitem__ if isinstance(rate, list) else rate
    oracle = (getattr(optax, name, None) or getattr(optax.contrib, name))(schedule, **kwargs)
    w = on("jax", START)
    state = oracle.init(w)
    for g in GRADS:
        update, state = oracle.update(on("jax", g), state, w)
        w = w + update
    return w


TORCH = [
    ("SGD", {"momentum": 0.7, "dampening": 0.3, "weight_decay": 0.2, "maximize": True}),
    ("SGD", {"momentum": 0.7, "nesterov": True}),
    ("SGD", {"dampening": 0.3, "maximize": True}),
    ("ASGD", {"lambd": 0.5, "alpha": 0.6, "t0": 3, "weight_decay": 0.2, "maximize": True}),
    ("Rprop", {"etas": (0.3, 1.5), "step_sizes": (0.03, 0.1), "maximize": True}),
    ("Adagrad", {"lr_decay": 0.3, "initial_accumulator_value": 2, "eps": 0.1, "maximize": True}),
    ("RMSprop", {"alpha": 0.8, "eps": 0.1, "momentum": 1.0, "centered": True, "maximize": True}),
    ("Adadelta", {"rho": 0.7, "eps": 0.1, "weight_decay": 0.2, "maximize": True}),
]
OPTAX = [
    ("sgd", RATES, {"momentum": 0.7, "nesterov": True}),
    ("sgd", RATES, {"nesterov": True}),
    ("signum", RATES, {"beta": 0.6}),
    ("lion", RATES, {"b1": 0.6, "b2": 0.8}),
    ("optimistic_gradient_descent", RATES, {"alpha": 0.3, "beta": 0.8}),
    ("rprop", 0.5, {"eta_minus": 0.3, "eta_plus": 1.5, "max_step_size": 0.2}),
    ("rprop", 0.0, {"min_step_size": 0.1}),
    ("adagrad", RATES, {"initial_accumulator_value": 0.0, "eps": 0.1}),
    ("rmsprop", RATES, {"momentum": 0.7, "nesterov": True, "initial_scale": 2.0, "eps": 0.1}),
    ("rmsprop", RATES, {"centered": True, "bias_correction": True, "eps": 0.1}),
    ("rmsprop", RATES, {"bias_correction": True, "eps_in_sqrt": False, "eps": 0.1, "decay": 0.7}),
    ("adadelta", None, {"weight_decay": 0.2, "eps": 0.1}),
    ("madgrad", RATES, {"momentum": 0.6, "weight_decay": 0.2, "eps": 0.01}),
]


@pytest.mark.parametrize(("name", "kwargs"), TORCH)
def test_torch_with_a_changing_rate(name, kwargs):
    opt, theirs = like("torch", name, RATES, **kwargs), in_torch(name, RATES, **kwargs)[0]
    for backend in BACKENDS:
        assert_close(walk(opt, backend, jit=backend == "jax")[0], theirs)


@pytest.mark.parametrize(("name", "rate", "kwargs"), OPTAX)
def test_optax_with_a_changing_rate(name, rate, kwargs):
    opt, theirs = like("optax", name, rate, **kwargs), in_optax(name, rate, **kwargs)
    # optax takes the root of MADGRAD's step count in float32.
    tolerance = 1e-7 if name == "madgrad" else 1e-12
    for backend in BACKENDS:
        assert_close(walk(opt, backend, jit=backend == "jax")[0], theirs, tolerance)


@pytest.mark.parametrize("case", DATA["cases"], ids=lambda c: f"{c['library']}-{c['name']}")
def test_recordings_with_a_changing_rate(case):
    opt = like(case["library"], case["name"], RATES, **case["kwargs"])
    # Keras rounds much of its arithmetic to float32.
    tolerance = 1e-6 if case["library"] == "keras" else 1e-12
    for backend in BACKENDS:
        ours = walk(opt, backend, jit=backend == "jax")[0]
        assert_close(ours, np.array(case["after"]), tolerance)


@pytest.mark.parametrize("name", ["ASGD", "Rprop", "Adagrad", "RMSprop", "Adadelta"])
def test_defaults_are_torchs(name):
    rate = getattr(torch.optim, name)([torch.zeros(1)]).defaults["lr"]
    theirs = in_torch(name, [rate] * len(GRADS))[0]
    assert_close(walk(optlab.create(name))[0], theirs)
    assert_close(walk(optlab.create(name, like="torch"))[0], theirs)


@pytest.mark.parametrize("name", ["sign_sgd", "signum", "lion", "optimistic_gradient_descent"])
def test_defaults_are_optaxs(name):
    theirs = in_optax(name, 0.1, **({"weight_decay": 0.0} if name == "lion" else {}))
    assert_close(walk(optlab.create(name, lr=0.1))[0], theirs)


def test_asgd_evaluates_its_average():
    kwargs = {"lambd": 0.5, "t0": 3}
    opt = like("torch", "asgd", RATES, **kwargs)
    assert_close(opt.eval_params(*walk(opt)), in_torch("ASGD", RATES, **kwargs)[1]["ax"])
    opt = optlab.create("asgd", lr=1, lambd=0, t0=0, weight_decay=0)
    assert_close(opt.eval_params(START, opt.init(START)), START)
    assert_close(opt.eval_params(*walk(opt)), (START - GRADS.cumsum(0))[1:].mean(0))


def test_a_rate_of_zero_pauses_rprop_but_not_torchs():
    paused = optlab.create("rprop", lr=[0.1] + [0.0] * len(GRADS), min_step=0.1)
    assert_close(walk(paused)[0], START - 0.1 * np.sign(GRADS[0]))
    kwargs = {"step_sizes": (0.1, 1)}
    theirs = in_torch("Rprop", [0.0] * len(GRADS), **kwargs)[0]
    assert_close(walk(like("torch", "rprop", 0.0, **kwargs))[0], theirs)


def test_optimism_settles_a_game_that_gradient_descent_spirals_out_of():
    def distance(name):
        opt, w = optlab.create(name, lr=0.3), np.ones(2)
        state = opt.init(w)
        for _ in range(200):
            w, state = opt.step(w, np.array([w[1], -w[0]]), state)
        return np.linalg.norm(w)

    assert distance("optimistic_gradient_descent") < 1e-3 < 1e3 < distance("sgd")


def test_ftrl_without_penalties_is_adagrad():
    common = {"lr": RATES, "initial_accumulator_value": 0.3}
    adagrad = walk(optlab.create("adagrad", eps=0.5, **common))[0]
    assert_close(walk(optlab.create("ftrl", beta=0.5, **common))[0], adagrad)


def test_ftrl_minimises_its_regularized_sum():
    rate, beta, l1, l2 = 0.4, 0.5, 5.0, 0.3
    opt = optlab.create("ftrl", lr=rate, beta=beta, lambda1=l1, lambda2=l2)
    path = np.array([walk(opt, grads=GRADS[:t])[0] for t in range(len(GRADS) + 1)])
    w, sigma = path[-1], np.diff(beta + np.sqrt((GRADS**2).cumsum(0)), axis=0, prepend=0) / rate
    slope = GRADS.sum(0) + (sigma * (w - path[:-1])).sum(0) + l2 * w
    assert 0 < np.count_nonzero(w) < w.size
    assert_close(slope[w != 0], -l1 * np.sign(w[w != 0]))
    assert np.all(np.abs(slope[w == 0]) <= l1)


def test_madgrad_is_optaxs():
    ours = walk(optlab.create("madgrad", lr=0.1, eps=0.01))[0]
    assert_close(ours, in_optax("madgrad", 0.1, eps=0.01), 1e-7)


def test_oneflow_dampens_nesterov_from_the_first_step():
    opt = like("oneflow", "sgd", 0.1, momentum=0.7, dampening=0.3, nesterov=True, maximize=True)
    w, b = START, 0
    for g in GRADS:
        b = 0.7 * b + 0.7 * g
        w = w + 0.1 * (g + 0.7 * b)
    assert_close(walk(opt)[0], w)


@pytest.mark.parametrize(
    ("library", "name", "kwargs"),
    [
        ("optax", "adagrad", {"initial_accumulator_value": 0, "eps": 0}),
        ("keras", "ftrl", {"initial_accumulator_value": 0}),
        ("timm", "madgrad", {"eps": 0}),
    ],
)
def test_a_denominator_of_zero_moves_nothing(library, name, kwargs):
    assert_close(walk(like(library, name, 0.1, **kwargs), grads=0 * GRADS)[0], START)


def test_any_subset_of_quirks_runs():
    opts = [like("torch", name, RATES, **kwargs) for name, kwargs in TORCH]
    opts += [like("optax", name, rate, **kwargs) for name, rate, kwargs in OPTAX]
    opts += [like(c["library"], c["name"], RATES, **c["kwargs"]) for c in DATA["cases"]]
    for opt in opts:
        for kept in itertools.product([False, True], repeat=len(opt.quirks)):
            quirks = tuple(itertools.compress(opt.quirks, kept))
            gone = {k for quirk in opt.quirks if quirk not in quirks for k in vars(quirk)}
            settings = {k: v for k, v in opt.settings.items() if k not in gone}
            subset = Optimizer(opt.name, opt.base, settings, quirks)
            assert np.isfinite(walk(subset, grads=GRADS[:3])[0]).all()


@pytest.mark.parametrize(
    ("library", "name", "kwargs", "named"),
    [
        ("timm", "sgd", {"momentum": 0}, "nesterov"),
        ("torch", "sgd", {"momentum": 0.9, "dampening": 0.1, "nesterov": True}, "dampening"),
        ("torch", "rprop", {"etas": (1.2, 0.5)}, "etas"),
        ("optax", "lion", {"mask": {"w": True}}, "mask"),
        ("keras", "ftrl", {"learning_rate_power": 0.5}, "learning_rate_power"),
        ("keras", "ftrl", {"l2_regularization_strength": -1}, "l2_regularization_strength"),
        ("oneflow", "ftrl", {"initial_accumulator_value": 0}, "lr_power"),
    ],
)
def test_bad_options_are_named(library, name, kwargs, named):
    with pytest.raises(ValueError, match=named):
        like(library, name, 0.1, **kwargs)


@pytest.mark.parametrize(
    ("library", "name", "kwargs"),
    [
        ("torch", "sgd", {"dampening": 0.5}),
        ("optax", "sgd", {"nesterov": True}),
        ("optax", "rmsprop", {"nesterov": True}),
        ("keras", "sgd", {"nesterov": True}),
        ("oneflow", "sgd", {"maximize": True}),
        ("timm", "sgdw", {"caution": True, "momentum": 0, "nesterov": False}),
        ("timm", "rmsproptf", {"caution": True, "momentum": 0}),
        ("timm", "rmsproptf", {"corrected_weight_decay": True}),
    ],
)
def test_options_that_the_library_ignores_warn(library, name, kwargs):
    with pytest.warns(UserWarning, match=f"ignores {next(iter(kwargs))}"):
        like(library, name, 0.1, **kwargs)

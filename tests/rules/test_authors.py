"""Our rules and their defaults against their authors' code: live, or as recorded.

Rules that torch.optim also has are compared with it in test_oracles.py and test_adam.py.
"""

import math

import jax
import numpy as np
import prodigyopt
import pytest
import schedulefree
import torch
from helpers import BACKENDS, assert_close
from inputs.authors import CONSTANT, FALLING, RECORDING, START, STEPS, drive, objective
from libraries import arrays

import optlab
import optlab.torch

WARMING = [0, 0, 0.25, 0.5, *CONSTANT[4:]]
PAUSED = [1, 1, 1, 1, 1, 0, 0, *FALLING[7:]]


def with_factors(name, factors, **settings):
    opt = optlab.create(name, **settings)
    return opt.replace(lr=[opt.settings["lr"] * factor for factor in factors])


def ours(opt, backend="numpy", wrap=lambda step: step):
    """The last parameters, and the weights to evaluate."""

    @wrap
    def step(params, grads, state, loss, diagonal):
        def hvp(vectors):
            return {name: diagonal[name] * v for name, v in vectors.items()}

        return opt.step(params, grads, state, loss=loss, hvp=hvp)

    params = arrays(START, backend)
    state = opt.init(params)
    for t in range(STEPS):
        loss, grads = objective(params, t)
        diagonal = {k: (1 + math.sin(2 * t) / 2) * 1.5 * w**2 + 0.1 for k, w in params.items()}
        params, state = step(params, grads, state, loss, diagonal)
    return params, opt.eval_params(params, state)


@pytest.mark.parametrize("case", RECORDING["cases"], ids=lambda case: case["rule"])
def test_the_recorded_run(case):
    opt = with_factors(case["rule"], FALLING if case.get("falling") else CONSTANT, **case["ours"])
    for backend in ("numpy", "torch"):
        assert_close(ours(opt, backend)[0], arrays(case["after"]))


@pytest.mark.parametrize("name", ["adabelief", "laprop", "mars", "mars_lion"])
def test_the_compiled_step_is_the_same(name):
    opt = with_factors(name, FALLING, weight_decay=0.1)
    assert_close(ours(opt.replace(fused=True)), ours(opt.replace(fused=False)))


@pytest.mark.parametrize(
    ("name", "source", "defaults"),
    [
        ("lion", "google/automl 22393d0", {"lr": 1e-4, "beta1": 0.9, "beta2": 0.99}),
        ("signum", "MXNet", {"lr": 1e-2, "momentum": 0.9}),
        ("larc", "NVIDIA/apex 11faaca", {"trust_coefficient": 0.02, "eps": 1e-8}),
        (
            "novograd",
            "NVIDIA/NeMo 8daf7cd",
            {"lr": 1e-3, "beta1": 0.95, "beta2": 0.98, "eps": 1e-8},
        ),
        ("lamb", "tensorflow/addons 02ac1a6", {"lr": 1e-3, "beta2": 0.999, "eps": 1e-6}),
        ("yogi", "tensorflow/addons 0f566af", {"lr": 1e-2, "beta2": 0.999, "eps": 1e-3}),
    ],
)
def test_defaults_as_read_from_the_code(name, source, defaults):
    """The maths of these is compared with optax's and timm's, in the families' own files."""
    settings = optlab.create(name).settings
    assert {key: settings[key] for key in defaults} == defaults, source
    assert not settings.get("weight_decay")


def test_yogi_takes_the_first_step_of_tensorflow_addons():
    """There ε is added to √v, and v starts at 10⁻⁶, above the first g² and below the second."""
    opt, g = optlab.create("yogi"), np.array([5e-4, -2e-2])
    v = 1e-6 + 1e-3 * np.array([-1, 1]) * g**2
    assert_close(opt.step(0 * g, g, opt.init(g))[0], -0.01 * 1e-3**0.5 * g / (np.sqrt(v) + 1e-3))


def test_novograd_starts_its_average_at_the_first_gradient_that_is_not_zero():
    opt, w = optlab.create("novograd", lr=1, eps=0), np.zeros(2)
    _, state = opt.step(w, 0 * w, opt.init(w))
    assert_close(opt.step(w, np.array([3.0, 4.0]), state)[0], np.array([-0.6, -0.8]))


def test_mars_corrects_a_kernel_as_it_does_a_matrix():
    opt, g = optlab.create("mars", eps=0.1), np.array([[3.0, -4.0]])
    matrix, kernel = (opt.step(0 * x, x, opt.init(x))[0] for x in (g, g.reshape(1, 1, 1, 2)))
    assert_close(kernel.reshape(1, 2), matrix)


LARGE = {"d0": 0.02, "eps": 0.05, "d_coef": 2.0}


@pytest.mark.parametrize("factors", [CONSTANT, WARMING, PAUSED], ids=["flat", "warming", "paused"])
@pytest.mark.parametrize(
    ("settings", "theirs"),
    [
        ({}, {}),
        (LARGE | {"weight_decay": 0.3}, {}),
        (LARGE | {"weight_decay": 0.3, "beta3": 0.8, "decay_mode": "coupled"}, {"decouple": False}),
    ],
)
def test_prodigy(settings, theirs, factors):
    params = arrays(START, "torch")
    shared = {key: x for key, x in settings.items() if key != "decay_mode"}
    expected = drive(prodigyopt.Prodigy(params.values(), **shared, **theirs), params, factors)
    opt = with_factors("prodigy", factors, **settings)
    for backend in BACKENDS:
        assert_close(ours(opt, backend, jax.jit if backend == "jax" else lambda f: f)[0], expected)


def test_prodigy_with_a_group_that_starts_late_and_is_not_decayed():
    def run(make):
        params = arrays(START, "torch")
        groups = [{"params": [params["matrix"]]}, {"params": [params["vector"]], "weight_decay": 0}]
        return drive(make(groups, weight_decay=0.3, **LARGE), params, CONSTANT, resting)

    resting = [0, 0, 0, 0, *CONSTANT[4:]]
    expected = run(prodigyopt.Prodigy)
    assert_close(run(lambda groups, **kw: optlab.torch.create(groups, "prodigy", **kw)), expected)


@pytest.mark.parametrize("mode", ["before", "rescaled", "decoupled", "corrected", "proximal"])
def test_prodigy_decays_each_group_by_its_own_rate_times_the_estimate(mode):
    groups = [("b", {"lr": 0.5})]
    opt = optlab.create("prodigy", d0=1e-4, weight_decay=0.1, decay_mode=mode, groups=groups)
    params = {"a": np.ones(1), "b": np.ones(1)}
    moved, _ = opt.step(params, {k: 0 * w for k, w in params.items()}, opt.init(params))
    assert [1 - moved[k][0] for k in "ab"] == pytest.approx([1e-5, 5e-6], rel=1e-4)


@pytest.mark.parametrize(
    ("factors", "settings"),
    [
        (CONSTANT, {}),
        (FALLING, {"weight_decay": 0.3}),
        (WARMING, {"lr": 0.2, "weight_decay": 0.3}),
        (PAUSED, {"lr": 0.2, "weight_decay": 0.3}),
    ],
    ids=["flat", "falling", "warming", "paused"],
)
@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("schedule_free_sgd", schedulefree.SGDScheduleFree),
        ("schedule_free_adamw", schedulefree.AdamWScheduleFree),
    ],
)
def test_schedule_free(name, theirs, factors, settings):
    params = arrays(START, "torch")
    oracle = theirs(params.values(), **settings)
    oracle.train()
    last = drive(oracle, params, factors)
    with torch.no_grad():
        oracle.eval()
    opt = with_factors(name, factors, **settings)
    assert_close(ours(opt), (last, params))
    if factors is PAUSED:
        assert_close(ours(opt, "jax", jax.jit), (last, params))
        assert_close(ours(opt.replace(fused=True), "torch"), (last, params))
        mine = arrays(START, "torch")
        optimizer = optlab.torch.create(mine, name, **settings)
        assert_close(drive(optimizer, mine, factors), last)

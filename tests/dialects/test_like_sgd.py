"""The libraries' SGD, sign, AdaGrad and dual-averaging rules, mostly under a changing rate."""

import itertools

import numpy as np
import pytest
from helpers import BACKENDS, assert_close
from inputs.sgd import DATA, GRADS, RATES, START, in_optax, in_torch, like, walk

from optlab.core.optimizer import Optimizer

pytestmark = pytest.mark.filterwarnings("ignore:.*and so does optlab")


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

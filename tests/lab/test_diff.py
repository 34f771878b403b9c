"""`optlab.diff` on known differences between libraries, and `describe`'s account of them."""

import io

import numpy as np
import pytest
from libraries import RECORDINGS, arrays
from matplotlib.figure import Figure

import optlab

LR, EPS, HALVED = 0.01, 1e-3, [0.01] * 7 + [0.005]
PARAMS, GRADS = (
    arrays(RECORDINGS["torch"]["params"]),
    list(map(arrays, RECORDINGS["torch"]["grads"])),
)


def library(like, rate):
    return lambda name, lr=LR, **arguments: (name, {"like": like, rate: lr, **arguments})


torch, timm = library("torch", "lr"), library("timm", "lr")
optax, keras = library("optax", "learning_rate"), library("keras", "learning_rate")
WD, E, KE = {"weight_decay": 0.1}, {"eps": EPS}, {"epsilon": EPS}
M, RMS, FACTOR = {"momentum": 0.9}, {"alpha": 0.9, "eps": EPS}, {"min_dim_size_to_factor": 1}

# Both optimizers; the step at which they part and the gap there, as measured on the libraries
# themselves; and the cause.
WHOLE_TREE = [
    (torch("sgd", **M), timm("sgd"), 1, 1.2e-1, "nesterov"),
    (torch("sgd", HALVED, **M), keras("sgd", HALVED, **M), 8, 9.1e-2, "RateInsideMomentum"),
    (torch("sgd", **M, **WD), keras("sgd", **M, **WD), 2, 1.6e-3, "decay_mode"),
    (torch("adam", **E), keras("adam", **KE), 1, 6.9e-3, "EpsilonBeforeCorrection"),
    (torch("adam"), keras("adam", epsilon=1e-8), 1, 5.6e-5, "EpsilonBeforeCorrection"),
    (torch("adam", eps=0.0, **WD), keras("adam", epsilon=0.0, **WD), 1, 1.9e-2, "decay_mode"),
    (torch("adam", amsgrad=True, **E), optax("amsgrad", **E), 2, 2.2e-3, "MaximumOfCorrected"),
    (torch("adamax", **E), keras("adamax", **KE), 6, 1.2e-5, "EpsilonOutsideMaximum"),
    (torch("nadam", **E), optax("nadam", **E), 1, 4.2e-3, "ConstantMomentum"),
    (torch("nadam", **E), keras("nadam", **KE), 1, 6.3e-5, "momentum_decay"),
    (timm("nadamw", **E), optax("nadamw", weight_decay=0.0, **E), 1, 4.3e-3, "PresentCorrection"),
    (torch("radam", **E), optax("radam", **E), 6, 7.7e-5, "EpsilonAfterCorrection"),
    (torch("radam", **E, **WD), timm("radamlegacy", **E, **WD), 2, 6.1e-5, "decay_mode"),
    (torch("rmsprop", **RMS), optax("rmsprop", **E), 1, 2.1e-2, "EpsInAverage"),
    (torch("rmsprop", **RMS), keras("rmsprop", **KE), 1, 2.1e-2, "EpsInAverage"),
    (torch("rmsprop", **RMS), timm("rmsprop", **E), 2, 2.8e-2, "momentum"),
    (optax("rmsprop", **E), timm("rmsproptf", momentum=0.0, **E), 1, 2.7e-2, "PrimedAverage"),
    (
        torch("rmsprop", HALVED, **RMS, **M),
        optax("rmsprop", HALVED, eps_in_sqrt=False, **E, **M),
        8,
        4.1e-2,
        "RateInsideRoll",
    ),
    (
        torch("adagrad", initial_accumulator_value=0.1, **E),
        optax("adagrad", **E),
        1,
        4.7e-6,
        "EpsInSum",
    ),
    (torch("adadelta", **E, **WD), keras("adadelta", rho=0.9, **KE, **WD), 1, 1.8e-3, "decay_mode"),
    (torch("rprop"), optax("rprop"), 1, 1.0e-2, "LateMove"),
    (torch("adafactor"), optax("adafactor", **FACTOR), 1, 1.5e-2, "LargestAxes"),
    (torch("adafactor", **WD), keras("adafactor", **WD), 1, 2.5e-5, "decay_mode"),
    (timm("lamb", max_grad_norm=None, **E), optax("lamb", **E), 1, 4.1e-3, "NoTrustRatio"),
    (timm("lamb", **E, **WD), optax("lamb", **E, **WD), 1, 4.9e-3, "clip_norm"),
    (optax("lamb", **E, **WD), keras("lamb", **KE, **WD), 1, 3.4e-4, "decay_mode"),
    (timm("lars", **E), optax("lars", **E), 1, 1.3e-1, "NoTrustRatio"),
    (timm("lars", **E, **WD), optax("lars", **E, **WD), 1, 8.7e-7, "SummedNorms"),
    (timm("adan", **E), optax("adan", eps_root=0.0, **E), 2, 6.3e-3, "ShortExtrapolation"),
    (timm("adopt", **E), optax("adopt", **E), 4, 1.3e-4, "clip_power"),
]
MATRIX_ONLY = [
    (torch("adafactor"), timm("adafactor", **FACTOR), 1, 4.1e-3, "AbsoluteStep"),
    (
        torch("adafactor", **WD),
        optax("adafactor", weight_decay_rate=0.1, **FACTOR),
        1,
        1.5e-1,
        "decay_mode",
    ),
    (torch("muon", weight_decay=0.0), optax("muon"), 1, 1.2e-3, "TransposedScale"),
    (torch("muon", weight_decay=0.0), keras("muon", weight_decay=0.0), 1, 5.9e-3, "target_rms"),
    (
        torch("muon", weight_decay=0.0),
        timm("muon", momentum=0.95, nesterov=True),
        1,
        2.0e-2,
        "AdamForThinMatrices",
    ),
]


def pair(a, b):
    return [optlab.create(name, **arguments) for name, arguments in (a, b)]


@pytest.mark.parametrize(
    ("a", "b", "step", "gap", "cause", "names"),
    [(*row, list(PARAMS)) for row in WHOLE_TREE] + [(*row, ["weight"]) for row in MATRIX_ONLY],
)
def test_each_measured_difference_is_found_and_explained(a, b, step, gap, cause, names):
    params, *grads = ({name: each[name] for name in names} for each in (PARAMS, *GRADS))
    # Keras was measured with the rounding of its float32 scalars, which hid gaps below 1e-5.
    tolerance = 1e-5 if (b[0], b[1]["like"]) == ("adamax", "keras") else 1e-12
    found = optlab.diff(*pair(a, b), params, grads, tolerance=tolerance)
    assert (found.first_step, float(f"{found.gaps[step]:.1e}")) == (step, gap)
    assert found.causes[0].name == cause
    assert len(found.causes) == 1 or a[0] == "muon"
    assert cause in [each.name for each in optlab.diff(*pair(a, b)).causes]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (torch("sgd", **M), optax("sgd", **M)),
        (torch("sgd", **M), keras("sgd", **M)),
        (torch("adamw", **WD), optax("adamw", **WD)),
        (torch("adamax"), optax("adamax")),
        (torch("adadelta"), optax("adadelta")),
        (torch("nadam", momentum_decay=1.0, **E), keras("nadam", **KE)),
        (timm("lion", **WD), optax("lion", **WD)),
        (timm("lamb", max_grad_norm=None, **WD), optax("lamb", **WD)),
        (timm("lambw", max_grad_norm=None, **E, **WD), keras("lamb", **KE, **WD)),
        (optax("rmsprop", **E), keras("rmsprop", **KE)),
        (("adamw", {}), torch("adamw", lr=1e-3)),
    ],
)
def test_equal_optimizers_never_part(a, b):
    found = optlab.diff(*pair(a, b))
    assert (found.first_step, found.causes) == (None, ())
    assert "agree to rounding" in repr(found)


def test_a_setting_with_no_effect_is_listed_but_not_blamed():
    found = optlab.diff(optlab.create("adam", clip_norm=1e9, beta2=0.9), "adam")
    assert found.settings == {"clip_norm": (1e9, None), "beta2": (0.9, 0.999)}
    assert [(cause.name, cause.step) for cause in found.causes] == [("beta2", 2)]
    assert "beta2" in found._repr_html_()
    ax = found.plot(Figure().subplots())
    assert np.array_equal(ax.lines[0].get_ydata(), found.gaps)
    ax.figure.savefig(io.BytesIO())


@pytest.mark.parametrize("other", ["lamb", "lbfgs", "sgd"])
def test_another_rule_is_the_cause(other):
    assert "rule" in [cause.name for cause in optlab.diff("adam", other).causes]


def test_describe_names_each_librarys_departures_and_the_state():
    described = optlab.describe("adam")
    assert described.libraries["torch adam"][:1] != described.libraries["keras adam"][:1]
    assert "eps=1e-07" in " ".join(described.libraries["keras adam"])
    assert "2× the weights, or 8 bytes" in described.state
    assert "# EpsilonBeforeCorrection" in optlab.describe("adam", like="keras").source


@pytest.mark.parametrize(
    ("name", "like", "words"),
    [
        ("sgd", "timm", "nesterov=True"),
        ("muon", "torch", "It refuses every array that does not have two axes"),
        ("muon", "torch", "bfloat16"),
        ("muon", "keras", "target_rms=0.2"),
        ("rmsprop", "timm", "momentum=0.9"),
        ("lamb", "timm", "Without weight_decay: The trust ratio"),
        ("adam", "optax", "With nesterov: It is NAdam"),
        ("adamw", "axlearn", "weight_decay=None"),
        ("lookahead_adam", "timm", "slow weights are first copied"),
    ],
)
def test_describe_tells_of_defaults_and_options(name, like, words):
    assert words in repr(optlab.describe(name, like=like))
    assert words in " ".join(optlab.describe(name).libraries[f"{like} {name}"])


@pytest.mark.parametrize(
    "like", ["torch", "timm", "optax", "keras", "mindspore", "oneflow", "axlearn"]
)
def test_every_name_of_every_library_can_be_described(like):
    for name in optlab.list_optimizers(like=like):
        assert optlab.get_optimizer_info(name, like=like).paper
        assert "def update" in optlab.describe(name, like=like).source


def test_describe_shows_the_functions_that_a_rule_calls():
    assert "def look_ahead" in optlab.describe("nadam").source


def test_a_lookahead_name_that_needs_a_rate_can_be_described():
    assert "def update" in optlab.describe("lookahead_sgdp", like="timm").source

"""Adam's relatives against torch and optax, live, and the options that no recording covers."""

import itertools

import numpy as np
import pytest
import torch
from helpers import assert_close, on, random_tree
from libraries import replay, replay_in_optax, replay_in_torch

import optlab

SHAPES = {"matrix": (3, 2), "scalar": ()}
# Rare large gradients make v fall as well as rise, and a few entries are exactly zero.
RUN = {
    "params": random_tree(0, SHAPES),
    "grads": [
        {k: g * (abs(g) > 0.3) * (0.2 if i % 4 else 3) for k, g in random_tree(i, SHAPES).items()}
        for i in range(1, 13)
    ],
}
OURS = {"lr": 0.03, "beta1": 0.7, "beta2": 0.8, "eps": 0.01}
TORCH = {"lr": 0.03, "betas": (0.7, 0.8), "eps": 0.01}
OPTAX = {"learning_rate": 0.03, "b1": 0.7, "b2": 0.8, "eps": 0.01}

pytestmark = pytest.mark.filterwarnings("ignore:`optimistic_adam` is deprecated")


def path(name, run=RUN, **arguments):
    return list(replay(optlab.create(name, **arguments), run))


def steps(name, gradients, **arguments):
    """The steps that one number takes."""
    run = {"params": {"w": 0.0}, "grads": [{"w": g} for g in gradients]}
    return -np.diff([0.0] + [params["w"] for params in path(name, run, **arguments)])


def falling(step):
    return 0.03 - 0.002 * step


@pytest.mark.parametrize("name", ["amsgrad", "adamax", "nadam", "radam"])
@pytest.mark.parametrize(("ours", "theirs"), [({}, {}), (OURS, TORCH)], ids=["defaults", "others"])
def test_the_rule_is_torchs(name, ours, theirs):
    oracle, switch = ("adam", {"amsgrad": True}) if name == "amsgrad" else (name, {})
    assert_close(path(name, **ours), replay_in_torch(oracle, theirs | switch, RUN))


@pytest.mark.parametrize(
    ("name", "ours", "theirs"),
    [
        ("nadamw", {}, {"learning_rate": 1e-3, "weight_decay": 0.01}),
        ("nadamw", OURS, OPTAX | {"weight_decay": 0.01}),
        ("adabelief", {"follow": "paper"}, {"learning_rate": 1e-3}),
        ("adabelief", OURS | {"follow": "paper"}, OPTAX | {"eps_root": 0.01}),
    ],
)
def test_the_rule_is_optaxs(name, ours, theirs):
    assert_close(path(name, **ours), replay_in_optax(name, theirs, RUN))


def test_yogi_is_optaxs_with_v_starting_at_zero():
    # This transformation has no rate, so it adds up the bare directions.
    sums = replay_in_optax("scale_by_yogi", {"initial_accumulator_value": 0.0}, RUN)
    theirs = [{k: w - 0.01 * (x[k] - w) for k, w in RUN["params"].items()} for x in sums]
    assert_close(path("yogi", follow="paper"), theirs)


def test_optimistic_adam_steps_twice_along_adams_step_and_once_back_along_the_last():
    gradients = [1.0, -3.0, 0.5, 2.0]
    adam = steps("adam", gradients, **OURS)
    expected = np.append(adam[0], 2 * adam[1:] - adam[:-1])
    assert_close(steps("optimistic_adam", gradients, **OURS), expected)


@pytest.mark.parametrize("beta2", [0.0, 1 / 3, 0.5, 0.6])
def test_radam_is_momentum_where_its_rectifier_does_not_exist(beta2):
    assert_close(steps("radam", [2.0] * 8, lr=0.1, beta2=beta2), np.full(8, 0.2))


@pytest.mark.parametrize("name", ["adam", "adamax", "nadam", "radam"])
def test_torch_maximizes_before_it_decays(name):
    arguments = TORCH | {"maximize": True, "weight_decay": 0.1}
    assert_close(path(name, like="torch", **arguments), replay_in_torch(name, arguments, RUN))


@pytest.mark.parametrize("arguments", [{}, TORCH | {"maximize": True}])
def test_sparse_adam_treats_a_zero_as_an_absent_entry(arguments):
    start = RUN["params"]["matrix"]
    gradients = [grads["matrix"] for grads in RUN["grads"]]
    gradients[3] = np.zeros_like(start)
    w = on("torch", start)
    oracle, theirs = torch.optim.SparseAdam([w], **arguments), []
    for g in gradients:
        w.grad = torch.tensor(g).to_sparse()
        oracle.step()
        theirs.append({"w": w.numpy().copy()})
    run = {"params": {"w": start}, "grads": [{"w": g} for g in gradients]}
    assert_close(path("sparseadam", run, like="torch", **arguments), theirs)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("nadamw", {"eps_root": 0.02, "weight_decay": falling}),
        ("amsgrad", {"eps_root": 0.02, "bias_correction_mu": False}),
        ("amsgrad", {"eps_root": 0.02, "bias_correction_nu": False}),
        ("radam", {"eps_root": 0.02, "nesterov": True, "threshold": 4.0}),
        ("adabelief", {"eps_root": 0.0, "nesterov": True, "weight_decay": 0.1}),
        ("optimistic_adam_v2", {"eps_root": 0.02, "alpha": 0.6, "beta": 1.7}),
        ("optimistic_adam", {"learning_rate": 0.0, "optimism": 0.05}),
    ],
)
def test_optax_options_combine_under_a_falling_rate(name, options):
    arguments = OPTAX | {"learning_rate": falling} | options
    assert_close(path(name, like="optax", **arguments), replay_in_optax(name, arguments, RUN))


def test_constant_momentum_corrects_by_a_power_of_the_present_beta():
    arguments = {"learning_rate": 1.0, "b1": [0.5, 0.75], "eps": 0.0}
    m = 0.75 * 0.5 + 0.25
    second = 0.75 * m / (1 - 0.75**3) + 0.25 / (1 - 0.75**2)
    assert steps("nadam", [1.0, 1.0], like="optax", **arguments)[1] == pytest.approx(second)


@pytest.mark.parametrize(
    ("like", "name", "theirs", "options"),
    [
        ("timm", "adamwlegacy", "adamw", {"amsgrad": True, "maximize": True}),
        ("timm", "radamw", "radam", {"decoupled_weight_decay": True, "maximize": True}),
        ("oneflow", "adam", "adam", {"amsgrad": True}),
        ("oneflow", "adamw", "adamw", {"amsgrad": True}),
    ],
)
def test_options_that_are_torchs(like, name, theirs, options):
    arguments = TORCH | {"weight_decay": 0.1} | options
    assert_close(path(name, like=like, **arguments), replay_in_torch(theirs, arguments, RUN))


@pytest.mark.parametrize("name", ["adam", "adamw"])
def test_oneflows_defaults_are_plain_adams(name):
    assert_close(path(name, like="oneflow"), path("adam"))


@pytest.mark.parametrize(
    ("name", "ignored", "beside"),
    [
        ("radabelief", {"amsgrad": True}, {}),
        ("adabelief", {"degenerated_to_sgd": False}, {}),
        ("adabelief", {"fixed_decay": True}, {"decoupled_decay": False, "weight_decay": 0.1}),
    ],
)
def test_what_timms_adabelief_ignores_is_ignored_aloud(name, ignored, beside):
    with pytest.warns(UserWarning, match=f"timm ignores {next(iter(ignored))}"):
        opt = optlab.create(name, like="timm", **ignored, **beside)
    assert opt == optlab.create(name, like="timm", **beside)


@pytest.mark.parametrize(("name", "option"), [("adam", "mu_dtype"), ("adamw", "mask")])
def test_what_is_not_implemented_is_refused_by_name(name, option):
    with pytest.raises(ValueError, match=option):
        optlab.create(name, like="optax", learning_rate=0.1, **{option: object()})


@pytest.mark.parametrize(
    ("name", "theirs", "ours"),
    [
        ("adam", {}, {}),
        ("adamax", {}, {}),
        ("adabelief", {"eps_root": 0.01}, {"follow": "paper", "weight_decay": None}),
    ],
)
def test_equal_maths_gives_equal_optimizers(name, theirs, ours):
    made = optlab.create(name, like="optax", **OPTAX, **theirs)
    assert made == optlab.create(name, like="timm", **TORCH) == optlab.create(name, **OURS, **ours)


@pytest.mark.parametrize(
    ("like", "name", "arguments"),
    [
        ("torch", "sparseadam", {}),
        ("timm", "nadamw", {"clipping_threshold": 0.5}),
        ("timm", "radabelief", {"degenerated_to_sgd": False}),
        ("optax", "amsgrad", OPTAX | {"eps_root": 0.1, "bias_correction_mu": False}),
        ("optax", "radam", OPTAX | {"eps_root": 0.1, "nesterov": True}),
        ("optax", "optimistic_adam", OPTAX | {"optimism": 0.5}),
    ],
)
def test_each_quirk_can_be_removed_alone_and_matters(like, name, arguments):
    opt = optlab.create(name, like=like, **arguments)
    whole = list(replay(opt, RUN))[-1]["matrix"]
    for kept in itertools.combinations(opt.quirks, len(opt.quirks) - 1):
        known = {key for cls in (opt.base, *kept) for key in cls.hypers}
        settings = {key: x for key, x in opt.settings.items() if key in known}
        last = list(replay(type(opt)(name, opt.base, settings, kept), RUN))[-1]["matrix"]
        assert np.isfinite(last).all() and not np.array_equal(last, whole)

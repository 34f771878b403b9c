"""The libraries' versions of Adam's relatives, with the options that no recording covers."""

import itertools

import numpy as np
import pytest
import torch
from helpers import assert_close, on
from inputs.adam import OPTAX, OURS, RUN, TORCH, path, steps
from libraries import replay, replay_in_optax, replay_in_torch

import optlab

pytestmark = pytest.mark.filterwarnings("ignore:`optimistic_adam` is deprecated")


def falling(step):
    return 0.03 - 0.002 * step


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

"""timm's and optax's versions of LARS, LAMB, NovoGrad, Fromage and the projected rules."""

import numpy as np
import pytest
from helpers import assert_close
from inputs.with_zeros import TIMM, last
from libraries import assert_timm_case_replays, recorded, replay_in_optax

import optlab

RECORDING = recorded("timm_layerwise")


def falling(step):
    return 0.1 / (1.0 + step)


@pytest.mark.parametrize("case", RECORDING["cases"], ids=lambda case: case["optimizer"])
def test_timm_with_a_changing_rate_and_zeros(case):
    assert_timm_case_replays(RECORDING, case)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("lamb", {"weight_decay": falling, "eps_root": 0.1}),
        ("lamb", {"weight_decay": 0.1, "mask": False}),
        ("lars", {"weight_decay": 0.1, "trust_coefficient": 0.2, "nesterov": True, "eps": 0.1}),
        ("lars", {"weight_decay": 0.1, "trust_ratio_mask": False}),
        ("lars", {"weight_decay": 0.1, "weight_decay_mask": False}),
        ("novograd", {"weight_decay": 0.1, "eps_root": 0.1, "eps": 0.1}),
        ("fromage", {"min_norm": 1.5}),
        ("fromage", {"min_norm": 0.0}),
    ],
)
def test_optax_with_a_changing_rate_and_zeros(name, arguments):
    arguments = {"learning_rate": lambda step: 0.1 - step * np.float64(0.01), **arguments}
    opt = optlab.create(name, like="optax", **arguments)
    assert_close(last(opt), replay_in_optax(name, arguments, TIMM)[-1], 1e-8)


@pytest.mark.parametrize(
    ("name", "like", "arguments", "named"),
    [
        ("nlars", "timm", {"momentum": 0}, "nesterov"),
        ("nlarc", "timm", {"dampening": 0.1}, "nesterov"),
        ("sgdp", "timm", {"lr": 0.1, "momentum": 1, "weight_decay": 0.1}, "momentum"),
        ("lamb", "optax", {"learning_rate": 0.1, "mask": {"bias": False}}, "mask"),
        ("lars", "optax", {"learning_rate": 0.1, "trust_ratio_mask": len}, "trust_ratio_mask"),
    ],
)
def test_what_cannot_run_is_refused_by_name(name, like, arguments, named):
    with pytest.raises(ValueError, match=named):
        optlab.create(name, like=like, **arguments)


@pytest.mark.parametrize(
    ("name", "kept", "ignored"),
    [
        ("lamb", {"weight_decay": 0.1}, {"corrected_weight_decay": True}),
        ("novograd", {"weight_decay": 0.1}, {"corrected_weight_decay": True}),
        ("lars", {"momentum": 0}, {"dampening": 0.5}),
    ],
)
def test_what_timm_ignores_is_ignored_with_a_warning(name, kept, ignored):
    with pytest.warns(UserWarning, match=next(iter(ignored))):
        opt = optlab.create(name, like="timm", **kept, **ignored)
    assert opt == optlab.create(name, like="timm", **kept)


@pytest.mark.parametrize(("like", "rate"), [("timm", "lr"), ("optax", "learning_rate")])
def test_a_librarys_novograd_can_decay_one_group_alone(like, rate):
    def run(**arguments):
        return last(optlab.create("novograd", like=like, **{rate: 0.1}, **arguments))

    first, *others = TIMM["params"]
    expected = {first: run(weight_decay=0.2)[first]} | {name: run()[name] for name in others}
    assert_close(run(groups=[(first, {"weight_decay": 0.2})]), expected)

"""LARS, LAMB, NovoGrad, Fromage and the projected rules, natively and in each dialect."""

import json
import pathlib

import numpy as np
import pytest
from helpers import assert_close
from libraries import assert_timm_case_replays, replay, replay_in_optax

import optlab

TIMM = json.loads((pathlib.Path(__file__).parent / "data" / "timm_layerwise.json").read_text())


def last(opt, backend="numpy"):
    return list(replay(opt, TIMM, backend))[-1]


def falling(step):
    return 0.1 / (1.0 + step)


@pytest.mark.parametrize("case", TIMM["cases"], ids=lambda case: case["optimizer"])
def test_timm_with_a_changing_rate_and_zeros(case):
    assert_timm_case_replays(TIMM, case)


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
    ("name", "arguments"),
    [
        ("lars", {"learning_rate": 1.0, "eps": 1e-8}),
        ("novograd", {"learning_rate": 1e-3, "b1": 0.95, "b2": 0.98, "eps": 1e-8}),
        ("fromage", {"learning_rate": 0.01, "min_norm": 0.0}),
    ],
)
def test_the_plain_rule_at_its_defaults_is_optax_s(name, arguments):
    ours = {"follow": "paper"} if name == "novograd" else {}  # Some first gradients are zero.
    assert_close(last(optlab.create(name, **ours)), replay_in_optax(name, arguments, TIMM)[-1])


@pytest.mark.parametrize(("lr", "rate"), [(0.1, 0.1), (10.0, 0.5)])
def test_larc_takes_the_smaller_of_the_rate_and_the_trust_ratio(lr, rate):
    opt = optlab.create("larc", lr=lr, trust_coefficient=0.2, eps=0)
    w, g = np.array([3.0, 4.0]), np.array([0.0, 2.0])
    assert_close(opt.step(w, g, opt.init(w))[0], w - rate * g)


def test_fromage_keeps_the_length_of_weights_that_it_turns():
    opt, w = optlab.create("fromage", lr=0.75), np.array([5.0, 0.0])
    assert_close(opt.step(w, np.array([0.0, 7.0]), opt.init(w))[0], np.array([4.0, -3.0]))


def test_sgdp_never_steps_along_rows_whose_scale_is_free():
    opt, w = optlab.create("sgdp", lr=0.1, eps=0), np.array([[1.0, 2.0], [3.0, -1.0]])
    state = opt.init(w)
    for _ in range(4):
        moved, state = opt.step(w, w[:, ::-1] * [1, -1], state)
        assert_close(((moved - w) * w).sum(axis=1), np.zeros(2))
        assert (moved != w).all()
        w = moved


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

"""Adan, ADOPT, LaProp, MARS and AdEMAMix, and timm's and optax's versions of them."""

import json
import pathlib

import numpy as np
import pytest
from helpers import BACKENDS, assert_close
from libraries import arrays, create, replay, replay_in_optax

import optlab
from optlab.core.optimizer import Optimizer

TIMM = json.loads((pathlib.Path(__file__).parent / "data/adam_descendants.json").read_text())


def final(opt, recording=TIMM, backend="numpy"):
    return list(replay(opt, recording, backend))[-1]


def path(opt, gradients):
    """The positions of a vector that starts at zero."""
    recording = {"params": {"w": 0 * gradients[0]}, "grads": [{"w": g} for g in gradients]}
    return np.array([params["w"] for params in replay(opt, recording)])


@pytest.mark.parametrize(("name", "case"), TIMM["constant_rate"].items())
def test_the_rule_and_its_defaults_match_timm(name, case):
    paper = {"follow": "paper", "optimize_1d": True} if name.startswith("mars") else {}
    opt = optlab.create(name, weight_decay=case["kwargs"].get("weight_decay"), **paper)
    assert_close(final(opt), arrays(case["last"]))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("adopt", {"learning_rate": 1e-3}),
        ("ademamix", {"learning_rate": 1e-3, "alpha": 2.0}),
        ("simplified_ademamix", {"learning_rate": 1e-4}),
    ],
)
def test_the_rule_and_its_defaults_match_optax(name, arguments):
    decay = {} if name == "adopt" else {"weight_decay": 0.2}
    theirs = replay_in_optax(name, arguments | decay, TIMM)[-1]
    assert_close(final(optlab.create(name, **decay)), theirs, 1e-10)


@pytest.mark.parametrize("case", TIMM["cases"], ids=lambda case: case["optimizer"])
def test_timms_options_match_while_the_rate_changes(case):
    for backend in BACKENDS:
        assert_close(final(create(TIMM, case), backend=backend), arrays(case["last"]))


def falling(step):
    return 0.5 * 0.5**step


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("adan", {"eps_root": 0.0, "weight_decay": falling}),
        ("adopt", {"clip_value_fn": falling, "nesterov": True, "eps": 0.2}),
        ("ademamix", {"b3": lambda step: 1 - falling(step), "alpha": falling, "eps_root": 0.1}),
        ("simplified_ademamix", {}),
        (
            "simplified_ademamix",
            {"b1": 0.8, "b2": 0.7, "alpha": falling, "eps": 0.1, "eps_root": 0.2}
            | {"weight_decay": 0.3},
        ),
    ],
)
def test_optaxs_options_match_while_the_rate_changes(name, arguments):
    arguments = arguments | {"learning_rate": falling}
    ours = final(optlab.create(name, like="optax", **arguments))
    assert_close(ours, replay_in_optax(name, arguments, TIMM)[-1], 1e-9)


@pytest.mark.parametrize("case", TIMM["cases"], ids=lambda case: case["optimizer"])
def test_a_recipe_runs_without_any_one_of_its_quirks(case):
    opt = create(TIMM, case)
    for quirk in opt.quirks:
        settings = {k: v for k, v in opt.settings.items() if k not in vars(quirk)}
        rest = tuple(other for other in opt.quirks if other is not quirk)
        without = final(Optimizer(opt.name, opt.base, settings, rest))
        assert max(np.abs(without[k] - x).max() for k, x in final(opt).items()) > 1e-6


@pytest.mark.parametrize(
    ("name", "like", "arguments", "ignored"),
    [
        ("adopt", "timm", {"corrected_weight_decay": True}, "corrected_weight_decay"),
        ("mars", "timm", {"optimize_1d": True, "lr_1d_factor": 0.5}, "lr_1d_factor"),
        ("mars", "timm", {"optimize_1d": True, "betas_1d": (0.5, 0.5)}, "betas_1d"),
        ("mars", "timm", {"optimize_1d": True, "mars_type": "lion", "eps": 0.1}, "eps"),
        (
            "adopt",
            "optax",
            {"learning_rate": 0.1, "use_clipping": False, "clip_value_fn": falling},
            "clip_value_fn",
        ),
    ],
)
def test_an_argument_that_the_library_ignores_gives_a_warning(name, like, arguments, ignored):
    with pytest.warns(UserWarning, match=ignored):
        optlab.create(name, like=like, **arguments)


def test_an_unknown_form_of_mars_is_refused():
    with pytest.raises(ValueError, match="mars_type cannot be 'shampoo'"):
        optlab.create("mars", like="timm", mars_type="shampoo")


def test_adopt_is_not_misled_by_rare_large_gradients():
    # The mean gradient is +1, so the way down is towards negative w.
    gradients = np.where(np.random.default_rng(0).random((1000, 400)) < 0.1, 100.0, -10.0)
    adam, adopt = optlab.create("adam", beta2=0.9), optlab.create("adopt", beta2=0.9, clipped=False)
    assert path(adopt, gradients)[-1].mean() < 0 < path(adam, gradients)[-1].mean()


def test_laprop_bounds_its_step_where_adam_cannot():
    gradients = np.array([[1e6]] + [[1e-3]] * 40)
    adam, laprop = (
        np.abs(np.diff(path(optlab.create(name, lr=1, beta2=0.5), gradients), axis=0)).max()
        for name in ("adam", "laprop")
    )
    assert laprop <= 1 / np.sqrt(1 - 0.5) < adam


def test_mars_lion_is_lion_while_nothing_is_clipped():
    gradients = np.random.default_rng(0).normal(size=(40, 5)) / 100
    mars = optlab.create("mars_lion", lr=1, momentum=0.8, gamma=0.25, optimize_1d=True)
    lion = optlab.create("lion", lr=1, beta1=0.6, beta2=0.8)
    assert_close(path(mars, gradients), path(lion, gradients))

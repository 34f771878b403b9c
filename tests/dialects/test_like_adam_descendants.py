"""timm's and optax's versions of Adan, ADOPT, LaProp, MARS and AdEMAMix."""

import numpy as np
import pytest
from helpers import BACKENDS, assert_close
from inputs.adam_descendants import TIMM, final
from libraries import arrays, create, replay_in_optax

import optlab
from optlab.core.optimizer import Optimizer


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

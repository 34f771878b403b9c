"""The explorer's Python side."""

import json

import ipywidgets
import numpy as np
import pytest
from helpers import OPTIMIZERS, assert_identical
from matplotlib.figure import Figure

import optlab
from optlab import ops


def test_traits_can_be_read_set_and_linked():
    view = optlab.explore(["adam", optlab.create("adam")], steps=20)
    assert (view.adam_lr, view.adam_2_lr) == (0.3, 1e-3)
    slider = ipywidgets.FloatSlider(0.1)
    ipywidgets.link((slider, "value"), (view, "adam_lr"))
    slider.value = 0.25
    view.problem, view.quadratic_rotation, view.noise, view.steps = "quadratic", 10, 0.5, 30
    assert (view.start, view.playhead) == (optlab.problem("quadratic").start, 30)
    expected = optlab.run("adam", optlab.problem("quadratic", rotation=10, noise=0.5), 30, lr=0.25)
    assert_identical(view.runs["adam"].path, expected.path)
    assert_identical(view.plot(Figure().subplots(), "loss").lines[0].get_ydata(), expected.loss)


def test_values_that_the_browser_sends_together_are_all_kept():
    view = optlab.explore("adam", steps=20)
    view.set_state({"playhead": 40, "steps": 40, "problem": "beale", "start": [0.5, 0.25]})
    assert (view.playhead, view.start) == (40, (0.5, 0.25))
    with pytest.raises(ValueError, match="playhead must be"):
        view.playhead = 41


def test_the_map_fits_the_runs_on_a_readers_function():
    view = optlab.explore("sgd", lambda x, y: (x - 10) ** 2 + (y - 20) ** 2, lr=0.1)
    (left, right), (bottom, top) = view._spec["landscapes"][view.problem]["window"]
    assert left < -2 and right > 10 and bottom < 2 and top > 20


def own_function(x, y):
    return x * x + y**4


@pytest.mark.parametrize(
    "make",
    [
        lambda: optlab.explore({k: v for k, v in OPTIMIZERS.items() if k != "scheduled"}, steps=12),
        lambda: optlab.explore(
            {"it's": optlab.create("adamw", weight_decay=None)}, own_function, 12
        ),
        lambda: optlab.explore("adamw", steps=12, like="keras", beta_1=0.5, clipnorm=1.0),
        lambda: optlab.explore(
            {
                "ours": optlab.create("adam", groups=[(".*", {"lr": [0.2, 0.1], "lr_scale": 0.5})]),
                "theirs": optlab.create(
                    "adam", like="torch", groups=[(".*", {"betas": (0.5, 0.6), "amsgrad": True})]
                ),
                "added": optlab.create("adam", like="torch").replace(
                    groups=[(".*", {"beta1": 0.5})]
                ),
            },
            steps=12,
        ),
        lambda: optlab.explore_resume(
            "adam", optlab.problem("beale", seed=3), 12, cut=4, drop=["m"]
        ),
    ],
)
def test_the_copied_code_makes_the_same_runs(make):
    view = make()
    view.noise, view.start = 0.1, (0.5, 0.25)
    scope = {"own_function": own_function}
    exec(view.code, scope)
    assert_identical(
        *({k: run.path for k, run in each.runs.items()} for each in (view, scope["view"]))
    )


def test_the_copied_code_keeps_the_choice_of_sliders():
    view, scope = optlab.explore("adam", steps=12, sliders=("lr", "beta*")), {}
    exec(view.code, scope)
    assert scope["view"]._spec["tracks"][0]["controls"] == view._spec["tracks"][0]["controls"]


def test_the_copied_code_runs_when_the_run_ends_before_the_cut():
    view, scope = optlab.explore_resume("adam", steps=20, cut=15, drop=["m"]), {}
    view.steps = 10
    exec(view.code, scope)
    assert_identical(scope["view"].runs["resumed"].path, view.runs["resumed"].path)


def test_the_resume_figure_leaves_only_when_something_is_dropped():
    view = optlab.explore_resume("adam", optlab.problem("rosenbrock", noise=1), steps=20, cut=5)
    assert_identical(*(run.path for run in view.runs.values()))
    view.drop = ["v"]
    whole, resumed = (run.path for run in view.runs.values())
    assert (whole != resumed).any(axis=1).tolist() == [False] * 6 + [True] * 15


def rule(update):
    return type("Mine", (optlab.Rule,), {"lr": optlab.hyper(0.01), "update": update})


@pytest.mark.parametrize(
    ("update", "reason"),
    [
        (
            lambda self, w, g, t: (self.lr * (g if t > 3 else ops.sign(g)), {}),
            "branches on a value",
        ),
        (lambda self, w, g, t: (float(self.lr) * ops.sign(g), {}), "plain Python number"),
        (lambda self, w, g, t: (self.lr * np.spacing(g), {}), "calls spacing"),
        (lambda self, w, g, t: (self.lr * np.sort(ops.sign(g)), {}), "calls sort"),
        (lambda self, w, g, t: (self.lr * np.random.rand(2), {}), "own random numbers"),
    ],
)
def test_what_does_not_translate_is_computed_in_the_kernel(update, reason):
    view = optlab.explore([rule(update), "adam"], steps=10)
    assert reason in view._spec["tracks"][0]["kernel"]
    assert list(view._computed["runs"]) == ["Mine"]
    view.mine_lr, view.start = 0.0, (0.5, 0.5)
    assert [row[:2] for row in view._computed["runs"]["Mine"]["rows"]] == [[0.5, 0.5]] * 11
    json.dumps(view.get_state(["_spec", "_computed"]), allow_nan=False)


def test_a_mistake_in_a_rule_is_raised_at_once():
    with pytest.raises(AttributeError, match="rate"):
        optlab.explore(rule(lambda self, w, g, t: (self.rate * g, {})))


def test_slots_are_drawn_by_what_they_do():
    (track,) = optlab.explore("lookahead_adam")._spec["tracks"]
    assert track["roles"] == {"m": "uphill", "v": "square", "lookahead.slow": "place"}


def test_explore_resume_names_the_argument_at_fault():
    with pytest.raises(ValueError, match=r"^steps must be"):
        optlab.explore_resume(steps=-5)
    with pytest.raises(TypeError, match="'noise' is the problem's option"):
        optlab.explore_resume(noise=1)

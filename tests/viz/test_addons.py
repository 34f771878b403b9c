"""What the explorer lets a reader add to a run: schedules, modifiers, versions and a tuned rate."""

import numpy as np
import pytest
from helpers import assert_identical

import optlab
from optlab.lab.departures import departures, with_option
from optlab.viz.explorer import schedule_menu
from optlab.viz.explorer.track import Track


def again(view):
    scope = {}
    exec(view.code, scope)
    return scope["view"]


@pytest.mark.parametrize("name", schedule_menu.RECIPES)
def test_a_schedule_peaks_at_the_rate_and_spans_the_run(name):
    short, long = (schedule_menu.schedule(name, 0.5, steps, {}) for steps in (1200, 2400))
    rates = np.array([short(step) for step in range(1200)])
    assert rates.max() == pytest.approx(0.5) and rates.min() >= 0
    assert [long(2 * step) for step in range(1200)] == pytest.approx(rates)
    assert np.isfinite(schedule_menu.schedule(name, 0.5, 1, {"warmup": 0.9})(0))


def test_added_settings_are_those_of_create_and_go_into_the_code():
    view = optlab.explore("adam", steps=40)
    view.adam_schedule, view.adam_schedule_warmup, view.adam_schedule_end = "cosine", 0.25, 0.5
    view.adam_weight_decay, view.adam_decay_mode = 0.1, "corrected"
    view.adam_clip_norm, view.adam_cautious, view.adam_lookahead_k = 2, True, 3
    decay = optlab.schedules.create("cosine", 0.3, steps=30, end=0.15)
    expected = optlab.create(
        "adam",
        lr=optlab.schedules.create("warmup", decay, steps=10),
        weight_decay=0.1,
        decay_mode="corrected",
        clip_norm=2,
        cautious=True,
        lookahead_k=3,
    )
    assert view.optimizers["adam"] == expected
    assert_identical(again(view).runs["adam"].path, optlab.run(expected, steps=40).path)


def test_what_is_switched_off_leaves_no_trace():
    view = optlab.explore("adam", steps=5)
    view.adam_decay_mode, view.adam_lookahead_alpha, view.adam_schedule_end = "proximal", 0.1, 0.5
    assert view.optimizers["adam"] == optlab.create("adam", lr=0.3)
    with pytest.raises(ValueError, match=r"adam_schedule cannot be 'cosin'.*cosine"):
        view.adam_schedule = "cosin"


def test_chosen_sliders_leave_out_all_that_could_be_added():
    settings = optlab.explore("adam", steps=5, sliders="lr").settings
    assert not {"adam_schedule", "adam_clip_norm", "adam_like", "f"} & settings.keys()


def test_a_version_has_its_own_defaults_and_keeps_what_was_moved():
    view = optlab.explore("adamw", steps=20)
    view.adamw_beta1, view.adamw_clip_value, view.adamw_like = 0.5, 3, "keras"
    assert (view.adamw_eps, view.adamw_weight_decay, view.adamw_beta1) == (1e-7, 0.004, 0.5)
    theirs = optlab.create(
        "adamw", like="keras", learning_rate=view.adamw_lr, beta_1=0.5, clipvalue=3.0
    )
    assert_identical(view.runs["adamw"].path, optlab.run(theirs, steps=20).path)
    assert_identical(again(view).runs["adamw"].path, view.runs["adamw"].path)
    view.adamw_like = "optlab"
    assert (view.adamw_eps, view.adamw_beta1, view.adamw_decay_mode) == (1e-8, 0.5, "decoupled")


@pytest.mark.parametrize("name", optlab.list_optimizers())
def test_a_versions_controls_do_what_the_librarys_arguments_do(name):
    """Some libraries change more than a number when they are given one of these arguments."""
    options = {"weight_decay": 0.2, "nesterov": True, "momentum": 0.5, "centered": True}
    given = optlab.create(name, lr=0.01)
    for library, _, _, theirs in departures(given):
        track = Track(given, (2,), str, True, library)
        starts = {knob.trait: knob.value for knob in track.all_knobs} | {"steps": 6}
        for key in [None, *(options.keys() & starts.keys())]:
            moved = {key: options[key]} if key else {}
            if called := with_option(theirs, key, options[key]) if key else theirs:
                both = track.optimizer(starts | moved), called.replace(lr=0.01)
                ours, expected = (optlab.run(opt, "quadratic", 6).path for opt in both)
                np.testing.assert_allclose(ours, expected, 1e-12, err_msg=f"{library} {key}")


def test_tuning_finds_the_best_rate_of_gradient_descent_at_any_scale():
    for scale in (1, 1e-8):
        bowl = optlab.problem(lambda x, y, c=scale: c * (x * x + 9 * y * y) / 2, start=(1, 1))
        view = optlab.explore("sgd", bowl, steps=30)
        assert view.tune() == {"sgd": view.sgd_lr}
        # The loss after 30 steps is known exactly, and the rates that are tried are 12% apart.
        rates = np.linspace(0.01, 0.22, 2000)
        best = rates[np.argmin((1 - rates) ** 60 + 9 * (1 - 9 * rates) ** 60)]
        assert best / 1.12 < view.sgd_lr * scale < best * 1.12
    with pytest.raises(ValueError, match="No run with a rate is 'adam'"):
        view.tune("adam")


def test_a_formula_and_the_view_are_traits_that_go_into_the_code():
    view = optlab.explore(["sgd", "adam"], steps=10)
    view.f = "x ln x + a y²"
    assert (view.problem, view.letters, view.start) == ("formula", {"a": 1}, (2, 2))
    view.letters, view.kind, view.camera, view.chosen = {"a": 3}, "surface", (10, 20), "sgd"
    view.window, view.playhead = ((0, 3), (-1, 2)), 4
    assert view.runs["sgd"].loss[0] == pytest.approx(2 * np.log(2) + 12)
    assert again(view).settings == view.settings
    with pytest.raises(ValueError, match="sin"):
        view.f = "sine(x)"
    view.problem = "beale"
    assert (view.window, view.start) == (None, (1, 1.5))


def test_tuning_gives_no_absurd_rate_and_is_done_in_one_press():
    view = optlab.explore(["newton", "momentum"], "cliff", steps=60)
    found = view.tune()
    assert found["newton"] <= 10 and view.tune() == found
    view = optlab.explore("adam", "x² - y²", steps=60)
    with pytest.warns(UserWarning, match="the loss keeps falling"):
        assert view.tune() == {}
    assert view.adam_lr == 0.3


def test_a_letter_cannot_be_moved_behind_the_figures_back():
    view = optlab.explore("sgd", "a x² + b y²", steps=5)
    with pytest.raises(TypeError, match="Assign a new dict"):
        view.letters["a"] = 9
    view.letters |= {"a": 9}
    assert view.runs["sgd"].loss[0] == 40

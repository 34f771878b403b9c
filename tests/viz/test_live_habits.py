"""What a newcomer writes in `optlab.live` is drawn as meant, or refused with the mend."""

import re

import numpy as np
import pytest

import optlab
from optlab import draw
from optlab.viz.live.scenes import arranged

X = np.linspace(0, 1, 50)


def curve(lr=0.1):
    return X * lr


def test_print_shows_only_real_values(capsys):
    def chatty(lr=0.1):
        print(lr, f"{lr:.2f}")
        return X * lr

    assert "print" in optlab.live(chatty, lr=(0, 1)).sampled
    printed = list(map(float, capsys.readouterr().out.split()))
    assert (min(printed), max(printed)) == (0, 1) and 0.1 in printed


@pytest.mark.parametrize("wrap", [lambda pair: pair, lambda pair: {"square": pair}])
def test_a_list_of_two_curves_is_x_and_y(wrap):
    (mark,) = arranged(wrap([X, X**2]))[0].options["marks"]
    np.testing.assert_array_equal([mark.options["x"], mark.options["y"]], [X, X**2])
    assert optlab.live(lambda lr=0.1: wrap([X, X * lr]), lr=(0, 1)).sampled is None


@pytest.mark.parametrize("result", [[1, 2], np.stack([X, X]), [X] * 20, [X[:2]] * 3])
def test_other_lists_and_matrices_are_drawn_against_their_index(result):
    (mark,) = arranged(result)[0].options["marks"]
    assert "x" not in mark.options and mark.options["y"].shape == np.shape(result)


def test_runs_and_dicts_can_stand_beside_text():
    run = optlab.run("sgd", "quadratic", 3)
    for result, labels in [(run, ["sgd"]), ([run, run], ["1. sgd", "2. sgd"]), ({"a": run}, ["a"])]:
        _, losses, note = arranged([result, "text"])
        assert [mark.options["label"] for mark in losses.options["marks"]] == labels
        assert note == "text"
    view = optlab.live(lambda lr=0.1: [optlab.run("sgd", "quadratic", lr=lr), f"{lr}"], lr=(0, 1))
    assert view.sampled is None


@pytest.mark.parametrize(
    ("mistake", "mend"),
    [
        (lambda: optlab.live(curve, lr=(1, 2)), "default: change that, or widen the slider"),
        (lambda: optlab.live(curve, lr=draw.slider(1, 2, value=3)), "value=: change that"),
        (lambda: optlab.live(curve, lr=[0.01, 1]), "For a slider, write lr=(0.01, 1)"),
        (lambda: optlab.live(curve, lr=[0.01, 1, 2]), "add 0.1 to the list"),
        (lambda: optlab.live(curve, xlabel="step"), "draw.panel(marks, x=...)"),
        (lambda: optlab.live(lambda: [X, X, X]), "return a dict"),
        (lambda: optlab.live(lambda: [X, "text"]), "[draw.line(x, y), 'text']"),
        (lambda: optlab.live(lambda: (X, X, "r--")), "dash=True"),
        (lambda: optlab.live(lambda: (X, "r--")), "dash=True"),
        (lambda: optlab.live(lambda: {"a": (X, X, "r--")}), "dash="),
        (lambda: optlab.live(lambda a: draw.line(X, a * X, "r--"), a=(0, 1)), "dash="),
        (lambda: draw.line(X, "r--"), "dash=True"),
        (lambda: draw.points(X, X, "ro"), "color="),
        (lambda: draw.panel(xlabel="step"), "draw.panel(marks, x=...)"),
        (lambda: draw.line(X, ylabel="loss"), "draw.panel(marks, y=...)"),
        (lambda: draw.line(X, linestyle="--"), "Write dash="),
        (lambda: draw.hline(0, colour=1), "Did you mean 'color'"),
    ],
)
def test_an_error_names_the_mend(mistake, mend):
    with pytest.raises((TypeError, ValueError), match=re.escape(mend)):
        mistake()

import math

import numpy as np
import pytest

import optlab
from optlab import draw
from optlab.viz.live.scenes import arranged


def curve(lr=0.1, n=3, name="a"):
    return np.arange(5) * lr * n


def test_controls_are_checked_traits():
    view = optlab.live(curve, lr=(0.01, 1, "log"), n=(1, 9), name=["a", "b"])
    assert view.settings == {"lr": 0.1, "n": 3, "name": "a"}
    view.lr = 0.5
    for name, bad in {"lr": 2, "n": 2.5, "name": "c"}.items():
        with pytest.raises(ValueError, match=f"{name} must be"):
            setattr(view, name, bad)
    with pytest.raises(AttributeError, match="Did you mean 'name'"):
        view.nme = "b"
    assert view.settings == {"lr": 0.5, "n": 3, "name": "a"}


def test_an_argument_does_not_hide_the_widgets_own_attribute():
    view = optlab.live(lambda layout, keys=1: [0, layout * keys], layout=(0, 2), keys=[1, 2])
    view.layout_ = 2
    assert view.settings == {"layout": 2, "keys": 1}
    assert view.layout.width == "100%"
    view = optlab.live(lambda settings=1, sampled=2: [0, 1], settings=[1], sampled=[2])
    assert view.settings == {"settings": 1, "sampled": 2}


def test_the_kernel_computes_what_cannot_be_traced():
    view = optlab.live(lambda x=0.5: [0, math.log(x - 0.01) if x > 0.001 else 0], x=(0, 1))
    assert "branches on a value" in view.sampled
    view.x = 0.123
    assert [0, pytest.approx(math.log(0.113), rel=1e-4)] in view._exact["pool"].values()
    view.x = 0.005
    assert view._exact["error"].startswith("ValueError")


def root_or_zero(a):
    try:
        return math.sqrt(a)
    except TypeError:
        return 0


def own_noise(a):
    generator = np.random.default_rng(0)
    return draw.scan(lambda w, t: (a * w + generator.normal(), w), 1.0, 3)


def through_a_slice(a):
    y = a * np.ones(4)
    tail = y[2:]
    tail += 1
    return y


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda a: [0, root_or_zero(a)], "root_or_zero takes another path"),
        (lambda a: [0, a if isinstance(a, int) else 0], "takes another path"),
        (lambda a: [1.0] * a, "length of a list"),
        (lambda a: draw.line([0, 1], dash=a > 1), "branches"),
        (lambda a: [draw.line([0, 1]), f"{[a * np.ones(2)]}"], "whole array"),
        (lambda a: [0, optlab.run("sgd", "quadratic", 2, lr=a).diverged], "diverged"),
        (lambda a: optlab.run("sgd", lambda x, y: x * np.random.rand(), 2, lr=a).loss, "random"),
        (own_noise, "own random numbers"),
        (through_a_slice, "in place"),
    ],
)
def test_what_a_trace_would_get_wrong_is_sampled(function, cause):
    assert cause in optlab.live(function, a=draw.slider(1, 3, value=2)).sampled


def test_results_are_drawn_as_they_are():
    (mark,) = arranged(([1, 2, 3], [4, 5, 6]))[0].options["marks"]
    assert (mark.options["x"].tolist(), mark.options["y"].tolist()) == ([1, 2, 3], [4, 5, 6])
    run = optlab.run("sgd", "quadratic", 12, lr=0.2)
    np.testing.assert_array_equal(arranged(run)[1].options["marks"][0].options["y"], run.loss)
    cells = draw.table([], [[123456, 1 / 3, None, True]]).options["rows"]
    assert cells == [["123456", "0.3333", "", "True"]]


def test_scan_and_normal_outside_a_figure():
    records = draw.scan(lambda x, t: (x + t, {"x": x, "pair": (t, -t)}), 10, 4)
    assert records["x"].tolist() == [10, 10, 11, 13]
    assert records["pair"][1].tolist() == [0, -1, -2, -3]
    noise = optlab.problem("quadratic", noise=1, seed=7).noise_at(5)
    np.testing.assert_allclose(draw.normal(2, 5, seed=7), noise, rtol=1e-14)


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda: optlab.live("curve"), TypeError, "needs a function"),
        (lambda: optlab.live(curve, l=(0, 1)), TypeError, "no argument 'l'"),
        (lambda: optlab.live(lambda x: [x]), TypeError, "x needs a control"),
        (lambda: optlab.live(curve, lr=0.1), TypeError, "not a control"),
        (lambda: optlab.live(curve, lr=(1, 0)), ValueError, "low < high"),
        (lambda: optlab.live(curve, lr=(0, 1, 0.1)), ValueError, "use a list"),
        (lambda: optlab.live(curve, lr=(1, 2)), ValueError, "lr must be"),
        (lambda: optlab.live(curve, n=[]), ValueError, "needs some"),
        (lambda: optlab.live(curve, n=range(600)), ValueError, "limit is 512"),
        (lambda: optlab.live(lambda: None), TypeError, "must return a curve"),
        (lambda: optlab.live(lambda x: 1 / 0, x=(0, 1)), ZeroDivisionError, "division"),
        (lambda: optlab.live(lambda: draw.panel(click=("a", None))), ValueError, "click names"),
        (lambda: draw.line([1, 2], [1, 2, 3]), ValueError, "one length"),
        (lambda: draw.line([1], color="url(x)"), ValueError, "color must be"),
        (lambda: draw.heatmap([1, 2], [1], np.ones((2, 1))), ValueError, "len.y., len.x."),
        (lambda: draw.panel(draw.heatmap([1, 2, 9], [1], [[1, 2, 3]])), ValueError, "evenly"),
        (lambda: optlab.live(lambda: 0.5), TypeError, "not float"),
        (lambda: draw.panel(x=[1, 2]), TypeError, "labels"),
        (lambda: draw.panel(click="lr"), ValueError, "each axis"),
        (lambda: draw.panel([1, 2]), TypeError, "holds marks"),
        (lambda: draw.panel(ylim=(0, 1), ylog=True), ValueError, "above 0"),
        (lambda: draw.scan(lambda x, t: x, 0.0, 3), TypeError, "carry, record"),
    ],
)
def test_mistakes_are_named(mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake()


@pytest.mark.parametrize("text", [r"a\Z", r"\Aa", "(?i)a", "(?P<n>a)", "a{,2}", "a*+", "[]a]"])
def test_a_pattern_that_a_browser_would_read_otherwise_is_refused(text):
    view = optlab.live(lambda rule="a": [draw.matches(rule, "a"), 0.0], rule=draw.pattern())
    view.rule = r"(?!b)\\Z|\w+\.\d{1,2}|\++"
    with pytest.raises(ValueError, match="a browser reads otherwise"):
        view.rule = text

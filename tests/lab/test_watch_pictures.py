"""A watch's text, dashboard and plots."""

import re
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest

import optlab

HOSTILE = "<img src=x onerror=alert(1)> $\\bad$ [0]"


def watched(names, steps=60, loss=lambda t: 1 / t):
    """The first layer gets no gradient, and step 33 is a spike."""
    opt, params = optlab.create("sgd", lr=1e-3), {name: np.ones((2, 2)) for name in names}
    watch, state = optlab.watch(opt, params), opt.init(params)
    for t in range(1, steps + 1):
        grads = {k: w * i * (100 if t == 33 else 1) for i, (k, w) in enumerate(params.items())}
        params, state = watch.step(params, grads, state, loss=loss(t))
    return watch


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def test_a_hundred_layers_stay_short_and_their_names_stay_text():
    watch = watched([HOSTILE, *(f"layer{i}" for i in range(99))])
    lines = repr(watch).splitlines()
    assert lines[0] == "sgd at step 60: 100 layers, 2 findings." and len(lines) < 16
    assert lines[1].startswith(f"Step 1, {HOSTILE}: It gets no gradient.")
    text = watch._repr_html_()
    page = ElementTree.fromstring(text.replace("&nbsp;", " "))
    assert page.find(".//img") is None and len(text) < 150_000
    assert [len(rows) for rows in page.iter("tbody")] == [8, 100]
    assert page.find(".//svg[@aria-label='weight norm']/polyline/title").text == HOSTILE
    axes = watch.plot()
    axes[0].figure.draw_without_rendering()
    assert axes[1].collections[0].get_array().shape == (100, len(watch.history["step"]))


def test_each_row_of_a_transformer_has_its_name_without_the_path_that_all_share():
    names = [f"h.{i}.attn.c_proj.weight" for i in range(28)]
    ax = watched([f"model.transformer.{name}" for name in names], steps=1).plot()[1]
    assert [f"h.{x.get_text()}" for x in ax.get_yticklabels()] == names


def test_a_bias_whose_gradient_is_rounding_noise_does_not_set_the_scale():
    opt = optlab.create("sgd")
    params = {"a.weight": np.ones((2, 2)), "a.bias": np.ones(2), "b.weight": np.ones((2, 2))}
    watch = optlab.watch(opt, params)
    sizes = {"a.weight": 1, "a.bias": 1e-9, "b.weight": 1e-5}
    watch.step(params, {k: w * sizes[k] for k, w in params.items()}, opt.init(params))
    ax = watch.plot(kind="grad_norm")
    assert 1e-7 < ax.get_ylim()[0] < 2e-5 and "a.bias" in ax.get_title("right")
    assert watch.plot(kind="grad_norm", layers="a.bias").get_lines()[0].get_ydata() > 0
    page = ElementTree.fromstring(watch._repr_html_().replace("&nbsp;", " "))
    drawn = page.findall(".//svg[@aria-label='gradient norm']/polyline/title")
    assert [x.text for x in drawn] == ["a.weight", "b.weight"]


def test_a_few_layers_are_lines_of_the_history_with_a_mark_at_each_finding():
    watch = watched([HOSTILE, "_a.weight", "b.weight"])
    ax = watch.plot(kind="grad_norm", layers="*.weight")
    first, _, *marks = ax.get_lines()
    np.testing.assert_equal(first.get_ydata(), watch.history["grad_norm"]["_a.weight"])
    assert [mark.get_xdata()[0] for mark in marks] == [1, 33]
    assert [x.get_text() for x in ax.get_legend().get_texts()] == ["_a.weight", "b.weight"]
    watch.plot(plt.subplots()[1], "angle", layers=HOSTILE).figure.draw_without_rendering()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("loss", [None, 0.0, -1.0, np.inf])
def test_one_step_with_nothing_to_put_on_a_logarithmic_axis(loss):
    watch = watched(["w"], steps=1, loss=lambda _: loss)
    assert not re.search(r'"[^"<>]*nan', watch._repr_html_())
    assert len(watch.plot()) == 4 + (loss is not None)


def test_a_wrong_plot_names_the_mend():
    watch = watched(["weight"], steps=1, loss=lambda _: None)
    for options, text in (
        ({"kind": "angel"}, "Did you mean 'angle'"),
        ({"layers": "wieght"}, "Did you mean 'weight'"),
        ({"kind": "loss"}, "given no loss"),
        ({"ax": "angle"}, "kind='angle'"),
    ):
        with pytest.raises((TypeError, ValueError), match=text):
            watch.plot(**options)

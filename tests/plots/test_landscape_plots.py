"""Maps and surfaces, of any function."""

import io

import matplotlib as mpl
import numpy as np
import pytest
from helpers import assert_close
from matplotlib.figure import Figure

import optlab
from optlab.plots.style import TERRAIN
from optlab.plots.terrain import HeightScale

pytestmark = pytest.mark.filterwarnings("error")

X, Y = np.meshgrid(*[np.linspace(-3, 3, 100)] * 2)


def entropy(x, y):
    return x * np.log(x) + y * np.log(y)


def axes(projection=None):
    return Figure().add_subplot(projection=projection)


def legend(ax):
    return [" ".join(text.get_text().split()) for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize(
    "grid", [1000 + X**2 + 5 * Y**2, -1 / np.hypot(X, Y), -np.exp(-(X**2) - Y**2), 1e-20 * X * Y]
)
def test_every_band_of_the_height_scale_is_used(grid):
    scale = HeightScale.of(grid)
    counts, _ = np.histogram(scale.level(grid), scale.edges)
    assert len(counts) == 14 and counts.all()
    ends = scale.height(scale.edges[[0, -1]])
    assert_close(ends / np.ptp(grid), np.quantile(grid, [0.001, 0.999]) / np.ptp(grid))


def test_a_surface_carries_the_paths_at_the_height_of_their_loss():
    run = optlab.run("sgd", "quadratic", 30, lr=0.02)
    ax = optlab.explore("sgd", "quadratic", 30, lr=0.02).plot(axes("3d"), "surface")
    x, y, z = ax.lines[0].get_data_3d()
    assert_close(np.c_[x, y], run.path)
    for tick, label in list(zip(ax.get_zticks(), ax.get_zticklabels(), strict=True))[1:-1]:
        assert ((z > tick) == (run.loss > float(label.get_text()))).all()
    ax.figure.savefig(io.BytesIO(), dpi=20)


def test_a_surface_needs_3d_axes_and_a_function_of_two_numbers():
    with pytest.raises(ValueError, match=r'3-D axes.*"projection": "3d"'):
        optlab.run("sgd", steps=1).plot(axes(), "surface")
    with pytest.raises(ValueError, match="has a surface to draw"):
        optlab.run("sgd", "matrix", 1).plot(kind="surface")


@pytest.mark.parametrize(("kind", "projection"), [("path", None), ("surface", "3d")])
def test_undefined_ground_is_named_and_a_run_into_it_has_not_diverged(kind, projection):
    ax = optlab.run("momentum", entropy, lr=0.1).plot(axes(projection), kind)
    assert legend(ax) == ["momentum (left the function's domain at step 6)", "undefined"]
    assert ax.collections[0].hatches == ["///"]
    ax.figure.savefig(io.BytesIO(), dpi=20)


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_a_run_says_whether_it_left_the_domain_or_overflowed(backend):
    left = optlab.run("momentum", entropy, lr=0.1, backend=backend)
    assert left.diverged_at == 6
    assert repr(left) == "momentum on entropy: left the function's domain at step 6"
    steep = optlab.run("sgd", lambda x, y: np.exp(x * x) - np.exp(y * y), lr=1, backend=backend)
    assert repr(steep).endswith("diverged at step 1")


def test_a_readers_axes_get_labelled_contours_and_keep_their_place():
    ax = axes()
    place = ax.get_position(original=True).bounds
    optlab.run("sgd", lambda x, y: 1000 + x**2 + 5 * y**2, 50, lr=0.1).plot(ax)
    losses = {float(text.get_text()) for text in ax.texts}
    assert len(losses) >= 4 and min(losses) > 1000 and max(losses) < 1054
    assert (ax.figure.axes, ax.child_axes) == ([ax], [])
    assert ax.get_position(original=True).bounds == place


@pytest.mark.parametrize(("ink", "theme"), [("black", "light"), ("white", "dark")])
def test_a_new_figure_has_a_colour_bar_in_the_colours_of_its_theme(ink, theme):
    with mpl.rc_context({"text.color": ink}):
        ax = optlab.run("sgd", steps=1).plot()
    mpl.pyplot.close(ax.figure)
    assert [bar.get_ylabel() for bar in ax.child_axes] == ["loss"]
    assert mpl.colors.to_hex(ax.collections[0].cmap(0.0)) == TERRAIN[theme][0]


def test_negative_losses_stay_on_the_chart_beside_a_diverging_run():
    bowl = optlab.problem(lambda x, y: x**2 + 3 * y**2 - 20)
    runs = [optlab.run("sgd", bowl, 100, lr=lr) for lr in (0.1, 0.5)]
    bottom, top = optlab.plot(runs, axes(), "loss").get_ylim()
    assert -25 < bottom < -20 and -4 < top < 50

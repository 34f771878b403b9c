"""Each instrument's figure shows the numbers that it found."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import optlab
from optlab import measure


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_sharpness_closes_in():
    top = measure.sharpness("matrix")
    ax = top.plot()
    assert np.array_equal(ax.lines[0].get_ydata(), top.estimates)
    assert "estimate: 100" in legend(ax)


def test_the_spectrum_peaks_at_the_eigenvalues():
    ax = measure.spectrum("quadratic").plot()
    x, y = ax.lines[0].get_data()
    peaks = x[1:-1][(y[1:-1] > y[:-2]) & (y[1:-1] > y[2:])]
    np.testing.assert_allclose(peaks, [1, 25], atol=0.05)


def test_the_costs_of_a_batch_cross_at_the_noise_scale():
    scale = measure.noise_scale(optlab.problem("quadratic", noise=300))
    steps, examples = (line.get_xydata() for line in scale.plot().lines[:2])
    assert np.interp(scale, *steps.T) == pytest.approx(2, rel=1e-3)
    assert np.interp(scale, *examples.T) == pytest.approx(2, rel=1e-3)
    with pytest.raises(ValueError, match="no plot"):
        measure.noise_scale("quadratic").plot()


def test_the_range_test_marks_its_suggestion():
    test, (_, given) = measure.range_test("sgd", "quadratic"), plt.subplots()
    assert test.plot(given) is given and given.lines[2].get_xdata()[0] == test.suggestion


def test_the_surface_has_each_path_and_the_shares():
    runs = {f"${lr}$": optlab.run("sgd", "matrix", 50, lr=lr) for lr in (0.01, 0.021)}
    found = measure.surface(runs, size=5)
    ax = found.plot()
    assert np.array_equal(ax.lines[0].get_xydata(), found.paths["$0.01$"])
    assert legend(ax)[0] == r"\$0.01\$" and "blew up after step" in legend(ax)[1]
    assert f"{found.shares[0]:.0%}" in ax.get_xlabel()

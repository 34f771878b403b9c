"""The matplotlib figures of runs."""

import io

import numpy as np
import pytest
from helpers import assert_close
from matplotlib.figure import Figure

import optlab


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["path", "loss", "lr", "gap"])
def test_a_diverging_run_is_reported_and_still_plots(kind):
    # Each step multiplies x by -10, and the limit is 1e12.
    run = optlab.run("sgd", "quadratic", steps=50, start=(2, 0), lr=11)
    assert run.diverged_at == 12
    assert "diverged at step 12" in repr(run)
    assert run.path.shape == (51, 2)
    assert np.isfinite(run.loss[:12]).all() and np.isnan(run.path[12:]).all()
    ax = Figure().subplots()
    assert run.plot(ax, kind) is ax
    assert ax.get_legend().get_texts()[0].get_text() == "sgd (diverged at step 12)"
    assert ax.get_xlabel() and ax.get_ylabel()
    ax.figure.savefig(io.BytesIO())


def test_plots_show_the_data_and_keep_labels_as_text():
    runs = {r"_$\nonsense$": optlab.run("adam", steps=5), "b": optlab.run("sgd", steps=9)}
    ax = optlab.plot(runs, Figure().subplots())
    assert_close(ax.lines[1].get_xydata(), runs["b"].path)
    assert len(ax.get_legend().get_texts()) == 2
    ax.figure.savefig(io.BytesIO())


@pytest.mark.parametrize(
    ("kind", "metric"), [(None, "loss"), ("validation", "loss"), ("accuracy",) * 2]
)
def test_plots_show_the_validation_curves(kind, metric):
    x = optlab.random.normal(0, (60, 3))
    model = optlab.problem("mlp", data=(x, x[:, 0] > x[:, 1]), hidden=4, batch_size=32)
    run = optlab.run("adam", model, 9, validate_every=4)
    ax = run.plot(Figure().subplots(), kind)
    assert_close(ax.lines[0].get_xydata(), np.c_[[0, 4, 8, 9], run.validation[metric]])
    assert [line.get_ydata().tolist() for line in ax.lines[1:]] == [run.loss.tolist()] * (not kind)

"""What an interrupt keeps of runs, sweeps and races, and what their bars count."""

import io
import itertools
import signal
import sys
import types

import numpy as np
import pytest
from helpers import assert_identical
from IPython.core.events import EventManager, available_events
from matplotlib.figure import Figure

import optlab
from optlab.lab import progress
from optlab.lab.sweep import cohort

X = optlab.random.normal(0, (20, 2))
MODEL = optlab.problem("mlp", data=(X, X[:, 0] > 0), hidden=2)
LRS = np.geomspace(1e-4, 1e-2, 12)

pytestmark = pytest.mark.filterwarnings("ignore:Interrupted after", "ignore:This cell was stopped")


@pytest.fixture
def stop_when(monkeypatch):
    """Presses Ctrl-C once, when a bar is told a count and a note that pass a test.

    Gives the counts up to then.
    """
    show, before = progress.Bar.show, signal.signal(signal.SIGINT, signal.default_int_handler)

    def arm(condition):
        counts = []

        def watched(bar, done, note=""):
            show(bar, done, note)
            counts.append(done)
            if condition(done, note):
                monkeypatch.setattr(progress.Bar, "show", show)
                signal.raise_signal(signal.SIGINT)

        monkeypatch.setattr(progress.Bar, "show", watched)
        return counts

    yield arm
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def end_cell(monkeypatch):
    """The test runs as if in a cell of IPython, until it calls this."""
    shell = types.SimpleNamespace()
    shell.events = EventManager(shell, available_events)
    monkeypatch.setattr(sys.modules["IPython"], "get_ipython", lambda: shell)
    return lambda: shell.events.trigger("post_execute")


@pytest.mark.parametrize("is_midway", [False, True])
@pytest.mark.parametrize(
    "path",
    [
        {"optimizer": ["adam", "lion"], "lr": LRS, "steps": 300},
        {"lr": np.geomspace(1e-4, 1e-2, 100), "beta1": [0, 0.5, 0.9], "fused": True},
        {"lr": LRS[:3], "fused": False},
        {"lr": LRS[:3], "problem": MODEL},
    ],
    ids=["arrays", "numba", "plain", "model"],
)
def test_a_stopped_sweep_keeps_what_its_bar_counted(path, is_midway, stop_when, monkeypatch):
    if path.get("fused"):
        pytest.importorskip("numba")
    arguments = {"optimizer": "adam", "steps": 5} | path
    whole = optlab.sweep(**arguments)
    monkeypatch.setattr(cohort, "_AT_RISK", 0)
    monkeypatch.setattr(cohort.threads, "cores", lambda: 2)
    counts = stop_when(lambda done, note: done > 0 and bool(note) == is_midway)
    with pytest.warns(UserWarning, match="Interrupted after") as caught:
        grid = optlab.sweep(**arguments)
    kept = grid.finished
    assert 0 < counts[-1] == kept.sum() < kept.size
    assert f"after {kept.sum()} of {kept.size} runs" in str(caught[0].message)
    np.testing.assert_array_equal(grid.final_loss, np.where(kept, whole.final_loss, np.nan))
    np.testing.assert_array_equal(optlab.sweep(**arguments).final_loss, whole.final_loss)


def test_a_stopped_sweep_is_ranked_by_the_seeds_that_finished(stop_when):
    noisy = optlab.problem("quadratic", noise=1)
    two = optlab.sweep("sgd", noisy, 20, lr=LRS, seeds=2)
    stop_when(lambda done, _: done == 2 * len(LRS))
    grid = optlab.sweep("sgd", noisy, 20, lr=LRS, seeds=5)
    assert grid.best == two.best and "36 not finished" in repr(grid)
    ax = grid.plot(Figure().subplots())
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), two.final_loss.mean(1))
    assert "finished among 5 seeds" in ax.get_title()


def test_a_sweep_that_finished_nothing_says_so(stop_when):
    stop_when(lambda _, note: note)
    grid = optlab.sweep("sgd", steps=5, lr=LRS, seeds=2)
    with pytest.raises(ValueError, match="was interrupted"):
        _ = grid.best
    legend = grid.plot(Figure().subplots()).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["not finished"]


@pytest.mark.parametrize("wanted", [True, None])
def test_a_sweeps_bar_shows_before_its_first_run_ends(wanted, stop_when, capsys, monkeypatch):
    clock = itertools.count(step=0.3)
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(monotonic=lambda: next(clock)))
    stop_when(lambda _, note: note == "1 more at 80%")
    assert not optlab.sweep("sgd", MODEL, 5, lr=LRS, progress=wanted).finished.any()
    assert "0/12" in capsys.readouterr().err


@pytest.mark.parametrize("path", [{}, {"fused": False}, {"backend": "torch"}], ids=str)
def test_a_run_on_a_landscape_has_a_bar_and_keeps_its_steps(path, stop_when, capsys):
    counts, errors = stop_when(lambda done, _: done >= 7), np.geterr()
    with pytest.warns(UserWarning, match="of 10,000 steps, which are kept"):
        run = optlab.run("adam", steps=10_000, progress=True, **path)
    assert "adam on Rosenbrock" in capsys.readouterr().err and np.geterr() == errors
    assert run.interrupted and not run.diverged
    assert repr(run).endswith(f"after {counts[-1]} steps (interrupted)")
    whole = optlab.run("adam", steps=counts[-1], **path)
    for part in ("path", "loss", "lr", "params", "state"):
        assert_identical(getattr(run, part), getattr(whole, part))


def test_a_loop_of_short_runs_can_be_ended(stop_when, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE", np.inf)
    stop_when(lambda done, _: done > 0)
    with pytest.raises(KeyboardInterrupt):
        optlab.run("adam")


@pytest.mark.parametrize("problem", [MODEL, "beale"], ids=["model", "landscape"])
def test_a_stop_ends_every_run_of_its_cell_and_no_other(problem, stop_when, end_cell):
    stop_when(lambda done, _: done == 3)
    with pytest.warns(UserWarning, match="This cell was stopped"):
        runs = [optlab.run("adam", problem, steps, progress=True) for steps in (2, 9, 9)]
    assert [(len(x.lr), x.interrupted) for x in runs] == [(2, False), (3, True), (0, True)]
    optlab.plot(runs, Figure().subplots()).figure.savefig(io.BytesIO(), dpi=20)
    assert not optlab.sweep("sgd", problem, 2, lr=LRS).finished.any()
    end_cell()
    assert len(optlab.run("adam", problem, 9).lr) == 9


def test_a_stop_ends_every_sweep_of_its_cell(stop_when, end_cell):
    stop_when(lambda done, _: done == 2)
    grids = [optlab.sweep(name, MODEL, 2, lr=LRS) for name in ("sgd", "adam")]
    assert [grid.finished.sum() for grid in grids] == [2, 0]


def test_a_second_stop_ends_the_cell(stop_when, end_cell, monkeypatch):
    stop_when(lambda done, _: done == 1)
    optlab.run("adam", MODEL, 9)
    monkeypatch.setattr(type(MODEL), "loss", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        optlab.run("adam", MODEL, 9)


def small_race(**options):
    return optlab.race(["sgd", "adam"], MODEL, 5, trials=2, seeds=3, **options)


@pytest.mark.parametrize("is_midway", [False, True])
@pytest.mark.parametrize("kept", [0, 1, 4, 5, 7, 9])
def test_a_stopped_race_keeps_its_runs_and_judges_equal_shares(kept, is_midway, stop_when):
    whole = small_race()
    stop_when(lambda done, note: done == kept and bool(note) == is_midway)
    with pytest.warns(UserWarning, match=f"Interrupted after {kept} of 10 runs"):
        race = small_race()
    runs = [*(x.scores for x in race.tuning.values()), *race.scores.values()]
    assert race.interrupted and sum(map(len, runs)) == kept
    shared = max(kept - 4, 0) // 2
    np.testing.assert_equal(race.standings, whole.again(seeds=shared).standings)
    assert race.winner is None or shared > 1
    assert "was interrupted" in repr(race) and "was interrupted" in race._repr_html_()
    for kind in (None, "loss", "tuning") if is_midway else ():
        race.plot(Figure().subplots(), kind).figure.savefig(io.BytesIO(), dpi=20)
    assert repr(race.again()) == repr(whole)


def test_a_race_has_one_bar(capsys):
    small_race(progress=True)
    lines = capsys.readouterr().err.replace("\r", "\n").split("\n")
    assert {line.split(":")[0] for line in lines if line.strip()} == {"Race on MLP"}
    assert any("0/10" in line for line in lines)


def test_a_stop_ends_every_race_of_its_cell(stop_when, end_cell):
    stop_when(lambda done, _: done == 2)
    races = [small_race(), small_race()]
    assert [len(race.tuning["sgd"].rates) for race in races] == [1, 0]
    end_cell()
    assert not races[1].again().interrupted

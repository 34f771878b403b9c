"""The figures of runs: their paths, and their curves against the step."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from matplotlib.lines import Line2D

from optlab.errors import nearest
from optlab.plots.style import CHARTS, KINDS, distinct, style, verbatim
from optlab.plots.terrain import heights, window_for
from optlab.problems.base import Problem
from optlab.problems.landscapes import Landscape


class Curves(NamedTuple):
    """What is drawn of one run. The fields are those of `Run` and `ModelRun`."""

    problem: Problem
    path: np.ndarray
    loss: np.ndarray
    lr: np.ndarray
    diverged_at: int | None
    validation: Mapping[str, np.ndarray]


def plot_runs(
    runs: Sequence[Curves], names: Sequence[str], ax: Axes | None, kind: str | None
) -> Axes:
    """The figure of `optlab.plot`."""
    shared = [k for k in runs[0].validation if all(k in run.validation for run in runs)]
    metrics = ["validation" if name == "loss" else name for name in shared if name != "step"]
    if kind == "validation" and kind not in metrics:
        raise ValueError('Only a model with held-out data has a validation loss. Use kind="loss".')
    if kind is not None and kind not in (kinds := (*KINDS, *metrics)):
        raise ValueError(f"There is no kind of plot named {kind!r}. {nearest(kind, kinds)}")
    if kind == "gap" and any(run.path is None for run in runs):
        raise ValueError('A model\'s run keeps no path to compare. Use kind="loss".')
    has_map = all(isinstance(run.problem, Landscape) for run in runs)
    kind = kind or ("path" if has_map else "loss")
    if kind == "path" and not has_map:
        raise ValueError('Only a function of (x, y) has a path to draw. Use kind="loss".')
    if kind == "path" and len({_surface(run.problem) for run in runs}) > 1:
        raise ValueError("These runs are on different landscapes. Plot their paths separately.")
    if ax is None:
        _, ax = plt.subplots(figsize=(5.4, 5) if kind == "path" else (6, 3.6), layout="constrained")
    if kind == "path":
        lines = _draw_paths(ax, runs)
    elif kind in metrics or (kind == "loss" and metrics):
        lines = _draw_training(ax, runs, kind)
    else:
        lines = _draw_chart(ax, [_series(run, kind, runs[0]) for run in runs], kind)
    labels = [
        verbatim(label)
        + (f" (diverged at step {run.diverged_at})" if run.diverged_at is not None else "")
        for label, run in zip(distinct(names), runs, strict=True)
    ]
    shown = slice(1 if kind == "gap" and len(lines) > 1 else 0, None)
    ax.legend(lines[shown], labels[shown], loc="best", fontsize="small")
    return ax


def plot_gaps(gaps: np.ndarray, title: str, first_step: int | None, ax: Axes | None) -> Axes:
    """The figure of `optlab.diff`."""
    if ax is None:
        _, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
    _line(ax, 0, np.arange(len(gaps)), gaps, list(range(0, len(gaps), 1 + len(gaps) // 50)))
    # Linear near zero, so that a gap of exactly 0 has a place.
    ax.set_yscale("symlog", linthresh=1e-16)
    ax.set_ylim(-5e-17, max(10 * np.nanmax(gaps[np.isfinite(gaps)]), 1e-12))
    ax.set_yticks([0, *(10.0**n for n in range(-15, 3, 3) if 10.0**n < ax.get_ylim()[1])])
    if first_step is not None:
        ax.axvline(first_step, color="grey", linestyle=":", label=f"they part at step {first_step}")
        ax.legend(fontsize="small", loc="lower right")
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="step", ylabel="largest gap in any weight", title=verbatim(title))
    return ax


def _surface(landscape: Any) -> Landscape:
    """The landscape without the options that leave its heights alone."""
    return landscape.replace(**{k: Landscape.hypers[k].default for k in Landscape.hypers})


def _line(ax: Axes, index: int, x: np.ndarray, y: np.ndarray, marked: list[int]) -> Line2D:
    colour, marker, dash = style(index)
    (line,) = ax.plot(x, y, color=colour, marker=marker, markevery=marked, ms=6, dashes=dash)
    return line


def _draw_paths(ax: Axes, runs: Sequence[Curves]) -> list[Line2D]:
    landscape, starts = _surface(runs[0].problem), np.array([run.path[0] for run in runs])
    window = window_for(runs[0].problem, [run.path for run in runs])
    _draw_contours(ax, heights(landscape, window, 200), (*window[0], *window[1]))
    ink = plt.rcParams["text.color"]
    lines = [
        _line(ax, i, run.path[:, 0], run.path[:, 1], [(run.diverged_at or len(run.path)) - 1])
        for i, run in enumerate(runs)
    ]
    ax.plot(*starts.T, "o", color=ink, markerfacecolor=ax.get_facecolor(), markersize=8)
    for x, y in landscape.minima:
        ax.plot(x, y, "*", color=ink, markersize=12, zorder=1.5)
    ax.set(xlim=window[0], ylim=window[1], xlabel="x", ylabel="y", title=verbatim(landscape.title))
    ax.set_box_aspect(1)
    return lines


def _draw_contours(ax: Axes, grid: np.ndarray, extent: tuple[float, ...]) -> None:
    known = grid[np.isfinite(grid)]
    if known.size == 0 or np.ptp(known) == 0:
        return
    # Even steps in the logarithm of the height show both the valley floor and the walls.
    floor = max(np.quantile(known, 0.05) - known.min(), 1e-9 * np.ptp(known))
    level = np.log(grid - known.min() + floor)
    ink = plt.rcParams["text.color"]
    shades = LinearSegmentedColormap.from_list("", [to_rgba(ink, 0.0), to_rgba(ink, 0.22)])
    ax.contourf(level, levels=14, extent=extent, cmap=shades)
    faint = [to_rgba(ink, 0.25)]
    ax.contour(level, levels=14, extent=extent, colors=faint, linewidths=0.6, linestyles="solid")


def _draw_training(ax: Axes, runs: Sequence[Curves], kind: str) -> list[Line2D]:
    lines, drawn = [], []
    for i, run in enumerate(runs):
        steps = run.validation["step"]
        values = run.validation["loss" if kind == "validation" else kind]
        lines.append(_line(ax, i, steps, values, list(range(0, len(steps), 1 + len(steps) // 25))))
        lines[-1].set_markersize(4)
        drawn.append(values)
        if kind == "loss":
            ax.plot(run.loss, color=style(i).colour, alpha=0.3, linewidth=0.8, zorder=1.9)
            drawn.append(run.loss)
    labels = {"loss": "loss: validation, and training (faint)", "validation": "validation loss"}
    if kind in labels:
        _scale_losses(ax, drawn)
    ax.locator_params(axis="x", integer=True, nbins=6)
    ax.set(xlabel="step", ylabel=labels.get(kind, f"validation {verbatim(kind)}"))
    if len(titles := {run.problem.title for run in runs}) == 1:
        ax.set_title(verbatim(titles.pop()))
    return lines


def _scale_losses(ax: Axes, series: list[np.ndarray]) -> None:
    values = np.concatenate(series)
    values = values[np.isfinite(values)]
    if (values > 0).any() and (values >= 0).all():
        ax.set_yscale("log")
        # A run on its way to overflow would flatten all the others.
        ceiling = 1e4 * max(each[0] for each in series)
        if 0 < ceiling < values.max():
            ax.set_ylim(values[values > 0].min() / 2, ceiling)
        elif values.max() < 10 * values.min():  # Less than a decade reads better as it is.
            ax.set_yscale("linear")


def _series(run: Curves, kind: str, first: Curves) -> np.ndarray:
    if kind != "gap":
        return run.loss if kind == "loss" else run.lr
    count = min(len(run.path), len(first.path))
    return np.linalg.norm((run.path[:count] - first.path[:count]).reshape(count, -1), axis=1)


def _draw_chart(ax: Axes, series: list[np.ndarray], kind: str) -> list[Line2D]:
    lines = []
    for i, values in enumerate(series):
        # Markers are staggered, so that curves that coincide can still be told apart.
        stride = max(len(values) // 5, 1)
        marked = list(range(stride * (i + 1) // (len(series) + 1), len(values), stride))
        lines.append(_line(ax, i, np.arange(len(values)), values, marked))
    if kind == "gap" and len(lines) > 1:
        lines[0].remove()
    if kind == "loss":
        _scale_losses(ax, series)
    ax.locator_params(axis="x", integer=True, nbins=6)
    ax.set(xlabel="step", ylabel=CHARTS[kind])
    return lines

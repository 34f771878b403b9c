"""The figures of runs: their paths, and their curves against the step."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from optlab.errors import nearest
from optlab.plots.ground import Ground
from optlab.plots.style import CHARTS, KINDS, distinct, style, verbatim
from optlab.plots.terrain import heights, window_for
from optlab.problems.base import Problem
from optlab.problems.landscapes import Landscape

_SIZES = {"path": (6.2, 5), "surface": (6.2, 5.4)}
"""The kinds that draw the landscape, with the size of a new figure."""


class Curves(NamedTuple):
    """What is drawn of one run. The fields are those of `Run` and `ModelRun`."""

    problem: Problem
    path: np.ndarray
    loss: np.ndarray
    lr: np.ndarray
    diverged_at: int | None
    validation: Mapping[str, np.ndarray]
    failure: str
    """How the run ended early, in words. It is empty if the run did not."""


def plot_runs(
    runs: Sequence[Curves], names: Sequence[str], ax: Axes | None, kind: str | None
) -> Axes:
    """The figure of `optlab.plot`."""
    shared = [k for k in runs[0].validation if all(k in run.validation for run in runs)]
    metrics = ["validation" if name == "loss" else name for name in shared if name != "step"]
    if kind == "validation" and kind not in metrics:
        raise ValueError('Only a model with held-out data has a validation loss. Use kind="loss".')
    if kind is not None and kind not in (kinds := dict.fromkeys((*KINDS, *_SIZES, *metrics))):
        raise ValueError(f"There is no kind of plot named {kind!r}. {nearest(kind, kinds)}")
    if kind == "gap" and any(run.path is None for run in runs):
        raise ValueError('A model\'s run keeps no path to compare. Use kind="loss".')
    has_map = all(isinstance(run.problem, Landscape) for run in runs)
    kind = kind or ("path" if has_map else "loss")
    if kind in _SIZES and not has_map:
        raise ValueError(f'Only a function of (x, y) has a {kind} to draw. Use kind="loss".')
    if kind in _SIZES and len({_surface(run.problem) for run in runs}) > 1:
        raise ValueError("These runs are on different landscapes. Plot their paths separately.")
    if kind == "surface" and ax is not None and ax.name != "3d":
        raise ValueError(
            'kind="surface" needs 3-D axes. Leave ax out, or make it with '
            'plt.subplots(subplot_kw={"projection": "3d"}).'
        )
    is_new_figure = ax is None
    if ax is None:
        figure = plt.figure(figsize=_SIZES.get(kind, (6, 3.6)), layout="constrained")
        ax = figure.add_subplot(projection="3d" if kind == "surface" else None)
    keys: list[Patch] = []
    if kind == "path":
        lines, keys = _draw_map(ax, runs, is_new_figure)
    elif kind == "surface":
        lines, keys = _draw_surface(ax, runs)
    elif kind in metrics or (kind == "loss" and metrics):
        lines = _draw_training(ax, runs, kind)
    else:
        lines = _draw_chart(ax, [_series(run, kind, runs[0]) for run in runs], kind)
    labels = [_label(name, run.failure) for name, run in zip(distinct(names), runs, strict=True)]
    shown = slice(1 if kind == "gap" and len(lines) > 1 else 0, None)
    texts = [*labels[shown], *(str(key.get_label()) for key in keys)]
    place: Any = "upper left" if kind == "surface" else "best"
    ax.legend([*lines[shown], *keys], texts, loc=place, fontsize="small")
    return ax


def plot_gaps(gaps: np.ndarray, title: str, first_step: int | None, ax: Axes | None) -> Axes:
    """The figure of `optlab.diff`."""
    if ax is None:
        _, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
    styled_line(ax, 0, np.arange(len(gaps)), gaps, list(range(0, len(gaps), 1 + len(gaps) // 50)))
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


def _label(name: str, failure: str) -> str:
    gap = "\n" if len(failure) > 25 else " "  # Or the legend would be wider than small axes.
    return verbatim(name) + (f"{gap}({failure})" if failure else "")


def _surface(landscape: Any) -> Landscape:
    """The landscape without the options that leave its heights alone."""
    return landscape.replace(**{k: Landscape.hypers[k].default for k in Landscape.hypers})


def styled_line(
    ax: Axes, index: int, x: np.ndarray, y: np.ndarray, marked: list[int], **options: Any
) -> Line2D:
    colour, marker, dash = style(index)
    (line,) = ax.plot(
        x, y, color=colour, marker=marker, markevery=marked, ms=6, dashes=dash, **options
    )
    return line


def _last(run: Curves) -> list[int]:
    return [(run.diverged_at or len(run.path)) - 1]


def _draw_map(ax: Axes, runs: Sequence[Curves], with_bar: bool) -> tuple[list[Line2D], list[Patch]]:
    landscape: Any = runs[0].problem
    window = window_for(landscape, [run.path for run in runs])
    ax.set(xlim=window[0], ylim=window[1], xlabel="x", ylabel="y", title=verbatim(landscape.title))
    ax.set_box_aspect(1)
    ground = Ground(heights(landscape, window, 200), window)
    ground.draw_map(ax, with_bar)
    lines = [
        styled_line(ax, i, run.path[:, 0], run.path[:, 1], _last(run)) for i, run in enumerate(runs)
    ]
    _mark(ax, np.array([run.path[0] for run in runs]), np.reshape(landscape.minima, (-1, 2)))
    return lines, ground.keys()


def _draw_surface(ax: Any, runs: Sequence[Curves]) -> tuple[list[Line2D], list[Patch]]:
    landscape: Any = runs[0].problem
    window = window_for(landscape, [run.path for run in runs])
    ground, (low, high) = Ground(heights(landscape, window, 90), window), np.transpose(window)

    def lifted(points: np.ndarray, losses: np.ndarray) -> np.ndarray:
        """The points on the surface. 3-D axes do not clip, so those outside become NaN."""
        inside = ((low <= points) & (points <= high)).all(axis=1, keepdims=True)
        return np.where(inside, np.c_[points, ground.scale.level(losses)], np.nan)

    ax.computed_zorder = False  # Or the surface, as one object, would cover whole paths.
    ground.draw_surface(ax)
    paths, lines = [lifted(run.path, run.loss) for run in runs], []
    for i, (run, path) in enumerate(zip(runs, paths, strict=True)):
        lines.append(
            styled_line(ax, i, path[:, 0], path[:, 1], _last(run), zs=path[:, 2], zorder=3)
        )
    minima = np.reshape(landscape.minima, (-1, 2))
    lows = np.array([landscape.loss(point) for point in minima])
    _mark(ax, np.array([path[0] for path in paths]), lifted(minima, lows))
    ax.set(xlim=window[0], ylim=window[1], xlabel="x", ylabel="y", title=verbatim(landscape.title))
    ax.view_init(elev=40)
    ax.set_box_aspect((4, 4, 2.6), zoom=0.82)
    ax.locator_params(axis="x", nbins=5)
    ax.locator_params(axis="y", nbins=5)
    ax.tick_params(labelsize="small")
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        axis.pane.set_visible(False)
    ax.grid(False)
    return lines, ground.keys()


def _mark(ax: Axes, starts: np.ndarray, minima: np.ndarray) -> None:
    ink = plt.rcParams["text.color"]
    ax.plot(*starts.T, "o", color=ink, markerfacecolor=ax.get_facecolor(), markersize=8, zorder=4)
    for point in minima:
        ax.plot(*point, "*", color=ink, markersize=12, zorder=1.5)


def _draw_training(ax: Axes, runs: Sequence[Curves], kind: str) -> list[Line2D]:
    lines, drawn = [], []
    for i, run in enumerate(runs):
        steps = run.validation["step"]
        values = run.validation["loss" if kind == "validation" else kind]
        lines.append(
            styled_line(ax, i, steps, values, list(range(0, len(steps), 1 + len(steps) // 25)))
        )
        lines[-1].set_markersize(4)
        drawn.append(values)
        if kind == "loss":
            ax.plot(run.loss, color=style(i).colour, alpha=0.3, linewidth=0.8, zorder=1.9)
            drawn.append(run.loss)
    labels = {"loss": "loss: validation, and training (faint)", "validation": "validation loss"}
    if kind in labels:
        scale_losses(ax, drawn)
    ax.locator_params(axis="x", integer=True, nbins=6)
    ax.set(xlabel="step", ylabel=labels.get(kind, f"validation {verbatim(kind)}"))
    if len(titles := {run.problem.title for run in runs}) == 1:
        ax.set_title(verbatim(titles.pop()))
    return lines


def scale_losses(ax: Axes, series: list[np.ndarray]) -> None:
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
    elif values.any():
        first, lowest = max(each[0] for each in series), values.min()
        usual = max(abs(first), np.median(np.abs(values)))
        if lowest < -100 * usual < 0:  # A pole, or ground with no bottom.
            ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(usual)), linscale=2)
            ax.locator_params(axis="y", numticks=8)
        elif values.max() > first + 100 * (fall := first - lowest) > first:
            ax.set_ylim(lowest - 0.1 * fall, first + fall)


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
        lines.append(styled_line(ax, i, np.arange(len(values)), values, marked))
    if kind == "gap" and len(lines) > 1:
        lines[0].remove()
    if kind == "loss":
        scale_losses(ax, series)
    ax.locator_params(axis="x", integer=True, nbins=6)
    ax.set(xlabel="step", ylabel=CHARTS[kind])
    return lines

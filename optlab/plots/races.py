"""The figures of a race."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from optlab.plots.runs import scale_losses, styled_line
from optlab.plots.style import style, verbatim


class Heading(NamedTuple):
    title: str
    measure: str


def plot_curves(
    step: np.ndarray, curves: Mapping[str, np.ndarray], heading: Heading, ax: Axes | None
) -> Axes:
    """Each entrant's mean over the seeds, in a band from the lowest seed to the highest."""
    ax, lines = ax or _new_axes(), {}
    for i, (label, rows) in enumerate(curves.items()):
        if not len(rows):
            lines[f"{label} (not finished)"] = styled_line(ax, i, step[:0], step[:0], [])
            continue
        # Markers are staggered, so that curves that coincide can still be told apart.
        stride = max(len(step) // 5, 1)
        marked = list(range(stride * (i + 1) // (len(curves) + 1), len(step), stride))
        ax.fill_between(step, rows.min(0), rows.max(0), color=style(i).colour, alpha=0.2, lw=0)
        diverged = np.sum(~np.isfinite(rows[:, -1]))
        note = f"\n(diverged on {diverged} of {len(rows)})" if diverged else ""
        lines[label + note] = styled_line(ax, i, step, rows.mean(0), marked)
    if drawn := [row for rows in curves.values() for row in rows]:
        scale_losses(ax, drawn)
    ax.locator_params(axis="x", integer=True, nbins=6)
    return _labelled(ax, lines, "step", heading, "mean and range of the seeds")


def plot_tuning(
    tuning: Mapping[str, Any],
    chosen: Mapping[str, float | None],
    start: float | None,
    heading: Heading,
    ax: Axes | None,
) -> Axes:
    """Each entrant's score against the rate. `start` is the score before any step, if known."""
    ax, lines = ax or _new_axes(), {}
    ax.set_xscale("log")
    for i, (label, (rates, scores)) in enumerate(tuning.items()):
        if len(rates):
            # A run that blew up would flatten all the others, so it is drawn at the start's level.
            shown = np.minimum(scores, start or 0.0)
            lines[label] = styled_line(ax, i, rates, shown, list(range(len(rates))))
            best = rates == chosen[label]
            ax.plot(rates[best], shown[best], "o", color=style(i).colour, ms=13, fillstyle="none")
    if start is not None:
        scale_losses(ax, [np.append(start, line.get_ydata()) for line in lines.values()])
        lines["the start, or worse"] = ax.axhline(start, color="grey", linestyle=":", zorder=1)
    return _labelled(ax, lines, "learning rate", heading, "tuning, with the chosen rates ringed")


def _new_axes() -> Axes:
    return plt.subplots(figsize=(7.2, 3.6), layout="constrained")[1]


def _labelled(ax: Axes, lines: dict[str, Line2D], x: str, heading: Heading, what: str) -> Axes:
    ax.set(xlabel=x, ylabel=heading.measure, title=f"{verbatim(heading.title)}: {what}")
    if lines:
        # Beside the axes, because the curves of several entrants leave no corner free.
        place: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        ax.legend(list(lines.values()), list(map(verbatim, lines)), fontsize="small", **place)
    return ax

"""The figures of a watch: each layer's quantities against the step."""

import fnmatch
import math
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from optlab.errors import nearest
from optlab.plots.style import WATCHED, style, verbatim

_MOST_LINES = 10
_ROW = 0.125
"""The inches that a row of an image needs for its label."""

_MOST_LABELS = 56


def plot_history(
    history: Mapping[str, Any],
    marks: Sequence[int],
    negligible: Mapping[str, Sequence[str]],
    ax: Axes | None,
    kind: str | None,
    pattern: str,
) -> Any:
    """The figure of `Watch.plot`. `marks` are the steps of the findings.

    A quantity's `negligible` layers do not set its scale, unless they are all that is drawn.
    """
    if not isinstance(ax, Axes | None):
        raise TypeError(f"ax must be matplotlib's axes. Did you mean plot(kind={ax!r})?")
    if kind is not None and kind not in WATCHED:
        raise ValueError(f"There is no kind of plot named {kind!r}. {nearest(kind, WATCHED)}")
    if kind is None and ax is not None:
        raise ValueError('One axes holds one quantity. Choose it, as in kind="update_ratio".')
    if not len(history["step"]):
        raise ValueError("The watch has seen no step yet. Train first, and then plot.")
    known, has_loss = list(history["angle"]), not np.isnan(history["loss"]).all()
    names = [pattern] if pattern in known else [x for x in known if fnmatch.fnmatchcase(x, pattern)]
    if not names:
        raise ValueError(f"No layer matches {pattern!r}. {nearest(pattern, known)}")
    if kind == "loss" and not has_loss:
        raise ValueError("The watch was given no loss. Call watch.log(loss) after each step.")

    is_image = len(names) > _MOST_LINES
    height = max(2.3, 1 + _ROW * min(len(names), _MOST_LABELS))
    room = _MOST_LABELS if ax is None else math.ceil(ax.bbox.height / ax.figure.dpi / _ROW)
    if kind is not None:
        size = 7, 4 if kind == "loss" else max(4, height)
        ax = ax or plt.subplots(figsize=size, layout="constrained")[1]
        axes = {kind: ax}
    else:
        rows: Any = [["loss", "loss"]] * has_loss + [
            ["grad_norm", "update_ratio"],
            ["weight_norm", "angle"],
        ]
        heights = [1.8] * has_loss + [height] * 2
        layout: dict[str, Any] = {"figsize": (9, sum(heights)), "height_ratios": heights}
        axes = plt.subplot_mosaic(rows, layout="constrained", **layout)[1]
    for quantity, each in axes.items():
        curves = (
            {"loss": history["loss"]}
            if quantity == "loss"
            else {k: history[quantity][k] for k in names}
        )
        below = [name for name in negligible.get(quantity, ()) if name in curves]
        below = below if len(below) < len(curves) else []
        draw = _image if len(curves) > _MOST_LINES else _lines
        draw(each, quantity, history["step"], curves, below)
        if draw is _image:
            _label_rows(each, names, room)
        for step in marks:
            each.axvline(step, color="#D55E00", linestyle=":", linewidth=1.2)
        each.set_title(WATCHED[quantity], fontsize="medium", loc="left")
        each.set_xlabel("step")
    if kind is None and is_image:
        for quantity in ("update_ratio", "angle"):
            axes[quantity].tick_params(labelleft=False)
    if not is_image and kind != "loss":
        last, labels = list(axes.values())[-1], list(map(verbatim, names))
        lines = last.get_lines()[: len(names)]
        if kind is None:
            last.figure.legend(
                lines,
                labels,
                loc="outside lower center",
                ncols=min(len(names), 4),
                fontsize="small",
                frameon=False,
            )
        else:
            last.legend(lines, labels, fontsize="small")
    return ax if kind is not None else np.array(list(axes.values()))


def _lines(
    ax: Axes, quantity: str, steps: np.ndarray, curves: Mapping[str, np.ndarray], below: list[str]
) -> None:
    if below:
        which = verbatim(_shortened(below[0], 24)) if len(below) == 1 else f"{len(below)} biases"
        ax.set_title(f"far below: {which}", fontsize="x-small", color="0.4", loc="right")
    for i, (name, values) in enumerate(curves.items()):
        known = np.isfinite(values) & (name not in below)
        colour = "0.3" if quantity == "loss" else style(i).colour
        ax.plot(steps[known], values[known], color=colour, dashes=style(i).dash, linewidth=1.2)
    values = np.array([x for name, x in curves.items() if name not in below])
    positive = values[np.isfinite(values) & (values > 0)]
    if quantity == "angle":
        ax.set(ylim=(0, 180), yticks=range(0, 181, 45))
    elif positive.size and positive.max() > 10 * positive.min() and not (values < 0).any():
        ax.set_yscale("log", nonpositive="mask")


def _image(
    ax: Axes, quantity: str, steps: np.ndarray, curves: Mapping[str, np.ndarray], below: list[str]
) -> None:
    """A row for each layer, the first at the top. Grey is zero, or not a finite number."""
    values = np.ma.masked_invalid(list(curves.values()))
    # The peak of a spike has norms, and no update. It should not leave a gap in the other images.
    is_measured = np.ma.count(values, axis=0) > 0
    if quantity in ("update_ratio", "angle") and is_measured.any():
        steps, values = steps[is_measured], values[:, is_measured]
    if quantity == "angle":
        colours, scale = "coolwarm", Normalize(0, 180)
    else:
        values = np.ma.masked_less_equal(values, 0)
        # A few layers whose gradients are only rounding noise must not use up all the colours.
        telling = values[[name not in below for name in curves]].compressed()
        low, high = (np.percentile(telling, 3), telling.max()) if telling.size else (1, 10)
        colours, scale = "viridis", LogNorm(low, high)
    edges = np.concatenate([[steps[0] - 0.5], (steps[1:] + steps[:-1]) / 2, [steps[-1] + 0.5]])
    rows = np.arange(len(curves) + 1) - 0.5
    image = ax.pcolormesh(edges, rows, values, cmap=colours, norm=scale, rasterized=True)
    ax.figure.colorbar(
        image, ax=ax, pad=0.01, ticks=range(0, 181, 45) if quantity == "angle" else None
    )
    ax.set(facecolor="0.6", ylim=(rows[-1], rows[0]))


def _label_rows(ax: Axes, names: list[str], room: int) -> None:
    """As many as there is `room` for, without the path that they all share."""
    while all("." in name for name in names) and len({x.split(".")[0] for x in names}) == 1:
        names = [name.partition(".")[2] for name in names]
    labels = [verbatim(_shortened(name, 44)) for name in names]
    stride = math.ceil(len(names) / room)
    ax.set_yticks(range(0, len(names), stride), labels[::stride], fontsize="x-small")


def _shortened(name: str, most: int) -> str:
    """A name's start says which block it is in, and its end which array, so the middle goes."""
    half = most // 2
    return name if len(name) <= most else f"{name[: half - 1]}…{name[-half:]}"

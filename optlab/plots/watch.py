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
_MOST_LABELS = 20


def plot_history(
    history: Mapping[str, Any],
    marks: Sequence[int],
    ax: Axes | None,
    kind: str | None,
    pattern: str,
) -> Any:
    """The figure of `Watch.plot`. `marks` are the steps of the findings."""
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
    if kind is not None:
        ax = ax or plt.subplots(figsize=(7, 4), layout="constrained")[1]
        axes = {kind: ax}
    else:
        rows: Any = [["loss", "loss"]] * has_loss + [
            ["grad_norm", "update_ratio"],
            ["weight_norm", "angle"],
        ]
        heights = [1.8] * has_loss + [3.2 if is_image else 2.3] * 2
        layout: dict[str, Any] = {"figsize": (9, sum(heights)), "height_ratios": heights}
        axes = plt.subplot_mosaic(rows, layout="constrained", **layout)[1]
    for quantity, each in axes.items():
        curves = (
            {"loss": history["loss"]}
            if quantity == "loss"
            else {k: history[quantity][k] for k in names}
        )
        (_image if len(curves) > _MOST_LINES else _lines)(each, quantity, history["step"], curves)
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


def _lines(ax: Axes, quantity: str, steps: np.ndarray, curves: Mapping[str, np.ndarray]) -> None:
    for i, values in enumerate(curves.values()):
        known = np.isfinite(values)
        colour = "0.3" if quantity == "loss" else style(i).colour
        ax.plot(steps[known], values[known], color=colour, dashes=style(i).dash, linewidth=1.2)
    values = np.array(list(curves.values()))
    if quantity == "angle":
        ax.set(ylim=(0, 180), yticks=range(0, 181, 45))
    elif (np.isfinite(values) & (values > 0)).any() and not (values < 0).any():
        ax.set_yscale("log", nonpositive="mask")


def _image(ax: Axes, quantity: str, steps: np.ndarray, curves: Mapping[str, np.ndarray]) -> None:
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
        low, high = (
            (np.percentile(values.compressed(), 3), values.max()) if values.count() else (1, 10)
        )
        colours, scale = "viridis", LogNorm(low, high)
    edges = np.concatenate([[steps[0] - 0.5], (steps[1:] + steps[:-1]) / 2, [steps[-1] + 0.5]])
    rows = np.arange(len(curves) + 1) - 0.5
    image = ax.pcolormesh(edges, rows, values, cmap=colours, norm=scale, rasterized=True)
    ax.figure.colorbar(
        image, ax=ax, pad=0.01, ticks=range(0, 181, 45) if quantity == "angle" else None
    )
    labelled = range(0, len(curves), math.ceil(len(curves) / _MOST_LABELS))
    names = list(curves)
    ax.set_yticks(labelled, [verbatim(_tail(names[i])) for i in labelled], fontsize="x-small")
    ax.set(facecolor="0.6", ylim=(rows[-1], rows[0]))


def _tail(name: str) -> str:
    return name if len(name) <= 32 else "…" + name[-31:]

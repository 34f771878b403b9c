"""The figure of a sweep."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.patches import Patch

from optlab.plots.labels import labels
from optlab.plots.style import style, verbatim

_DIVERGED = "#c9c9c9"
_DECADES = 16
"""The most that the colours span. Losses that have reached rounding would otherwise take most."""


@dataclasses.dataclass
class _Axis:
    """Where an axis's values go: on a scale of their own, or evenly spaced under labels."""

    name: str
    values: Any

    def __post_init__(self) -> None:
        self.scale, self.order = "labels", np.arange(len(self.values))
        self.places = self.order.astype(float)
        if not all(isinstance(x, int | float | np.number) for x in self.values):
            return
        self.order = np.argsort(self.values, kind="stable")
        ordered = np.asarray(self.values, float)[self.order]
        if len(ordered) > 8 and _is_even(ordered):
            self.scale, self.places = "linear", ordered
        elif len(ordered) > 8 and ordered[0] > 0 and _is_even(np.log(ordered)):
            self.scale, self.places = "log", ordered

    def edges(self) -> np.ndarray:
        x = np.log(self.places) if self.scale == "log" else self.places
        half = (x[1] - x[0]) / 2 if len(x) > 1 else 0.5
        edges = np.append(x - half, x[-1] + half)
        return np.exp(edges) if self.scale == "log" else edges

    def mark(self, ax: Axes, side: str) -> None:
        ax.set(**{f"{side}label": verbatim(self.name)})
        if self.scale != "labels":
            ax.set(**{f"{side}scale": self.scale})
            return
        ticks = range(0, len(self.order), -(-len(self.order) // (8 if side == "x" else 16)))
        texts = list(map(verbatim, labels(self.values, [self.order[i] for i in ticks])))
        crowded = side == "x" and len(texts) * max(map(len, texts)) > 48
        turned: Any = {"rotation": 30, "ha": "right"} if crowded else {}
        getattr(ax, f"set_{side}ticks")(ticks, texts, **turned)


def _is_even(x: np.ndarray) -> bool:
    gaps = np.diff(x)
    return bool(gaps[0] > 0 and np.allclose(gaps, gaps[0], rtol=1e-3, atol=0))


def plot_sweep(
    shown: Mapping[str, Any],
    loss: np.ndarray,
    diverged: np.ndarray,
    quantity: str,
    title: str,
    ax: Axes | None,
) -> Axes:
    """A curve or a heat map of `loss`, which has a dimension for each axis in `shown`."""
    if ax is None:
        _, ax = plt.subplots(figsize=(6, 4.6 if len(shown) == 2 else 3.6), layout="constrained")
    axes = [_Axis(name, values) for name, values in shown.items()]
    draw = _draw_map if len(axes) == 2 else _draw_curve
    places = np.ix_(*(axis.order for axis in axes))
    key = draw(ax, axes, loss[places], diverged[places], quantity)
    if diverged.any():
        key.append(Patch(color=_DIVERGED, label="diverged"))
    if (np.isnan(loss) & ~diverged).any():
        key.append(Patch(fill=False, edgecolor="grey", label="not finished"))
    if key:
        # Above the frame, where it hides no cell.
        place: Any = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
        row: Any = {"ncols": len(key), "handletextpad": 0.4, "columnspacing": 1}
        ax.legend(handles=key, frameon=False, fontsize="small", **place, **row)
    ax.set_title(verbatim(title), pad=20, wrap=True)
    return ax


def _is_logarithmic(known: np.ndarray) -> bool:
    positive = known[known > 0]
    return bool(positive.size and known.min() >= 0 and known.max() > 10 * positive.min())


def _draw_map(
    ax: Axes, axes: list[_Axis], loss: np.ndarray, diverged: np.ndarray, quantity: str
) -> list[Any]:
    (x, y), known, key = axes, loss[np.isfinite(loss)], []
    edges = x.edges(), y.edges()
    if known.size:
        low, high = known.min(), known.max()
        if _is_logarithmic(known):
            # A few runs on their way to overflow would leave one colour for all the others.
            high = min(high, 1e3 * np.quantile(known[known > 0], 0.9))
            low = max(known[known > 0].min(), high / 10.0**_DECADES)
        norm = (LogNorm if _is_logarithmic(known) else Normalize)(low, high)
        mesh = ax.pcolormesh(*edges, loss.T.clip(low, high), norm=norm, cmap="viridis")
        ends = ("neither", "min", "max", "both")[(known.min() < low) + 2 * (known.max() > high)]
        ax.figure.colorbar(mesh, ax=ax, label=quantity, extend=ends)
        i, j = np.unravel_index(np.nanargmin(loss), loss.shape)
        key += ax.plot(x.places[i], y.places[j], "*", ms=12, mfc="white", mec="black", label="best")
    if diverged.any():
        cells = np.where(diverged.T, 1.0, np.nan)
        ax.pcolormesh(*edges, cells, cmap=ListedColormap([_DIVERGED]))
    x.mark(ax, "x")
    y.mark(ax, "y")
    ax.set(xlim=edges[0][[0, -1]], ylim=edges[1][[0, -1]])
    return key


def _draw_curve(
    ax: Axes, axes: list[_Axis], loss: np.ndarray, diverged: np.ndarray, quantity: str
) -> list[Any]:
    (x,), edges = axes, axes[0].edges()
    is_ordered = x.scale != "labels" or isinstance(x.values[0], int | float | np.number)
    ax.plot(x.places, loss, "o-" if is_ordered else "o", color=style(0).colour, markersize=4)
    bounds = np.flatnonzero(np.diff(diverged, prepend=False, append=False))
    for first, last in bounds.reshape(-1, 2):
        ax.axvspan(edges[first], edges[last], color=_DIVERGED, linewidth=0)
    x.mark(ax, "x")
    scale = "log" if _is_logarithmic(loss[np.isfinite(loss)]) else "linear"
    ax.set(xlim=edges[[0, -1]], ylabel=quantity, yscale=scale)
    return []

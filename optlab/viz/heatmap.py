"""The figure of a sweep."""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.patches import Patch

from optlab.errors import nearest
from optlab.lab.sweep.grid import SEEDS, Grid, label, labels
from optlab.viz.style import as_text, style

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
        ax.set(**{f"{side}label": as_text(self.name)})
        if self.scale != "labels":
            ax.set(**{f"{side}scale": self.scale})
            return
        ticks = range(0, len(self.order), -(-len(self.order) // (8 if side == "x" else 16)))
        texts = list(map(as_text, labels(self.values, [self.order[i] for i in ticks])))
        crowded = side == "x" and len(texts) * max(map(len, texts)) > 48
        turned: Any = {"rotation": 30, "ha": "right"} if crowded else {}
        getattr(ax, f"set_{side}ticks")(ticks, texts, **turned)


def _is_even(x: np.ndarray) -> bool:
    gaps = np.diff(x)
    return bool(gaps[0] > 0 and np.allclose(gaps, gaps[0], rtol=1e-3, atol=0))


def plot_grid(grid: Grid, ax: Axes | None, kind: str | None, fixed: Mapping[str, Any]) -> Axes:
    kinds = {"loss": grid.final_loss, "validation": grid.final_validation_loss}
    kinds = {name: values for name, values in kinds.items() if values is not None}
    kind = kind or list(kinds)[-1]
    if kind not in kinds:
        raise ValueError(f"This sweep has no kind of plot named {kind!r}. {nearest(kind, kinds)}")
    cut = _cut(grid, fixed)
    loss, diverged = np.asarray(kinds[kind])[cut], grid.diverged[cut]
    names = [name for name in grid.axes if name not in fixed]
    if not names:
        raise ValueError("There is no axis left to draw. Sweep over a list of values.")
    # A lone value makes a poor side of a map, and seeds are shown only if there is nothing else.
    shown = [n for n in names if n not in SEEDS and len(grid.axes[n]) > 1][:2] or names[:1]
    seeds = tuple(i for i, name in enumerate(names) if name in SEEDS and name not in shown)
    rest = tuple(i for i, name in enumerate(names) if name not in shown)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        loss = np.nanmin(loss.mean(seeds, keepdims=True), rest)
    diverged = diverged.any(rest) & np.isnan(loss)

    notes = [f"{name} = {label(value)}" for name, value in fixed.items()]
    notes += [f"best {names[i]}" for i in rest if i not in seeds and len(grid.axes[names[i]]) > 1]
    notes += [f"mean of {len(grid.axes[names[i]])} seeds" for i in seeds]
    if ax is None:
        _, ax = plt.subplots(figsize=(6, 4.6 if len(shown) == 2 else 3.6), layout="constrained")
    quantity = f"{'validation loss' if kind == 'validation' else 'loss'} after {grid.steps:,} steps"
    axes = [_Axis(name, grid.axes[name]) for name in shown]
    draw = _draw_map if len(axes) == 2 else _draw_curve
    places = np.ix_(*(axis.order for axis in axes))
    key = draw(ax, axes, loss[places], diverged[places], quantity)
    if key:
        # Above the frame, where it hides no cell.
        ax.legend(
            handles=key, loc="lower right", bbox_to_anchor=(1, 1), ncols=len(key), frameon=False,
            fontsize="small", borderaxespad=0, handletextpad=0.4, columnspacing=1,
        )  # fmt: skip
    ax.set_title(as_text(", ".join([grid.title, *notes])), pad=20, wrap=True)
    return ax


def _cut(grid: Grid, fixed: Mapping[str, Any]) -> tuple[Any, ...]:
    """The index that takes the fixed axes at their values."""
    cut: dict[str, Any] = dict.fromkeys(grid.axes, slice(None))
    for name, value in fixed.items():
        if name not in grid.axes:
            raise TypeError(f"This sweep has no axis {name!r}. {nearest(name, grid.axes)}")
        found = [i for i, x in enumerate(grid.axes[name]) if _is_same(x, value)]
        if not found:
            values = ", ".join(map(label, grid.axes[name][:12]))
            raise ValueError(f"{name} never was {value!r} in this sweep. Choose from: {values}.")
        cut[name] = found[0]
    return tuple(cut.values())


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, float) and isinstance(b, int | float):
        return bool(np.isclose(a, b, rtol=1e-9, atol=0))
    return np.array_equal(a, b)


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
        key.append(Patch(color=_DIVERGED, label="diverged"))  # type: ignore[arg-type]
    if (np.isnan(loss) & ~diverged).any():
        key.append(Patch(fill=False, edgecolor="grey", label="not finished"))  # type: ignore[arg-type]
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
    return [Patch(color=_DIVERGED, label="diverged")] if diverged.any() else []

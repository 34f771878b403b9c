"""What part of a landscape to show, and its heights there."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from optlab.problems.base import Problem
from optlab.problems.landscapes import Custom, Landscape, Window

_USUAL: Window = Landscape.hypers["window"].default


def widened(window: Window, points: np.ndarray) -> Window:
    """The window, grown evenly about its centre until it holds the points."""
    edges = np.array(window)
    centre, half = edges.mean(axis=1), np.ptp(edges, axis=1) / 2
    reach = np.max(np.abs(points - centre) / half)
    if reach <= 1:
        return window
    (left, bottom), (right, top) = centre - 1.1 * reach * half, centre + 1.1 * reach * half
    return (float(left), float(right)), (float(bottom), float(top))


def window_for(landscape: Problem, paths: Sequence[np.ndarray]) -> Window:
    """The window to draw some paths in.

    One that was given is kept exactly, and a named landscape's own grows to hold the starts. A
    reader's function that has none gets one that fits the paths, but for those that run away.
    """
    assert isinstance(landscape, Landscape)
    if landscape.has_given_window:
        return landscape.window
    starts = np.array([path[0] for path in paths] or [landscape.start])
    if not isinstance(landscape, Custom):
        return widened(landscape.window, starts)
    kept = [path for path in paths if not _runs_away(landscape, path)]
    points = np.vstack([starts, *kept])
    return _around(points[np.isfinite(points).all(axis=1)])


def _runs_away(landscape: Landscape, path: np.ndarray) -> bool:
    """Whether a run has diverged, or would with more steps."""
    sound = path[np.isfinite(path).all(axis=1)]
    with np.errstate(all="ignore"):
        has_risen = landscape.loss(sound[-1]) > landscape.loss(sound[0])
    if has_risen and len(sound) < len(path):
        return True
    strides = np.abs(np.diff(sound, axis=0)).max(axis=1)
    if len(strides) < 2:
        return False
    early, late = strides[: len(strides) // 2].max(), strides[-1 - len(strides) // 10 :].max()
    # Going downhill, a run also gathers speed as it leaves a saddle.
    return bool(late > (3 if has_risen else 100) * early)


def _around(points: np.ndarray) -> Window:
    """A window with round edges, and the same scale on both axes if that hides nothing."""
    spans, centre = np.ptp(points, axis=0), (points.min(axis=0) + points.max(axis=0)) / 2
    has_moved = spans > np.maximum(1e-9 * np.abs(centre), 1e-12 * spans.max())  # Else rounding.
    if not has_moved.any():
        spans = np.full(2, max(4.5, np.abs(centre).max()))
    elif not has_moved.all() or spans.max() < 25 * spans.min():
        spans = np.full(2, spans[has_moved].max())
    if spans[0] == spans[1] >= 1 and widened(_USUAL, points) == _USUAL:
        return _USUAL
    return _edges(centre[0], 0.65 * spans[0]), _edges(centre[1], 0.65 * spans[1])


def _edges(centre: float, half: float) -> tuple[float, float]:
    digits = 1 - math.floor(math.log10(half))
    centre, half = round(float(centre), digits), round(float(half), digits)
    return round(centre - half, digits), round(centre + half, digits)


def heights(landscape: Landscape, window: Window, size: int) -> np.ndarray:
    """The loss on a size × size grid, bottom row first, with NaN where it is not finite."""
    xs, ys = (np.linspace(*edges, size) for edges in window)
    # One point at a time, since a reader's function need not accept arrays.
    with np.errstate(all="ignore"):
        grid = np.array([[landscape.f(x, y) for x in xs] for y in ys], dtype=float)
    return np.where(np.isfinite(grid), grid, np.nan)


class HeightScale(NamedTuple):
    """From a loss to a level, which is linear near the low ground and logarithmic away from it.

    Even steps of level show both a valley's floor and its walls. The scale is set by quantiles, so
    a constant that is added to the loss changes nothing, and a pole hides nothing.
    """

    middle: float
    unit: float
    lowest: float
    highest: float

    @classmethod
    def of(cls, grid: np.ndarray) -> Self:
        known = grid[np.isfinite(grid)]
        if known.size == 0 or np.ptp(known) == 0:
            flat = float(known[0]) if known.size else 0.0
            unit = max(abs(flat), 1.0)
            return cls(flat, unit, flat - unit, flat + unit)
        lowest, low, middle, high, highest = np.quantile(known, [0.001, 0.01, 0.05, 0.1, 0.999])
        if lowest == highest:
            lowest, highest = known.min(), known.max()
        unit = max(high - low or highest - lowest, 1e-6 * (highest - lowest))
        return cls(middle, unit, lowest, highest)

    @property
    def edges(self) -> np.ndarray:
        """The levels that bound the 14 bands of colour."""
        bottom, top = self.level(np.array([self.lowest, self.highest]))
        return np.linspace(bottom, top, 15)

    def level(self, loss: np.ndarray) -> np.ndarray:
        return np.arcsinh((np.clip(loss, self.lowest, self.highest) - self.middle) / self.unit)

    def height(self, level: np.ndarray) -> np.ndarray:
        """The loss at a level."""
        return self.middle + self.unit * np.sinh(level)

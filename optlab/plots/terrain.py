"""What part of a landscape to show, and its heights there."""

from collections.abc import Sequence

import numpy as np

from optlab.problems.base import Problem
from optlab.problems.landscapes import Custom, Landscape, Window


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
    """The window for some paths. For a reader's function that has none, one that fits them."""
    starts = np.array([path[0] for path in paths])
    assert isinstance(landscape, Landscape)
    window = widened(landscape.window, starts)
    if not isinstance(landscape, Custom) or landscape.window != Custom.hypers["window"].default:
        return window
    points = np.vstack([starts, *(path for path in paths if np.isfinite(path).all())])
    if widened(window, points) == window:
        return window
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    half = 0.65 * np.ptp(points, axis=0).max()
    (left, bottom), (right, top) = np.floor(centre - half), np.ceil(centre + half)
    side = max(right - left, top - bottom)
    return (float(left), float(left + side)), (float(bottom), float(bottom + side))


def heights(landscape: Landscape, window: Window, size: int) -> np.ndarray:
    """The loss on a size × size grid, bottom row first, with NaN where it is not finite."""
    xs, ys = (np.linspace(*edges, size) for edges in window)
    # One point at a time, since a reader's function need not accept arrays.
    with np.errstate(all="ignore"):
        grid = np.array([[landscape.f(x, y) for x in xs] for y in ys], dtype=float)
    return np.where(np.isfinite(grid), grid, np.nan)

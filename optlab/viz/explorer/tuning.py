"""The search for a run's best rate. The page makes the same one, in static/tuning.js."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from optlab.lab.result import Run

_MANTISSAS = [1, 1.1, 1.25, 1.4, 1.6, 1.8, 2, 2.2, 2.5, 2.8, 3.2, 3.6, 4, 4.5, 5, 5.6, 6.3, 7, 8, 9]

SEARCH: dict[str, Any] = {
    # The rates are these times powers of ten, up to so many decades from 1.
    "mantissas": _MANTISSAS,
    "decades": 12,
    # One in so many is tried, and then all within a decade of the best, until that stays the best.
    "stride": 10,
    # A run is judged by this share of its last losses, so that a lucky last step does not win.
    "tail": 0.05,
    # With more digits, rounding would decide between two runs that reach the same floor.
    "digits": 12,
    # A best run that ends this many times as far out as it began has found no minimum.
    "farthest": 1e6,
}


class _Score(NamedTuple):
    worst: float = math.inf
    mean: float = math.inf
    """Between equals, the quicker run wins."""
    is_solved: bool = False
    """Nothing of the loss is left but rounding."""
    escapes: bool = False


def _score(run_at: Callable[[float], Run], rate: float) -> _Score:
    try:
        run = run_at(rate)
    except (ValueError, ArithmeticError):  # A reader's rule or function refuses so long a step.
        return _Score()
    if run.diverged:
        return _Score()
    worst = run.loss[-math.ceil(SEARCH["tail"] * len(run.loss)) :].max()
    first, last = (np.linalg.norm(run.path[i]) for i in (0, -1))
    return _Score(
        float(f"{worst:.{SEARCH['digits']}g}"),
        run.loss.mean(),
        abs(worst) < 1e-20 * abs(run.loss[0]),
        bool(last > SEARCH["farthest"] * (1 + first)),
    )


def best_rate(
    run_at: Callable[[float], Run], present: float, low: float, high: float
) -> float | str:
    """The rate whose run ends lowest, or in words why there is none.

    One from `low` to `high` is preferred if it does as well, as any will under a line search.
    """
    decades = range(-SEARCH["decades"], SEARCH["decades"])
    rates = [float(f"{m}e{n}") for n in decades for m in _MANTISSAS]
    scores: dict[float, _Score] = {}
    untried = [present, *rates[:: SEARCH["stride"]]]
    while untried:
        scores |= {rate: _score(run_at, rate) for rate in untried}
        best = min(scores, key=scores.__getitem__)
        untried = [rate for rate in rates if best / 10 < rate < best * 10 and rate not in scores]
    if scores[best].worst == math.inf:
        return "fails at every rate"
    if scores[best].escapes:
        return "has none, since the loss keeps falling far away"
    usual = min((x for x in scores if low <= x <= high), key=scores.__getitem__, default=best)
    both = scores[usual], scores[best]
    return usual if both[0].worst == both[1].worst or all(x.is_solved for x in both) else best

"""The search for a run's best rate. The page makes the same one, in static/tuning.js."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

_MANTISSAS = [1, 1.1, 1.25, 1.4, 1.6, 1.8, 2, 2.2, 2.5, 2.8, 3.2, 3.6, 4, 4.5, 5, 5.6, 6.3, 7, 8, 9]

SEARCH: dict[str, Any] = {
    "mantissas": _MANTISSAS,
    "decades": 12,
    "stride": 10,
    "tail": 0.05,
    "digits": 12,
}
"""Rates are `mantissas` times powers of ten, up to `decades` from 1. Every `stride`th is tried, and
then all within a decade of the best. A run is judged by the last share `tail` of its losses,
to so many `digits` that rounding does not decide between two runs that reach the same floor."""


def _score(losses: np.ndarray) -> tuple[float, float]:
    """The worst of the last losses, so that a lucky final step does not win. Speed breaks ties."""
    if not np.isfinite(losses).all():
        return math.inf, math.inf
    worst = losses[-math.ceil(SEARCH["tail"] * len(losses)) :].max()
    return float(f"{worst:.{SEARCH['digits']}g}"), losses.mean()


def best_rate(losses_at: Callable[[float], np.ndarray], present: float) -> float:
    """The rate whose run ends lowest. It is the present one unless another is better."""
    decades = range(-SEARCH["decades"], SEARCH["decades"])
    rates = [float(f"{m}e{n}") for n in decades for m in _MANTISSAS]
    scores = {rate: _score(losses_at(rate)) for rate in [present, *rates[:: SEARCH["stride"]]]}
    best = min(scores, key=scores.__getitem__)
    near = (rate for rate in rates if best / 10 < rate < best * 10 and rate not in scores)
    scores |= {rate: _score(losses_at(rate)) for rate in list(near)}
    return min(scores, key=scores.__getitem__)

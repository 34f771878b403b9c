"""erf and erfc, which numpy and JavaScript lack."""

import math
import sys

import numpy as np

from optlab.arrays import ops
from optlab.arrays.backend import Array, backend_of

_SERIES_UNTIL = 2.0
_TERMS, _LEVELS = 30, 56
"""Enough for float64 at that point, where both the series and the fraction are at their worst."""


def evaluate(name: str, x: Array) -> Array:
    """The function "erf" or "erfc" of each entry."""
    match backend_of(x):
        case "torch":
            return getattr(sys.modules["torch"], name)(x)
        case "jax":
            return getattr(sys.modules["jax"].lax, name)(x)
        case "proxy":
            return _from_arithmetic(name, x)
    return np.vectorize(getattr(math, name), otypes=[float])(x)[()]


def _from_arithmetic(name: str, x: Array) -> Array:
    """For traced values: a power series near 0, and a continued fraction for the tails."""
    size, square = ops.abs(x), x * x
    bell, series, fraction = ops.exp(-square) / math.sqrt(math.pi), 1.0, size
    for n in range(_TERMS, 0, -1):
        series = 1 + series * square / (n + 0.5)
    for n in range(_LEVELS, 0, -1):
        fraction = size + n / 2 / ops.maximum(fraction, _SERIES_UNTIL)
    middle, tail = 2 * x * bell * series, bell / ops.maximum(fraction, _SERIES_UNTIL)
    if name == "erf":
        return ops.where(size < _SERIES_UNTIL, middle, ops.sign(x) * (1 - tail))
    return ops.where(size < _SERIES_UNTIL, 1 - middle, ops.where(x > 0, tail, 2 - tail))

"""The functions of whole arrays that a reader's function may call."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from optlab.codegen.trace import select

ENTRY_BY_ENTRY = """
    all amax amin any append argmax argmin argsort array_equal atleast_1d atleast_2d average
    broadcast_to column_stack concatenate copy count_nonzero cross cumprod cumsum diag diagonal diff
    dot dstack einsum expand_dims flip full_like hstack inner kron linspace matmul max mean median
    meshgrid min moveaxis nonzero norm ones_like outer piecewise polyval prod ptp ravel repeat
    reshape roll sort squeeze stack std sum swapaxes take tensordot tile trace transpose trapezoid
    tril triu var vdot vstack where zeros_like
""".split()  # noqa: SIM905
"""The functions that numpy computes on an array of objects as it does on one of floats."""


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for low in (a_min, min):
        a = a if low is None else np.maximum(a, low)
    for high in (a_max, max):
        a = a if high is None else np.minimum(a, high)
    return a


def _round(a: Any, decimals: int = 0) -> Any:
    scale = 10.0 ** abs(operator.index(decimals))
    return np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale


REWRITTEN: dict[str, Callable[..., Any]] = {
    "clip": _clip,
    "select": select,
    "round": _round,
    "around": _round,
    "fix": lambda x: np.trunc(x),
    "isclose": lambda a, b, rtol=1e-5, atol=1e-8: (
        np.less_equal(np.abs(a - b), atol + rtol * np.abs(b)) & np.isfinite(b) | np.equal(a, b)
    ),
}
"""The functions that are written here, with elementwise ones."""

"""A problem whose parameter is a matrix, for the rules that treat one as more than its entries."""

from typing import Any

import numpy as np

from optlab import ops
from optlab.arrays.backend import Array
from optlab.arrays.conversion import like
from optlab.core.hyper import hyper
from optlab.problems.base import Problem


def _reflection(*normal: float) -> np.ndarray:
    return np.eye(len(normal)) - 2 * np.outer(normal, normal) / np.dot(normal, normal)


_LEFT, _RIGHT = _reflection(1, 2, -2, 3), _reflection(3, -1, 2, 2)
_POWERS = np.add.outer(np.arange(4), np.arange(4)) / 6


class Matrix(Problem):
    """Least squares in a 4×4 matrix: half the squared norm of A (W - target) B.

    The curvatures run from 1 to `condition`. They are the products of four along the rows and four
    along the columns, as in a linear layer, and none of them lines up with a single entry.
    """

    name = "matrix"
    target = np.array([[2, -1, 0, 1], [1, 1, -2, 0], [0, 1, 1, 2], [-1, 0, 1, -1]]) / 2
    start = tuple(map(tuple, (np.eye(4) / 4).tolist()))
    condition: float = hyper(
        100.0, "Steepest curvature over flattest.", at_least=1, slider=(1, 1e4, "log")
    )

    def check_setting(self, name: str, value: Any) -> Any:
        if name != "start":
            return super().check_setting(name, value)
        array = np.asarray(value)
        if array.shape != (4, 4) or array.dtype.kind not in "fi" or not np.isfinite(array).all():
            raise ValueError(f"start must be a 4×4 matrix of finite numbers, not {value!r}.")
        return tuple(map(tuple, array.astype(float).tolist()))

    def objective(self, w: Array) -> tuple[Array, Array]:
        w = w if hasattr(w, "shape") else np.array(w, dtype=float)
        error = w - like(self.target, w)
        g = self.hvp(w, error)
        return ops.dot(error, g) / 2, g

    def hvp(self, w: Array, v: Array) -> Array:
        left, right, powers = (like(constant, v) for constant in (_LEFT, _RIGHT, _POWERS))
        # A reflection is its own inverse.
        return left @ (self.condition**powers * (left @ v @ right)) @ right

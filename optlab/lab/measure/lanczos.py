"""Lanczos's method: the eigenvalues of a symmetric matrix that is known only by its products.

Each product gives one more direction, perpendicular to those before. In those directions the
matrix has just three diagonals, and the eigenvalues of that small matrix, the Ritz values, close in
on the true ones from the two ends of the spectrum inwards. Only the last two directions are kept.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from optlab.lab.measure.loss import dot


class Ritz(NamedTuple):
    """What is known of the eigenvalues so far, in rising order."""

    values: np.ndarray
    errors: np.ndarray
    """Each value is at most this far from a true eigenvalue."""
    weights: np.ndarray
    """The share of the starting vector that each holds: about its share of all eigenvalues."""
    is_complete: bool
    """Whether no new direction is left, so that the values are exact."""

    def margins(self, tolerance: float) -> np.ndarray:
        """The errors to accept. A value near zero is judged by the size of the whole spectrum."""
        sizes = np.abs(self.values)
        return tolerance * np.maximum(sizes, 0.01 * sizes.max())

    def from_the_end(self, tolerance: float, size: int, end: int) -> np.ndarray:
        """The eigenvalues from the bottom (`end` is 0) or top (-1), as far as they have converged.

        Rounding brings back directions that were found already, and with them ghosts: copies of an
        eigenvalue, which wander through the spectrum before they arrive. One that has arrived is
        merged with its original. One on its way is known by having next to no weight.
        """
        found: list[float] = []
        columns = self.values, self.errors, self.weights, self.margins(tolerance)
        for value, error, weight, margin in np.transpose(columns)[:: end or 1]:
            if error > margin and weight > 1e-6 / size:
                break
            if error <= margin and not (found and abs(value - found[-1]) <= 2 * margin):
                found.append(value)
        return np.array(found)


def lanczos(product: Callable[[np.ndarray], np.ndarray], v: np.ndarray) -> Iterator[Ritz]:
    """What is known after each product, from the starting vector v, which is overwritten."""
    v /= math.sqrt(dot(v, v))
    before, beta = np.zeros_like(v), 0.0
    diagonal: list[float] = []
    beside: list[float] = []
    while True:
        new = product(v)
        # `before` is needed for the last time here, so it also holds what is subtracted.
        new -= np.multiply(before, beta, out=before)
        alpha = float(dot(new, v))
        new -= np.multiply(v, alpha, out=before)
        beta = math.sqrt(dot(new, new))
        if not math.isfinite(beta):
            raise ValueError(
                "The Hessian is not finite at these parameters. Measure a run before it diverges."
            )
        diagonal.append(alpha)
        values, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside, -1))
        is_complete = beta <= 10 * np.finfo(v.dtype).eps * max(-values[0], values[-1])
        yield Ritz(values, beta * np.abs(vectors[-1]), vectors[0] ** 2, is_complete)
        if is_complete:
            return
        beside.append(beta)
        before, v = v, np.divide(new, beta, out=new)

"""The plane that best fits many long vectors, found without holding them in memory."""

from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from optlab.lab.measure.loss import dot


class Plane(NamedTuple):
    """The points `origin + (x, y) @ axes`. The axes are perpendicular, and of length 1."""

    origin: np.ndarray
    axes: np.ndarray
    coordinates: np.ndarray
    """Each vector's (x, y)."""
    distances: np.ndarray
    """Each vector's distance from the plane."""
    shares: np.ndarray
    """The share of the vectors' variance that lies along each axis."""

    def point(self, x: float, y: float) -> np.ndarray:
        return self.origin + np.array([x, y], self.axes.dtype) @ self.axes


class Snapshots:
    """Vectors of one size, as the rows of a table in a file."""

    def __init__(self, file: IO[bytes], size: int, dtype: Any) -> None:
        self.file, self.size, self.dtype, self.count = file, size, np.dtype(dtype), 0

    def append(self, vector: np.ndarray) -> None:
        self.file.write(vector.data)
        self.count += 1

    def plane(self) -> Plane:
        """The plane of the two principal components, from the table of the rows' dot products."""
        products = np.zeros((self.count, self.count))
        for _, _, centred in self._strips():
            products += centred @ centred.T
        variances, mixtures = np.linalg.eigh(products)
        if not variances[-1] > 0:
            raise ValueError(
                "These runs did not move, or blew up at once, so they span no plane. Pass runs "
                "that train."
            )
        variances, mixtures = variances[:-3:-1], mixtures[:, :-3:-1].T
        # So that the first run goes left to right, on any computer.
        mixtures = mixtures * np.where(mixtures[:, :1] > 0, -1, 1)
        origin, axes = np.empty(self.size, self.dtype), np.empty((2, self.size), self.dtype)
        for place, mean, centred in self._strips():
            origin[place], axes[:, place] = mean, mixtures @ centred
        if variances[1] < 1e-12 * variances[0]:  # The paths lie on one line, so any other will do.
            variances[1] = 0
            axes[1] = np.random.default_rng(0).standard_normal(self.size, np.float32)
        axes[0] /= np.sqrt(dot(axes[0], axes[0]))
        axes[1] -= float(dot(axes[1], axes[0])) * axes[0]
        axes[1] /= np.sqrt(dot(axes[1], axes[1]))
        coordinates = mixtures.T * np.sqrt(variances)
        distances = np.sqrt(np.maximum(products.diagonal() - (coordinates**2).sum(1), 0))
        return Plane(origin, axes, coordinates, distances, variances / products.trace())

    def _strips(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """A few columns at a time: their place, their mean, and the columns less that mean."""
        width = max(self.size // (4 * self.count), 1024)
        for first in range(0, self.size, width):
            place = slice(first, min(first + width, self.size))
            strip = np.empty((self.count, place.stop - first))
            for row in range(self.count):
                self.file.seek((row * self.size + first) * self.dtype.itemsize)
                read = self.file.read(strip.shape[1] * self.dtype.itemsize)
                strip[row] = np.frombuffer(read, self.dtype)
            # Measured from the first row, so that a column that never changed is exactly 0.
            start = strip[0].copy()
            strip -= start
            mean = strip.mean(axis=0)
            strip -= mean
            yield place, start + mean, strip

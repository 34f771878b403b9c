"""The rows that a watch keeps, of which there are never more than `MOST_ROWS`."""

from typing import Any, NamedTuple

import numpy as np

from optlab.lab.watch.readings import Layer, Sample, Steps, share, total

MOST_ROWS = 2000
QUANTITIES = ("grad_norm", "weight_norm", "update_ratio", "angle")


class _Row(NamedTuple):
    step: int
    loss: float
    values: np.ndarray
    """A row for each of `QUANTITIES`, and a column for each layer that was known then."""
    importance: tuple[bool, float]
    """Whether a finding points to it, and the norm of its whole gradient."""


class History:
    """Every row is one real step. Nothing is averaged, since an average would flatten a spike."""

    def __init__(self) -> None:
        self._rows: list[_Row] = []
        self._width = 1

    def add(self, steps: Steps, row: int, sample: Sample | None, is_notable: bool) -> None:
        gradient, weight = steps.grad_norm[row], steps.weight_norm[row]
        values = np.full((len(QUANTITIES), len(weight)), np.nan)
        values[:2] = gradient, weight
        if sample is not None:
            values[2:] = share(sample.change, weight), sample.angle()
        importance = is_notable, np.nan_to_num(total(gradient), nan=np.inf)
        self._rows.append(_Row(int(steps.step[row]), steps.loss[row], values, importance))
        if len(self._rows) > MOST_ROWS:
            self._thin()

    def _thin(self) -> None:
        """Cut the run into equal stretches, and keep the most important row of each."""
        first, *middle, last = self._rows
        while (last.step - first.step) / self._width > MOST_ROWS / 2:
            self._width *= 2
        best: dict[int, _Row] = {}
        for row in middle:
            stretch = row.step // self._width
            if stretch not in best or row.importance > best[stretch].importance:
                best[stretch] = row
        self._rows = [first, *best.values(), last]

    def arrays(self, names: list[str]) -> dict[str, Any]:
        values = np.full((len(QUANTITIES), len(names), len(self._rows)), np.nan)
        for i, row in enumerate(self._rows):
            values[:, : row.values.shape[1], i] = row.values
        return {
            "step": np.array([row.step for row in self._rows], int),
            "loss": np.array([row.loss for row in self._rows], float),
            **{
                q: dict(zip(names, x, strict=True)) for q, x in zip(QUANTITIES, values, strict=True)
            },
        }


def negligible(history: dict[str, Any], layers: list[Layer]) -> dict[str, list[str]]:
    """For each quantity, the biases that would squash its chart, as one before BatchNorm does.

    Their gradient is only rounding noise, far below that of their own module's matrix.
    """
    matrices = {layer.owner: layer.name for layer in layers if layer.is_matrix}
    biases = {x.name: matrices[x.owner] for x in layers if x.owner in matrices and not x.is_matrix}
    found: dict[str, list[str]] = {}
    for quantity in ("grad_norm", "update_ratio"):
        curves = history[quantity]
        found[quantity] = [
            name
            for name, matrix in biases.items()
            if np.mean(curves[name] < 1e-4 * curves[matrix]) > 0.5
        ]
    return found

"""A loss, or a gradient's norm, that has grown many times over and stays there."""

import collections
import math

import numpy as np

from optlab.lab.watch.findings import Finding
from optlab.lab.watch.readings import Layer, Steps, total
from optlab.lab.watch.stalls import PATIENCE


class _Climb:
    """Tells whether a number stands at more than `times` its first value."""

    def __init__(self, name: str, times: float) -> None:
        self._name, self._times = name, times
        self._recent: collections.deque[float] = collections.deque(maxlen=PATIENCE)
        self.first = math.nan
        self._since: int | None = None

    def follow(self, steps: np.ndarray, values: np.ndarray) -> None:
        known = np.isfinite(values)
        if not known.any():
            return
        steps, values = steps[known], values[known]
        if not self._recent:
            self.first = float(values[0])
        self._recent.extend(values[-PATIENCE:].tolist())
        if max(self._recent) <= self._bar:
            self._since = None
        elif self._since is None:
            self._since = int(steps[np.argmax(values > self._bar)])

    @property
    def _bar(self) -> float:
        # Any ordinary value is many times a first one near zero, as on a plateau or in fine-tuning.
        return self._times * max(abs(self.first), 1.0)

    def finding(self, layer: str) -> Finding | None:
        # An easy batch now and then does not mean that the run has come back.
        if self._since is None or sum(x > self._bar for x in self._recent) < 0.9 * PATIENCE:
            return None
        message = (
            f"The run diverges: {self._name} has grown from {self.first:.3g} to "
            f"{self._recent[-1]:.3g}. Lower the rate, and check the sign of the loss and the step."
        )
        return Finding("diverging", self._since, (layer,), message, chapter=2)


class Growth:
    """Whether the run is diverging now. It is put down to the layer whose gradient grew most."""

    def __init__(self) -> None:
        self._loss = _Climb("the loss", times=10)
        self._gradient = _Climb("the gradient's norm", times=30)
        self._has_been_negative = False
        self._first_norms = np.zeros(0)
        self._layer = ""

    @property
    def findings(self) -> list[Finding]:
        # A loss that can be negative, such as a critic's, has no zero to measure its growth from.
        loss_tells = not (math.isnan(self._loss.first) or self._has_been_negative)
        finding = (self._loss if loss_tells else self._gradient).finding(self._layer)
        return [finding] if finding else []

    def follow(self, steps: Steps, layers: list[Layer]) -> None:
        """Take in steps whose norms are all finite."""
        self._loss.follow(steps.step, steps.loss)
        self._gradient.follow(steps.step, total(steps.grad_norm))
        self._has_been_negative |= bool((steps.loss < 0).any())
        new_layers = steps.grad_norm[0, len(self._first_norms) :]
        self._first_norms = np.append(self._first_norms, new_layers)
        self._layer = layers[np.argmax(steps.grad_norm[-1] - self._first_norms)].name

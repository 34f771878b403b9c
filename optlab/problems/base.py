"""What `run` and the explorer need of a problem."""

from typing import Any, ClassVar

import numpy as np

from optlab.arrays.backend import Array
from optlab.arrays.random import Random, key_of
from optlab.core.hyper import Record, hyper, opaque
from optlab.random import resolve_seed


class Problem(Record):
    """A function of one small array, with exact derivatives and optional gradient noise."""

    name: ClassVar[str]

    noise: float = hyper(
        0.0, "Standard deviation of the noise on each gradient entry.", at_least=0, slider=(0, 10)
    )
    seed: int = hyper(0, "Which noise is drawn.")
    start: Any = opaque()

    def check_setting(self, name: str, value: Any) -> Any:
        return resolve_seed(value) if name == "seed" else super().check_setting(name, value)

    @property
    def title(self) -> str:
        return self.name.capitalize()

    def objective(self, w: Array) -> tuple[Array, Array]:
        """The value and the exact gradient at w, without noise."""
        raise NotImplementedError

    def hvp(self, w: Array, v: Array) -> Array:
        """The exact Hessian at w, times v."""
        raise NotImplementedError

    def loss(self, w: Array) -> Array:
        """The value at w."""
        return self.objective(w)[0]

    def gradient(self, w: Array) -> Array:
        """The exact gradient at w, without noise."""
        return self.objective(w)[1]

    def noise_at(self, step: int) -> np.ndarray:
        """What is added to the gradient at a step, counted from 0."""
        noise = np.zeros(np.shape(self.start))
        if self.noise:
            noise = Random(key_of(self.seed), step).normal(noise)
        return self.noise * noise

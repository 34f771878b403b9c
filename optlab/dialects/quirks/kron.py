"""Quirks of Kron."""

import math
from typing import Any

from optlab import ops
from optlab.arrays.backend import Array
from optlab.core.hyper import hyper
from optlab.core.quirks import quirk
from optlab.core.rule import Slots, Update
from optlab.rules.kronecker import Kron


@quirk("Kron.EstimatedNorm")
class EstimatedNorm(Kron):
    """A factor's step is divided by a cheap lower bound on the spectral norm, not by the norm."""

    def spectral_norm(self, total: Array, a: Array, b: Array) -> Array:
        return self.estimated_norm(total)


@quirk("Kron.SoftCap")
class SoftCap(Kron):
    """In the cap on the step, 1e-8 is added to its RMS, and single entries have no cap."""

    def cap(self, u: Array) -> Array:
        return u / ops.maximum(1.0, (ops.rms(u) + 1e-8) / self.max_rms)


@quirk("Kron.WhitenGradient")
class WhitenGradient(Kron):
    """The factors learn to whiten the gradient, not the momentum."""

    def sample(self, g: Array, m_hat: Array) -> Array:
        return ops.reshape(g, m_hat.shape)


@quirk("Kron.WaitBetweenFits")
class WaitBetweenFits(Kron):
    """The factors are updated when they have waited for 1 / update_probability steps.

    By default that is 1 for 500 steps, then falls by a factor of e every 1,000, as far as 0.03.
    """

    update_probability: float | None = hyper(
        None, "The share of steps that update the factors.", above=0, slider=(0.01, 1, "log")
    )
    counts = ("waited",)

    def init(self, w: Array) -> Slots:
        return super().init(w) | {"waited": 0.0}

    def update(self, w: Array, g: Array, t: Array, m: Array, random: Any, **slots: Array) -> Update:
        waited = slots.pop("waited") + 1
        due = waited >= 1 / self.probability(t)
        rule = self.replace(precond_lr=ops.where(due, self.precond_lr, 0.0))
        step, slots = super(WaitBetweenFits, rule).update(w, g, t, m, random, **slots)
        return step, slots | {"waited": ops.where(due, 0.0, waited)}

    def probability(self, t: Array) -> Array:
        if self.update_probability is None:
            return ops.clip(ops.exp((501 - t) / 1000), 0.03, 1.0)
        return self.update_probability


@quirk("Kron.DiagonalForFewAxes")
class DiagonalForFewAxes(Kron):
    """An array with fewer than min_ndim axes, such as a vector, gets only diagonal factors."""

    min_ndim: int = hyper(2, "The fewest axes for triangular factors.", at_least=0)

    def is_full(self, shape: tuple[int, ...], axis: int) -> bool:
        return len(shape) >= self.min_ndim and super().is_full(shape, axis)


@quirk("Kron.DiagonalToSaveMemory")
class DiagonalToSaveMemory(Kron):
    """The longest axis, or every axis, gets a diagonal factor."""

    memory_save_mode: str = hyper(
        "one_diag",
        "Which axes: the longest, the longest if it has no equal, or all.",
        choices=("one_diag", "smart_one_diag", "all_diag"),
    )

    def is_full(self, shape: tuple[int, ...], axis: int) -> bool:
        longest = [i for i, n in enumerate(shape) if n == max(shape)]
        diagonal = {
            "one_diag": axis == longest[-1],
            "smart_one_diag": len(shape) > 1 and longest == [axis],
            "all_diag": True,
        }[self.memory_save_mode]
        return not diagonal and super().is_full(shape, axis)


@quirk("Kron.MergeAxes")
class MergeAxes(Kron):
    """A range of axes, such as a convolution's positions, shares one factor."""

    flatten_start_dim: int = hyper(2, "The first axis of the range.")
    flatten_end_dim: int = hyper(-1, "The last axis of the range.")

    def view(self, w: Array) -> tuple[int, ...]:
        shape, start, end = super().view(w), self.flatten_start_dim, self.flatten_end_dim
        stop = end + 1 if end >= 0 else max(0, len(shape) + end + 1)
        if not shape[start:stop]:
            return shape
        return (*shape[:start], math.prod(shape[start:stop]), *shape[stop:])

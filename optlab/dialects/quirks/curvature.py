"""Quirks of L-BFGS, AdaHessian and Sophia."""

from optlab.arrays.backend import Array
from optlab.arrays.bundle import Bundle
from optlab.arrays.random import Random
from optlab.core.hyper import hyper
from optlab.core.quirks import quirk
from optlab.core.rule import Objective, Slots, Update
from optlab.ops import abs, clip, dot, max, mean, norm, where, zeros_like
from optlab.rules.hutchinson import AdaHessian, Product, Sophia
from optlab.rules.lbfgs import LBFGS


def is_flat(g: Array, d: Array, t: Array, tolerance: Array) -> Array:
    """Whether the loss hardly slopes along d. The first slope is taken before d is shortened."""
    return dot(g, where(t > 1, d, g)) < tolerance


@quirk("LBFGS.RestsOnSmallGradient")
class RestsOnSmallGradient(LBFGS):
    """A step does nothing, and is not counted, if no entry of the gradient exceeds a tolerance."""

    tolerance_grad: float = hyper(1e-7, "A gradient with no larger entry counts as zero.")

    def init(self, w: Array) -> Slots:
        return super().init(w) | {"started": 0.0}

    def update(self, w: Array, g: Array, t: Array, started: Array, **rest: Array) -> Update:  # type: ignore[override]
        # L-BFGS asks of t only whether this is the first step.
        step, slots = super().update(w, g, started + 1, **rest)
        resting = max(abs(g)) <= self.tolerance_grad
        slots = {name: where(resting, rest[name], x) for name, x in slots.items()}
        return where(resting, 0.0, step), slots | {"started": where(resting, started, 1.0)}


@quirk("LBFGS.RestsOnSmallSlope")
class RestsOnSmallSlope(LBFGS):
    """A step whose slope g·d is below a tolerance is not taken, but is remembered as if it were."""

    tolerance_change: float = hyper(1e-9, "The least slope that is worth a step.")

    def update(
        self, w: Array, g: Array, t: Array, objective: Objective, loss: Array, **memory: Array
    ) -> Update:
        s, y, d = self.heading(w, g, t, **memory)
        step, flat = self.along(w, g, d, loss, objective), is_flat(g, d, t, self.tolerance_change)
        w_prev = where(flat, w + self.lr * d, w)
        return where(flat, 0.0, step), {"s": s, "y": y, "w_prev": w_prev, "g_prev": g}


@quirk("LBFGS.KeepsEveryPair")
class KeepsEveryPair(LBFGS):
    """Every pair is remembered, even one that curves downwards and so can point the step uphill."""

    def remembers(self, s: Array, y: Array) -> Array:
        return True


@quirk("LBFGS.EuclideanFirstStep")
class EuclideanFirstStep(LBFGS):
    """The first step is limited by the gradient's length, not by the sum of its entries' sizes."""

    def size(self, g: Array) -> Array:
        return norm(g)


@quirk("LBFGS.UnscaledStart")
class UnscaledStart(LBFGS):
    """H starts as I, not as a multiple fitted to the latest pair."""

    def gamma(self, g: Array, t: Array, s: Array, y: Array) -> Array:
        return 1.0


@quirk("AdaHessian.KernelAverage")
class KernelAverage(AdaHessian):
    """In an array with four axes, the diagonal's size is averaged over the last two."""

    def diagonal(self, w: Array, hvp: Product, random: Random) -> Array:
        return Bundle(
            zeros_like(D) + mean(abs(D), (2, 3)) if D.ndim == 4 else D
            for D in super().diagonal(w, hvp, random).parts
        )


@quirk("Sophia.CorrectedMomentum")
class CorrectedMomentum(Sophia):
    """m is corrected for starting at zero, as in Adam."""

    def direction(self, t: Array, m: Array, h: Array) -> Array:
        return super().direction(t, m / (1 - self.beta1**t), h)


@quirk("Sophia.LateDiagonal")
class LateDiagonal(Sophia):
    """An estimate of the diagonal is first used one step later, so the first step has none."""

    def update(self, w: Array, g: Array, t: Array, h: Array, **rest: Array) -> Update:  # type: ignore[override]
        slots = super().update(w, g, t, h=h, **rest)[1]
        return self.lr * self.direction(t, slots["m"], h), slots


@quirk("Sophia.OtherClip")
class OtherClip(Sophia):
    """The step is clipped at a level other than 1, or not at all."""

    clip_threshold: float | None = hyper(None, "The largest entry, in units of lr.", at_least=0)

    def clipped(self, u: Array) -> Array:
        level = self.clip_threshold
        return u if level is None else clip(u, -level, level)

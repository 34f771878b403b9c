"""Quirks of Muon and AdaMuon."""

import math
from typing import Any

import numpy as np

from optlab import ops
from optlab.arrays.backend import Array
from optlab.core.hyper import hyper, opaque
from optlab.core.quirks import compose, quirk
from optlab.core.rule import Rule, Update
from optlab.dialects.quirks import adam
from optlab.rules.adam_ahead import look_ahead
from optlab.rules.muon import AdaMuon, Muon

Table = tuple[tuple[float, ...], ...]

TUNED_QUINTICS: Table = (
    (4.0848, -6.8946, 2.9270),
    (3.9505, -6.3029, 2.6377),
    (3.7418, -5.5913, 2.3037),
    (2.8769, -3.1427, 1.2046),
    (2.8366, -3.0525, 1.2012),
)
"""The Newton-Schulz coefficients that timm calls "quintic" and optax "dion"."""


STANDARD_QUINTIC = tuple(Muon.hypers[key].default for key in ("ns_a", "ns_b", "ns_c"))


def coefficient_table(name: str, value: Any, presets: dict[str, Table]) -> Table:
    """A library's Newton-Schulz coefficients, given as a name, a triple or a list of triples."""
    names = "".join(f", or {preset!r}" for preset in presets)
    fault = ValueError(f"{name} must be (a, b, c), or a list of such{names}, not {value!r}.")
    try:
        table = np.array(presets[value] if isinstance(value, str) else value, float, ndmin=2)
    except (KeyError, TypeError, ValueError) as error:
        raise fault from error
    if table.shape[1:] != (3,) or not table.size or not np.isfinite(table).all():
        raise fault
    return tuple(map(tuple, table.tolist()))


def coefficient_settings(table: Table) -> dict[str, Any]:
    """Muon's settings for a table. One of several rows needs `CoefficientTable`."""
    if len(table) > 1:
        return {"ns_table": table}
    return dict(zip(("ns_a", "ns_b", "ns_c"), table[0], strict=True))


@quirk("Muon.CoefficientTable")
class CoefficientTable(Muon):
    """Each Newton-Schulz iteration has coefficients of its own."""

    ns_table: Table = opaque(TUNED_QUINTICS)

    def coefficients(self, i: int) -> tuple[Array, ...]:
        return self.ns_table[min(i, len(self.ns_table) - 1)]


@quirk("Muon.SummedMomentum")
class SummedMomentum(Muon):
    """The momentum is a sum, μM + G, not an average. This shows only beside ε."""

    def average(self, g: Array, t: Array, m: Array) -> tuple[Array, Array]:
        return super().average(g / (1 - self.momentum), t, m)


@quirk("Muon.CorrectedMomentum")
class CorrectedMomentum(Muon):
    """The momentum is corrected for starting at zero, as NAdam's is, so G counts for more in X."""

    def average(self, g: Array, t: Array, m: Array) -> tuple[Array, Array]:
        mu, m = self.momentum, super().average(g, t, m)[1]
        if self.nesterov:
            return look_ahead(m, g, mu, mu, 1 - mu**t, 1 - mu ** (t + 1)), m
        return m / (1 - mu**t), m


@quirk("Muon.EpsilonAddedToNorm")
class EpsilonAddedToNorm(Muon):
    """Before Newton-Schulz, ε is added to the matrix's norm, not taken as its least value."""

    norm_eps: float = hyper(1e-7, "Added to the norm.", at_least=0, slider=(1e-10, 1, "log"))

    def normalize(self, x: Array) -> Array:
        return ops.ratio(x, self.length(x) + self.norm_eps, 0.0)


@quirk("Muon.EpsilonScaledByShape")
class EpsilonScaledByShape(Muon):
    """Before Newton-Schulz, ε √(columns / rows) is added to the matrix's norm."""

    def newton_schulz(self, x: Array) -> Array:
        # The iteration turns a tall matrix on its side, so ε is fixed first.
        eps = self.eps * math.sqrt(x.shape[-1] / x.shape[-2])
        x = self.round(x)
        return super().newton_schulz(ops.ratio(x, self.round(self.length(x) + eps), 0.0))

    def normalize(self, x: Array) -> Array:
        return x


@quirk("Muon.SafetyFactor")
class SafetyFactor(Muon):
    """Before Newton-Schulz, the matrix's norm is multiplied by a safety factor."""

    safety_factor: float = hyper(1.0, "Multiplies the norm.", above=0, slider=(1, 2))

    def length(self, x: Array) -> Array:
        return self.round(self.safety_factor * super().length(x))


@quirk("Muon.SpectralNorm")
class SpectralNorm(Muon):
    """Before Newton-Schulz, the matrix is divided by its largest singular value."""

    def length(self, x: Array) -> Array:
        return ops.sqrt(ops.eigh(x @ ops.transpose(x))[0][-1])


@quirk("Muon.SchattenNorm")
class SchattenNorm(Muon):
    """Before Newton-Schulz, the matrix is divided by the 4-norm of its singular values."""

    def normalize(self, x: Array) -> Array:
        return x / ops.sqrt(ops.maximum(ops.norm(x @ ops.transpose(x)), 1e-8))


@quirk("Muon.RowRescaling")
class RowRescaling(Muon):
    """Before Newton-Schulz, each row is divided by the root of its row's sum in |X Xᵀ|."""

    def normalize(self, x: Array) -> Array:
        return x / ops.sqrt(ops.maximum(ops.sum(ops.abs(x @ ops.transpose(x)), -1), 1e-8))


@quirk("Muon.DualNormScale")
class DualNormScale(Muon):
    """The orthogonal step is multiplied by its inner product with the momentum."""

    def orthogonalize(self, x: Array) -> Array:
        o = super().orthogonalize(x)
        return ops.dot(x, o) * o


@quirk("Muon.TransposedScale")
class TransposedScale(Muon):
    """A matrix's step is scaled by √max(1, columns / rows), not √max(1, rows / columns)."""

    def scale(self, rows: int, columns: int) -> Array:
        return super().scale(columns, rows)


@quirk("Muon.AspectScale")
class AspectScale(Muon):
    """A matrix's step is scaled by √(rows / columns), even where that is below 1."""

    def scale(self, rows: int, columns: int) -> Array:
        return math.sqrt(rows / columns)


@quirk("Muon.FanInScale")
class FanInScale(Muon):
    """A matrix's step is scaled by 1 / √columns."""

    def scale(self, rows: int, columns: int) -> Array:
        return 1 / math.sqrt(columns)


@quirk("Muon.NoScale")
class NoScale(Muon):
    """A matrix's step is not scaled for its shape."""

    def scale(self, rows: int, columns: int) -> Array:
        return 1.0


@quirk("Muon.SliceKernels")
class SliceKernels(Muon):
    """A convolution's kernel is orthogonalized one position at a time, not as one wide matrix."""

    def orthogonalize(self, x: Array) -> Array:
        slices = ops.moveaxis(ops.reshape(x, (*self.sides(x), -1)), -1, 0)
        return ops.reshape(ops.moveaxis(self.newton_schulz(slices), 0, -1), x.shape)

    def sides(self, w: Array) -> tuple[int, int]:
        return w.shape[0], w.shape[1]


@quirk("Muon.DivideByPositions")
class DivideByPositions(Muon):
    """A convolution's step is divided by the root of the number of positions in its kernel."""

    def update(self, w: Array, g: Array, t: Array, m: Array, v: Array = None) -> Update:
        step, slots = super().update(w, g, t, m, v)
        if not self.is_matrix(w):
            return step, slots
        return step / math.sqrt(math.prod(self.outputs_first(w).shape[2:])), slots


@quirk("Muon.OnlyTwoAxes")
class OnlyTwoAxes(Muon):
    """An array with more than two axes gets Adam, and is not flattened to a matrix."""

    def is_matrix(self, w: Array) -> bool:
        return w.ndim == 2 and super().is_matrix(w)


@quirk("Muon.AdamForThinMatrices")
class AdamForThinMatrices(Muon):
    """A matrix gets Adam if a side is below 4, or is over 128 times the other.

    So does a kernel with one input channel.
    """

    def is_matrix(self, w: Array) -> bool:
        if not super().is_matrix(w):
            return False
        shape = self.outputs_first(w).shape
        short, long = sorted((shape[0], math.prod(shape[1:])))
        return shape[1] > 1 and short >= 4 and long <= 128 * short


def _altered(rule: Rule, quirk: type[Rule], **settings: Any) -> Rule:
    return compose(type(rule), [quirk])(**rule.settings, **settings)


@quirk("Muon.NesterovFallback")
class NesterovFallback(Muon):
    """Where Adam is used, it steps with the value that m is about to take, divided by 1 − β₁ᵗ."""

    def adam(self) -> Rule:
        return _altered(super().adam(), adam.Nesterov)


@quirk("Muon.DozatFallback")
class DozatFallback(Muon):
    """Where Adam is used, it looks ahead as NAdam does."""

    def adam(self) -> Rule:
        return _altered(super().adam(), adam.DozatNesterov)


@quirk("Muon.FallbackEpsilonBeforeCorrection")
class FallbackEpsilonBeforeCorrection(Muon):
    """Where Adam is used, ε is added to √v, not √v̂."""

    def adam(self) -> Rule:
        return _altered(super().adam(), adam.EpsilonBeforeCorrection)


@quirk("Muon.FallbackEpsilonUnderRoot")
class FallbackEpsilonUnderRoot(Muon):
    """Where Adam is used, a second ε is added to v̂ under the root."""

    eps_root: float = hyper(0.0, "Added under the root.", at_least=0, slider=(1e-16, 1, "log"))

    def adam(self) -> Rule:
        return _altered(super().adam(), adam.EpsilonUnderRoot, eps_root=self.eps_root)


@quirk("Muon.FallbackRate")
class FallbackRate(Muon):
    """Where Adam is used, it has a rate of its own, which does not follow lr."""

    adam_lr: float = hyper(1e-3, "Adam's rate.", at_least=0, slider=(1e-5, 1, "log"))

    def adam(self) -> Rule:
        return super().adam().replace(lr=self.adam_lr)


@quirk("Muon.FallbackDecay")
class FallbackDecay(Muon):
    """Where Adam is used, the weight decay is adam_weight_decay, not weight_decay."""

    adam_weight_decay: float = hyper(0.0, "Adam's weight decay.", at_least=0, slider=(0, 1))
    adam_decay_rate: str = hyper("adam", "Whose rate multiplies it.", choices=("adam", "muon"))

    def update(self, w: Array, g: Array, t: Array, m: Array, v: Array = None) -> Update:
        step, slots = super().update(w, g, t, m, v)
        if self.is_matrix(w):
            return step, slots
        lr = self.adam().settings["lr"] if self.adam_decay_rate == "adam" else self.lr
        return step + lr * self.adam_weight_decay * w, slots

    def decay_scale(self, w: Array, g: Array) -> Array:
        return float(self.is_matrix(w))


@quirk("AdaMuon.UnsignedMomentum")
class UnsignedMomentum(AdaMuon):
    """The momentum itself is orthogonalized, not its signs."""

    def stabilize(self, x: Array) -> Array:
        return x


@quirk("AdaMuon.CorrectedInsteadOfNormalized")
class CorrectedInsteadOfNormalized(AdaMuon):
    """V is corrected for starting at zero, and the step is scaled by its shape, not by its RMS."""

    def adapt(self, o: Array, v: Array, t: Array) -> Array:
        v_hat = v / (1 - self.beta2**t)
        scale = self.scale(*self.sides(self.outputs_first(o)))
        return scale * ops.ratio(o, ops.sqrt(v_hat) + self.eps, 0.0)

"""Rules that keep their step perpendicular to weights whose scale the loss ignores."""

import math

from optlab.arrays.backend import Array
from optlab.core.hyper import hyper
from optlab.core.registry import register
from optlab.core.rule import Update
from optlab.ops import abs, dot, max, maximum, norm, ratio, where
from optlab.rules.adam import Adam
from optlab.rules.common import epsilon
from optlab.rules.oriented import Oriented, axis_order
from optlab.rules.sgd import Momentum


class Projected(Oriented):
    """Remove the step's part along w, wherever the gradient is nearly perpendicular to w."""

    eps: float
    delta: float = hyper(0.1, "How near to perpendicular counts.", at_least=0, slider=(0, 2))
    wd_ratio: float = hyper(
        0.1, "The share of decay for projected arrays.", at_least=0, slider=(0, 1)
    )
    layout: str | None = axis_order()
    modifiers = {"decay_mode": "decoupled"}

    def project(self, w: Array, g: Array, x: Array) -> Array:
        projected = x
        for axes in self._views(w):
            unit = ratio(w, norm(w, axes) + self.eps, 0.0)
            projected = where(self._invariant(w, g, axes), x - dot(unit, x, axes) * unit, projected)
        return projected

    def decay_scale(self, w: Array, g: Array) -> Array:
        scale = 1.0
        for axes in self._views(w):
            scale = where(self._invariant(w, g, axes), self.wd_ratio, scale)
        return scale

    def _views(self, w: Array) -> list[tuple[int, ...]]:
        """The axes of the whole array, then those of a row, which wins if both pass the test."""
        axes = tuple(range(w.ndim))
        return [axes, axes[:-1] if self.layout == "in_out" else axes[1:]] if w.ndim > 1 else []

    def _invariant(self, w: Array, g: Array, axes: tuple[int, ...]) -> Array:
        lengths = maximum(norm(w, axes), self.eps) * maximum(norm(g, axes), self.eps)
        cosine = ratio(abs(dot(w, g, axes)), lengths, 0.0)
        return max(cosine) < self.delta / math.sqrt(math.prod(w.shape[i] for i in axes))


@register("adamp")
class AdamP(Projected, Adam):
    r"""Adam that does not inflate weights whose scale the loss ignores, as before a normalisation.

    $$\begin{aligned}
    u &= \frac{\hat m}{\sqrt{\hat v} + \epsilon} \\
    u &\leftarrow u - (\hat w \cdot u)\, \hat w
      \qquad \text{if } \lvert \cos(w, g) \rvert < \delta / \sqrt{\dim w} \\
    w &\leftarrow w - \eta\, u
    \end{aligned}$$

    Here ŵ is w at unit length. The gradient of such weights is perpendicular to them, which is the
    test. It is tried on each output's weights, a row or a kernel's column, then on the whole array.
    Vectors and scalars get plain Adam.

    Paper: Heo et al. (2021), AdamP: Slowing Down the Slowdown for Momentum Optimizers on
    Scale-invariant Weights, arXiv:2006.08217.
    """

    nesterov: bool = hyper(False, "Step with the value that m is about to take.")

    def update(self, w: Array, g: Array, t: Array, m: Array, v: Array) -> Update:
        step, slots = super().update(w, g, t, m, v)
        if self.nesterov:
            step, _ = super().update(w, g, t, slots["m"], v)
        return step, slots


@register("sgdp")
class SGDP(Projected, Momentum):
    r"""Momentum that does not inflate weights whose scale the loss ignores.

    $$\begin{aligned}
    m &\leftarrow \mu\, m + g, \qquad u = m \\
    u &\leftarrow u - (\hat w \cdot u)\, \hat w
      \qquad \text{if } \lvert \cos(w, g) \rvert < \delta / \sqrt{\dim w} \\
    w &\leftarrow w - \eta\, u
    \end{aligned}$$

    The test and the projection are AdamP's. Vectors and scalars get plain momentum.

    The authors' code has no momentum unless it is given one, and divides the weight decay by 1 − μ.
    Here decay means what it does for every other rule, and `like="timm"` gives theirs. Without
    `nesterov` their code also projects m itself, which the equations above and timm do not.

    Paper: Heo et al. (2021), AdamP: Slowing Down the Slowdown for Momentum Optimizers on
    Scale-invariant Weights, arXiv:2006.08217.
    """

    eps: float = epsilon(1e-8, "Keeps the norms in the projection away from zero.")

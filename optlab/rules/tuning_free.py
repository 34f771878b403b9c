"""Rules that work out the length of their own steps."""

from optlab.arrays.backend import Array
from optlab.arrays.bundle import Bundle
from optlab.core.hyper import hyper
from optlab.core.registry import register
from optlab.core.rule import Rule, Slots, Update
from optlab.ops import abs, dot, max, maximum, minimum, norm, ratio, sqrt, sum, where, zeros_like
from optlab.rules.common import decay, epsilon, formerly_coupled, source


@register("polyak_sgd")
class PolyakSGD(Rule):
    r"""Step to where the loss would reach its lowest value f*, if it went on falling in a line.

    $$w \leftarrow w - \min\!\left(\frac{\max(f - f^*, 0)}{\lVert g \rVert^2 + \epsilon},\,
      \eta\right) g$$

    It needs the loss f. The rate η is only a cap, for where f* is set too low.

    This is Polyak's own step, which is the paper's SPS_max with c = 1. The authors' code has c = ½,
    which steps twice as far, and a cap that follows the last step, for which it must know how
    long an epoch is.

    Paper: Loizou et al. (2021), Stochastic Polyak Step-size for SGD: An Adaptive Learning Rate for
    Fast Convergence, arXiv:2002.10542.
    """

    whole_tree = True

    lr: float = hyper(1.0, "The largest rate allowed.", at_least=0, slider=(1e-5, 10, "log"))
    f_min: float = hyper(0.0, "f*: the lowest value of the loss.", slider=(-1, 1))
    eps: float = hyper(0.0, "Keeps the denominator from zero.", at_least=0, slider=(0, 10))

    def update(self, w: Array, g: Array, t: Array, loss: Array) -> Update:
        # As a distance and a direction, so that ‖g‖², which may not fit, is never formed.
        length = norm(g)
        distance = ratio(self.gap(loss), length + ratio(self.eps, length, 0.0), 0.0)
        return minimum(distance, self.lr * length) * ratio(g, length, 0.0), {}

    def gap(self, loss: Array) -> Array:
        return maximum(loss - self.f_min, 0.0)


@register("prodigy")
class Prodigy(Rule):
    r"""Adam whose rate is d, a growing estimate of the distance from the start to the solution.

    $$\begin{aligned}
    m &\leftarrow \beta_1 m + (1 - \beta_1)\, d\, g, &
    v &\leftarrow \beta_2 v + (1 - \beta_2)\, d^2 g^2 \\
    r &\leftarrow \beta_3 r + \eta\, d^2\, g \cdot (w_0 - w), &
    s &\leftarrow \beta_3 s + \eta\, d^2 g \\
    w &\leftarrow w - \eta\, d \left(\frac{m}{\sqrt{v} + d' \epsilon} + \lambda\, w\right), &
    d \leftarrow d' &= \max(d,\, c\, r / \lVert s \rVert_1)
    \end{aligned}$$

    On a convex loss r / ‖s‖₁ never exceeds the largest entry of that distance. Leave η at 1, or
    give it a schedule that peaks at 1. The paper has a factor 1 - β₃ in r and in s, which cancels.

    As in the authors' `prodigyopt`, weight decay is decoupled, and gradients seen at a rate of 0
    are left out of the sums. Groups may differ in rate, which that package refuses, and a group
    at a rate of 0 stays still, where that package goes on decaying it and applying its old m.

    Paper: Mishchenko and Defazio (2023), Prodigy: An Expeditiously Adaptive Parameter-Free Learner,
    arXiv:2306.06101.
    """

    whole_tree = True
    tree_wide = ("beta3", "d0", "d_coef")
    modifiers = {"decay_mode": "decoupled"}
    former_settings = classmethod(formerly_coupled)

    lr: float = hyper(1.0, "Multiplies the estimated rate.", at_least=0, slider=(1e-3, 10, "log"))
    beta1: float = decay(0.9, "Decay of the average gradient, m.")
    beta2: float = decay(0.999, "Decay of the average squared gradient, v.")
    beta3: float | None = hyper(None, "Decay of r and s. None is √β₂.", at_least=0, at_most=1)
    eps: float = epsilon(1e-8)
    d0: float = hyper(1e-6, "The first estimate.", above=0, slider=(1e-8, 1, "log"))
    d_coef: float = hyper(1.0, "c: multiplies each estimate.", at_least=0, slider=(0.1, 10, "log"))
    follow: str = source(
        "The code multiplies decay by d, ε by the new d, and skips gradients at a rate of 0."
    )

    @property
    def rate_slot(self) -> str | None:
        """The slot that multiplies lr, and so must multiply the decay too."""
        return "d" if self.follow == "code" else None

    def init(self, w: Array) -> Slots:
        zeros = zeros_like(w)
        return {"m": zeros, "v": zeros, "s": zeros, "w0": w, "r": 0.0, "d": self.d0}

    def update(self, w: Array, g: Array, t: Array, m: Array, v: Array, **slots: Array) -> Update:
        d, new = slots["d"], self.estimate(w, g, **slots)
        m = self.if_running(self.beta1 * m + (1 - self.beta1) * d * g, m)
        scaled = d * g
        v = self.if_running(self.beta2 * v + (1 - self.beta2) * scaled * scaled, v)
        eps = (new["d"] if self.follow == "code" else d) * self.eps
        return self.lr * d * m / (sqrt(v) + eps), {"m": m, "v": v} | new

    def estimate(self, w: Array, g: Array, s: Array, w0: Array, r: Array, d: Array) -> Slots:
        """The new distance d', and the sums behind it."""
        beta3 = sqrt(self.beta2) if self.beta3 is None else self.beta3
        if isinstance(beta3, Bundle):  # Groups differ in β₂, but r and s must fade alike.
            beta3 = max(beta3)
        s = self.if_running(beta3 * s + self.rate_in_s() * d**2 * g, s)
        size = sum(abs(self.if_running(s, zeros_like(s))))
        r = where(size > 0, beta3 * r + d**2 * dot(self.lr * g, w0 - w), r)
        return {"s": s, "w0": w0, "r": r, "d": maximum(d, self.d_coef * ratio(r, size, 0.0))}

    def if_running(self, new: Array, old: Array) -> Array:
        """`new`, but `old` for the parameters whose rate is 0."""
        return where(self.lr > 0, new, old) if self.follow == "code" else new

    def rate_in_s(self) -> Array:
        return self.lr

"""Rules that scale the gradient first and average it afterwards, where Adam does the reverse."""

from optlab.arrays.backend import Array
from optlab.core.hyper import hyper
from optlab.core.registry import register
from optlab.core.rule import Slots, Update
from optlab.ops import clip, maximum, ratio, sqrt, where
from optlab.rules.adam import Adam
from optlab.rules.common import decay, divisor, epsilon, rate, source


@register("laprop")
class LaProp(Adam):
    r"""Average the scaled gradients, so that one huge gradient cannot take over the momentum.

    $$\begin{aligned}
    v &\leftarrow \beta_2 v + (1 - \beta_2)\, g^2, & \hat v &= v / (1 - \beta_2^t) \\
    m &\leftarrow \beta_1 m + (1 - \beta_1)\, \frac{g}{\sqrt{\hat v} + \epsilon},
      & \hat m &= m / (1 - \beta_1^t) \\
    w &\leftarrow w - \eta\, \hat m
    \end{aligned}$$

    No entry of the step exceeds η / √(1 − β₂), whatever β₁ is. With β₂ = 0 the rule averages the
    signs of the gradients.

    As in the authors' code, each gradient counts in m by the rate of its step, and the average
    rate takes the place of 1 − β₁ᵗ. That shows only under a schedule. That code goes on applying m
    at a rate of 0, which moves nothing here. Decay is AdamW's, where theirs is not multiplied by
    the rate, and so is thousands of times as strong as other rules' at the same λ. For theirs, pass
    `decay_mode="unscaled"`.

    Paper: Ziyin, Wang and Ueda (2020), LaProp: Separating Momentum and Adaptivity in Adam,
    arXiv:2002.04839.
    """

    lr: float = rate(4e-4, explore=0.3)
    beta1: float = decay(0.9, "Decay of the average scaled gradient, m.")
    eps: float = epsilon(1e-15)
    follow: str = source("The code weights each gradient in m by the rate of its step.")
    modifiers = {"decay_mode": "decoupled"}

    def weights_by_rate(self) -> bool:
        return self.follow == "code"

    def init(self, w: Array) -> Slots:
        return super().init(w) | ({"mean_lr": 0.0} if self.weights_by_rate() else {})

    def update(self, w: Array, g: Array, t: Array, m: Array, v: Array, **slots: Array) -> Update:
        v = self.beta2 * v + (1 - self.beta2) * g * g
        if self.weights_by_rate():
            weight = self.lr
            total = slots["mean_lr"] = self.beta1 * slots["mean_lr"] + (1 - self.beta1) * self.lr
        else:
            weight, total = 1.0, 1 - self.beta1**t
        m = self.beta1 * m + (1 - self.beta1) * weight * g / (self.root(t, v) + self.eps)
        return ratio(self.lr, total, 0.0) * m, slots | {"m": m, "v": v}


@register("adopt")
class ADOPT(Adam):
    r"""Scale each gradient by the size of the earlier ones only, which converges for any β₂.

    $$\begin{aligned}
    u &= \operatorname{clip}\Big(\frac{g}{\max(\sqrt v, \epsilon)},\ \pm (t - 1)^p\Big) \\
    m &\leftarrow \beta_1 m + (1 - \beta_1)\, u \\
    v &\leftarrow \beta_2 v + (1 - \beta_2)\, g^2 \\
    w &\leftarrow w - \eta\, m
    \end{aligned}$$

    Adam divides g by a v that already holds g², which shrinks rare large gradients the most and so
    biases the step. Here the first step only sets v = g², and moves nothing. The clip guards the
    early steps, when v rests on few gradients and may be near zero.

    Paper: Taniguchi et al. (2024), ADOPT: Modified Adam Can Converge with Any β₂ with the Optimal
    Rate, arXiv:2411.02853.
    """

    lr: float = rate(1e-3, explore=0.3)
    beta1: float = decay(0.9, "Decay of the average scaled gradient, m.")
    beta2: float = decay(0.9999, "Decay of the average squared gradient, v.", explore=0.99)
    eps: float = divisor(
        hyper(1e-6, "The smallest denominator.", at_least=0, slider=(1e-6, 1e3, "log"))
    )
    clipped: bool = hyper(True, "Limit the scaled gradient, by a bound that grows with t.")
    # Without noise the paper's bound is rarely reached, so the explorer starts with a tighter one.
    clip_power: float = hyper(
        0.25, "How fast that bound grows, p.", at_least=0, slider=(0, 1), explore=0.05
    )

    def update(self, w: Array, g: Array, t: Array, m: Array, v: Array) -> Update:
        v = v + where(t > 1, 0.0, g) ** 2
        u = where(t > 1, g / maximum(sqrt(v), self.eps), 0.0)
        if self.clipped:
            u = clip(u, -self.bound(t), self.bound(t))
        m = self.beta1 * m + (1 - self.beta1) * u
        v = self.beta2 * v + (1 - self.beta2) * g * g
        return self.lr * m, {"m": m, "v": v}

    def bound(self, t: Array) -> Array:
        return (t - 1.0) ** self.clip_power

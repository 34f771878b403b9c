"""Schedule-free learning: averaging in place of a decaying rate."""

from optlab.arrays.backend import Array
from optlab.core.hyper import hyper
from optlab.core.registry import register
from optlab.core.rule import Rule, Slots, Update
from optlab.ops import maximum, ratio, zeros_like
from optlab.rules.adam import Adam
from optlab.rules.common import decay, epsilon, rate, source


@register("schedule_free_sgd")
class ScheduleFreeSGD(Rule):
    r"""Run SGD on z, report its running average x, and take gradients at a point w between them.

    $$\begin{aligned}
    z &\leftarrow z - \eta_t\, g \\
    x &\leftarrow (1 - c)\, x + c\, z, \qquad c = \bar\eta_t^2 \Big/ \sum_{i \le t} \bar\eta_i^2 \\
    w &= \beta\, x + (1 - \beta)\, z
    \end{aligned}$$

    x is not stored, since w and z determine it. `eval_params` returns it.

    As in the authors' `schedulefree`, $\bar\eta$ is the largest rate so far. So when the rate falls
    to 0, z stops, but x and w go on towards it. The default rate is that package's, for networks.
    Most landscapes are more sharply curved, and need a far smaller one.

    Paper: Defazio et al. (2024), The Road Less Scheduled, arXiv:2405.15682.
    """

    lr: float = rate(1.0, explore=1e-3, most=10)
    beta: float = hyper(
        0.9, "How near to x gradients are taken.", above=0, at_most=1, slider=(0.1, 0.999, "log1m")
    )
    follow: str = source("The code weights z by the largest rate so far, the paper by its own.")

    def init(self, w: Array) -> Slots:
        return {"z": w, "weight": 0.0} | ({"lr_max": 0.0} if self.follow == "code" else {})

    def update(
        self, w: Array, g: Array, t: Array, z: Array, weight: Array, **slots: Array
    ) -> Update:
        if self.follow == "code":
            slots["lr_max"] = maximum(slots["lr_max"], self.lr)
        share = self.share(slots.get("lr_max", self.lr))
        weight = weight + share
        c = ratio(share, weight, 0.0)
        # The three equations, solved for the change in w.
        step = c * (w - z) + self.lr * (1 - self.beta * (1 - c)) * g
        return step, slots | {"z": z - self.lr * g, "weight": weight}

    def share(self, lr: Array) -> Array:
        return lr**2

    def evaluate(self, w: Array, slots: Slots) -> Array:
        return w + (1 - self.beta) / self.beta * (w - slots["z"])


@register("schedule_free_adamw")
class ScheduleFreeAdamW(ScheduleFreeSGD):
    r"""Schedule-free SGD in which z takes the steps of AdamW, less its momentum.

    $$z \leftarrow z - \eta_t \left(\frac{g}{\sqrt{\hat v} + \epsilon} + \lambda\, w\right)$$

    v is Adam's, and x and w follow z as in schedule-free SGD. The decay has to reach z, which a
    modifier cannot do, so `weight_decay` is the rule's own and takes no `decay_mode`. The paper
    warms the rate up: pass a `warmup` schedule.

    Paper: Defazio et al. (2024), The Road Less Scheduled, arXiv:2405.15682.
    """

    lr: float = rate(2.5e-3, explore=0.3, most=10)
    beta2: float = decay(0.999, "Decay of the average squared gradient, v.")
    eps: float = epsilon(1e-8)
    weight_decay: float = hyper(0.0, "λ: strength of the pull to zero.", at_least=0, slider=(0, 1))

    def init(self, w: Array) -> Slots:
        return super().init(w) | {"v": zeros_like(w)}

    def update(self, w: Array, g: Array, t: Array, v: Array, **slots: Array) -> Update:  # type: ignore[override]
        adam = Adam(lr=1.0, beta1=0.0, beta2=self.beta2, eps=self.eps)
        u, moments = adam.update(w, g, t, m=0.0, v=v)
        step, slots = super().update(w, u + self.weight_decay * w, t, **slots)
        return step, slots | {"v": moments["v"]}

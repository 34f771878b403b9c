"""Gradient descent with noise added on purpose."""

from optlab.arrays.backend import Array
from optlab.arrays.random import Random
from optlab.core.hyper import hyper
from optlab.core.registry import register
from optlab.core.rule import Update
from optlab.ops import sqrt
from optlab.rules.sgd import SGD


@register("noisy_sgd")
class NoisySGD(SGD):
    r"""Add normal noise to the gradient, less of it as time goes on, to leave saddles and plateaus.

    $$w \leftarrow w - \eta \left(g + \sqrt{\sigma^2 / t^\gamma}\; \xi\right),
      \qquad \xi \sim \mathcal N(0, I)$$

    Paper: Neelakantan et al. (2015), Adding Gradient Noise Improves Learning for Very Deep
    Networks, arXiv:1511.06807.
    """

    variance: float = hyper(
        0.01, "σ²: the noise's first variance.", at_least=0, slider=(1e-3, 1e4, "log"), explore=100
    )
    gamma: float = hyper(0.55, "γ: how fast the noise fades.", at_least=0, slider=(0, 2))
    seed: int = hyper(0, "Chooses the noise.")

    def update(self, w: Array, g: Array, t: Array, random: Random) -> Update:  # type: ignore[override]
        return super().update(w, g + sqrt(self.variance / t**self.gamma) * random.normal(g), t)

"""optax's adan, and the adopt and AdEMAMix of optax.contrib."""

from typing import Any

from optlab.dialects.library import Recipe, like_adam, warn_ignored
from optlab.dialects.optax import decayed, optax, under_root
from optlab.dialects.quirks import adam_descendants as quirks
from optlab.rules.adan import Adan
from optlab.rules.ademamix import AdEMAMix, SimplifiedAdEMAMix
from optlab.rules.adopt import ADOPT


@optax.optimizer("adan", refused={"mask": None})
def adan(
    learning_rate: Any,
    b1: Any = 0.98,
    b2: Any = 0.92,
    b3: Any = 0.99,
    eps: Any = 1e-8,
    eps_root: Any = 1e-8,
    weight_decay: Any = 0.0,
) -> Recipe:
    made = like_adam(Adan, learning_rate, b1, b2, eps).plus(quirks.ShortExtrapolation, beta3=b3)
    made = decayed(made, weight_decay)
    return made.plus(quirks.AdanEpsilonUnderRoot, eps_root=eps_root) if eps_root else made


@optax.optimizer("adopt", refused={"mu_dtype": None})
def adopt(
    learning_rate: Any,
    b1: Any = 0.9,
    b2: Any = 0.9999,
    eps: Any = 1e-6,
    nesterov: bool = False,
    use_clipping: bool = True,
    clip_value_fn: Any = None,
) -> Recipe:
    """optax's default `clip_value_fn` is the fourth root, which is the rule's own bound."""
    made = like_adam(ADOPT, learning_rate, b1, b2, eps)
    made = made.plus(nesterov and quirks.AdoptNesterov, clipped=use_clipping)
    if clip_value_fn is None:
        return made
    if not use_clipping:
        warn_ignored("optax", "clip_value_fn", "without use_clipping")
        return made
    return made.plus(quirks.GivenBound, clip_bound=clip_value_fn)


@optax.optimizer("ademamix", refused={"mu_dtype": None, "mask": None})
def ademamix(
    learning_rate: Any,
    b1: Any = 0.9,
    b2: Any = 0.999,
    b3: Any = 0.9999,
    alpha: Any = 5.0,
    eps: Any = 1e-8,
    eps_root: Any = 0.0,
    weight_decay: Any = 0.0,
) -> Recipe:
    made = like_adam(AdEMAMix, learning_rate, b1, b2, eps).plus(beta3=b3, alpha=alpha)
    return under_root(decayed(made, weight_decay), eps_root)


@optax.optimizer("simplified_ademamix", refused={"mask": None})
def simplified_ademamix(
    learning_rate: Any,
    b1: Any = 0.99,
    b2: Any = 0.95,
    alpha: Any = 0.0,
    eps: Any = 1e-8,
    eps_root: Any = 0.0,
    weight_decay: Any = 0.0,
) -> Recipe:
    made = like_adam(SimplifiedAdEMAMix, learning_rate, b1, b2, eps).plus(alpha=alpha)
    return under_root(decayed(made, weight_decay), eps_root)

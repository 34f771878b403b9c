"""optax's adan, and the adopt and AdEMAMix of optax.contrib."""

from typing import Any

from optlab.dialects.library import Recipe, moments, recipe, warn_ignored
from optlab.dialects.optax import optax, under_root
from optlab.dialects.quirks.adam_descendants import (
    AdanEpsilonUnderRoot,
    AdoptNesterov,
    GivenBound,
    ShortExtrapolation,
)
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
    made = recipe(
        Adan,
        ShortExtrapolation,
        decay_mode="decoupled",
        **moments(learning_rate, (b1, b2, b3), eps, weight_decay, count=3),
    )
    return made.plus(AdanEpsilonUnderRoot, eps_root=eps_root) if eps_root else made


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
    made = recipe(
        ADOPT,
        nesterov and AdoptNesterov,
        lr=learning_rate,
        beta1=b1,
        beta2=b2,
        eps=eps,
        clipped=use_clipping,
    )
    if clip_value_fn is None:
        return made
    if not use_clipping:
        warn_ignored("optax", "clip_value_fn", "without use_clipping")
        return made
    return made.plus(GivenBound, clip_bound=clip_value_fn)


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
    made = recipe(
        AdEMAMix, alpha=alpha, **moments(learning_rate, (b1, b2, b3), eps, weight_decay, count=3)
    )
    return under_root(made, eps_root)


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
    made = recipe(
        SimplifiedAdEMAMix, alpha=alpha, **moments(learning_rate, (b1, b2), eps, weight_decay)
    )
    return under_root(made, eps_root)

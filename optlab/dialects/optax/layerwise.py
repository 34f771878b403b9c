"""optax's LAMB, LARS, NovoGrad and Fromage."""

from typing import Any

from optlab.dialects.library import Recipe, like_adam, recipe
from optlab.dialects.optax import optax, under_root
from optlab.dialects.quirks import layerwise as quirks
from optlab.dialects.quirks.sgd import RateInsideMomentum
from optlab.rules.layerwise import LAMB, LARS, Fromage, NovoGrad


def _everywhere(name: str, mask: Any) -> bool:
    """Whether a mask that treats all parameters alike selects them."""
    if not isinstance(mask, bool | None):
        raise ValueError(
            f"optlab does not implement a tree or a function as optax's {name}. "
            "Give True or False, for all parameters."
        )
    return mask is not False


@optax.optimizer("lamb")
def lamb(
    learning_rate: Any,
    b1: Any = 0.9,
    b2: Any = 0.999,
    eps: Any = 1e-6,
    eps_root: Any = 0.0,
    weight_decay: Any = 0.0,
    mask: Any = None,
) -> Recipe:
    decay = _everywhere("mask", mask) and weight_decay
    made = like_adam(LAMB, learning_rate, b1, b2, eps).plus(weight_decay=decay or None)
    return under_root(made, eps_root)


@optax.optimizer("lars")
def lars(
    learning_rate: Any,
    weight_decay: Any = 0.0,
    weight_decay_mask: Any = True,
    trust_coefficient: Any = 1e-3,
    eps: Any = 0.0,
    trust_ratio_mask: Any = True,
    momentum: Any = 0.9,
    nesterov: Any = False,
) -> Recipe:
    decay = _everywhere("weight_decay_mask", weight_decay_mask) and weight_decay
    return recipe(
        LARS,
        momentum and RateInsideMomentum,
        not _everywhere("trust_ratio_mask", trust_ratio_mask) and quirks.NoTrustRatio,
        lr=learning_rate,
        momentum=momentum,
        nesterov=nesterov,
        trust_coefficient=trust_coefficient,
        eps=eps,
        weight_decay=decay or None,
    )


@optax.optimizer("novograd")
def novograd(
    learning_rate: Any,
    b1: Any = 0.9,
    b2: Any = 0.25,
    eps: Any = 1e-6,
    eps_root: Any = 0.0,
    weight_decay: Any = 0.0,
) -> Recipe:
    made = like_adam(NovoGrad, learning_rate, b1, b2, eps).plus(follow="paper")
    made = made.plus(weight_decay and quirks.DecayInsideMomentum, weight_decay=weight_decay or None)
    return made.plus(quirks.EpsilonUnderNorm, eps_root=eps_root) if eps_root else made


@optax.optimizer("fromage")
def fromage(learning_rate: Any, min_norm: Any = 1e-6) -> Recipe:
    made = recipe(Fromage, lr=learning_rate)
    return made.plus(quirks.FlooredNorms, min_norm=min_norm) if min_norm else made

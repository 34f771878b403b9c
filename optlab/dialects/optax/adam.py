"""optax's Adam and its relatives."""

from typing import Any

from optlab.dialects.library import Recipe, like_adam
from optlab.dialects.optax import decayed, optax, under_root
from optlab.dialects.quirks import adam_variants as quirks
from optlab.dialects.quirks.adam import DozatNesterov, UncorrectedM, UncorrectedV
from optlab.rules.adam import Adam
from optlab.rules.adam_ahead import NAdam, OptimisticAdam
from optlab.rules.adam_scales import AdaBelief, Adamax, AMSGrad, RAdam, Yogi

_DTYPE, _MASK = {"mu_dtype": None}, {"mask": None}


@optax.optimizer("adam", nadam={"nesterov": True}, refused=_DTYPE)
def adam(
    learning_rate: Any,
    b1: Any = 0.9,
    b2: Any = 0.999,
    eps: Any = 1e-8,
    eps_root: Any = 0.0,
    nesterov: bool = False,
) -> Recipe:
    made = like_adam(NAdam if nesterov else Adam, learning_rate, b1, b2, eps)
    return under_root(made.plus(nesterov and quirks.ConstantMomentum), eps_root)


@optax.optimizer("adamw", nadamw={"nesterov": True}, refused=_DTYPE | _MASK)
def adamw(
    learning_rate: Any,
    b1: Any = 0.9,
    b2: Any = 0.999,
    eps: Any = 1e-8,
    eps_root: Any = 0.0,
    weight_decay: Any = 1e-4,
    nesterov: bool = False,
) -> Recipe:
    return decayed(adam(learning_rate, b1, b2, eps, eps_root, nesterov), weight_decay)


@optax.optimizer("amsgrad", refused=_DTYPE)
def amsgrad(
    learning_rate: Any,
    b1: Any = 0.9,
    b2: Any = 0.999,
    eps: Any = 1e-8,
    eps_root: Any = 0.0,
    bias_correction_mu: bool = True,
    bias_correction_nu: bool = True,
) -> Recipe:
    made = like_adam(AMSGrad, learning_rate, b1, b2, eps).plus(
        quirks.MaximumOfCorrected if bias_correction_nu else UncorrectedV,
        not bias_correction_mu and UncorrectedM,
    )
    # Last, so that undoing v's correction does not scale eps_root as well.
    return under_root(made, eps_root)


@optax.optimizer("adamax")
def adamax(learning_rate: Any, b1: Any = 0.9, b2: Any = 0.999, eps: Any = 1e-8) -> Recipe:
    return like_adam(Adamax, learning_rate, b1, b2, eps)


@optax.optimizer("adamaxw", refused=_MASK)
def adamaxw(
    learning_rate: Any, b1: Any = 0.9, b2: Any = 0.999, eps: Any = 1e-8, weight_decay: Any = 1e-4
) -> Recipe:
    return decayed(adamax(learning_rate, b1, b2, eps), weight_decay)


@optax.optimizer("radam")
def radam(
    learning_rate: Any,
    b1: Any = 0.9,
    b2: Any = 0.999,
    eps: Any = 1e-8,
    eps_root: Any = 0.0,
    threshold: Any = 5.0,
    nesterov: bool = False,
) -> Recipe:
    made = under_root(like_adam(RAdam, learning_rate, b1, b2, eps), eps_root)
    return made.plus(quirks.EpsilonAfterCorrection, nesterov and DozatNesterov, threshold=threshold)


@optax.optimizer("adabelief", refused={"weight_decay_mask": None})
def adabelief(
    learning_rate: Any,
    b1: Any = 0.9,
    b2: Any = 0.999,
    eps: Any = 1e-16,
    eps_root: Any = 1e-16,
    weight_decay: Any = None,
    nesterov: bool = False,
) -> Recipe:
    made = like_adam(AdaBelief, learning_rate, b1, b2, eps)
    made = made.plus(nesterov and DozatNesterov, follow="paper")
    if eps_root != eps:
        made = made.plus(quirks.SeparateFloor, eps_root=eps_root)
    return decayed(made, weight_decay)


@optax.optimizer("yogi")
def yogi(learning_rate: Any, b1: Any = 0.9, b2: Any = 0.999, eps: Any = 1e-3) -> Recipe:
    return like_adam(Yogi, learning_rate, b1, b2, eps).plus(quirks.NonzeroStart, follow="paper")


@optax.optimizer("optimistic_adam_v2", refused=_DTYPE)
def optimistic_adam_v2(
    learning_rate: Any,
    alpha: Any = 1.0,
    beta: Any = 1.0,
    b1: Any = 0.9,
    b2: Any = 0.999,
    eps: Any = 1e-8,
    eps_root: Any = 0.0,
    nesterov: bool = True,
) -> Recipe:
    made = under_root(like_adam(OptimisticAdam, learning_rate, b1, b2, eps), eps_root)
    return made.plus(nesterov and DozatNesterov, alpha=alpha, beta=beta)


@optax.optimizer("optimistic_adam", refused=_DTYPE)
def optimistic_adam(
    learning_rate: Any,
    optimism: Any = None,
    b1: Any = 0.9,
    b2: Any = 0.999,
    eps: Any = 1e-8,
    eps_root: Any = 0.0,
    nesterov: bool = True,
) -> Recipe:
    made = optimistic_adam_v2(learning_rate, 1.0, 1.0, b1, b2, eps, eps_root, nesterov)
    return made if optimism is None else made.plus(quirks.UnscaledOptimism, beta=optimism)

"""optax's SGD, optimistic gradient descent and sign rules."""

from typing import Any

from optlab.dialects.library import Recipe, recipe, warn_ignored
from optlab.dialects.optax import optax
from optlab.dialects.quirks.sign import LateLimits, LateMove, is_within
from optlab.rules.sgd import SGD, Momentum, OptimisticGradientDescent
from optlab.rules.sign import Lion, Rprop, SignSGD, Signum


@optax.optimizer("sgd", refused={"accumulator_dtype": None})
def sgd(learning_rate: Any, momentum: Any = None, nesterov: bool = False) -> Recipe:
    if momentum:
        return recipe(Momentum, lr=learning_rate, momentum=momentum, nesterov=nesterov)
    if nesterov:
        warn_ignored("optax", "nesterov", "without momentum")
    return recipe(SGD, lr=learning_rate)


@optax.optimizer("optimistic_gradient_descent")
def optimistic_gradient_descent(learning_rate: Any, alpha: Any = 1.0, beta: Any = 1.0) -> Recipe:
    return recipe(OptimisticGradientDescent, lr=learning_rate, alpha=alpha, beta=beta)


@optax.optimizer("sign_sgd")
def sign_sgd(learning_rate: Any) -> Recipe:
    return recipe(SignSGD, lr=learning_rate)


@optax.optimizer("signum", refused={"accumulator_dtype": None})
def signum(learning_rate: Any, beta: Any = 0.9) -> Recipe:
    return recipe(Signum, lr=learning_rate, momentum=beta)


@optax.optimizer("lion", refused={"mu_dtype": None, "mask": None})
def lion(learning_rate: Any, b1: Any = 0.9, b2: Any = 0.99, weight_decay: Any = 1e-3) -> Recipe:
    return recipe(Lion, lr=learning_rate, beta1=b1, beta2=b2, weight_decay=weight_decay or None)


@optax.optimizer("rprop")
def rprop(
    learning_rate: Any,
    eta_minus: Any = 0.5,
    eta_plus: Any = 1.2,
    min_step_size: Any = 1e-6,
    max_step_size: Any = 50.0,
) -> Recipe:
    limits = (min_step_size, max_step_size)
    starts_inside = all(map(is_within, limits)) and is_within(learning_rate, *limits)
    made = recipe(Rprop, LateMove, not starts_inside and LateLimits, lr=learning_rate)
    made = made.plus(eta_minus=eta_minus, eta_plus=eta_plus)
    return made.plus(min_step=min_step_size, max_step=max_step_size)

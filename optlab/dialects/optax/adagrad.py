"""optax's AdaGrad, RMSprop, Adadelta and MADGRAD."""

from typing import Any

from optlab.dialects.library import Recipe, recipe, warn_ignored
from optlab.dialects.optax import optax
from optlab.dialects.quirks import adagrad as quirks
from optlab.dialects.quirks.sgd import ReversedStep
from optlab.rules.adagrad import Adadelta, AdaGrad, RMSprop
from optlab.rules.dual_averaging import MADGRAD


@optax.optimizer("adagrad")
def adagrad(learning_rate: Any, initial_accumulator_value: Any = 0.1, eps: Any = 1e-7) -> Recipe:
    made = recipe(AdaGrad, quirks.EpsInSum, lr=learning_rate, eps=eps)
    return made.plus(initial_accumulator_value=initial_accumulator_value)


@optax.optimizer("rmsprop")
def rmsprop(
    learning_rate: Any,
    decay: Any = 0.9,
    eps: Any = 1e-8,
    initial_scale: Any = 0.0,
    eps_in_sqrt: bool = True,
    centered: bool = False,
    momentum: Any = None,
    nesterov: bool = False,
    bias_correction: bool = False,
) -> Recipe:
    if nesterov and not momentum:
        warn_ignored("optax", "nesterov", "without momentum")
    made = recipe(RMSprop, lr=learning_rate, alpha=decay, eps=eps, centered=centered)
    made = made.plus(eps_in_sqrt and quirks.EpsInAverage, momentum=momentum or None)
    made = made.plus(bias_correction and quirks.CorrectedAverages)
    if initial_scale:
        made = made.plus(quirks.PrimedAverage, initial_scale=initial_scale)
    return made.plus(nesterov and quirks.NesterovRoll, quirks.RateInsideRoll) if momentum else made


@optax.optimizer("adadelta", refused={"weight_decay_mask": None})
def adadelta(
    learning_rate: Any = None, rho: Any = 0.9, eps: Any = 1e-6, weight_decay: Any = 0.0
) -> Recipe:
    made = recipe(Adadelta, lr=learning_rate, rho=rho, eps=eps, weight_decay=weight_decay or None)
    # optax's minus sign is part of its rate, so with no rate it climbs.
    return made.plus(ReversedStep, lr=1.0, maximize=True) if learning_rate is None else made


@optax.optimizer("madgrad")
def madgrad(
    learning_rate: Any, momentum: Any = 0.9, weight_decay: Any = 0.0, eps: Any = 1e-6
) -> Recipe:
    made = recipe(MADGRAD, lr=learning_rate, momentum=momentum, eps=eps, follow="paper")
    return made.plus(eps and quirks.EpsInRate, weight_decay=weight_decay or None)

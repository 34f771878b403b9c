"""timm's Adagrad, Adadelta, two RMSprops and MADGRAD."""

from typing import Any

from optlab.dialects.library import Recipe, warn_ignored
from optlab.dialects.optax import adagrad as optax
from optlab.dialects.quirks import adagrad as quirks
from optlab.dialects.timm import CAUTIOUS, CORRECTED, DECOUPLED, decay_mode, timm
from optlab.dialects.torch.adagrad import adadelta, adagrad, rmsprop

timm.optimizer(adagrad={"eps": 1e-8})(adagrad)
timm.optimizer("adadelta")(adadelta)
timm.optimizer(rmsprop={"alpha": 0.9})(rmsprop)


@timm.optimizer(
    "rmsproptf",
    rmsproptfw=DECOUPLED,
    rmsproptfc=DECOUPLED | CORRECTED,
    crmsproptf=CAUTIOUS,
)
def rmsproptf(
    lr: Any = 1e-2,
    alpha: Any = 0.9,
    eps: Any = 1e-10,
    weight_decay: Any = 0,
    momentum: Any = 0.0,
    centered: bool = False,
    decoupled_decay: bool = False,
    corrected_weight_decay: bool = False,
    lr_in_momentum: bool = True,
    caution: bool = False,
) -> Recipe:
    if caution and not momentum:
        warn_ignored("timm", "caution", "without momentum")
        caution = False
    made = rmsprop(lr, alpha, eps, weight_decay, momentum, centered)
    made = made.plus(quirks.EpsInAverage, quirks.PrimedAverage)
    made = made.plus(momentum and lr_in_momentum and quirks.RateInsideRoll)
    mode = decay_mode(corrected_weight_decay, decoupled_decay)
    return made.plus(cautious=caution, decay_mode=mode)


@timm.optimizer("madgrad", madgradw=DECOUPLED)
def madgrad(
    lr: Any = 1e-2,
    momentum: Any = 0.9,
    weight_decay: Any = 0,
    eps: Any = 1e-6,
    decoupled_decay: bool = False,
) -> Recipe:
    made = optax.madgrad(lr, momentum, weight_decay, eps)
    mode = "before" if decoupled_decay else "coupled"
    return made.plus(not momentum and quirks.InferredStart, decay_mode=mode)

"""timm's SGD, SGDW and Lion."""

from typing import Any

from optlab.dialects.library import Recipe, recipe, unpack, warn_ignored
from optlab.dialects.timm import CAUTIOUS, CORRECTED, NESTEROV, decay_mode, timm
from optlab.dialects.torch.sgd import sgd
from optlab.rules.sign import Lion

timm.optimizer("momentum", sgd=NESTEROV, nesterov=NESTEROV)(sgd)


@timm.optimizer(
    sgdw=NESTEROV,
    nesterovw=NESTEROV,
    sgdc=NESTEROV | CORRECTED,
    csgdw=NESTEROV | CAUTIOUS,
    csgdc=NESTEROV | CAUTIOUS | CORRECTED,
)
def sgdw(
    lr: Any = 1e-3,
    momentum: Any = 0.0,
    dampening: Any = 0.0,
    weight_decay: Any = 0.0,
    nesterov: bool = False,
    caution: bool = False,
    corrected_weight_decay: bool = False,
    maximize: bool = False,
) -> Recipe:
    made = sgd(lr, momentum, dampening, weight_decay, nesterov, maximize)
    if caution and not momentum:
        warn_ignored("timm", "caution", "without momentum")
        caution = False
    return made.plus(cautious=caution, decay_mode=decay_mode(corrected_weight_decay))


@timm.optimizer("lion", lionc=CORRECTED, clion=CAUTIOUS, clionc=CAUTIOUS | CORRECTED)
def lion(
    lr: Any = 1e-4,
    betas: Any = (0.9, 0.99),
    weight_decay: Any = 0.0,
    caution: bool = False,
    corrected_weight_decay: bool = False,
    maximize: bool = False,
) -> Recipe:
    beta1, beta2 = unpack("betas", betas, 2)
    made = recipe(Lion, lr=lr, beta1=beta1, beta2=beta2, weight_decay=weight_decay or None)
    mode = decay_mode(corrected_weight_decay)
    return made.plus(cautious=caution, maximize=maximize, decay_mode=mode)

"""torch's Adafactor."""

from typing import Any

from optlab.dialects.library import Recipe, number, recipe, unpack
from optlab.dialects.quirks.factored import FlooredRoot
from optlab.dialects.torch import torch
from optlab.rules.adafactor import Adafactor


@torch.optimizer("adafactor")
def adafactor(
    lr: Any = 1e-2,
    beta2_decay: Any = -0.8,
    eps: Any = (None, 1e-3),
    d: Any = 1.0,
    weight_decay: Any = 0.0,
    maximize: Any = False,
) -> Recipe:
    eps1, eps2 = unpack("eps", eps, 2)
    return recipe(
        Adafactor,
        FlooredRoot,
        lr=lr,
        decay_rate=-number("beta2_decay", beta2_decay, at_most=0),
        eps1=0.0,
        eps_floor=eps1,
        eps2=eps2,
        clip_threshold=number("d", d, at_least=1),
        weight_decay=weight_decay or None,
        maximize=maximize,
    )

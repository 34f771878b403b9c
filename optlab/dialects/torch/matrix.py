"""torch.optim.Muon. It refuses arrays that are not 2-d; here they are treated as by our rule."""

from typing import Any

from optlab.dialects.library import Recipe, choice, recipe, unpack
from optlab.dialects.torch import torch
from optlab.rules.muon import Muon


@torch.optimizer("muon")
def muon(
    lr: Any = 1e-3,
    weight_decay: Any = 0.1,
    momentum: Any = 0.95,
    nesterov: bool = True,
    ns_coefficients: Any = (3.4445, -4.775, 2.0315),
    eps: Any = 1e-7,
    ns_steps: int = 5,
    adjust_lr_fn: str | None = None,
) -> Recipe:
    choice("adjust_lr_fn", adjust_lr_fn, None, "original", "match_rms_adamw")
    a, b, c = unpack("ns_coefficients", ns_coefficients, 3)
    return recipe(
        Muon,
        lr=lr,
        momentum=momentum,
        nesterov=nesterov,
        ns_steps=ns_steps,
        ns_a=a,
        ns_b=b,
        ns_c=c,
        ns_dtype="bfloat16",
        target_rms=0.2 if adjust_lr_fn == "match_rms_adamw" else None,
        eps=eps,
        weight_decay=weight_decay or None,
    )

"""timm's AdaHessian. Its random signs are optlab's, so it matches where the Hessian is diagonal."""

from typing import Any

from optlab.dialects.library import Recipe, moments, recipe
from optlab.dialects.quirks.curvature import KernelAverage
from optlab.dialects.timm import timm
from optlab.rules.hutchinson import AdaHessian


@timm.optimizer("adahessian")
def adahessian(
    lr: Any = 0.1,
    betas: Any = (0.9, 0.999),
    eps: Any = 1e-8,
    weight_decay: Any = 0.0,
    hessian_power: Any = 1.0,
    update_each: int = 1,
    n_samples: int = 1,
    avg_conv_kernel: bool = False,
) -> Recipe:
    return recipe(
        AdaHessian,
        avg_conv_kernel and KernelAverage,
        hessian_power=hessian_power,
        update_interval=update_each,
        samples=n_samples,
        **moments(lr, betas, eps, weight_decay),
    )

"""optlab's rules as `torch.optim.Optimizer`s, and the calls of `timm.optim`."""

# ruff: noqa: E402
from typing import Any

from optlab.errors import require

require("torch", "torch")

from optlab.torch.classes import optimizer_class
from optlab.torch.convert.from_torch import from_torch
from optlab.torch.convert.to_torch import to_torch
from optlab.torch.factory import create
from optlab.torch.optimizer import Optimizer
from optlab.torch.timm.classes import CLASSES as _CLASSES
from optlab.torch.timm.classes import Lookahead
from optlab.torch.timm.factory import (
    OptimInfo,
    create_optimizer,
    create_optimizer_v2,
    get_optimizer_class,
    get_optimizer_info,
    list_optimizers,
    optimizer_kwargs,
)
from optlab.torch.timm.param_groups import param_groups_layer_decay, param_groups_weight_decay
from optlab.torch.timm.plateau import PlateauLRScheduler

__all__ = [
    "Lookahead",
    "OptimInfo",
    "Optimizer",
    "PlateauLRScheduler",
    "create",
    "create_optimizer",
    "create_optimizer_v2",
    "from_torch",
    "get_optimizer_class",
    "get_optimizer_info",
    "list_optimizers",
    "optimizer_class",
    "optimizer_kwargs",
    "param_groups_layer_decay",
    "param_groups_weight_decay",
    "to_torch",
]


def __getattr__(name: str) -> Any:
    """timm's classes, such as AdamW and Lamb."""
    if name not in _CLASSES:
        raise AttributeError(f"module 'optlab.torch' has no attribute {name!r}")
    return _CLASSES[name]


def __dir__() -> list[str]:
    return [*__all__, *_CLASSES]

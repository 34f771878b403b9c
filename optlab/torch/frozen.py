"""Frozen parameters keep no gradient, which would pile up and count towards a clipped norm.

`requires_grad_(False)` would do that too, but DDP cannot follow it, and it would outlast the
optimizer, and stop any other from training them.
"""

import functools
import weakref
from collections.abc import Iterable
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

_TRAINED: weakref.WeakKeyDictionary[Any, set[int]] = weakref.WeakKeyDictionary()
"""The ids of the parameters that each live optimizer trains."""


def freeze(params: Iterable[torch.Tensor], owner: torch.optim.Optimizer) -> None:
    """For as long as `owner` lives, drop the gradient of each that no optimizer trains."""
    for p in params:
        if p.requires_grad:
            _hear_of_all_optimizers()
            weakref.finalize(owner, p.register_post_accumulate_grad_hook(_drop).remove)
            _drop(p)


def note(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    """Record what an optimizer trains."""
    _TRAINED[optimizer] = {id(p) for group in optimizer.param_groups for p in group["params"]}


@functools.cache
def _hear_of_all_optimizers() -> None:
    register_optimizer_step_pre_hook(torch.compiler.disable(note))


@torch.utils.hooks.unserializable_hook
def _drop(p: torch.Tensor) -> None:
    if not any(id(p) in trained for trained in _TRAINED.values()):
        p.grad = None

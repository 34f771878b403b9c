"""Frozen parameters keep no gradient, which would pile up and count towards a clipped norm.

`requires_grad_(False)` would do that too, but DDP cannot follow it, and it would outlast the
optimizer, and stop any other from training them.
"""

import functools
import gc
import weakref
from collections.abc import Iterable
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

_TRAINED: weakref.WeakKeyDictionary[Any, set[int]] = weakref.WeakKeyDictionary()
"""The ids of the parameters that each optimizer in use trains."""


def freeze(params: Iterable[torch.Tensor], owner: torch.optim.Optimizer) -> None:
    """For as long as `owner` lives, drop the gradient of each that no optimizer trains."""
    if not (params := [p for p in params if p.requires_grad]):
        return
    _hear_of_each_step()
    _TRAINED.clear()  # An optimizer of an earlier stage counts again only if it steps again.
    _find_new_optimizers.cache_clear()
    for p in params:
        weakref.finalize(owner, p.register_post_accumulate_grad_hook(_drop).remove)


def note(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    """Record what an optimizer trains."""
    _TRAINED[optimizer] = {id(p) for group in optimizer.param_groups for p in group["params"]}


@functools.cache
def _hear_of_each_step() -> None:
    register_optimizer_step_pre_hook(torch.compiler.disable(note))


@functools.cache
def _find_new_optimizers() -> None:
    """Those that are about to take their first step. torch keeps no list of them."""
    for x in gc.get_objects():
        is_optimizer = issubclass(type(x), torch.optim.Optimizer) and "state" in vars(x)
        if is_optimizer and not any(map(_has_stepped, x.state.values())):
            note(x)


def _has_stepped(slots: Any) -> bool:
    return isinstance(slots, dict) and bool(slots.get("step", slots))


@torch.utils.hooks.unserializable_hook
def _drop(p: torch.Tensor) -> None:
    _find_new_optimizers()
    if not any(id(p) in trained for trained in _TRAINED.values()):
        p.grad = None

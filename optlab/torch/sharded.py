"""Parameters that are split among processes, as FSDP2's `DTensor`s are.

A step that works entry by entry, or through sums over a whole parameter, runs on the pieces. For
any other, each process gathers the parameter, takes the same step, and keeps its own piece. Slots
with the parameter's shape are split as it is, and every process holds all of the others.
"""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.nn.parallel import DistributedDataParallel
from torch.utils._python_dispatch import TorchDispatchMode

from optlab.core.layers.stack import leaf
from optlab.core.plan import Plan
from optlab.core.rule import Slots
from optlab.errors import log

_COPIES = ("alias", "clone", "detach", "_to_copy", "zeros_like", "ones_like", "full_like")


def is_split(x: Any) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(x, module.DTensor)


def whole(x: Any) -> Any:
    """x as an ordinary value. Every process must make the same call."""
    return x.detach().full_tensor() if is_split(x) else x


def gathered(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: whole(x) for key, x in values.items()}


def laid_out(x: Any, model: Any) -> Any:
    """x, split as `model` is if that is split and has x's shape, and otherwise whole."""
    if not (is_split(model) and torch.is_tensor(x) and x.shape == model.shape):
        return whole(x)
    if is_split(x):
        return x.redistribute(model.device_mesh, model.placements)
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(x, model.device_mesh, model.placements, src_data_rank=None)


def mean_loss(loss: Any, params: Mapping[str, torch.Tensor], modules: Iterable[Any]) -> Any:
    """The mean of the processes' losses, which is what their averaged gradients belong to."""
    if loss is None or not params:
        return loss
    p = next(filter(is_split, params.values()), next(iter(params.values())))
    wrappers = [m for m in modules if isinstance(m, DistributedDataParallel)]
    groups = p.device_mesh.get_all_groups() if is_split(p) else [m.process_group for m in wrappers]
    if not groups:
        return loss
    wide = torch.float64 if p.dtype is torch.float64 else torch.float32
    total = whole(loss) if torch.is_tensor(loss) else torch.tensor(loss, dtype=wide)
    total = total.detach().to(p.device, copy=True)
    for group in groups:
        torch.distributed.all_reduce(total, group=group)
        total /= torch.distributed.get_world_size(group)
    return total


class Roots:
    """FSDP2 keeps its root module's weights gathered after a forward pass, and would not see a
    change to their pieces. This makes it gather them afresh as evaluation starts and ends.
    """

    def __init__(self) -> None:
        self._sharded: dict[int, Any] = {}
        self._hook: Any = None

    def watch(self, groups: list[dict[str, Any]], model: Any) -> None:
        if self._hook is None and any(is_split(p) for group in groups for p in group["params"]):
            self._hook = register_module_forward_pre_hook(self._see)
            for module in model.modules() if model else ():
                self._see(module)
            self._reshard()

    def release(self) -> None:
        if self._hook is not None:
            self._hook.remove()
            self._hook = None
            self._reshard()

    def _see(self, module: Any, *_: Any) -> None:
        if not torch.compiler.is_compiling() and hasattr(type(module), "reshard"):
            self._sharded[id(module)] = module

    def _reshard(self) -> None:
        for module in self._sharded.values():
            module.reshard()


def works_on_pieces(plan: Plan, p: torch.Tensor, slots: Slots) -> bool:
    """Whether a parameter's step needs no entry beside another, found by a trial with no data."""

    def blank(x: Any) -> Any:
        return torch.empty(x.shape, dtype=x.dtype, device="meta") if torch.is_tensor(x) else x

    arguments = blank(p), blank(p), {key: blank(x) for key, x in slots.items()}
    if any(torch.is_tensor(x) and x.ndim and x.shape != p.shape for x in slots.values()):
        return False
    try:
        with _Trial() as trial:
            leaf(plan, *arguments)
    except (RuntimeError, NotImplementedError) as error:
        log("torch", "The rule reads values, so a split parameter is gathered for it: %r", error)
        return False
    return trial.is_entrywise


class _Trial(TorchDispatchMode):
    is_entrywise = True

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **kwargs or {})
        is_number = torch.is_tensor(result) and result.ndim == 0
        is_copy = op.overloadpacket.__name__ in _COPIES
        self.is_entrywise &= is_number or is_copy or torch.Tag.pointwise in op.tags
        return result

"""Modules like a reader's, which share nothing with it or with each other."""

import copy
from collections.abc import Callable

import torch

from optlab.problems.own.randomness import Randomness


class Maker:
    """Copies a module as it is now, or calls a function that makes one."""

    def __init__(self, source: torch.nn.Module | Callable[[], torch.nn.Module]) -> None:
        self._source = _copied(source) if isinstance(source, torch.nn.Module) else source
        with Randomness(0, (), {}).in_use():
            first, second = self._obtain(), self._obtain()
        if not isinstance(first, torch.nn.Module):
            raise TypeError(f"The function must return a torch module, not {type(first).__name__}.")
        tensors = [*first.parameters(), *first.buffers()]
        if any(torch.nn.parameter.is_lazy(x) or x.is_meta for x in tensors):
            raise ValueError(
                f"{type(first).__name__} has weights with no values yet. Load them, or for a lazy "
                "layer, call the module once on a batch."
            )
        self.title, self.devices = type(first).__name__, {x.device for x in tensors}
        # A function may build on a layer that it does not make, such as a pretrained one.
        self._shares = not set(tensors).isdisjoint([*second.parameters(), *second.buffers()])

    def __call__(self, seed: int) -> torch.nn.Module:
        with Randomness(seed, self.devices, {}).in_use():
            module = self._obtain()
        return _copied(module) if self._shares else module

    def _obtain(self) -> torch.nn.Module:
        return self._source if isinstance(self._source, torch.nn.Module) else self._source()


def _copied(module: torch.nn.Module) -> torch.nn.Module:
    # deepcopy refuses a tensor that was computed from others, as pruning and weight_norm keep.
    held = (x for layer in module.modules() for x in vars(layer).values() if torch.is_tensor(x))
    computed = {id(x): x.detach().clone() for x in held if not x.is_leaf}
    try:
        twin = copy.deepcopy(module, computed)
    except (TypeError, RuntimeError) as error:
        raise TypeError(
            f"Each run needs its own {type(module).__name__}, and this one cannot be copied "
            f"({error}). In its place, pass a function of no arguments that makes one."
        ) from error
    for old, new in zip(module.parameters(), twin.parameters(), strict=True):
        if not new.is_leaf:  # TorchScript's copies would pass their gradients to the originals.
            new.detach_().requires_grad_()
        for hook in (old._backward_hooks or {}).values():  # One of these may mask a gradient.
            new.register_hook(hook)
    return twin

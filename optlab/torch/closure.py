"""A closure, as the objective that rules ask for."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_pre_hook

from optlab.core.state import Leaves
from optlab.torch import sharded

Closure = Callable[[], Any]
Modules = dict[int, torch.nn.Module]


def dense(g: torch.Tensor | None) -> torch.Tensor | None:
    """A gradient as an ordinary tensor. A sparse one that lists nothing counts as missing."""
    if g is None or g.layout is torch.strided:
        return g
    stored = g.coalesce().values() if g.is_sparse else g.values()
    return g.to_dense() if len(stored) else None


def _is_casting(device: str) -> bool:
    return torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)


def autocast(device: str, enabled: bool = True) -> Any:
    """Suspends or resumes the caller's autocast, if any. It is for the model, not the rule."""
    if not _is_casting(device):
        return contextlib.nullcontext()
    # Its cache would go on serving the weights of a step's first evaluation.
    return torch.autocast(device, torch.get_autocast_dtype(device), enabled, cache_enabled=False)


class Generators:
    """The present state of the CPU's random generator, and of those of some devices."""

    def __init__(self, devices: set[torch.device]) -> None:
        self.devices = {device for device in devices if device.type not in ("cpu", "meta")}
        self._cpu = torch.get_rng_state()
        self._states = {d: torch.get_device_module(d).get_rng_state(d) for d in self.devices}

    def restore(self) -> None:
        torch.set_rng_state(self._cpu)
        for device, state in self._states.items():
            torch.get_device_module(device).set_rng_state(state, device)


class Evaluation:
    """A step's first call of the closure, for a rule that reads the loss or calls it again.

    It finds whether the gradients are those of this call alone. Unless `modules` are known from
    an earlier step, it finds those that the closure runs, and whether they run under autocast.
    """

    def __init__(self, closure: Closure, params: list[torch.Tensor], modules: Modules) -> None:
        self.closure, self.is_cast = closure, False
        self.generators = Generators({p.device for p in params})
        self.modules = dict(modules)
        self._device_types = {p.device.type for p in params}
        self._unseen = {id(p) for p in params}
        self._were_nonzero: list[torch.Tensor] = []
        with contextlib.ExitStack() as hooks, torch.enable_grad():
            for p in params:
                if p.grad is not None and p.requires_grad and not p.is_meta:
                    hooks.enter_context(p.register_hook(functools.partial(self._before_adding, p)))
            if not modules:
                hooks.enter_context(register_module_forward_pre_hook(self._before_running))
            self.loss = closure()

    @property
    def is_partial(self) -> bool:
        """Whether a gradient was added to an earlier one. To ask sooner would stall `backward`."""
        return any(self._were_nonzero)

    def _before_adding(self, p: torch.Tensor, _: torch.Tensor) -> None:
        if id(p) in self._unseen:
            self._unseen.remove(id(p))
            if (held := dense(p.grad)) is not None:
                self._were_nonzero.append(held.any())

    def _before_running(self, module: torch.nn.Module, _: Any) -> None:
        self.modules[id(module)] = module
        if not torch.compiler.is_compiling():
            self.is_cast |= any(map(_is_casting, self._device_types))


class Objective:
    """The closure as a function of the weights.

    Each call puts back the weights, the gradients, the generators and the modules' buffers, so
    that batch normalization counts the batch once.
    """

    def __init__(
        self,
        first: Evaluation,
        params: Leaves,
        others: list[torch.Tensor],
        mean: Callable[[Any], Any],
    ) -> None:
        self._first, self._params, self._others, self._mean = first, params, others, mean
        self._casting = autocast(next(iter(params.values())).device.type)
        self.start = {name: sharded.whole(p).detach().clone() for name, p in params.items()}

    def __call__(self, at: Leaves) -> tuple[Any, Leaves]:
        held = [(p, p.grad) for p in (*self._params.values(), *self._others)]
        after = Generators(self._first.generators.devices)
        try:
            for p, _ in held:
                p.grad = None
            self._move_to(at)
            # With the same dropout masks each time, the losses are values of one function.
            self._first.generators.restore()
            with _keeping_buffers(self._first.modules.values()), torch.enable_grad(), self._casting:
                loss = self._first.closure()
            found = {name: sharded.whole(dense(p.grad)) for name, p in self._params.items()}
            if all(g is None for g in found.values()):
                raise ValueError("The closure left no gradients. Call loss.backward() inside it.")
            grads = {n: torch.zeros_like(at[n]) if g is None else g for n, g in found.items()}
            return self._mean(loss.detach() if torch.is_tensor(loss) else loss), grads
        finally:
            after.restore()
            self._move_to(self.start)
            for p, g in held:
                p.grad = g

    def _move_to(self, point: Leaves) -> None:
        for name, p in self._params.items():
            p.copy_(sharded.laid_out(point[name], p))


@contextlib.contextmanager
def _keeping_buffers(roots: Any) -> Iterator[None]:
    modules = {id(module): module for root in roots for module in root.modules()}.values()
    kept = [(m, name, x, x.clone()) for m in modules for name, x in m.named_buffers(recurse=False)]
    try:
        yield
    finally:
        for module, name, x, values in kept:
            if x.layout is torch.strided and 0 not in x.stride():  # Else it cannot be written.
                x.data.copy_(values)
            if getattr(module, name) is not x:
                setattr(module, name, x)

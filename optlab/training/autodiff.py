"""A forward function's outputs and its gradient, by torch's or JAX's own autodiff."""

import contextlib
import sys
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from optlab.arrays import tree
from optlab.arrays.backend import Array, backend_of
from optlab.arrays.tree import Tree
from optlab.core import precision
from optlab.core.state import Leaves

Outputs = tuple[Array, Any, Tree]
"""The loss, anything else that the caller wants back, and the state updates."""


def with_copies(fn: Callable[[Tree], Any], names: Collection[str]) -> Callable[[Tree], Any]:
    """`fn`, given its own copies of the named tensors. torch's batch norm writes into them."""

    def call(params: Tree) -> Any:
        def own(name: str, w: Array) -> Array:
            return w.clone() if name in names and backend_of(w) == "torch" else w

        return fn(tree.map_named(own, params))

    return call


def differentiate(
    fn: Callable[[Tree], Any], params: Tree, arrays: Leaves, trained: Collection[str]
) -> tuple[Outputs, Leaves]:
    """What `fn(params)` returns, and the loss's gradient at the trained leaves alone."""

    def forward(values: Leaves) -> Outputs:
        return _outputs(fn(tree.rebuild(params, values)))

    backend = backend_of(arrays[next(iter(trained or arrays))])
    if backend not in ("torch", "jax"):
        raise TypeError(
            f"forward_and_backward needs torch or JAX arrays, and these are from {backend}, which "
            "has no autodiff. Work out the gradients and call learner.update."
        )
    return (_in_torch if backend == "torch" else _in_jax)(forward, arrays, trained)


def curvature(fn: Callable[[Tree], Any], params: Tree, arrays: Leaves, vectors: Leaves) -> Leaves:
    """The loss's Hessian in the leaves that `vectors` names, times those vectors."""
    at = {name: arrays[name] for name in vectors}
    if backend_of(next(iter(at.values()))) == "jax":

        def gradient(values: Leaves) -> Leaves:
            return differentiate(fn, params, arrays | values, values)[1]

        return sys.modules["jax"].jvp(gradient, (at,), (vectors,))[1]
    still = {name: w.detach() for name, w in arrays.items()}

    def loss(*values: Array) -> Array:
        return _outputs(fn(tree.rebuild(params, still | dict(zip(at, values, strict=True)))))[0]

    vhp = sys.modules["torch"].autograd.functional.vhp
    return dict(zip(at, vhp(loss, tuple(at.values()), tuple(vectors.values()))[1], strict=True))


def _outputs(result: Any) -> Outputs:
    outputs = result if isinstance(result, tuple) else (result, None, None)
    if len(outputs) != 3:
        raise TypeError(
            f"fn returned {len(outputs)} values. Return (loss, aux, state_updates), with None for "
            "those you lack, or the loss alone."
        )
    if backend_of(outputs[0]) == "python" or np.shape(outputs[0]) != ():
        raise ValueError(
            f"The loss must be an array of one number, with shape (), not {outputs[0]!r:.60}. "
            "Return its sum or its mean."
        )
    return outputs


def _in_jax(
    forward: Callable[[Leaves], Outputs], arrays: Leaves, trained: Collection[str]
) -> tuple[Outputs, Leaves]:
    def loss(values: Leaves) -> tuple[Array, Any]:
        value, *rest = forward(values)
        return value, rest

    both = sys.modules["jax"].value_and_grad(loss, has_aux=True)
    (value, (aux, updates)), grads = both({name: arrays[name] for name in trained})
    # JAX's gradient of a complex parameter is the conjugate of the direction of ascent.
    return (value, aux, updates), {name: g.conj() for name, g in grads.items()}


def _in_torch(
    forward: Callable[[Leaves], Outputs], arrays: Leaves, trained: Collection[str]
) -> tuple[Outputs, Leaves]:
    torch = sys.modules["torch"]
    # Fresh leaves, so that the caller's tensors gain no .grad and frozen ones cost no graph.
    values = {name: precision.detached(w) for name, w in arrays.items()}
    leaves = [values[name].requires_grad_() for name in trained]
    with torch.enable_grad(), _refusing_ddp(torch):
        loss, aux, updates = forward(values)
        if loss.requires_grad and leaves:
            # As in JAX, a parameter that the loss does not use has a gradient of zero.
            grads = torch.autograd.grad(loss, leaves, materialize_grads=True)
        else:
            grads = [torch.zeros_like(w) for w in leaves]
    aux = tree.map_named(lambda _, x: precision.detached(x), aux)
    return (loss.detach(), aux, updates), dict(zip(trained, grads, strict=True))


def _refusing_ddp(torch: Any) -> contextlib.AbstractContextManager[Any]:
    """DDP averages gradients in hooks that only `backward` runs, so the ranks would drift apart."""

    def refuse(module: Any, _: Any) -> None:
        if isinstance(module, torch.nn.parallel.DistributedDataParallel):
            raise TypeError(
                "forward_and_backward would not average DistributedDataParallel's gradients over "
                "the ranks. Call backward(), and pass each parameter's .grad to learner.update."
            )

    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return contextlib.nullcontext()
    return torch.nn.modules.module.register_module_forward_pre_hook(refuse)

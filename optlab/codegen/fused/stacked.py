"""Work out a small value for all the leaves of a batch at once, in numpy or in torch.

An array's first axis runs over the leaves, or has length 1 if they share the value.
"""

import operator
from typing import Any

from optlab.arrays.backend import Array, backend_of, call
from optlab.arrays.conversion import cast, like
from optlab.arrays.linalg import ones
from optlab.codegen.fused.graph import REDUCTIONS, Node

_SPELT_APART = {"invert": operator.invert, "bitwise_xor": operator.xor}


def evaluate(node: Node, args: list[Any], model: Array) -> Array:
    """The value of a node that reads no whole array. `model` gives the backend and the device."""
    if node.op in REDUCTIONS:
        axes = range(args[0].ndim - 1) if node.detail is None else node.detail
        result = call(node.op, args[0], axis=tuple(a + 1 for a in axes)) if axes else args[0]
    elif node.op == "fill":
        result = like(args[0], model) * ones(node.shape, model)
    elif node.op in ("cast", "reshape"):
        result = args[0]
    else:
        result = elementwise(node.op, *(_aligned(len(node.shape), x) for x in args))
    if backend_of(result) == "python":
        result = like(result, model)
    return cast(result, node.dtype).reshape(-1, *node.shape)


def elementwise(op: str, *args: Any) -> Array:
    return _SPELT_APART[op](*args) if op in _SPELT_APART else call(op, *args)


def _aligned(ndim: int, x: Any) -> Any:
    if getattr(x, "ndim", 0) in (0, ndim + 1):
        return x
    return x.reshape(len(x), *[1] * (ndim + 1 - x.ndim), *x.shape[1:])

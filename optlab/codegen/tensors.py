"""Arrays that record whole-array operations, for a page to run on a network's matrices.

One operation is one node, however large its arrays. A node that belongs to a `leaf` stands for
every parameter of that shape, so that one trace of an optimizer serves a network of any depth.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from optlab.arrays.backend import Proxy, call
from optlab.codegen.operators import JAVASCRIPT
from optlab.codegen.trace import (
    ARRAY_LOGIC,
    Loop,
    NoAttribute,
    Node,
    Untranslatable,
    clip,
    is_truth,
)

Shape = tuple[int, ...]

ELEMENTWISE = JAVASCRIPT | {"uniform": "runtime.uniform({0}, {1}, {2}, {3})"}
"""The operations that act on each entry, as JavaScript."""

_loops = itertools.count()
_broadcast = functools.cache(np.broadcast_shapes)


@dataclasses.dataclass(eq=False, slots=True)
class ArrayNode(Node):
    """One operation on arrays. With no `leaf`, it has one value for the whole tree."""

    shape: Shape = ()
    leaf: int | None = None


class Tensor(Proxy):
    """A float64 array of a known shape, whose entries are known only in the page."""

    rank = 3
    dtype = np.dtype(np.float64)
    stands_for_many = True

    def __init__(self, node: ArrayNode) -> None:
        self.node, self.shape = node, node.shape
        self.ndim, self.size = len(node.shape), math.prod(node.shape)

    @classmethod
    def of(cls, x: Any) -> "Tensor":
        """A tensor itself, or a constant for a number or a numpy array."""
        if isinstance(x, Tensor):
            return x
        if type(x) in (float, int, bool):
            return cls(ArrayNode("constant", (), ((), (x,))))
        array = np.asarray(x, float)
        detail = array.shape, tuple(array.ravel().tolist())
        return cls(ArrayNode("constant", (), detail, shape=array.shape))

    @classmethod
    def apply(cls, name: str, *args: Any, **options: Any) -> Any:
        if name in _OPERATIONS:
            return _OPERATIONS[name](*args, **options)
        if name not in ELEMENTWISE or options:
            raise Untranslatable(f"it calls {name}")
        if name == "multiply" and type(args[0]) is float and args[0] == 1:
            return args[1].copy()  # Derivatives are full of these.
        if name == "power" and type(args[1]) in (int, float) and args[1] == 2:
            name, args = "square", args[:1]
        arrays = [cls.of(arg) for arg in args]
        shape = _broadcast(*(x.shape for x in arrays))
        if shape and name in ARRAY_LOGIC and all(is_truth(x.node) for x in arrays):
            name = ARRAY_LOGIC[name]
        return _result(name, arrays, shape)

    def __getitem__(self, index: Any) -> "Tensor":
        if any(isinstance(x, Proxy) for x in (index if isinstance(index, tuple) else [index])):
            raise Untranslatable("it picks entries by a value; use optlab.ops.where instead")
        places = np.arange(self.size).reshape(self.shape)
        picked = np.asarray(places[index])
        if picked.size > 1 and not np.may_share_memory(picked, places):
            raise Untranslatable("it picks entries by a list or a mask")
        strides = tuple(step // picked.itemsize for step in picked.strides)
        return _result("view", [self], picked.shape, (int(picked.flat[0]), picked.shape, strides))

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[i] for i in range(len(self)))

    def __getattr__(self, name: str) -> Any:
        if name in ("sum", "mean", "max", "min", "clip", "dot"):
            return functools.partial(call, name, self)
        raise NoAttribute(f"it uses the array attribute .{name}")

    @property
    def T(self) -> "Tensor":
        return _transpose(self)

    @property
    def real(self) -> "Tensor":
        return self

    def reshape(self, *shape: Any) -> "Tensor":
        return _reshape(self, shape[0] if len(shape) == 1 else shape)

    def copy(self) -> "Tensor":
        return Tensor(self.node)

    def assigned(self, result: Any) -> Any:
        if not self.ndim:
            return result
        self.node = result.node  # Other names for this array see the change, as in numpy.
        return self

    def __bool__(self) -> NoReturn:
        raise Untranslatable("it branches on a value; use optlab.ops.where instead")

    def __float__(self) -> NoReturn:
        raise Untranslatable("it turns a value into a plain Python number")

    __int__ = __index__ = __float__


def given(source: str, slot: Any = "", shape: Shape = (), leaf: int | None = None) -> Tensor:
    """An array that the page supplies: the entry `slot` of its values called `source`."""
    return Tensor(ArrayNode("input", (), (source, slot, shape), shape=shape, leaf=leaf))


def invoke(name: str, arrays: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """Pass an array for each leaf to the page's function `name`. It gives a loss, and as many."""
    node = ArrayNode("invoke", tuple(x.node for x in arrays), name)
    return _item(node, "loss", ()), [_item(node, "", x.shape, i) for i, x in enumerate(arrays)]


def _item(node: ArrayNode, slot: Any, shape: Shape, leaf: int | None = None) -> Tensor:
    return Tensor(ArrayNode("item", (node,), (slot, shape), shape=shape, leaf=leaf))


def _result(op: str, arrays: Sequence[Tensor], shape: Shape, detail: Any = None) -> Tensor:
    leaves = {x.node.leaf for x in arrays} - {None}
    if len(leaves) > 1:
        raise Untranslatable("it mixes two parameters, other than in a sum over all of them")
    nodes = tuple(x.node for x in arrays)
    return Tensor(ArrayNode(op, nodes, detail, shape=shape, leaf=leaves.pop() if leaves else None))


def _reshape(x: Tensor, shape: Any) -> Tensor:
    shape = np.empty(x.shape, bool).reshape(shape).shape
    return x if shape == x.shape else _result("reshape", [x], shape, shape)


def _transpose(x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    order = normalize_axis_tuple(range(x.ndim)[::-1] if axes is None else axes, x.ndim)
    if order == tuple(range(x.ndim)):
        return x
    if x.node.op == "transpose":  # Matrix rules turn an array, and turn it back.
        return _transpose(Tensor(x.node.args[0]), [x.node.detail[axis] for axis in order])
    return _result("transpose", [x], tuple(x.shape[axis] for axis in order), order)


def _moveaxis(x: Tensor, source: int, destination: int) -> Tensor:
    # With lengths that number the axes, the moved shape is their new order.
    return _transpose(x, np.moveaxis(np.empty(range(x.ndim)), source, destination).shape)


def _reduce(name: str, x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    shape = tuple(1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes)
    return _result("reduce", [x], shape, (name, axes, keepdims)) if axes else x


def _across(*parts: Any, by: str) -> Tensor:
    """The sum or the largest of one number from each of the tree's leaves."""
    return Tensor(ArrayNode("across", tuple(Tensor.of(x).node for x in parts), by))


def _matmul(a: Any, b: Any) -> Tensor:
    a, b = Tensor.of(a), Tensor.of(b)
    if not (1 <= a.ndim <= 2 and 1 <= b.ndim <= 2 and a.shape[-1] == b.shape[0]):
        raise Untranslatable(f"it multiplies matrices of the shapes {a.shape} and {b.shape}")
    return _result("matmul", [a, b], a.shape[:-1] + b.shape[1:])


def _stack(*parts: Any, axis: int = 0) -> Tensor:
    arrays = [Tensor.of(x) for x in parts]
    (shape,) = {x.shape for x in arrays}
    return _moveaxis(_result("stack", arrays, (len(arrays), *shape)), 0, axis)


def _eigh(a: Tensor) -> tuple[Tensor, Tensor]:
    n, _ = a.shape
    both = _result("eigh", [a], (n + 1, n))
    return both[0], both[1:]


def _solve(a: Any, b: Any) -> Tensor:
    return _result("solve", [Tensor.of(a), Tensor.of(b)], np.shape(b))


def _repeat(done: Any, *carry: Any, body: Callable[..., Any], limit: int) -> tuple[Tensor, ...]:
    first, source = [Tensor.of(x).node for x in (done, *carry)], f"loop {next(_loops)}"
    inside = [given(source, i, x.shape, x.leaf) for i, x in enumerate(first)]
    finished, results = body(*(x.copy() for x in inside[1:]))
    later = tuple(Tensor.of(x).node for x in (finished, *results))
    if [(x.shape, x.leaf) for x in later] != [(x.shape, x.leaf) for x in first]:
        raise Untranslatable("what its loop carries changes shape")
    loop = ArrayNode("repeat", tuple(first), Loop(limit, tuple(x.node for x in inside), later))
    return tuple(_item(loop, i, x.shape, x.leaf) for i, x in enumerate(first))[1:]


_OPERATIONS: Mapping[str, Callable[..., Any]] = {
    **{name: functools.partial(_reduce, name) for name in ("sum", "mean", "max", "min")},
    "across": _across,
    "clip": clip,
    "dot": _matmul,
    "eigh": _eigh,
    "full_like": lambda x, value: call("zeros_like", x) + value,
    "matmul": _matmul,
    "moveaxis": _moveaxis,
    "ndim": lambda x: x.ndim,
    "norm": lambda x, **options: call("sqrt", _reduce("sum", x * x, **options)),
    "ones_like": lambda x: _result("fill", [x], x.shape, 1),
    "repeat": _repeat,
    "reshape": _reshape,
    "shape": lambda x: x.shape,
    "solve": _solve,
    "stack": _stack,
    "take": lambda table, index: _result("take", [Tensor.of(table), index], ()),
    "transpose": _transpose,
    "triu": lambda x, k=0: call("where", np.triu(np.ones(x.shape), k), x, 0.0),
    "zeros_like": lambda x: _result("fill", [x], x.shape, 0),
}

"""Traced arrays that are too long to record entry by entry.

A `Vector` is one node whose value in the browser is a flat array, and one operation on it is one
node too. Short arrays, and operations with no whole-array form, fall back on `Traced`'s entries.
"""

import contextlib
import contextvars
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from optlab.arrays.backend import call
from optlab.codegen.trace import (
    ARRAY_LOGIC,
    Node,
    Traced,
    Untranslatable,
    clip,
    entries,
    is_truth,
    reachable,
)

SHORT = 12
"""Arrays of up to this many entries are quicker as separate numbers."""

_MOST_ON_GRID = 1000

Shape = tuple[int, ...]

_quoted: contextvars.ContextVar[list[Any] | None] = contextvars.ContextVar("quoted", default=None)
QUOTE = "\ue000"
"""Stands on both sides of an index into the quoted values, in a traced string."""


@contextlib.contextmanager
def tracing() -> Iterator[list[Any]]:
    """While a figure's function runs on traced values. Gives the values put into its strings."""
    quoted: list[Any] = []
    token = _quoted.set(quoted)
    try:
        yield quoted
    finally:
        _quoted.reset(token)


def is_tracing() -> bool:
    return _quoted.get() is not None


def quote(value: Any, how: str | Sequence[str]) -> str:
    """A marker for text that the browser fills in: a number in a format, or one of some words."""
    quoted = _quoted.get()
    if quoted is None:
        raise Untranslatable("it formats a value outside the figure's function")
    quoted.append((value, how))
    return f"{QUOTE}{len(quoted) - 1}{QUOTE}"


class Vector(Traced):
    """A float64 array of any length, held as entries or as one node."""

    _is_shared = False
    """Whether numpy might hold it in the same memory as another array."""

    def __init__(self, shape: Shape, node: Node | None = None, known: Any = None) -> None:
        self.shape, self.ndim, self.size = shape, len(shape), math.prod(shape)
        self._node, self._known = node, known

    @classmethod
    def of(cls, x: Any) -> "Vector":
        """A number, an array or nested lists, traced or not, as a vector."""
        if isinstance(x, Vector):
            return x
        if isinstance(x, list | tuple) and any(isinstance(e, Traced | list | tuple) for e in x):
            return _stack(*x)
        known = entries(x)
        return cls(known.shape, known=known)

    # Neither form is cached: a node made inside a loop's body is out of scope after it.
    @property
    def entries(self) -> np.ndarray:  # type: ignore[override]
        if self._known is not None:
            return self._known
        items = [Node("item", (self._node,), i) for i in range(self.size)]
        return np.array(items, dtype=object).reshape(self.shape)

    @property
    def node(self) -> Node:
        if self._node is not None:
            return self._node
        core = self._known
        for axis in range(self.ndim):  # A grid from meshgrid, or zeros, need not be spelt out.
            first = core[(slice(None),) * axis + (slice(1),)]
            core = first if self.size > SHORT and (core == first).all() else core
        packed = Vector(core.shape, Node("pack", tuple(core.flat)))
        return packed.rearranged(lambda a: np.broadcast_to(a, self.shape)).node

    def rearranged(self, move: Callable[[np.ndarray], Any]) -> "Vector":
        """The result of a numpy function that only selects and moves entries."""
        if self._known is not None:
            known = np.asarray(move(self._known), dtype=object)
            return Vector(known.shape, known=known)
        base = np.arange(self.size)
        index = np.asarray(move(base.reshape(self.shape)))
        if index.size == self.size and (index.ravel() == base).all():
            return Vector(index.shape, self._node)
        if index.size <= SHORT:
            items = [Node("item", (self._node,), int(i)) for i in index.flat]
            return Vector.of(np.array(items, dtype=object).reshape(index.shape))
        if np.may_share_memory(index, base):
            strides = [step // index.itemsize for step in index.strides]
            layout = [int(index.flat[0]), list(index.shape), strides]
            return Vector(index.shape, Node("view", (self._node,), layout))
        return Vector(index.shape, Node("gather", (self._node,), [index.ravel().tolist()]))

    @classmethod
    def apply(cls, name: str, *args: Any, **options: Any) -> Any:
        if name in _COMPOSITES:
            return _COMPOSITES[name](*args, **options)
        if name in _MOVES:
            rest = (options.pop("shape"),) if "shape" in options else args[1:]
            return cls.of(args[0]).rearranged(lambda a: getattr(np, name)(a, *rest, **options))
        if name in ("sum", "mean", "max", "min"):
            return _reduce(name, *args, **options)
        if not options and (name in ("where", "uniform") or _is_elementwise(name)):
            return _map(name, [cls.of(arg) for arg in args])
        result = Traced.apply(name, *args, **options)
        return tuple(map(cls.of, result)) if isinstance(result, tuple) else cls.of(result)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if any(out is not self for out in options.get("out", ())):
            raise Untranslatable("it changes a numpy array in place; write w = w - step instead")
        if method != "__call__":
            raise Untranslatable(f"it calls {ufunc.__name__}.{method}")
        return super().__array_ufunc__(ufunc, method, *args, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.stack:
            return _stack(*args[0], **dict(zip(["axis"], args[1:], strict=False)), **options)
        if function is np.concatenate:
            return _concatenate(*args, **options)
        return super().__array_function__(function, types, args, options)

    def __getitem__(self, index: Any) -> "Vector":
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        if not isinstance(first, Traced):
            return self._sharing(self.rearranged(lambda a: a[index]))
        if first.ndim:
            raise Untranslatable("it picks entries by a mask or an array; use np.where instead")
        row = self.row(call("where", first < 0, first + len(self), first))
        return self._sharing(row[tuple(rest)])

    def _sharing(self, view: "Vector") -> "Vector":
        if view.ndim:
            self._is_shared = view._is_shared = True
        return view

    def row(self, index: Traced) -> "Vector":
        """The part at `index` along the first axis, which is rounded and moved into range."""
        width = self.size // len(self)
        return Vector(self.shape[1:], Node("row", (self.node, index.entries.item()), [width]))

    def __mul__(self, other: Any) -> Any:
        if not self.ndim and isinstance(other, list | tuple | str):
            raise Untranslatable("a slider sets the length of a list")
        return super().__mul__(other)

    __rmul__ = __mul__

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A single number has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator["Vector"]:
        return (self[i] for i in range(len(self)))

    def __getattr__(self, name: str) -> Any:
        if name in ("cumsum", "ravel", "std", "var"):
            return lambda *args, **options: call(name, self, *args, **options)
        return super().__getattr__(name)

    def __format__(self, spec: str) -> str:
        if self.size != 1:
            raise Untranslatable("it puts a whole array into text")
        says_true = not spec and is_truth(self.entries.item())
        return quote(self, ["False", "True"] if says_true else spec)

    def __repr__(self) -> str:
        return format(self) if is_tracing() else super().__repr__()

    @property
    def T(self) -> "Vector":
        return self._sharing(self.rearranged(np.transpose))

    def reshape(self, *shape: Any) -> "Vector":
        return self._sharing(self.rearranged(lambda a: a.reshape(*shape)))

    def copy(self) -> "Vector":
        return Vector(self.shape, self._node, self._known)

    def assigned(self, result: Any) -> Any:
        if self._is_shared:
            raise Untranslatable("it changes an array in place, and also a slice or view of it")
        if self.ndim:  # Other names for this array see the change, as in numpy.
            vars(self).update(vars(Vector.of(result)))
            return self
        return result


def _left_to_browser(x: Any) -> Vector:
    """Constant numbers, as a vector whose arithmetic is left to the browser."""
    return Vector(np.shape(x), Vector.of(x).node)


def on_grid(function: Callable[[Any, Any], Any], x: np.ndarray, y: np.ndarray) -> Vector:
    """A function of two numbers at every pair of x and y, with a row for each y.

    It is traced on numbers and then spread, since np.sum or a norm would mix a grid's entries.
    """
    inputs = [Node("input", (), ("grid", i)) for i in range(2)]
    result = entries(function(*map(Traced, inputs))).item()
    spread = dict(
        zip(inputs, (_left_to_browser(x)[None, :], _left_to_browser(y)[:, None]), strict=True)
    )

    def read(arg: Any) -> Vector:
        return spread[arg] if arg in spread else Vector.of(Traced(arg))

    for node in reachable([result]):
        if any(arg in spread for arg in node.args):
            spread[node] = call(node.op, *map(read, node.args))
        if len(spread) > _MOST_ON_GRID:
            raise Untranslatable("its formula is longer than its values")
    return call("broadcast_to", read(result), (y.size, x.size))


def _is_elementwise(name: str) -> bool:
    return isinstance(getattr(np, name, None), np.ufunc)


def _map(name: str, args: list[Vector]) -> Vector:
    shape = np.broadcast_shapes(*(arg.shape for arg in args))
    constant = name != "uniform" and not any(map(depends_on_input, args))
    if math.prod(shape) <= SHORT or constant:
        return Vector.of(Traced.apply(name, *args))
    if name in ARRAY_LOGIC and all(map(_holds_truths, args)):
        name = ARRAY_LOGIC[name]
    operands = [
        x.entries.item() if x.size == 1 else call("broadcast_to", x, shape).node for x in args
    ]
    detail = name, math.prod(shape), [arg.size > 1 for arg in args]
    return Vector(shape, Node("map", tuple(operands), detail))


def _holds_truths(x: Vector) -> bool:
    if x._node is None:
        return all(map(is_truth, x._known.flat))
    node = x._node
    while node.op in ("view", "gather", "row"):
        node = node.args[0]
    if node.op == "pack":
        return all(map(is_truth, node.args))
    return node.op == "map" and is_truth(Node(node.detail[0]))


def depends_on_input(x: Vector) -> bool:
    return x._known is None or any(isinstance(entry, Node) for entry in x._known.flat)


def _reduce(name: str, x: Any, axis: Any = None, *, keepdims: bool = False) -> Vector:
    x = Vector.of(x)
    if x.size <= SHORT:
        return Vector.of(Traced.apply(name, x, axis=axis, keepdims=keepdims))
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    length = math.prod(x.shape[each] for each in axes)
    rows = x.rearranged(lambda a: np.moveaxis(a, axes, range(-len(axes), 0)))
    shape = tuple(1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes)
    result = Vector(shape, Node("reduce", (rows.node,), [name.replace("mean", "sum"), length]))
    return result / length if name == "mean" else result


def _cumsum(x: Any, axis: int | None = None) -> Vector:
    rows: Any = x.reshape(-1) if axis is None else np.moveaxis(x, axis, -1)
    sums: Any = Vector(rows.shape, Node("cumsum", (rows.node,), [rows.shape[-1]]))
    return sums if axis is None else call("moveaxis", sums, -1, axis)


def _concatenate(arrays: Sequence[Any], axis: int = 0) -> Vector:
    parts = [Vector.of(x) for x in arrays]
    np.concatenate([np.empty(part.shape, bool) for part in parts], axis)  # Checks the shapes.
    if all(part._known is not None or part.size <= SHORT for part in parts):
        return Vector.of(np.concatenate([part.entries for part in parts], axis))
    parts = [call("moveaxis", part, axis, 0) for part in parts]
    shape = (sum(map(len, parts)), *parts[0].shape[1:])
    return call("moveaxis", Vector(shape, Node("join", tuple(p.node for p in parts))), 0, axis)


def _stack(*arrays: Any, axis: int = 0) -> Vector:
    return _concatenate([call("expand_dims", Vector.of(x), axis) for x in arrays], axis)


def _matmul(a: Any, b: Any) -> Vector:
    a, b = Vector.of(a), Vector.of(b)
    shape = (np.zeros(a.shape) @ np.zeros(b.shape)).shape
    if _holds_truths(a) and _holds_truths(b):
        return _matmul(a * 1.0, b * 1.0) != 0  # numpy's product of booleans is boolean.
    if max(a.size, b.size, math.prod(shape)) <= SHORT or b.ndim > 2:
        return Vector.of(Traced.apply("matmul", a, b))
    return Vector(shape, Node("matmul", (a.node, b.node), [a.shape[-1]]))


def _linspace(start: Any, stop: Any, num: int = 50) -> Vector:
    span = stop - start
    return start + span * np.linspace(0, 1, num).reshape(-1, *[1] * span.ndim)


def _full_like(x: Any, value: Any) -> Vector:
    return Vector.of(np.zeros(x.shape)) + value


def _var(x: Any, axis: Any = None) -> Vector:
    return ((x - x.mean(axis=axis, keepdims=True)) ** 2).mean(axis=axis)


_MOVES = (
    "broadcast_to", "diagonal", "expand_dims", "flip", "moveaxis", "ravel", "reshape",
    "squeeze", "swapaxes", "transpose",
)  # fmt: skip
_COMPOSITES: dict[str, Callable[..., Any]] = {
    "clip": clip,
    "cumsum": _cumsum,
    "dot": lambda a, b: _matmul(a, b) if np.ndim(a) and np.ndim(b) else a * b,
    "full_like": _full_like,
    "linspace": _linspace,
    "matmul": _matmul,
    "ndim": lambda x: x.ndim,
    "norm": lambda x, **options: call("sqrt", _reduce("sum", x * x, **options)),
    "ones_like": lambda x: _full_like(x, 1.0),
    "outer": lambda a, b: Vector.of(a).reshape(-1, 1) * Vector.of(b).reshape(1, -1),
    "shape": lambda x: x.shape,
    "size": lambda x: x.size,
    "stack": _stack,
    "std": lambda x, axis=None: call("sqrt", _var(x, axis)),
    "var": _var,
    "zeros_like": lambda x: _full_like(x, 0.0),
}

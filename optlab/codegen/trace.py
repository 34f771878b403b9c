"""Arrays that record the arithmetic done on them, entry by entry, as a graph."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from optlab.arrays.backend import Proxy, call

_order = itertools.count()
_TRUTHS = ("less", "greater", "equal", "not_equal", "bitwise", "logical", "invert", "is")
AS_LOGIC = {"multiply": "bitwise_and", "minimum": "bitwise_and", "maximum": "bitwise_or"}
ARRAY_LOGIC = AS_LOGIC | {"add": "bitwise_or"}  # As numpy adds arrays of booleans.

# The keywords that a trace follows, and how many arguments where numpy takes more.
_OPTIONS = {
    **{name: {"axis", "keepdims"} for name in ("sum", "mean", "max", "min")},
    "stack": {"axis"}, "reshape": {"shape"}, "transpose": {"axes"}, "triu": {"k"},
    "moveaxis": {"source", "destination"},
}  # fmt: skip
_MOST_ARGUMENTS = {
    "zeros_like": 1, "ones_like": 1, "eigh": 1, "full_like": 2, "take": 2, "dot": 2, "clip": 3,
}  # fmt: skip


class Untranslatable(TypeError):
    """The code needs a value that exists only at run time, or a function with no translation."""


class NoAttribute(Untranslatable, AttributeError):
    """An attribute that arrays have, and a stand-in lacks."""


@contextlib.contextmanager
def translating() -> Iterator[None]:
    """Within it, every way in which code can resist a trace comes out as Untranslatable."""
    try:
        yield
    except Untranslatable:
        raise
    except Exception as error:
        raise Untranslatable(f"tracing it raised {type(error).__name__}: {error}") from error


@dataclasses.dataclass(eq=False, slots=True)
class Node:
    """One operation on scalars. Its `args` are nodes or plain numbers."""

    op: str
    args: tuple[Any, ...] = ()
    detail: Any = None
    order: int = dataclasses.field(default_factory=lambda: next(_order))


@dataclasses.dataclass(frozen=True)
class Loop:
    """The `detail` of a "repeat" node: its body maps `carry` to `results`, (done, *carry)."""

    limit: int
    carry: tuple[Node, ...]
    results: tuple[Any, ...]


def is_truth(x: Any) -> bool:
    """Whether a node or a constant is a boolean, which arithmetic must turn into a number."""
    return x.op.startswith(_TRUTHS) if isinstance(x, Node) else isinstance(x, bool | np.bool_)


def _is_loop(node: Node) -> bool:
    return isinstance(node.detail, Loop)


def reachable(outputs: Iterable[Any]) -> list[Node]:
    """The nodes that the outputs depend on, loop bodies included, in the order they were made."""
    seen: set[Node] = set()
    pending = list(outputs)
    while pending:
        node = pending.pop()
        if isinstance(node, Node) and node not in seen:
            seen.add(node)
            pending += node.args + (node.detail.results if _is_loop(node) else ())
    return sorted(seen, key=lambda node: node.order)


def outermost(outputs: Iterable[Any]) -> list[Node]:
    """The nodes that the outputs depend on, without those in the body of a loop."""
    nodes = reachable(outputs)
    spans = [(n.detail.carry[0].order, n.order) for n in nodes if _is_loop(n)]
    return [n for n in nodes if not any(a <= n.order < b for a, b in spans)] if spans else nodes


def clip(x: Any, low: Any, high: Any) -> Any:
    x = x if low is None else call("maximum", x, low)
    return x if high is None else call("minimum", x, high)


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    """np.select, for any value that np.where takes."""
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


def _node(op: str, *args: Any) -> Any:
    """The node for op(*args), or the number itself if no argument is a node."""
    if op != "uniform" and not any(isinstance(arg, Node) for arg in args):
        with np.errstate(all="ignore"):
            return getattr(np, op)(*args).item()
    if op == "where" and not isinstance(args[0], Node):
        return args[1] if args[0] else args[2]
    if op == "where" and all(map(is_truth, args[1:])):
        yes, no = (Node(test, (args[0], 0.0)) for test in ("not_equal", "equal"))
        chosen = Node("bitwise_and", (yes, args[1])), Node("bitwise_and", (no, args[2]))
        return Node("bitwise_or", chosen)
    if op in AS_LOGIC and all(map(is_truth, args)):
        return Node(AS_LOGIC[op], args)
    # Derivatives are full of these.
    if op in ("multiply", "power") and args[1] == 1 and not is_truth(args[0]):
        return args[0]
    if op == "multiply" and args[0] == 1 and not is_truth(args[1]):
        return args[1]
    return Node(op, args)


def entries(x: Any) -> np.ndarray:
    """x as an array of nodes and numbers."""
    if isinstance(x, Traced):
        return x.entries
    array = np.asarray(x)
    if array.dtype == object:
        array = np.frompyfunc(lambda e: e.entries[()] if isinstance(e, Traced) else e, 1, 1)(array)
    return np.asarray(array, dtype=object)


class Traced(Proxy):
    """A small float64 array whose entries are known only when the translated code runs."""

    rank = 3
    dtype = np.dtype(np.float64)

    def __init__(self, entries: Any) -> None:
        self.entries = np.asarray(entries, dtype=object)
        self.shape, self.ndim, self.size = self.entries.shape, self.entries.ndim, self.entries.size

    @classmethod
    def apply(cls, name: str, *args: Any, **options: Any) -> Any:
        if name == "repeat":
            return _repeat(args[0], args[1:], **options)
        if options.keys() - _OPTIONS.get(name, set()) or len(args) > _MOST_ARGUMENTS.get(
            name, len(args)
        ):
            raise Untranslatable(f"it calls {name} with an argument that has no translation")
        arrays = [entries(arg) for arg in args]
        if name in ("zeros_like", "ones_like"):
            return Traced(np.full(arrays[0].shape, float(name == "ones_like"), dtype=object))
        if name == "stack":
            return Traced(np.stack(arrays, **options))
        if name == "reshape":
            return Traced(arrays[0].reshape(options["shape"]))
        if name in ("moveaxis", "transpose", "triu"):
            return Traced(getattr(np, name)(arrays[0], *args[1:], **options))
        if name == "eigh" and not options:
            return _primitive(name, arrays, arrays[0].shape[:1], arrays[0].shape)
        if name == "solve":
            return _primitive(name, arrays, arrays[1].shape)[0]
        if name in ("shape", "ndim"):
            return getattr(arrays[0], name)
        if name == "take":
            return Traced(Node("take", (arrays[1][()],), tuple(args[0])))
        if name == "clip":
            return clip(*args[:3])
        if name == "full_like":
            return call("zeros_like", args[0]) + args[1]
        if name == "norm" and len(args) == 1 and not options:
            return call("sqrt", call("sum", args[0] * args[0]))
        if name == "matmul" or (name == "dot" and all(array.ndim in (1, 2) for array in arrays)):
            return _matmul(*arrays)
        if name in ("sum", "mean", "max", "min") and len(args) == 1:
            return _reduce(name, arrays[0], **options)
        if name == "add" and any(a.ndim for a in arrays) and all(map(_holds_truths, arrays)):
            name = "bitwise_or"  # As numpy adds booleans. Python counts them: (t > 10) + (t > 20).
        if options or not (
            name in ("where", "uniform") or isinstance(getattr(np, name, None), np.ufunc)
        ):
            raise Untranslatable(f"it calls {name}")
        return Traced(np.frompyfunc(functools.partial(_node, name), len(args), 1)(*arrays))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if unknown := options.keys() - {"out"}:
            raise Untranslatable(f"it calls {ufunc.__name__} with {min(unknown)}=")
        return super().__array_ufunc__(ufunc, method, *args, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        name = function.__name__
        if function is np.select:
            return select(*args, **options)
        if function is np.stack and len(args) == 2:
            args, options = args[:1], options | {"axis": args[1]}
        # np.emath.sqrt is not np.sqrt, and `call` finds no traced value inside a list.
        is_namesake = getattr(np, name, function) is not function
        if is_namesake or not (function is np.stack or any(isinstance(x, Proxy) for x in args)):
            raise Untranslatable(f"it calls {name}")
        return super().__array_function__(function, types, args, options)

    def __getitem__(self, index: Any) -> "Traced":
        return Traced(self.entries[index])

    def __iter__(self) -> Iterator["Traced"]:
        return map(Traced, self.entries)

    def __getattr__(self, name: str) -> Any:
        # Methods such as g.sum(), and the .exp() that np.exp calls on an array of objects.
        methods = ("sum", "mean", "max", "min", "clip", "dot")
        if name in methods or isinstance(vars(np).get(name), np.ufunc):
            return functools.partial(call, name, self)
        raise NoAttribute(f"it uses the array attribute .{name}")

    @property
    def T(self) -> "Traced":
        return Traced(self.entries.T)

    def reshape(self, *shape: Any) -> "Traced":
        return Traced(self.entries.reshape(*shape))

    def copy(self) -> "Traced":
        return Traced(self.entries.copy())

    def assigned(self, result: Any) -> Any:
        if not (self.ndim and isinstance(result, Traced)):
            return result
        self.entries[...] = result.entries  # Other names for this array see it, as in numpy.
        return self

    def conjugate(self) -> "Traced":
        return self

    def __bool__(self) -> NoReturn:
        raise Untranslatable(
            "it branches on a value with if, max or min; use optlab.ops.where instead"
        )

    def __float__(self) -> NoReturn:
        raise Untranslatable("it turns a value into a plain Python number")

    __int__ = __index__ = __float__


def _holds_truths(array: np.ndarray) -> bool:
    return all(map(is_truth, array.flat))


def _reduce(name: str, array: np.ndarray, axis: Any = None, keepdims: bool = False) -> Traced:
    axes = np.lib.array_utils.normalize_axis_tuple(
        range(array.ndim) if axis is None else axis, array.ndim
    )
    combine = functools.partial(_node, {"max": "maximum", "min": "minimum"}.get(name, "add"))
    is_count = name in ("sum", "mean") and _holds_truths(array)
    result = entries(Traced(array) * 1.0) if is_count else array
    for each in axes:
        result = np.frompyfunc(combine, 2, 1).reduce(result, axis=each, keepdims=True)
    total = Traced(result if keepdims else result.squeeze(axes))
    return total / (array.size // result.size) if name == "mean" else total


def _matmul(a: np.ndarray, b: np.ndarray) -> Traced:
    # On numbers, numpy checks the shapes. Broadcasting alone would let a length of 1 through.
    shape = (np.zeros(a.shape) @ np.zeros(b.shape)).shape
    a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    products = Traced(a[..., :, :, None]) * Traced(b[..., None, :, :])
    return _reduce("sum", products.entries, -2).reshape(shape)


def _primitive(name: str, arrays: list[np.ndarray], *shapes: tuple[int, ...]) -> tuple[Traced, ...]:
    """The results, of these shapes, of a function of whole matrices that the runtime provides."""
    if arrays[0].ndim != 2 or any(array.ndim > 2 for array in arrays):
        raise Untranslatable(f"it calls {name} on a stack of matrices")
    node = Node(name, tuple(x for array in arrays for x in array.flat), len(arrays[0]))
    items = (Node("item", (node,), i) for i in itertools.count())
    return tuple(
        Traced([*itertools.islice(items, int(np.prod(shape)))]).reshape(shape) for shape in shapes
    )


def _repeat(done: Any, carry: Sequence[Any], body: Callable[..., Any], limit: int) -> Any:
    inside = tuple(Node("carry") for _ in carry)
    finished, results = body(*map(Traced, inside))
    loop = Loop(limit, inside, tuple(entries(x).item() for x in (finished, *results)))
    node = Node("repeat", tuple(entries(x).item() for x in (done, *carry)), loop)
    return tuple(Traced(Node("item", (node,), i + 1)) for i in range(len(carry)))


def argument(name: str, shape: tuple[int, ...], offset: int = 0) -> Traced:
    """An array read from the translated function's argument `name`, starting at `offset`."""
    nodes = [Node("input", (), (name, offset + i)) for i in range(int(np.prod(shape)))]
    return Traced(np.array(nodes, dtype=object).reshape(shape))


def invoke(name: str, x: Any, count: int) -> Traced:
    """The `count` results of passing x's entries to the translated function's argument `name`."""
    node = Node("invoke", tuple(entries(x).flat), name)
    return Traced([Node("item", (node,), i) for i in range(count)])

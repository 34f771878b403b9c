"""Arrays that record what is done to them, one node an operation, whatever their size."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from optlab.arrays.backend import Proxy, call
from optlab.codegen.trace import NoAttribute, Untranslatable, clip
from optlab.codegen.verify.rehearsal import is_in_readers_code

Shape = tuple[int, ...]

# Where a value is worked out: in Python, in numpy, or entry by entry inside a kernel.
NUMBER, SMALL, FULL = range(3)

REDUCTIONS = ("sum", "max")
HALVES = ("float16", "bfloat16")
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "isfinite")
_LOGIC = ("bitwise_and", "bitwise_or", "bitwise_xor", "invert")
_ARITHMETIC = (
    *("add", "subtract", "multiply", "divide", "negative", "power", "remainder", "absolute"),
    *("maximum", "minimum", "sign", "floor", "ceil", "sqrt", "cbrt", "exp", "expm1", "log"),
    *("log1p", "sin", "cos", "tanh", "arctan", "arctan2", "hypot"),
)
_SPELLINGS: dict[str, Any] = {
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "positive": lambda x: x.copy(),
    "copy": lambda x: x.copy(),
    "shape": lambda x: x.shape,
    "ndim": lambda x: x.ndim,
    "size": lambda x: x.size,
    "isnan": lambda x: x != x,
    "norm": lambda x: call("sqrt", call("sum", x * x)),
    "zeros_like": lambda x: x.filled(0.0),
    "ones_like": lambda x: x.filled(1.0),
    "full_like": lambda x, value: x.filled(value),
    "logical_and": lambda a, b: (a != 0) & (b != 0),
    "logical_or": lambda a, b: (a != 0) | (b != 0),
    "logical_not": lambda x: x == 0,
}


class Node(NamedTuple):
    """One operation. `args` are the places of earlier nodes."""

    op: str
    args: tuple[int, ...]
    level: int
    shape: Shape
    dtype: str
    detail: Any = None


class Graph:
    """The operations of one step on a parameter of this shape, in this working precision."""

    def __init__(self, shape: Shape, dtype: str) -> None:
        self.shape, self.dtype = shape, dtype
        self.nodes: list[Node] = []
        self.numbers: dict[int, Any] = {}
        """What each NUMBER node holds in the step that is being traced."""
        self.guards: list[tuple[int, Any]] = []
        """The numbers that Python has branched on. The trace holds while they keep these values."""
        self.count_names: list[str] = []
        """The slots that hold Python numbers, in the order in which they are given."""
        self.holds_for_any_lengths = True
        """Whether a reader's code has been traced without its asking for an axis's length."""
        self._places: dict[Node, int] = {}
        self._has_read_a_number = False

    def add(self, node: Node) -> "Value":
        if node not in self._places:
            self._places[node] = len(self.nodes)
            self.nodes.append(node)
        return Value(self, self._places[node])

    def number(self, op: str, args: tuple[int, ...], detail: Any, now: Any) -> "Value":
        if not isinstance(now, int | float | complex):
            raise Untranslatable(f"it calls {op}")
        dtype = "bool" if isinstance(now, bool) else "number"
        value = self.add(Node(op, args, NUMBER, (), dtype, detail))
        self.numbers[value.place] = now
        return value

    def array(self, name: Any, shape: Shape, dtype: str) -> "Value":
        level = FULL if shape == self.shape else SMALL
        if level == SMALL and dtype != self.dtype:
            raise Untranslatable(f"the slot {name} holds {dtype}")
        return self.add(Node("load", (), level, shape, dtype, name))

    def common(self, name: str) -> "Value":
        """A scalar that all the leaves share, such as the loss."""
        return self.add(Node("common", (), SMALL, (), self.dtype, name))

    def across(self, x: "Value", by: str) -> "Value":
        """The "sum" or "max" of a scalar over all leaves. Its turn names it in all their graphs."""
        turn = sum(node.op == "across" for node in self.nodes)
        return self.add(Node("across", (x.place,), SMALL, (), self.dtype, (turn, by)))

    def lift(self, x: Any) -> "Value":
        if isinstance(x, Value) and x.graph is self:
            return x
        if isinstance(x, np.generic | np.ndarray) and x.ndim == 0:
            x = x.item()
        if not isinstance(x, int | float):
            raise Untranslatable(f"it uses a {type(x).__name__} that is neither w, g nor a slot")
        # A constant worked out from t may equal another by chance, which must not alter the kernel.
        unique = len(self.nodes) if self._has_read_a_number else None
        return self.number("constant", (), (x, repr(x), unique), x)

    def read(self, value: "Value") -> Any:
        """A value as a Python number, for `if` or `math.sqrt`."""
        if value.node.level != NUMBER:
            raise Untranslatable("it branches on an array with if, max or min; use ops.where")
        now = self.numbers[value.place]
        self.guards.append((value.place, now))
        self._has_read_a_number |= not isinstance(now, bool)
        return now

    def elementwise(self, op: str, *values: "Value") -> "Value":
        nodes, args = [x.node for x in values], tuple(x.place for x in values)
        level = max(node.level for node in nodes)
        if level == NUMBER:
            return self.number(op, args, None, call(op, *(self.numbers[i] for i in args)))
        if any(node.dtype not in (self.dtype, "bool", "number") for node in nodes):
            raise Untranslatable("it mixes precisions")
        truths = all(node.dtype == "bool" for node in nodes[op == "where" :])
        if truths:
            op = {"add": "bitwise_or", "multiply": "bitwise_and"}.get(op, op)
        if op not in (*_COMPARISONS, "where", *(_LOGIC if truths else _ARITHMETIC)):
            raise Untranslatable(f"it calls {op}")
        if op == "remainder" and nodes[1].op == "constant" and nodes[1].detail[0] in (1, 2):
            # This is exact for these divisors, and unlike fmod it vectorises.
            return values[0] - values[1] * call("floor", values[0] / values[1])
        shape = np.broadcast_shapes(*{node.shape for node in nodes})
        if shape == self.shape and math.prod(shape) > 1:
            level = FULL  # A row times a column.
        if level == FULL and shape != self.shape:
            raise Untranslatable(f"it makes an array of shape {shape}")
        dtype = "bool" if truths or op in _COMPARISONS else self.dtype
        detail = _exponent(values[1]) if op == "power" and level == FULL else None
        return self.add(Node(op, args[:1] if detail else args, level, shape, dtype, detail))


def _exponent(power: "Value") -> float | None:
    """The power, if it is one that needs no call to pow."""
    if power.node.op == "constant" and not power.node.detail[2]:
        number = power.node.detail[0]
        is_cube_root = number == 1 / 3 and power.graph.dtype == "float32"
        return number if is_cube_root or number in (2, 3, 4, -1, -2, 0.5, -0.5) else None
    return 0.5 if power.node.op == "setting" and power == 0.5 else None


class Value(Proxy):
    """An array, or a number such as the rate, that is known only when the compiled step runs."""

    rank = 3
    stands_for_many = True

    def __init__(self, graph: Graph, place: int) -> None:
        self.graph, self.place = graph, place

    @classmethod
    def apply(cls, name: str, *args: Any, **options: Any) -> Any:
        graph = next(x.graph for x in args if isinstance(x, Value))
        if name in ("sum", "mean", "max", "min"):
            return args[0].reduce(name, *args[1:], **options)
        if name == "across":
            return graph.across(args[0], options["by"])
        if name == "reshape":
            return args[0].reshape(options["shape"])
        if name == "uniform":
            return args[0].drawn(*args[1:3])
        if name == "clip" and not options:
            return clip(*args[:3])
        if options:
            raise Untranslatable(f"it calls {name}")
        values = [graph.lift(x) for x in args]
        return _SPELLINGS.get(name, functools.partial(graph.elementwise, name))(*values)

    @property
    def node(self) -> Node:
        return self.graph.nodes[self.place]

    @property
    def shape(self) -> Shape:
        if is_in_readers_code():
            self.graph.holds_for_any_lengths = False
        return self.node.shape

    @property
    def ndim(self) -> int:
        return len(self.node.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> Any:
        name = self.node.dtype
        return name if name == "bfloat16" else np.dtype(float if name == "number" else name)

    def _derived(self, op: str, **changes: Any) -> "Value":
        node = self.node._replace(op=op, args=(self.place,), detail=None)
        return self.graph.add(node._replace(**changes))

    def reduce(self, op: str, axis: Any = None, keepdims: bool = False) -> "Value":
        if op == "min":
            return -(-self).reduce("max", axis, keepdims)
        every = range(self.ndim)
        axes = np.lib.array_utils.normalize_axis_tuple(every if axis is None else axis, self.ndim)
        kept = tuple(1 if i in axes else self.node.shape[i] for i in every)
        shape = kept if keepdims else tuple(self.node.shape[i] for i in every if i not in axes)
        total = self.astype(self.graph.dtype)
        if shape != self.node.shape or (not shape and self.node.level == FULL):
            along = tuple(sorted(axes)) if shape else None
            total = total._derived(
                "max" if op == "max" else "sum", level=SMALL, shape=shape, detail=along
            )
        return total / (self.size // total.size) if op == "mean" else total

    def filled(self, number: Any) -> "Value":
        number = self.graph.lift(number)
        if self.node.level == NUMBER:
            return number
        return self._derived("fill", args=(number.place,), dtype=self.graph.dtype)

    def drawn(self, t: "Value", stream: int) -> "Value":
        """Random numbers. This array is zeros plus the key, as `optlab.arrays.random` passes it."""
        if self.node.level != FULL:
            raise Untranslatable("it draws an array that is not of the parameter's shape")
        key = Value(self.graph, self.node.args[1])
        # A kernel takes its numbers as floats, so each counter goes in halves that float32 holds.
        halves = tuple(x.place for word in (key, t) for x in (word // 65536, word % 65536))
        return self._derived("uniform", args=halves, detail=stream)

    def astype(self, dtype: Any) -> "Value":
        name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
        if name == self.node.dtype:
            return self.copy()
        if name != self.graph.dtype and not (name in HALVES and self.node.level == FULL):
            raise Untranslatable(f"it converts to {name}")
        return self._derived("cast", dtype=name, level=max(self.node.level, SMALL))

    def adopt(self, value: Any) -> "Value":
        value = self.graph.lift(value)
        return value if self.node.level == NUMBER else value.astype(self.node.dtype)

    def reshape(self, *shape: Any) -> "Value":
        return self._viewed(np.broadcast_to(0, self.shape).reshape(*shape).shape)

    def __getitem__(self, index: Any) -> "Value":
        parts = index if isinstance(index, tuple) else (index,)
        if not all(x is None or x is ... or (type(x) is slice and x == slice(None)) for x in parts):
            raise Untranslatable("it indexes an array")
        return self._viewed(np.broadcast_to(0, self.shape)[index].shape)

    def _viewed(self, shape: Shape) -> "Value":
        if shape == self.shape:
            return self
        if self.node.level != SMALL:
            raise Untranslatable("it reshapes a whole parameter")
        return self._derived("reshape", shape=shape)

    def copy(self) -> "Value":
        return Value(self.graph, self.place)

    def assigned(self, result: Any) -> Any:
        if not self.ndim:
            return result
        self.place = result.place  # Other names for this array see it, as in numpy.
        return self

    def __getattr__(self, name: str) -> Any:
        if name in ("sum", "mean", "max", "min", "clip"):
            return functools.partial(call, name, self)
        raise NoAttribute(f"it uses the array attribute .{name}")

    def __bool__(self) -> bool:
        return self.graph.read(self if self.node.dtype == "bool" else self != 0)

    def __float__(self) -> float:
        return float(self.graph.read(self))

    def __int__(self) -> int:
        return int(self.graph.read(self))

    def __index__(self) -> int:
        return self.graph.read(self)

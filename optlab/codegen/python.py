"""Print a traced graph as Python, to run on plain floats or on arrays with one entry for each run.

The graphs here are recurrences. Their inputs are `row`, which each turn replaces, `h`, which stays
as it is, and `noise`, which is given anew for each turn.
"""

import functools
import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from optlab.arrays import random
from optlab.codegen.operators import ARRAYS, FLOATS
from optlab.codegen.trace import Node, Untranslatable, is_truth, outermost, reachable

_log = logging.getLogger("optlab.fused")

_STEPS_AHEAD = 256


def _matrices(n: int, values: Sequence[Any]) -> np.ndarray:
    """Entries, row by row, as one matrix of n rows for each run."""
    stacked = np.stack(np.broadcast_arrays(*values), axis=-1).astype(float)
    return stacked.reshape(*stacked.shape[:-1], n, -1)


def _entries(matrices: np.ndarray) -> list[Any]:
    flat = matrices.reshape(*matrices.shape[:-2], -1)
    return flat.tolist() if flat.ndim == 1 else list(flat.T)


def _eigh(n: int, *values: Any) -> list[Any]:
    eigenvalues, vectors = np.linalg.eigh(_matrices(n, values))
    return _entries(eigenvalues[..., None]) + _entries(vectors)


def _solve(n: int, *values: Any) -> list[Any]:
    values = tuple(np.broadcast_arrays(*values))
    return _entries(np.linalg.solve(_matrices(n, values[: n * n]), _matrices(n, values[n * n :])))


def _uniform_floats() -> Callable[..., float]:
    """`random.uniform` for one walk. It draws each entry's numbers for many steps at once."""
    ahead: dict[tuple[float, float, float], dict[float, float]] = {}

    def uniform(key: float, t: float, stream: float, index: float) -> float:
        try:
            return ahead[key, stream, index][t]
        except KeyError:
            rows = random.for_steps(int(key), int(t), _STEPS_AHEAD, int(stream), int(index))
            ahead[key, stream, index] = dict(enumerate(rows.ravel().tolist(), int(t)))
            return rows.item(0)

    return uniform


def _uniform_arrays() -> Callable[..., Any]:
    """The same for many runs, which as a rule share their key and their count of steps."""
    shared = _uniform_floats()

    def uniform(*counters: Any) -> Any:
        if not any(isinstance(x, np.ndarray) and x.ndim for x in counters):
            return np.float64(shared(*map(float, counters)))
        key, t, stream, index = (np.atleast_1d(x).astype(np.uint32) for x in counters)
        return random.uniform(key, t, stream, index)

    return uniform


# On floats, math's functions are quicker than numpy's. They raise where numpy gives inf or NaN.
_COMMON = vars(math) | {"np": np, "eigh": _eigh, "solve": _solve, "logger": _log}
_FOR_FLOATS = {"take": lambda table, i: table[int(i)]}
_FOR_ARRAYS = {"take": lambda table, i: table[np.asarray(i).astype(int)]}


def literal(number: Any) -> str:
    text = repr(bool(number) if isinstance(number, bool | np.bool_) else float(number))
    return f"({text})" if text.startswith("-") else text


def indented(lines: Iterable[str], depth: int = 1) -> list[str]:
    return ["    " * depth + line for line in lines]


def listed(names: Iterable[str]) -> str:
    """A tuple's source, for either side of an assignment."""
    return f"({''.join(f'{name}, ' for name in names)})"


def dependents(outputs: Iterable[Any], is_source: Callable[[str, int], bool]) -> set[Node]:
    """The nodes that depend on an input for which `is_source(argument, index)` holds."""
    found: set[Node] = set()
    for node in reachable(outputs):
        parents = node.args + (node.detail.results if node.op == "repeat" else ())
        if is_source(*node.detail) if node.op == "input" else not found.isdisjoint(parents):
            found.add(node)
    return found


class Printer:
    """Turns nodes into statements. A repeated expression is computed once."""

    def __init__(self, forms: Mapping[str, str], number: Callable[[Any], str] = literal) -> None:
        self.forms, self.number = forms, number
        self.names: dict[Node, str] = {}
        self.known: dict[str, str] = {}
        self.tables: dict[tuple[float, ...], str] = {}

    def name(self, x: Any) -> str:
        return self.names[x] if isinstance(x, Node) else self.number(x)

    def statements(self, nodes: Iterable[Node]) -> list[str]:
        """What computes those of these nodes that have no name yet. They come in order."""
        lines = []
        for node in nodes:
            if node in self.names:
                continue
            if node.op == "input":
                self.names[node] = "{}{}".format(*node.detail)
            elif node.op == "repeat":
                lines += self._loop(node)
            elif node.op == "item" and node.args[0].op == "repeat":
                self.names[node] = f"{self.names[node.args[0]]}_{node.detail}"
            else:
                text = self._expression(node)
                if not (text.isidentifier() or text in self.known):
                    self.known[text] = f"v{len(self.names)}"
                    lines.append(f"{self.known[text]} = {text}")
                self.names[node] = self.known.get(text, text)
        return lines

    def _expression(self, node: Node) -> str:
        op, args = node.op, node.args
        if op == "power" and args[1] in (2, 0.5):
            op, args = "square" if args[1] == 2 else "sqrt", args[:1]
        if op == "add" and all(map(is_truth, args)):
            raise Untranslatable(
                "it adds two booleans, which is a count in Python but not in numpy"
            )
        if op == "add" and 0 in args:
            other = args[1] if args[0] == 0 else args[0]
            if not is_truth(other):
                return self.name(other)
        names = [self.name(arg) for arg in args]
        if op == "item":
            return f"{names[0]}[{node.detail}]"
        if op in self.forms:
            return self.forms[op].format(*names)
        if op == "take":
            names.insert(0, self.tables.setdefault(node.detail, f"table{len(self.tables)}"))
        elif op in ("eigh", "solve"):
            names.insert(0, str(node.detail))
        elif op == "where" or isinstance(getattr(np, op, None), np.ufunc):
            op = f"np.{op}"
        elif op != "uniform":
            raise Untranslatable(f"it calls {op}")
        return f"{op}({', '.join(names)})"

    def _loop(self, node: Node) -> list[str]:
        self.names[node] = own = f"v{len(self.names)}"
        carry = [f"{own}_{i}" for i in range(len(node.args))]
        self.names |= zip(node.detail.carry, carry[1:], strict=True)
        outside = dict(self.known)
        body = self.statements(outermost(node.detail.results))
        self.known = outside
        results, done = list(map(self.name, node.detail.results)), carry[0]
        if self.forms is ARRAYS:  # Runs that are done wait for the others.
            results = [f"np.where({done}, {a}, {b})" for a, b in zip(carry, results, strict=True)]
            done = f"np.all({done})"
        turn = [f"if {done}: break", *body, f"{listed(carry)} = {listed(results)}"]
        start = f"{listed(carry)} = {listed(map(self.name, node.args))}"
        return [start, f"for _ in range({node.detail.limit}):", *indented(turn)]

    def define(self, lines: Sequence[str]) -> Callable[..., Any]:
        """The function `walk` that these lines define."""
        on_arrays = self.forms is ARRAYS
        scope = _COMMON | (_FOR_ARRAYS if on_arrays else _FOR_FLOATS)
        scope["uniform"] = _uniform_arrays() if on_arrays else _uniform_floats()
        scope |= {name: np.array(t) if on_arrays else t for t, name in self.tables.items()}
        exec(_compiled("\n".join(lines)), scope)
        return scope["walk"]  # type: ignore[return-value]


@functools.lru_cache(maxsize=64)
def _compiled(source: str) -> Any:
    return compile(source, "<traced by optlab>", "exec")


def variables(argument: str, count: int) -> str:
    return listed(f"{argument}{i}" for i in range(count))


def _staged(printer: Printer, outputs: Sequence[Any]) -> tuple[list[str], list[str]]:
    """The statements that run once, and those that run on each turn."""
    nodes, moving = outermost(outputs), dependents(outputs, lambda argument, _: argument != "h")
    return printer.statements(n for n in nodes if n not in moving), printer.statements(nodes)


def on_floats(
    after: Sequence[Any], noises: int, recorded: Sequence[Any], ordinary: Any
) -> Callable[..., Sequence[float]]:
    """`walk(row, noise, record)`, which takes a turn for each row of noise and gives the last row.

    Each turn adds `recorded` to the list `record`. The walk ends early, without taking the turn,
    if `ordinary` is false or Python raises: where numpy would give an infinity or a NaN, or where
    a count, which is a float here, must be an integer.
    """
    printer, row = Printer(FLOATS), variables("row", len(after))
    once, each = _staged(printer, [*after, *recorded, ordinary])
    each += [
        f"if not {printer.name(ordinary)}: break",
        f"record += {listed(map(printer.name, recorded))}",
        f"{row} = {listed(map(printer.name, after))}",
    ]
    loop = [*once, f"for {variables('noise', noises)} in noise:", *indented(each)]
    guarded = ["try:", *indented(loop), "except (ArithmeticError, TypeError, ValueError) as error:"]
    guarded += indented(['logger.debug("A walk on floats ends early: %r", error)'])
    body = [f"{row} = row", *guarded, f"return {row}"]
    return printer.define(["def walk(row, noise, record):", *indented(body)])


def on_arrays(after: Sequence[Any], rows: int, hs: int, noises: int) -> Callable[..., Any]:
    """`walk(row, h, noise)`, as `on_floats`, for numpy values with an entry for each run.

    A value that all the runs share may be a numpy scalar. For a single turn, `after` need not have
    `rows` entries.
    """
    printer, row = Printer(ARRAYS), variables("row", rows)
    once, each = _staged(printer, after)
    results = (
        printer.name(x) if isinstance(x, Node) else f"np.float64({literal(x)})" for x in after
    )
    each = [f"{row} = row", *each, f"row = {listed(results)}"]
    loop = [f"for {variables('noise', noises)} in noise:", *indented(each)]
    body = [f"{variables('h', hs)} = h", *once, *loop, "return row"]
    return printer.define(["def walk(row, h, noise):", *indented(body)])

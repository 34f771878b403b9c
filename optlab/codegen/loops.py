"""A loop that is traced once, however many turns it takes."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from optlab.arrays import tree
from optlab.arrays.tree import Tree
from optlab.codegen.trace import Loop, Node, Untranslatable
from optlab.codegen.vectors import SHORT, Vector, is_tracing
from optlab.codegen.verify.evaluate import TURNS
from optlab.codegen.verify.rehearsal import loop_body
from optlab.core.hyper import Hyper

_STEPS = Hyper(1, int, bounds={"at_least": 1, "at_most": 1_000_000})

Step = Callable[[Tree, Any], tuple[Tree, Tree]]


_is_brief = contextvars.ContextVar("is_brief", default=False)


@contextlib.contextmanager
def briefly() -> Iterator[None]:
    """While a figure's function is checked on plain numbers, its loops take only a few turns."""
    token = _is_brief.set(True)
    try:
        yield
    finally:
        _is_brief.reset(token)


def is_in_figure() -> bool:
    """Whether a live figure's function is being traced or checked."""
    return is_tracing() or _is_brief.get()


def scan(step: Step, carry: Tree, steps: int) -> Tree:
    """Run `carry, record = step(carry, t)` for t = 0 .. steps - 1, and return the records, stacked.

    Both may be arrays, or tuples, lists and dicts of them, such as an optimizer's state. The carry
    keeps its shapes. In a live figure this is one loop in the browser, where a Python loop would
    be written out turn by turn.
    """
    return looped(step, carry, _STEPS.check("steps", steps))[1]


def looped(step: Step, carry: Tree, steps: Any) -> tuple[Tree, Tree]:
    """The last carry, and the stacked records."""
    if isinstance(steps, Vector):
        raise Untranslatable("a slider sets the length of a run; give that slider a list of values")
    if is_tracing():
        return _traced(step, carry, steps)
    rows = []
    with np.errstate(all="ignore"):
        for t in range(min(steps, TURNS) if _is_brief.get() else steps):
            carry, record = _pair(step(carry, t))
            # Copies, since the next turn may change an array in place.
            rows.append({name: np.array(x, float) for name, x in tree.flatten(record).items()})
    turns = np.minimum(np.arange(steps), len(rows) - 1)
    return carry, tree.map_named(lambda k, _: np.array([row[k] for row in rows])[turns], record)


def _traced(step: Step, carry: Tree, steps: int) -> tuple[Tree, Tree]:
    first = _vectors(carry)
    initial = _pieces(first)
    inside = [Node("carry") for _ in range(1 + len(initial))]
    t = Vector.of(np.array(inside[0], dtype=object))
    with loop_body(step):
        new, record = _pair(step(tree.rebuild(carry, _assembled(first, inside[1:])), t))
    after, records = _vectors(new), _vectors(record)
    if {k: x.shape for k, x in after.items()} != {k: x.shape for k, x in first.items()}:
        raise Untranslatable("the carry of its scan changes shape from one turn to the next")
    results = (*_pieces({name: after[name] for name in first}), *(x.node for x in records.values()))
    node = Node("scan", tuple(initial), Loop(steps, tuple(inside), results))
    items = [Node("item", (node,), i) for i in range(len(results))]
    stacked = {
        name: Vector((steps, *x.shape), item)
        for (name, x), item in zip(records.items(), items[len(initial) :], strict=True)
    }
    return tree.rebuild(carry, _assembled(first, items)), tree.rebuild(record, stacked)


def _pair(result: Any) -> tuple[Tree, Tree]:
    if not (isinstance(result, tuple) and len(result) == 2):
        raise TypeError("The step of a scan must return the pair (carry, record).")
    return result


def _vectors(values: Tree) -> dict[str, Vector]:
    return {name: Vector.of(x) for name, x in tree.present(values).items()}


def _pieces(vectors: dict[str, Vector]) -> list[Any]:
    """What the loop passes on: each entry of a short vector, and a long one whole."""
    return [
        piece
        for x in vectors.values()
        for piece in (x.entries.flat if x.size <= SHORT else [x.node])
    ]


def _assembled(models: dict[str, Vector], nodes: list[Node]) -> dict[str, Vector]:
    """The inverse of `_pieces`."""
    pieces = iter(nodes)
    return {
        name: Vector(x.shape, next(pieces))
        if x.size > SHORT
        else Vector.of(np.array([next(pieces) for _ in range(x.size)], object).reshape(x.shape))
        for name, x in models.items()
    }

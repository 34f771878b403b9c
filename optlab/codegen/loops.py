"""A loop that is traced once, however many turns it takes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from optlab.arrays import tree
from optlab.arrays.tree import Tree
from optlab.codegen.surroundings import Surroundings
from optlab.codegen.trace import Loop, Node, Untranslatable, reachable
from optlab.codegen.vectors import SHORT, Vector, is_tracing
from optlab.core.hyper import Hyper

_STEPS = Hyper(1, int, bounds={"at_least": 1, "at_most": 1_000_000})

Step = Callable[[Tree, Any], tuple[Tree, Tree]]


def scan(step: Step, carry: Tree, steps: int) -> Tree:
    """Run `carry, record = step(carry, t)` for t = 0 .. steps - 1, and return the records, stacked.

    Both may be arrays, or tuples, lists and dicts of them, such as an optimizer's state. The carry
    keeps its shapes. In a live figure this is one loop in the browser, where a Python loop would
    be written out turn by turn.
    """
    if isinstance(steps, Vector):
        raise Untranslatable("a slider sets the length of a run; give that slider a list of values")
    steps = _STEPS.check("steps", steps)
    if is_tracing():
        return traced_scan(step, carry, steps, [step])[1]
    rows = []
    with np.errstate(all="ignore"):
        for t in range(steps):
            carry, record = _pair(step(carry, t))
            # Copies, since the next turn may change an array in place.
            rows.append({name: np.array(x, float) for name, x in tree.flatten(record).items()})
    return tree.map_named(lambda name, _: np.array([row[name] for row in rows], float), record)


def traced_scan(
    step: Step, carry: Tree, steps: int, readers: Sequence[Any] = ()
) -> tuple[Tree, Tree]:
    """The last carry and the stacked records, as vectors.

    `readers` is what the step runs of a reader's code, for which one trace may not be enough.
    """
    result = _traced(step, carry, steps)
    if Surroundings(readers).effect and _form(result[1]) != _form(_traced(step, carry, steps)[1]):
        raise Untranslatable("its loop draws its own random numbers, or keeps a count of its own")
    return result


def _traced(step: Step, carry: Tree, steps: int) -> tuple[Tree, Tree]:
    first = _vectors(carry)
    initial = _pieces(first)
    inside = [Node("carry") for _ in range(1 + len(initial))]
    t = Vector.of(np.array(inside[0], dtype=object))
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


def _form(records: Tree) -> str:
    """Equal for two traces that do the same arithmetic on the same numbers."""
    nodes = reachable(x.node for x in _vectors(records).values())
    places = {node: [i] for i, node in enumerate(nodes)}
    lines = []
    for node in nodes:
        inputs, detail = node.args, node.detail
        if isinstance(detail, Loop):
            inputs, detail = inputs + detail.results, detail.limit
        lines.append((node.op, detail, [places.get(x, x) for x in inputs]))
    return repr(lines)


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

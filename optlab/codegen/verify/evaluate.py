"""The numbers that a traced graph stands for, worked out node by node with numpy."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from optlab.arrays.random import uniform
from optlab.codegen.trace import Node, outermost

TURNS = 6
"""How many turns of a scan are taken in a check. The last record stands for all later ones."""


def evaluate(outputs: Sequence[Any], known: Mapping[Any, Any]) -> list[Any]:
    """`known` has each of the translated function's arguments by name, and nodes that are done."""
    values = dict(known)

    def read(x: Any) -> Any:
        return values[x] if isinstance(x, Node) else x

    for node in outermost(outputs):
        if node not in values:
            values[node] = _value(node, [*map(read, node.args)], values)
    return [*map(read, outputs)]


def _value(node: Node, args: list[Any], values: Mapping[Any, Any]) -> Any:
    def turn(*carry: Any) -> list[Any]:
        inside = dict(zip(node.detail.carry, carry, strict=True))
        return evaluate(node.detail.results, {**values, **inside})

    match node.op:
        case "input":
            return values[node.detail[0]][node.detail[1]]
        case "item":
            return args[0][node.detail]
        case "take":
            return node.detail[int(args[0])]
        case "eigh":
            return np.concatenate([*np.linalg.eigh(np.reshape(args, (node.detail, -1)))], None)
        case "solve":
            rows = np.split(np.array(args, float), [node.detail**2])
            return np.linalg.solve(*(x.reshape(node.detail, -1) for x in rows)).ravel()
        case "repeat":
            for _ in range(node.detail.limit):
                args = args if args[0] else turn(*args[1:])
            return args
        case "scan":
            records: list[Any] = []
            for t in range(min(node.detail.limit, TURNS)):
                results = turn(float(t), *args)
                args, records = results[: len(args)], [*records, results[len(args) :]]
            turns = np.minimum(np.arange(node.detail.limit), TURNS - 1)
            return [*args, *(np.array(x)[turns].ravel() for x in zip(*records, strict=True))]
        case "map":
            return _elementwise(node.detail[0], args)
    if node.op in _ON_ARRAYS:
        return _ON_ARRAYS[node.op](*args, *(node.detail or ()))
    return _elementwise(node.op, args)


def _elementwise(op: str, args: list[Any]) -> Any:
    if op == "uniform":
        key, t, stream, index = (np.asarray(x, float).astype(np.uint32) for x in args)
        return uniform(key, t, stream, index, np.uint32)
    kind = bool if op.startswith("bitwise") or op == "invert" else float
    return getattr(np, op)(*(np.asarray(x, kind) for x in args))


def _view(x: Any, offset: int, shape: list[int], strides: list[int]) -> Any:
    return x[offset + np.tensordot(strides, np.indices(shape), 1).ravel()]


_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    "pack": lambda *numbers: np.array(numbers, float),
    "join": lambda *parts: np.concatenate(parts),
    "view": _view,
    "gather": lambda x, index: x[index],
    "row": lambda x, i, width: x.reshape(-1, width).take(int(i + 0.5), 0, mode="clip"),
    "reduce": lambda x, kind, length: getattr(np, kind)(x.reshape(-1, length), 1),
    "cumsum": lambda x, length: x.reshape(-1, length).cumsum(1).ravel(),
    "matmul": lambda a, b, inner: (1.0 * a.reshape(-1, inner) @ b.reshape(inner, -1)).ravel(),
    "matches": lambda pattern, name: float(re.fullmatch(pattern, name) is not None),
}

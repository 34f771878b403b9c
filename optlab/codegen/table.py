"""Print a trace of tensors as a table of plain data, which viz/static/machine.js runs."""

import json
import math
from typing import Any, TypeAlias

from optlab.codegen.tensors import Tensor
from optlab.codegen.trace import Loop, reachable

Results: TypeAlias = dict[tuple[int | None, str], Any]
"""Arrays by their leaf, if they belong to one, and their slot."""


def _number(x: float) -> float | str:
    """JSON has no infinity and no NaN, so those are text that JavaScript reads as a number."""
    if not math.isfinite(x):
        return json.dumps(x)
    return int(x) if x == int(x) and abs(x) < 2**53 else x


def table(**groups: Results) -> dict[str, Any]:
    """`rows` are (operation, leaf, the rows of its arguments, detail), with none repeated.

    Each of the groups of results is a list of (leaf, slot, row).
    """
    results = {
        group: {place: Tensor.of(x).node for place, x in arrays.items()}
        for group, arrays in groups.items()
    }
    rows: dict[tuple[Any, ...], int] = {}
    row_of: dict[Any, int] = {}
    loops: dict[str, str] = {}

    def source(name: str) -> str:
        """Loops are numbered afresh, so that the same code always gives the same table."""
        return loops.setdefault(name, f"loop {len(loops)}") if name.startswith("loop ") else name

    nodes: list[Any] = reachable(node for group in results.values() for node in group.values())
    for node in nodes:
        detail = node.detail
        if isinstance(detail, Loop):
            later = tuple(row_of[x] for x in detail.results)
            detail = detail.limit, source(detail.carry[0].detail[0]), later
        elif node.op == "input":
            detail = source(detail[0]), *detail[1:]
        elif node.op == "constant":
            detail = detail[0], tuple(map(_number, detail[1]))
        row = node.op, node.leaf, tuple(row_of[x] for x in node.args), detail
        row_of[node] = rows.setdefault(row if detail is not None else row[:3], len(rows))
    return {
        "rows": list(rows),
        "results": {
            group: [(*place, row_of[node]) for place, node in arrays.items()]
            for group, arrays in results.items()
        },
    }

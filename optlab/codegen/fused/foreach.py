"""The engine for any of torch's devices, and for the CPU without numba: torch's own operations."""

import array
import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from optlab.arrays import random
from optlab.arrays.backend import numbers_for
from optlab.arrays.conversion import cast
from optlab.codegen.fused.foreach_source import Printer
from optlab.codegen.fused.foreach_terms import Style
from optlab.codegen.fused.graph import FULL, NUMBER, SMALL, Node
from optlab.codegen.fused.memory import Memory
from optlab.codegen.fused.program import Columns, Operands, Section, is_common
from optlab.codegen.fused.stacked import elementwise, evaluate
from optlab.codegen.trace import Untranslatable

_A_THREADS_SHARE = 2**17
"""On the CPU, the entries that go through all the operations together, while they are in cache."""

_ON_A_DEVICE = 2**27
"""The same on a device, where it only bounds the temporary tensors."""

_LEAST, _MOST = 1e-15, 1e15
"""Two scalars between these have a product that float32 holds."""


class Foreach(Section):
    """It prints a function for each style and each set of choices, when that is first needed."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        nodes, order = self.nodes, self.order
        if any(nodes[i].op == "cbrt" and nodes[i].level != NUMBER for i in order):
            raise Untranslatable("torch has no cbrt")
        full = {i: nodes[i] for i in order if nodes[i].level == FULL}
        self._switches = {
            i: x.args[0] for i, x in full.items() if x.op == "where" and x.args[0] in self.scalars
        }
        self._factors, self._divisors = (
            [k for x in full.values() if x.op == op for k in x.args if k in self.scalars]
            for op in ("multiply", "divide")
        )
        small = [i for i in order if nodes[i].level == SMALL]
        self._has_small = bool(small)
        draws = any(x.op == "uniform" for x in full.values())
        self._may_slice = self.in_place and not draws and all(is_common(nodes, i) for i in small)
        self._may_slice &= self.results.keys() == self.stores.keys()
        self._columns = [*self.arrays, *self.small]
        self._functions: dict[Any, Any] = {}

    def run(self, operands: Operands, memory: Memory) -> dict[Any, Any]:
        values, columns, sizes, _ = operands
        w = columns["w"][0]
        if is_traced := any(torch.is_tensor(values[i]) for i in self.scalars[:1]):
            choices, folds = (), False
        else:
            choices = tuple([bool(values[i]) for i in self._switches.values()])
            folds = all([_LEAST < abs(values[i]) < _MOST for i in self._divisors]) and all(
                [_LEAST < abs(values[i] or 1) < _MOST for i in self._factors]
            )
            # torch refuses a scalar that is too large for the tensors. Rounded, it is infinite.
            rounded = array.array("d" if self.dtype == "float64" else "f")
            rounded.extend([values[i] for i in self.scalars])
            values = values | dict(zip(self.scalars, rounded, strict=True))
        step = self._function(choices, Style(w.is_cpu, is_traced, folds))
        most = _A_THREADS_SHARE * torch.get_num_threads() if w.is_cpu else _ON_A_DEVICE
        groups = [columns] if is_traced or sum(sizes) <= most else self._groups(operands, most)
        with torch.no_grad(), contextlib.ExitStack() as stack:
            model = w.new_empty((), dtype=getattr(torch, self.dtype)) if self._has_small else None
            if self._has_small:
                stack.enter_context(numbers_for([model]))
            results = [*step(values, columns, groups, model)]
        return {name: _joined([each[name] for each in results]) for name in results[0]}

    def printed(self, choices: Sequence[bool], style: Style) -> Printer:
        return Printer(self, dict(zip(self._switches, choices, strict=False)), style)

    def _function(self, *key: Any) -> Any:
        if key not in self._functions:
            printer = self.printed(*key)
            scope = {"torch": torch, "nodes": printer.nodes, **_HELPERS}
            exec(printer.source, scope)
            self._functions[key] = scope["step"]
        return self._functions[key]

    def _groups(self, operands: Operands, most: int) -> Iterator[Columns]:
        for start, stop in _spans(operands.sizes, most):
            group = {name: operands.columns[name][start:stop] for name in self._columns}
            is_large = operands.sizes[start] >= 2 * most and self._may_slice
            if not (is_large and all(x.is_contiguous() for (x,) in group.values())):
                yield group
                continue
            for pieces in zip(*(x.view(-1).split(most) for (x,) in group.values()), strict=True):
                yield {name: [x] for name, x in zip(group, pieces, strict=True)}


@functools.lru_cache(1024)
def _spans(sizes: tuple[int, ...], most: int) -> list[tuple[int, int]]:
    """Runs of leaves that have at most so many entries, or are a single leaf."""
    starts, total = [], most
    for i, size in enumerate(sizes):
        if total + size > most:
            starts.append(i)
            total = 0
        total += size
    return [*itertools.pairwise([*starts, len(sizes)])]


def _joined(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    return torch.cat(parts) if torch.is_tensor(parts[0]) else [*itertools.chain(*parts)]


def shares(x: Any, ws: list[torch.Tensor], dtype: str) -> list[torch.Tensor]:
    """Each leaf's part of a stacked value, or of a scalar."""
    if not torch.is_tensor(x):
        return [ws[0].new_full((), x, dtype=getattr(torch, dtype))] * len(ws)
    parts = cast(x, dtype).unbind() if x.ndim else [cast(x, dtype)]
    return [*parts] * (len(ws) // len(parts))


def spread(x: Any, ws: list[torch.Tensor], dtype: str) -> list[torch.Tensor]:
    return [part.expand_as(w) for part, w in zip(shares(x, ws, dtype), ws, strict=True)]


def reduced(node: Node, xs: list[torch.Tensor]) -> torch.Tensor:
    function = torch.sum if node.op == "sum" else torch.amax
    return torch.stack([function(x, node.detail or ()) for x in xs]).reshape(-1, *node.shape)


def drawn(*args: Any) -> list[torch.Tensor]:
    """Takes the halves of the key and of the count, the node, and the parameters."""
    *halves, node, ws = args
    a, b, c, d = (x.long() if torch.is_tensor(x) else int(x) for x in halves)
    models = (w.new_empty((), dtype=getattr(torch, node.dtype)).expand_as(w) for w in ws)
    return [random.draw(a * 65536 + b, c * 65536 + d, node.detail, model) for model in models]


def widened(x: torch.Tensor, dtype: str) -> torch.Tensor:
    """A half-precision value, by way of its bits. Inductor would otherwise skip the rounding."""
    return cast((x.view(torch.int16) | 0).view(x.dtype), dtype)


_HELPERS = {
    f.__name__: f for f in (cast, drawn, elementwise, evaluate, reduced, shares, spread, widened)
}

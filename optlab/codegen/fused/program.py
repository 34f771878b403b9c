"""A traced step, split into passes over the entries and the small sums between them.

Every pass but the last only reads. It works out reductions, such as a norm, and recomputes whatever
they need: arithmetic is cheaper than writing a temporary array and reading it back. A pass whose
sums `where` would all discard is skipped, such as the second try at a norm.
"""

import array
import collections
import ctypes
import functools
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from optlab.arrays.backend import call
from optlab.codegen.fused import native, threads
from optlab.codegen.fused.graph import FULL, NUMBER, REDUCTIONS, SMALL, Graph, Node
from optlab.codegen.fused.source import Pass

_FOLDS = {"sum": (np.add, 0.0), "max": (np.maximum, -math.inf)}


def outline(graph: Graph, results: Mapping[str, int]) -> tuple[Any, ...]:
    """All that a program depends on. Parameters with one outline share a program and a call."""
    is_shaped = any(node.level == SMALL and node.shape for node in graph.nodes)
    nodes = (node._replace(shape=()) if node.level == FULL else node for node in graph.nodes)
    return is_shaped and graph.shape, *graph.count_names, *nodes, *graph.guards, *results.items()


class Program:
    """Steps any number of parameters that have the same settings and step count."""

    def __init__(self, graph: Graph, results: Mapping[str, int], in_place: bool) -> None:
        self.nodes = nodes = graph.nodes
        self.dtype, self.guards = np.dtype(graph.dtype), graph.guards
        inputs = {n.detail: (i, n) for i, n in enumerate(nodes) if n.op == "load"}
        self.arrays = {name: n.dtype for name, (_, n) in inputs.items() if n.level == FULL}
        self.small = {name: i for name, (i, n) in inputs.items() if n.level == SMALL}
        changed = {k: i for k, i in results.items() if k not in inputs or inputs[k][0] != i}
        self.stores = {name: i for name, i in changed.items() if name in self.arrays}
        self.small_stores = {
            name: i
            for name, i in changed.items()
            if nodes[i].level == SMALL and name not in self.arrays
        }
        self.counts = {name: i for name, i in changed.items() if nodes[i].level == NUMBER}
        self.written = [name for name in changed if name in inputs]
        self.count_names = graph.count_names

        live = {*changed.values(), *(i for i, _ in self.guards)}
        for i in reversed(range(len(nodes))):
            live.update(nodes[i].args if i in live else ())
        order = sorted(live)
        self._numbers = [(i, nodes[i]) for i in order if nodes[i].level == NUMBER]
        # A value's stage is the number of passes that must come before it.
        stage: dict[int, int] = {}
        sums = [i for i in order if nodes[i].op in REDUCTIONS and self._level(nodes[i]) == FULL]
        for i in order:
            stage[i] = max((stage[k] for k in nodes[i].args), default=0) + (i in sums)
        between = [i for i in order if nodes[i].level == SMALL and nodes[i].args and i not in sums]
        users: dict[int, set[int | None]] = collections.defaultdict(set)
        for i in order:
            for k in nodes[i].args:
                users[k].add(i)
        for i in changed.values():
            users[i].add(None)
        self.stages, self.sources = [], []
        last = max(stage.values())
        for k in range(last + bool(self.stores)):
            reductions = [i for i in sums if stage[i] == k + 1]
            each = Pass(
                nodes, graph.shape, graph.dtype, reductions, self.stores if k == last else {}
            )
            source = each.source(self.arrays, [] if in_place else list(self.stores))
            self.sources.append(source)
            kernel = functools.partial(native.compiled, source, graph.dtype)
            conditions: list[Any] = [self._condition(i, users, stage) for i in reductions]
            if not reductions or None in conditions:
                conditions = []
                kernel()  # What cannot be compiled must fail now, while the plain path can follow.
            self.stages.append(([i for i in between if stage[i] == k], each, kernel, conditions))
        draws = any(node.op == "uniform" for node in nodes)
        self.takes_any_order = not draws and all(each.is_flat for _, each, *_ in self.stages)
        """Whether the place of an entry matters not, so that a transposed array needs no copy."""

    def _level(self, node: Node) -> int:
        return self.nodes[node.args[0]].level

    def _condition(self, i: int, users: Mapping[int, Any], stage: Mapping[int, int]) -> int | None:
        """The small value, known before the sum i, without which nothing reads that sum."""
        known = stage[i] - 1
        while len(users[i]) == 1 and None not in users[i]:
            (user,) = users[i]
            node = self.nodes[user]
            if node.level != SMALL:
                break
            if node.op == "where" and i not in node.args[::2] and stage[node.args[0]] <= known:
                return node.args[0]
            i = user
        return None

    def numbers(self, given: Sequence[Any]) -> dict[int, Any] | None:
        """The scalars, such as 1 - beta**t, or None if the rule would now take another branch."""
        values: dict[int, Any] = {}
        try:
            for i, node in self._numbers:
                if node.args:
                    values[i] = call(node.op, *[values[k] for k in node.args])
                else:
                    values[i] = node.detail[0] if node.op == "constant" else given[node.detail]
        except (ArithmeticError, TypeError) as error:
            logging.getLogger("optlab.fused").info("A trace does not hold at this step: %r", error)
            return None
        if complex in map(type, values.values()):  # Python's fractional power of a negative number.
            return None
        return values if all(values[i] == value for i, value in self.guards) else None

    def run(
        self,
        values: dict[int, Any],
        sizes: tuple[int, ...],
        table: Sequence[int],
        small: Mapping[str, Sequence[int]],
        for_torch: bool,
    ) -> dict[str, np.ndarray]:
        """Step parameters of these sizes. Returns their new small slots, stacked.

        `table` is as `Pass` describes it, and `small` has the addresses of the small slots.
        """
        count, addresses = len(sizes), array.array("q", table)
        for name, i in self.small.items():
            values[i] = stacked = np.empty((count, *self.nodes[i].shape), self.dtype)
            start, length = stacked.ctypes.data, stacked.nbytes // count
            for k, address in enumerate(small[name]):
                ctypes.memmove(start + k * length, address, length)
        with np.errstate(all="ignore"):
            for between, each, kernel, conditions in self.stages:
                for i in between:
                    values[i] = self._small(self.nodes[i], values)
                if not conditions or any(np.any(values[i]) for i in conditions):
                    self._pass(each, kernel(), values, sizes, addresses, for_torch)
                    continue
                for i in each.reductions:
                    values[i] = np.zeros((1, *self.nodes[i].shape), self.dtype)
        return {name: self._stacked(i, values, count) for name, i in self.small_stores.items()}

    def _small(self, node: Node, values: Mapping[int, Any]) -> np.ndarray:
        """A small value for all the parameters at once. Its first axis runs over them, or is 1."""
        args = [values[i] for i in node.args]
        if node.op in REDUCTIONS:
            axes = range(args[0].ndim - 1) if node.detail is None else node.detail
            result = _FOLDS[node.op][0].reduce(args[0], tuple(axis + 1 for axis in axes))
        elif node.op == "fill":
            result = np.full(node.shape, args[0])
        elif node.op in ("cast", "reshape"):
            result = args[0]
        else:
            result = call(node.op, *map(functools.partial(_aligned, len(node.shape)), args))
        return np.asarray(result, node.dtype).reshape(-1, *node.shape)

    def _stacked(self, i: int, values: Mapping[int, Any], count: int) -> np.ndarray:
        x = values[i] if len(values[i]) == count else np.repeat(values[i], count, axis=0)
        return np.ascontiguousarray(x, self.dtype)

    def _pass(
        self,
        each: Pass,
        kernel: Any,
        values: dict[int, Any],
        sizes: tuple[int, ...],
        table: array.array,
        for_torch: bool,
    ) -> None:
        count, lengths = len(sizes), each.lengths
        # A pass that follows another starts where that one ended, which is still in the cache.
        backwards = len(self.stages) > 1 and not each.reductions
        if each.is_flat:
            work = threads.tasks(sizes, 1, 1, backwards)
        else:
            inner = math.prod(lengths[1:])
            work = threads.tasks((lengths[0],) * count, inner, each.least_rows, backwards)
        numbers = array.array(self.dtype.char, [values[i] for i in each.numbers])
        buffers = [self._stacked(i, values, count) for i in each.small]
        for i in each.reductions:
            shape = (work.count if i in each.partial else count, *self.nodes[i].shape)
            buffers.append(np.full(shape, _FOLDS[self.nodes[i].op][1]))
        rest = [table.buffer_info()[0], numbers.buffer_info()[0], count, *lengths]
        rest += [x.ctypes.data for x in buffers]
        threads.launch(kernel, work, rest, for_torch)
        for i, totals in zip(each.reductions, buffers[len(each.small) :], strict=True):
            if i in each.partial and work.count > count:
                totals = _FOLDS[self.nodes[i].op][0].reduceat(totals, work.firsts)
            values[i] = totals.astype(self.dtype)


def _aligned(ndim: int, x: Any) -> Any:
    if not isinstance(x, np.ndarray) or x.ndim > ndim:
        return x
    return x.reshape(len(x), *[1] * (ndim + 1 - x.ndim), *x.shape[1:])

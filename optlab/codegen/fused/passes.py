"""The engine for the CPU: passes over the entries, compiled by numba, and small sums between them.

Every pass but the last only reads. It works out reductions, such as a norm, and recomputes whatever
they need: arithmetic is cheaper than writing a temporary array and reading it back. A pass whose
sums `where` would all discard is skipped, such as the second try at a norm.
"""

import array
import ctypes
import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from optlab.arrays.conversion import as_numpy
from optlab.codegen.fused import native, threads
from optlab.codegen.fused.graph import FULL, REDUCTIONS, SMALL
from optlab.codegen.fused.memory import Memory
from optlab.codegen.fused.program import Operands, Section, condition, users_of
from optlab.codegen.fused.source import Pass
from optlab.codegen.fused.stacked import evaluate

_FOLDS = {"sum": (np.add, 0.0), "max": (np.maximum, -math.inf)}


class Passes(Section):
    """`sources` has the text of each pass."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        nodes, self._model = self.nodes, np.empty((), self.dtype)
        order = [i for i in self.order if nodes[i].op != "across"]
        # A value's stage is the number of passes that must come before it.
        stage = dict.fromkeys(self.order, 0)
        sums = [i for i in order if nodes[i].op in REDUCTIONS and self._reads_entries(i)]
        for i in order:
            stage[i] = max((stage[k] for k in nodes[i].args), default=0) + (i in sums)
        between = [i for i in order if nodes[i].level == SMALL and nodes[i].args and i not in sums]
        users = users_of(nodes, order, self.results.values())
        self.stages, self.sources = [], []
        last = max(stage.values(), default=0)
        for k in range(last + 1):
            reductions = [i for i in sums if stage[i] == k + 1]
            stores = self.stores if k == last else {}
            each, kernel, conditions = None, None, list[Any]()
            if reductions or stores:
                each = Pass(nodes, self.shape, self.dtype, reductions, stores)
                source = each.source(self.arrays, [] if self.in_place else list(stores))
                self.sources.append(source)
                kernel = functools.partial(native.compiled, source, self.dtype)
                conditions = [condition(nodes, i, users, stage) for i in reductions]
                if not reductions or None in conditions:
                    conditions = []
                    kernel()  # What cannot be compiled must fail while the plain path can follow.
            self.stages.append(([i for i in between if stage[i] == k], each, kernel, conditions))
        is_flat = all(each.is_flat for _, each, *_ in self.stages if each)
        self.takes_any_order = is_flat and not any(node.op == "uniform" for node in nodes)

    def _reads_entries(self, i: int) -> bool:
        return self.nodes[self.nodes[i].args[0]].level == FULL

    def run(self, operands: Operands, memory: Memory) -> dict[Any, Any]:
        values, old, sizes, table = operands
        count, address, new = len(sizes), memory.address, {}
        table = table or [*map(address, itertools.chain(*map(old.__getitem__, self.arrays)))]
        if not self.in_place:
            new = {name: [*map(memory.empty_like, old[name])] for name in self.written}
            table = [*table, *map(address, itertools.chain(*map(new.__getitem__, self.stores)))]
        elif self.written:  # Before the kernels push the tensors out of the cache.
            memory.mark_changed([*itertools.chain(*map(old.__getitem__, self.written))])
        for name, i in self.common.items():
            values[i] = as_numpy(old[name][0]).reshape(1).copy()
        for name, i in self.small.items():
            values[i] = stacked = np.empty((count, *self.nodes[i].shape), self.dtype)
            start, length = stacked.ctypes.data, stacked.nbytes // count
            for k, x in enumerate(old[name]):
                ctypes.memmove(start + k * length, address(x), length)
        self._stages(values, sizes, array.array("q", table), memory.is_torch)
        for name, i in self.small_stores.items():
            stacked = self._stacked(i, values, count)
            if name not in self.small:
                new[name] = stacked
                continue
            start, length = stacked.ctypes.data, stacked.nbytes // count
            for k, x in enumerate(new.get(name, old[name])):
                ctypes.memmove(address(x), start + k * length, length)
        return new

    def _stages(
        self, values: dict[int, Any], sizes: tuple[int, ...], table: array.array, for_torch: bool
    ) -> None:
        with np.errstate(all="ignore"):
            for between, each, kernel, conditions in self.stages:
                for i in between:
                    node = self.nodes[i]
                    values[i] = evaluate(node, [values[k] for k in node.args], self._model)
                if each and (not conditions or any(np.any(values[i]) for i in conditions)):
                    self._pass(each, kernel(), values, sizes, table, for_torch)
                    continue
                for i in each.reductions if each else ():
                    values[i] = np.zeros((1, *self.nodes[i].shape), self.dtype)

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
        numbers = array.array(self._model.dtype.char, [values[i] for i in each.numbers])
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

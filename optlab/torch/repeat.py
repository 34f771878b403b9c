"""Take a compiled step again without the layers, once it is clear that nothing has been changed.

A step streams the whole model through the processor's caches, so the Python around it always runs
cold. The general route then costs a millisecond, which is as much as a quarter of an SGD step.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch

from optlab.arrays.backend import is_transformed
from optlab.codegen.fused.batches import Batch, Columns
from optlab.codegen.fused.memory import TorchMemory
from optlab.codegen.fused.tracing import Known, tracer_of
from optlab.core.layers.stack import leaf
from optlab.core.plan import Plan
from optlab.core.rule import Slots
from optlab.core.state import Leaves
from optlab.errors import log
from optlab.torch.spelling import Group


def repeat_of(
    batches: Sequence[Batch], groups: list[Group], plans: list[Plan], params: Leaves, state: Any
) -> "Repeat | None":
    """The step just taken, unless it needed more than its batches: a dense copy, or a norm."""
    if sum(len(batch.names) for batch in batches) < len(params):
        return None
    if not {id(batch.plan) for batch in batches} <= set(map(id, plans)):
        return None
    if any(p.grad is None or p.grad.layout is not torch.strided for p in params.values()):
        return None
    try:
        return Repeat(batches, groups, plans, params, state)
    except (AttributeError, TypeError) as error:  # A torch with no `TensorGuards`, or another.
        log("fused", "Each step takes the general route: %r", error)
        return None


class _Part:
    """One batch, and all that its kernels assume of their tensors."""

    def __init__(self, batch: Batch, place: int, params: list[torch.Tensor], state: Any) -> None:
        self.batch, self._place, self._params = batch, place, params
        program = batch.program
        self._slots = {
            k: _spelt(k) for k in (*program.arrays, *program.small) if k not in ("w", "g")
        }
        self._counts = [_spelt(k) for k in program.count_names]
        self._width = len(state[params[0]])
        columns = self._columns([state[p] for p in params])
        before = [*program.arrays, "g"].index("g") * len(params)
        self._grads = slice(before, before + len(params))
        self._starts = self._kept(batch.table(columns, columns, TorchMemory()))
        # What torch.compile checks its inputs with: type, device, dtype, shape and strides.
        self._guard = torch._C._dynamo.guards.TensorGuards(
            *chain(*columns.values()),
            dynamic_dims_sizes=None,
            dynamic_dims_strides=None,
        )

    def _columns(self, held: list[Slots]) -> Columns:
        columns = {"w": self._params, "g": [p.grad for p in self._params]}
        return columns | {k: [own[key] for own in held] for k, key in self._slots.items()}

    def _kept(self, table: list[int]) -> list[int]:
        """The addresses of the weights and slots. Two parameters may share any that are new."""
        return table[: self._grads.start] + table[self._grads.stop :]

    def ready(self, plans: list[Plan], state: Any, memory: TorchMemory, known: Known) -> Any:
        """The slots, columns and table for this step, or None if anything has been changed."""
        batch, held = self.batch, [*map(state.get, self._params)]
        plan = plans[self._place].with_safe_divisors(self._params[0])
        tracer, given = tracer_of(leaf, plan, in_place=True)
        if tracer is not batch.tracer:
            return None
        if set(map(len, held)) != {self._width}:
            return None
        for key in self._counts:
            (count,) = {own[key] for own in held}
            if type(count) is not int:
                return None
            given.append(count)
        columns = self._columns(held)
        if not self._guard.check(*chain(*columns.values())):
            return None
        table = batch.table(columns, columns, memory)
        if 0 in table or self._kept(table) != self._starts:
            return None
        for kinds in batch.kinds:
            found = tracer.find(plan, kinds, tuple(given), known)
            if not found or found[0] is not batch.program:
                return None
            batch.numbers = found[1]
        return held, columns, table


class Repeat:
    """The batches of a step that was compiled throughout."""

    def __init__(
        self,
        batches: Sequence[Batch],
        groups: list[Group],
        plans: list[Plan],
        params: Leaves,
        state: Any,
    ) -> None:
        self._memory, self._listed = TorchMemory(), _listed(groups)
        stepped = set(map(id, params.values()))
        self._idle = [p for group in groups for p in group["params"] if id(p) not in stepped]
        places = {id(plan): i for i, plan in enumerate(plans)}
        self._parts = [
            _Part(batch, places[id(batch.plan)], [params[name] for name in batch.names], state)
            for batch in batches
        ]

    def step(self, groups: list[Group], plans: list[Plan], state: Any) -> bool:
        """Whether the step was taken. If not, nothing has been touched."""
        if is_transformed() or _listed(groups) != self._listed:
            return False
        if any(p.grad is not None for p in self._idle):
            return False
        try:
            known = Known()
            ready = [part.ready(plans, state, self._memory, known) for part in self._parts]
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            # State has been deleted, counts differ, or a tensor has no memory.
            log("fused", "This step takes the general route: %r", error)
            return False
        if None in ready:
            return False
        for part, (held, columns, table) in zip(self._parts, ready, strict=True):
            for name, count in part.batch.run(columns, columns, self._memory, table).items():
                key = _spelt(name)
                for own in held:
                    dict.__setitem__(own, key, count)
        return True


def _listed(groups: list[Group]) -> list[list[int]]:
    return [[*map(id, group["params"])] for group in groups]


def _spelt(name: str) -> str:
    return "step" if name == "t" else name

"""Sort a step's leaves into batches that share a program, and run each batch in one call."""

import collections
import ctypes
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from optlab.arrays.backend import Array
from optlab.arrays.conversion import dtype_name, like
from optlab.codegen import verify
from optlab.codegen.fused.memory import Form, Memory
from optlab.codegen.fused.program import Program
from optlab.codegen.fused.tracing import Found, Known, Tracer, Work, tracer_of
from optlab.codegen.verify.rehearsal import Rehearsal
from optlab.core.layers.stack import leaf
from optlab.core.plan import Plan
from optlab.core.precision import REMAINDER
from optlab.core.rule import Slots, Update
from optlab.core.step import Call
from optlab.errors import log

Job = tuple[Plan, Array, Array, Slots]
"""One leaf's plan, parameter, gradient and slots."""

Columns = dict[str, list[Array]]
"""For w, for g and for each slot that is an array: that of every leaf in a batch."""


@dataclasses.dataclass
class Batch:
    """Leaves that one program steps with the same scalars."""

    plan: Plan
    tracer: Tracer
    program: Program
    numbers: dict[int, Any]
    names: list[str] = dataclasses.field(default_factory=list)
    kinds: list[Any] = dataclasses.field(default_factory=list)
    """The shapes and dtypes that are among them, as `Tracer.find` takes those."""
    sizes: tuple[int, ...] = ()
    extents: list[int] = dataclasses.field(default_factory=list)
    """The bytes that each parameter spans, where it lies."""
    has_copies: bool = False
    """Whether an array had to be copied into the order that the kernels use."""

    def add(self, jobs: Mapping[str, Job], kinds: Any, columns: Columns, memory: Memory) -> None:
        """Take in some leaves of one kind, and put their arrays in `columns`."""
        program, form = self.program, kinds[0][1]
        keeps_order, misfits = _layout(kinds, program.takes_any_order)
        self.names += jobs
        self.kinds.append(kinds)
        self.sizes += (math.prod(form.shape),) * len(jobs)
        self.extents += [form.extent()] * len(jobs)
        self.has_copies |= bool(misfits)
        _, ws, gs, held = zip(*jobs.values(), strict=True)
        for k in (*program.arrays, *program.small):
            arrays: Any = ws if k == "w" else gs if k == "g" else [slots[k] for slots in held]
            if k in misfits:
                orders = ws if keeps_order and k in program.arrays else [None] * len(ws)
                arrays = map(memory.reordered, arrays, orders)
            columns.setdefault(k, []).extend(arrays)

    def table(self, old: Columns, new: Columns, memory: Memory) -> list[int]:
        """The addresses that the kernels read and write, column after column."""
        columns = [old[k] for k in self.program.arrays]
        columns += [] if new is old else [new[k] for k in self.program.stores]
        return [*map(memory.address, itertools.chain(*columns))]

    def run(
        self, old: Columns, new: Columns, memory: Memory, table: list[int] | None = None
    ) -> dict[str, Any]:
        """Step from `old` into `new`, which may be `old` itself. Returns the other results."""
        program, address = self.program, memory.address
        table = table or self.table(old, new, memory)
        small = {k: [*map(address, old[k])] for k in program.small}
        if new is old and program.written:  # Before the kernels push the tensors out of the cache.
            memory.mark_changed([*itertools.chain(*map(old.__getitem__, program.written))])
        results = program.run(self.numbers, self.sizes, table, small, memory.is_torch)
        for k in results.keys() & program.small.keys():
            stacked = results.pop(k)
            start, length = stacked.ctypes.data, stacked.nbytes // len(self.names)
            for i, x in enumerate(new[k]):
                ctypes.memmove(address(x), start + i * length, length)
        return results | {k: self.numbers[i] for k, i in program.counts.items()}


def jobs_of(call: Call) -> dict[str, Job]:
    plans, params, held = call.plans, call.params, call.state["leaves"]
    return {name: (plans[name], params[name], g, held[name]) for name, g in call.grads.items()}


def step(
    jobs: Mapping[str, Job], memory: Memory, in_place: bool
) -> tuple[dict[str, Update], list[Batch]]:
    """The new weights and slots of the leaves that can be compiled, and the batches they ran in."""
    batches = _sorted(leaf, jobs, memory, in_place)
    if in_place and _overlap([batch for batch, _ in batches], jobs, memory):
        log("fused", "The step takes the plain path: two parameters share their memory")
        return {}, []
    done: dict[str, Update] = {}
    for batch, columns in batches:
        done |= _stepped(batch, columns, jobs, memory, in_place)
    return done, [batch for batch, _ in batches]


def _stepped(
    batch: Batch, old: Columns, jobs: Mapping[str, Job], memory: Memory, in_place: bool
) -> dict[str, Update]:
    new, done = old, {}
    if not in_place:
        new = old | {k: [*map(memory.empty_like, old[k])] for k in batch.program.written}
    counts = batch.run(old, new, memory)
    changed = [k for k in new if k not in ("w", "g")]
    for i, name in enumerate(batch.names):
        _, w, _, slots = jobs[name]
        slots = slots | counts
        for k in changed:
            slots[k] = new[k][i]
        done[name] = w if new["w"][i] is w else memory.as_parameter(new["w"][i], w), slots
    return done


def _overlap(batches: list[Batch], jobs: Mapping[str, Job], memory: Memory) -> bool:
    """Whether two parameters may hold one entry, which threads would then race to write."""
    spans = sorted(
        (memory.address(jobs[name][1]), extent)
        for batch in batches
        for name, extent in zip(batch.names, batch.extents, strict=True)
    )
    return any(start + extent > after for (start, extent), (after, _) in itertools.pairwise(spans))


def total(work: Work, jobs: Mapping[str, Job], memory: Memory) -> float | None:
    """The sum of the "total" that `work` gives for each leaf, if all of them can be compiled."""
    batches = _sorted(work, jobs, memory, in_place=True)
    if sum(len(batch.names) for batch, _ in batches) < len(jobs):
        return None
    totals = (batch.run(old, old, memory)["total"] for batch, old in batches)
    return sum(float(x.sum(dtype=float)) for x in totals)


def _sorted(
    work: Work, jobs: Mapping[str, Job], memory: Memory, in_place: bool
) -> list[tuple[Batch, Columns]]:
    alike, form = collections.defaultdict(list), memory.form
    for name, (plan, w, g, slots) in jobs.items():
        alike[id(plan), tuple(slots), (form(w), form(g), *map(form, slots.values()))].append(name)
    tracers: dict[int, tuple[Tracer, list[float]]] = {}
    batches: dict[Any, tuple[Batch, Columns]] = {}
    known = Known()
    for (key, slot_names, forms), names in alike.items():
        plan = jobs[names[0]][0]
        if None in forms:
            log("fused", "%r takes the plain path: it is not a plain array on the CPU", names[0])
            continue
        try:
            tracers[key] = tracers.get(key) or tracer_of(work, plan, in_place)
        except TypeError as error:  # A setting that cannot be hashed.
            log("fused", "%s takes the plain path: %s", type(plan.rule).__name__, error)
            continue
        tracer, settings = tracers[key]
        counts = tuple([x for x in forms if type(x) is not tuple])
        kinds = _kinds_of(slot_names, forms)
        trial = functools.partial(_trial, jobs[names[0]], tracer, memory)
        if not (found := tracer.find(plan, kinds, (*settings, *counts), known, trial)):
            continue
        if (key, counts, found[0]) not in batches:
            batches[key, counts, found[0]] = Batch(plan, tracer, *found), {}
        batch, columns = batches[key, counts, found[0]]
        batch.add({name: jobs[name] for name in names}, kinds, columns, memory)
    return list(batches.values())


def _trial(job: Job, tracer: Tracer, memory: Memory, traced: Rehearsal, found: Found) -> None:
    """Step copies of a leaf by the kernel and by plain Python, and again with a steeper slope."""
    plan, w, g, slots = job
    compared = [k for k in slots if k != REMAINDER]  # It holds what rounding has left over.

    def copies(scale: float) -> Job:
        held = {k: like(x, x, copy=True) for k, x in slots.items()}
        return plan, like(w, w, copy=True), like(scale * g, g), held

    def numbers(w: Array, slots: Slots) -> list[Array]:
        return [w, *(slots[k] for k in compared)]

    def compiled(scale: float) -> list[Array]:
        jobs, batch, columns = {"": copies(scale)}, Batch(plan, tracer, *found), Columns()
        _, w, g, slots = jobs[""]
        batch.add(
            jobs, _kinds_of(slots, map(memory.form, (w, g, *slots.values()))), columns, memory
        )
        return numbers(*_stepped(batch, columns, jobs, memory, tracer.in_place)[""])

    tolerance = {"float64": 1e-9, "float32": 1e-5}.get(dtype_name(w), 1e-2)
    for scale, plain in verify.compare_paths(traced, (1, 64), lambda x: leaf(*copies(x))):
        verify.compare_numbers(numbers(*plain), functools.partial(compiled, scale), tolerance)


def _kinds_of(slot_names: Iterable[str], forms: Iterable[Any]) -> Any:
    return _kinds(tuple(slot_names), tuple([x if type(x) is tuple else None for x in forms]))


@functools.lru_cache(4096)
def _kinds(slot_names: tuple[str, ...], forms: tuple[Any, ...]) -> Any:
    pairs = zip(("w", "g", *slot_names), forms, strict=True)
    return tuple((name, form and Form(*form)) for name, form in pairs)


@functools.lru_cache(4096)
def _layout(kinds: Any, takes_any_order: bool) -> tuple[bool, list[str]]:
    """Whether w's own order of entries will do, and the arrays to copy into the order used."""
    w = kinds[0][1]
    keeps_order = takes_any_order and w.order() is not None

    def fits(x: Form) -> bool:
        return x.order() == w.order() if keeps_order and x.shape == w.shape else x.is_row_major()

    return keeps_order, [name for name, form in kinds if form and not fits(form)]

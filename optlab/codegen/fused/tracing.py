"""Trace the core's own step of one leaf, and remember the programs that come of it."""

import functools
import logging
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from optlab.arrays.conversion import dtype_name
from optlab.codegen.fused.graph import HALVES, NUMBER, Graph
from optlab.codegen.fused.memory import Form
from optlab.codegen.fused.program import Program, outline
from optlab.codegen.surroundings import Surroundings
from optlab.codegen.trace import Untranslatable
from optlab.core.builtin import is_builtin
from optlab.core.plan import Plan
from optlab.core.rule import Update

Work = Callable[..., Update]
"""What is traced: `layers.stack.leaf`, or a function like it."""

log = logging.getLogger("optlab.fused")

_BRANCHES = 4
"""How many traces are kept of a rule that branches in Python on t or on a setting."""

_SHAPES = 4096
"""Bounds the memory of a sparse step, whose number of rows differs every time."""


def tracer_of(work: Work, plan: Plan, in_place: bool) -> tuple["Tracer", list[float]]:
    """The tracer for all plans that differ from this one only in real numbers, and those."""
    records = plan.rule, *plan.modifiers
    values = [x for record in records for x in record.settings.values()]
    switches = tuple([float if type(x) is float else x for x in values])
    tracer = _tracer(work, (*map(type, records), switches), in_place)
    if tracer.is_readers and tracer.surroundings.have_changed():
        tracer.start_afresh()
    return tracer, [x for x in values if type(x) is float]


@functools.lru_cache(256)
def _tracer(work: Work, structure: tuple[Any, ...], in_place: bool) -> "Tracer":
    return Tracer(work, structure, in_place)


class Tracer:
    """The programs of one rule with its modifiers, by the shapes and dtypes of a leaf's arrays."""

    def __init__(self, work: Work, structure: tuple[Any, ...], in_place: bool) -> None:
        self.work, self.in_place = work, in_place
        self.is_readers = not is_builtin(structure[0])
        self._roots = structure if self.is_readers else ()
        self.edition = 0
        """Counts the times that a change in the rule's surroundings has voided its programs."""
        self._outlines: Any = weakref.WeakValueDictionary()
        self.start_afresh()

    def start_afresh(self) -> None:
        self.surroundings = Surroundings(self._roots, unused=("init", "evaluate"))
        self.programs: dict[Any, list[Program] | None] = {}
        self.edition += 1

    def find(
        self, plan: Plan, kinds: Any, given: Sequence[Any], known: dict[Any, Any]
    ) -> tuple[Program, dict[int, Any]] | None:
        """The program for this step, with its scalars. `known` holds those already worked out.

        `kinds` pairs each name with a `Form`, or with None if its value is a number in `given`.
        """
        programs = self.programs.get(kinds, [])
        if programs is None:
            return None
        for program in programs:
            if program not in known:
                known[program] = program.numbers(given)
            if known[program] is not None:
                return program, known[program]
        if len(self.programs) >= _SHAPES:
            self.programs.clear()
        try:
            program = self._trace(plan, dict(kinds), given, is_first=not programs)
        except Exception as error:  # A fault in the rule is raised again by the plain path.
            log.info("%s takes the plain path: %s", type(plan.rule).__name__, error)
            if not isinstance(error, ArithmeticError):
                self.programs[kinds] = None
            return None
        self.programs[kinds] = [program, *programs][:_BRANCHES]
        known[program] = numbers = program.numbers(given)
        return None if numbers is None else (program, numbers)

    def _trace(
        self, plan: Plan, forms: Mapping[str, Any], given: Sequence[Any], is_first: bool
    ) -> Program:
        if self.surroundings.effect:
            raise Untranslatable(self.surroundings.effect)
        if self.is_readers and plan.rule.needs_loss:
            raise Untranslatable("it reads the loss")
        graph, results = _record(self.work, plan, forms, given)
        key = outline(graph, results)
        if self.is_readers and is_first and key != outline(*_record(self.work, plan, forms, given)):
            raise Untranslatable("it gives two results for the same inputs")
        program = self._outlines.get(key)
        if program is None:
            program = self._outlines[key] = Program(graph, results, self.in_place)
        return program


def _record(
    work: Work, plan: Plan, forms: Mapping[str, Form | None], given: Sequence[Any]
) -> tuple[Graph, dict[str, int]]:
    """The graph of one step, and the places in it of the new weights and slots."""
    dtypes = {name: dtype_name(form) for name, form in forms.items() if form}
    for name in sorted(set(dtypes.values()) - {*HALVES, "float32", "float64"}):
        raise Untranslatable(f"an array holds {name}")
    shapes = {name: tuple(form.shape) for name, form in forms.items() if form}
    if shapes["g"] != shapes["w"]:
        raise Untranslatable("the gradient has another shape than the parameter")
    graph = Graph(shapes["w"], "float32" if dtypes["w"] in HALVES else dtypes["w"])
    graph.count_names = [name for name, form in forms.items() if not form]
    numbers = enumerate(given)

    def number(op: str) -> Any:
        return graph.number(op, (), *next(numbers))

    def symbolic(record: Any) -> Any:
        real = [key for key, x in record.settings.items() if type(x) is float]
        return record.replace(**{key: number("setting") for key in real})

    plan = plan.replace(symbolic(plan.rule), [*map(symbolic, plan.modifiers)])
    slots = {
        name: graph.array(name, shapes[name], dtypes[name]) if form else number("count")
        for name, form in forms.items()
    }
    w, g = slots.pop("w"), slots.pop("g")
    new, slots = work(plan, w, g, slots)
    results = {name: graph.lift(x) for name, x in ({"w": new} | slots).items()}
    for name, x in results.items():
        if name in shapes and (x.shape, x.node.dtype) != (shapes[name], dtypes[name]):
            raise Untranslatable(f"{name} changes its shape or its dtype")
        if name in forms and (name in shapes) == (x.node.level == NUMBER):
            raise Untranslatable(f"{name} changes between an array and a Python number")
    return graph, {name: x.place for name, x in results.items()}

"""Optimizers and landscapes as JavaScript, traced from the Python that `optlab.run` uses.

In the browser a frame is one flat row of numbers. `h` holds the knobs' values, in order.
"""

import itertools
import math
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from optlab.arrays import ops
from optlab.arrays.backend import Array
from optlab.codegen import javascript, verify
from optlab.codegen.trace import (
    Traced,
    Untranslatable,
    argument,
    entries,
    invoke,
    reachable,
    translating,
)
from optlab.codegen.verify.evaluate import evaluate
from optlab.core.modifiers import KEYWORDS
from optlab.core.optimizer import Optimizer
from optlab.errors import log
from optlab.lab.run import rows
from optlab.lab.run.checked import check_noise, check_turn, starts_around
from optlab.lab.run.frames import advance, begin
from optlab.lab.settings import turned
from optlab.problems.base import Problem
from optlab.viz.explorer.knobs import Knob
from optlab.viz.explorer.switches import MODES, PageRate, Switched

Shape = tuple[int, ...]
Printer = Callable[[Sequence[str], Sequence[Any]], Any]
"""Writes out a traced function, from its parameters' names and its outputs."""

_MOST_CHARACTERS = 4_000_000

_MOST_SWITCHES = 4
"""Each combination of switches is its own program, so further switches stay as they were set."""


class Added(NamedTuple):
    """What the page may add to an optimizer. In `h` these follow the knobs, with the rate last."""

    modifiers: Sequence[Knob] = ()
    is_scheduled: bool = False


_NOTHING = Added()

Tracer = Callable[[Optimizer, Sequence[Knob], Shape, Added], dict[str, Any]]
"""Gives an optimizer's program for one setting of its switches. It has "advance" and "idle"."""


def or_reason(name: str, translate: Callable[[], Any]) -> dict[str, Any]:
    """The program, or else why the kernel must do its work."""
    try:
        return {"program": translate()}
    except Untranslatable as error:
        return {"kernel": f"{name} is not translated for the browser, because {error}."}


def _within_size(program: dict[str, Any]) -> dict[str, Any]:
    if len(str(program)) > _MOST_CHARACTERS:
        raise Untranslatable("its translation would be too large")
    return program


def _entry_of_h(i: int) -> Traced:
    return argument("h", (), i)


def _symbols(knobs: Sequence[Knob], h: Callable[[int], Array] = _entry_of_h) -> dict[Any, Array]:
    return {knob.path: h(i) for i, knob in enumerate(knobs)}


class _InPage:
    """Stands for whichever problem the page has chosen, so that each rule is traced only once."""

    def loss(self, w: Array) -> Array:
        return self.objective(w)[0]

    def objective(self, w: Array) -> tuple[Array, Array]:
        result = invoke("f", w, 1 + w.size)
        return result[0], Traced(result.entries[1:].reshape(w.shape))

    def hvp(self, w: Array, v: Array) -> Array:
        return Traced(invoke("f.hvp", ops.stack([w, v]), w.size).entries.reshape(w.shape))


class _Bowl:
    """What a reader's rule is tried on, whatever the shape of its parameter."""

    def loss(self, w: Array) -> Array:
        return self.objective(w)[0]

    def objective(self, w: Array) -> tuple[Array, Array]:
        return ops.dot(w, g := self.hvp(w, w)) / 2, g

    def hvp(self, w: Array, v: Array) -> Array:
        return np.geomspace(1, 30, v.size).reshape(v.shape) * v


def _with_decay(opt: Optimizer) -> Optimizer:
    """At zero, plain Python skips the decay and the rule's part in it, which a trace still runs."""
    is_off = "weight_decay" not in opt.rule.hypers and opt.settings.get("weight_decay") == 0
    return opt.replace(weight_decay=0.01) if is_off and not opt.like else opt


def reading_from(
    h: Callable[[int], Array], opt: Optimizer, knobs: Sequence[Knob], added: Added, shape: Shape
) -> Optimizer:
    """The optimizer with its knobs, and what is added to it, read from the page's `h`.

    A reader's code in it is first tried on a parameter of this shape.
    """
    symbols, first = _symbols(knobs, h), len(knobs)
    if missing := [knob.label for knob in added.modifiers if knob.label not in opt.hypers]:
        opt = opt.replace(**{key: KEYWORDS[key].default for key in missing})
    probe = np.cos(np.arange(math.prod(shape)) ** 2).reshape(shape)
    check_turn(_with_decay(opt), _Bowl(), probe, symbols)
    opt = turned(opt, symbols)
    values = {knob.label: h(first + i) for i, knob in enumerate(added.modifiers)}
    if added.is_scheduled:
        now = h(first + len(values))
        opt = opt.replace(lr=PageRate(value=opt.settings["lr"], now=now))
    modes = next((knob.hyper.choices for knob in added.modifiers if knob.hyper.choices), ())
    return Switched(opt, values, modes) if values else opt


@translating()
def trace_optimizer(
    opt: Optimizer,
    knobs: Sequence[Knob],
    shape: Shape,
    added: Added = _NOTHING,
    write: Printer = javascript.function,
) -> dict[str, Any]:
    scheduled, opt = opt.schedules, reading_from(_entry_of_h, opt, knobs, added, shape)
    first = begin(opt, _InPage(), argument("w", shape))
    frame = rows.unpacked(first)
    start = rows.row(first)
    after = rows.row(advance(opt, _InPage(), frame, argument("noise", shape)))
    read = {node.detail for node in reachable(start + after) if node.op == "input"}
    return {
        "begin": write(["w", "h", "f"], start),
        "advance": write(["row", "h", "f", "noise"], after),
        "limits": [
            [f"{name} must be {opt.hypers[name].allowed}", write(["row", "h"], [ok])]
            for name, value in opt.hyperparameters(frame["state"]).items()
            if name in scheduled
            and (ok := entries(opt.hypers[name].within_bounds(value)).item()) is not True
        ],
        "layout": rows.layout(first),
        "idle": idle(knobs, added, read),
    }


def idle(knobs: Sequence[Knob], added: Added, read: Container[tuple[str, int]]) -> list[str]:
    """The traits of the knobs that make no difference to a program which reads these inputs."""
    unread = (knob for i, knob in enumerate(knobs) if ("h", i) not in read)
    # With a schedule, the page makes each step's rate from that knob.
    return [knob.trait for knob in unread if not (added.is_scheduled and knob.path == ("lr",))]


def variable(
    opt: Optimizer, knobs: Sequence[Knob], shape: Shape, trace: Tracer = trace_optimizer
) -> list[Knob]:
    """The knobs that can vary. A whole number that sets a shape or a loop's length cannot."""

    def translates(inputs: Sequence[Knob]) -> bool:
        try:
            trace(opt, inputs, shape, _NOTHING)
        except Untranslatable as error:
            log("explore", "With %s unknown, %s", [knob.label for knob in inputs], error)
            return False
        return True

    fixed = [knob for knob in knobs if knob.hyper.kind is int and not translates([knob])]
    if fixed and not translates([]):
        return list(knobs)  # The kernel will compute this optimizer, and there anything can vary.
    fixed += [knob for knob in knobs if knob.hyper.kind is bool][_MOST_SWITCHES:]
    return [knob for knob in knobs if knob not in fixed]


def optimizer_program(
    opt: Optimizer,
    knobs: Sequence[Knob],
    shape: Shape,
    added: Added = _NOTHING,
    trace: Tracer = trace_optimizer,
) -> dict[str, Any]:
    """`begin` and `advance` for each combination of switches, keyed by a string of 0s and 1s."""
    switches = [knob for knob in knobs if knob.hyper.kind is bool]
    inputs = [knob for knob in knobs if knob.hyper.kind is not bool]
    variants = {}
    for flags in itertools.product((False, True), repeat=len(switches)):
        values = {knob.path: on for knob, on in zip(switches, flags, strict=True)}
        with translating():
            variant = turned(opt, values) if values else opt
        key = "".join(str(int(on)) for on in flags)
        variants[key] = trace(variant, inputs, shape, added)
    for key, program in variants.items():
        for i, knob in enumerate(switches):
            flipped = variants[key[:i] + "10"[int(key[i])] + key[i + 1 :]]
            if flipped["advance"] == program["advance"]:
                program["idle"].append(knob.trait)
    return {
        "inputs": [knob.trait for knob in inputs],
        "added": [knob.trait for knob in added.modifiers],
        "modes": MODES if added.modifiers else (),
        "switches": [knob.trait for knob in switches],
        "variants": _within_size(variants),
    }


@translating()
def landscape_program(landscape: Problem, knobs: Sequence[Knob]) -> dict[str, Any]:
    """`source` gives [loss, ...gradient] from (w, h). `hvp` takes w followed by a vector."""
    shape = np.shape(landscape.start)

    def trace() -> list[list[Any]]:
        problem, w = turned(landscape, _symbols(knobs)), argument("w", shape)
        product = problem.hvp(w, argument("w", shape, math.prod(shape)))
        return [[*entries(x).flat] for x in (*problem.objective(w), product)]

    def plain(w: Array) -> list[Array]:
        return [landscape.loss(w), landscape.objective(w)[1], landscape.hvp(w, w + 1)]

    def translated(record: list[list[Any]], w: Array) -> list[Array]:
        known = {"w": np.ravel([w, w + 1]), "h": [knob.value for knob in knobs]}
        return [evaluate(outputs, known) for outputs in record]

    check_noise(landscape)
    points = starts_around(landscape.start)
    loss, g, product = verify.check([landscape], trace, points, plain, translated)
    sources = {"source": loss + g, "hvp": product}
    program = {key: javascript.function(["w", "h"], x) for key, x in sources.items()}
    return {"inputs": [knob.trait for knob in knobs], **_within_size(program)}

"""Optimizers and landscapes as JavaScript, traced from the Python that `optlab.run` uses.

In the browser a frame is one flat row of numbers. `h` holds the knobs' values, in order.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from optlab.arrays import ops
from optlab.arrays.backend import Array
from optlab.codegen import javascript
from optlab.codegen.trace import Traced, Untranslatable, argument, entries, invoke, reachable
from optlab.core import state as states
from optlab.core.optimizer import Optimizer
from optlab.core.schedules import Schedule
from optlab.lab.run.frames import Frame, advance, begin, is_sound
from optlab.problems.base import Problem
from optlab.viz.explorer.knobs import Knob, turned

_T = TypeVar("_T")
Shape = tuple[int, ...]

_MOST_CHARACTERS = 4_000_000

_MOST_SWITCHES = 4
"""Each combination of switches is its own program, so further switches stay as they were set."""


def columns(frame: Frame) -> dict[str, Array]:
    """A frame's arrays in the order of its row. The state's keys start with a slash."""
    own = {name: frame[name] for name in ("point", "loss", "w", "g", "lr")}
    state = {f"/{key}": x for key, x in states.entries(frame["state"]).items()}
    return own | {"sound": is_sound(frame)} | state


def layout(frame: Frame) -> dict[str, tuple[int, int]]:
    """Each column's offset and length."""
    sizes = {name: math.prod(np.shape(x)) for name, x in columns(frame).items()}
    offsets = itertools.accumulate(sizes.values(), initial=0)
    return {
        name: (offset, size) for (name, size), offset in zip(sizes.items(), offsets, strict=False)
    }


def row(frame: Frame) -> list[Any]:
    return [x for column in columns(frame).values() for x in entries(column).flat]


def _translated(trace: Callable[[], _T]) -> _T:
    """The result of `trace`, with every way that a reader's code can resist as Untranslatable."""
    try:
        first, second = trace(), trace()
    except Exception as error:
        known = isinstance(error, Untranslatable) or str(error).startswith("it uses")
        raise Untranslatable(
            str(error) if known else f"tracing it raised {type(error).__name__}"
        ) from error
    if len(str(first)) > _MOST_CHARACTERS:
        raise Untranslatable("its translation would be too large")
    if first != second:
        raise Untranslatable("it gives a different result each time it runs")
    return first


def _symbols(knobs: Sequence[Knob]) -> dict[Any, Traced]:
    return {knob.path: argument("h", (), i) for i, knob in enumerate(knobs)}


class _InPage:
    """Stands for whichever problem the page has chosen, so that each rule is traced only once."""

    def loss(self, w: Array) -> Array:
        return self.objective(w)[0]

    def objective(self, w: Array) -> tuple[Array, Array]:
        result = invoke("f", w, 1 + w.size)
        return result[0], Traced(result.entries[1:].reshape(w.shape))

    def hvp(self, w: Array, v: Array) -> Array:
        return Traced(invoke("f.hvp", ops.stack([w, v]), w.size).entries.reshape(w.shape))


def _trace_optimizer(opt: Optimizer, knobs: Sequence[Knob], shape: Shape) -> dict[str, Any]:
    opt = turned(opt, _symbols(knobs))
    first = begin(opt, _InPage(), argument("w", shape))
    places = layout(first)
    given = {k: argument("row", np.shape(x), places[k][0]) for k, x in columns(first).items()}
    flat = {key[1:]: x for key, x in given.items() if key.startswith("/")}
    frame: Frame = given | {"state": states.from_entries(flat, first["state"])}
    start, after = row(first), row(advance(opt, _InPage(), frame, argument("noise", shape)))
    read = {node.detail for node in reachable(start + after) if node.op == "input"}
    return {
        "begin": javascript.function(["w", "h", "f"], start),
        "advance": javascript.function(["row", "h", "f", "noise"], after),
        "limits": [
            [f"{name} must be {opt.hypers[name].allowed}", javascript.function(["row", "h"], [ok])]
            for name, value in opt.hyperparameters(frame["state"]).items()
            if isinstance(opt.settings[name], Schedule)
            and (ok := entries(opt.hypers[name].within_bounds(value)).item()) is not True
        ],
        "layout": places,
        "idle": [knob.trait for i, knob in enumerate(knobs) if ("h", i) not in read],
    }


def variable(opt: Optimizer, knobs: Sequence[Knob], shape: Shape) -> list[Knob]:
    """The knobs that can vary. A whole number that sets a shape or a loop's length cannot."""

    def translates(inputs: Sequence[Knob]) -> bool:
        try:
            _trace_optimizer(opt, inputs, shape)
        except Exception:
            return False
        return True

    fixed = [knob for knob in knobs if knob.hyper.kind is int and not translates([knob])]
    if fixed and not translates([]):
        return list(knobs)  # The kernel will compute this optimizer, and there anything can vary.
    fixed += [knob for knob in knobs if knob.hyper.kind is bool][_MOST_SWITCHES:]
    return [knob for knob in knobs if knob not in fixed]


def optimizer_program(opt: Optimizer, knobs: Sequence[Knob], shape: Shape) -> dict[str, Any]:
    """`begin` and `advance` for each combination of switches, keyed by a string of 0s and 1s."""
    switches = [knob for knob in knobs if knob.hyper.kind is bool]
    inputs = [knob for knob in knobs if knob.hyper.kind is not bool]

    def trace() -> dict[str, Any]:
        variants = {}
        for flags in itertools.product((False, True), repeat=len(switches)):
            variant = turned(opt, {knob.path: on for knob, on in zip(switches, flags, strict=True)})
            variants["".join(str(int(on)) for on in flags)] = _trace_optimizer(
                variant, inputs, shape
            )
        for key, program in variants.items():
            for i, knob in enumerate(switches):
                flipped = variants[key[:i] + "10"[int(key[i])] + key[i + 1 :]]
                if flipped["advance"] == program["advance"]:
                    program["idle"].append(knob.trait)
        return variants

    return {
        "inputs": [knob.trait for knob in inputs],
        "switches": [knob.trait for knob in switches],
        "variants": _translated(trace),
    }


def landscape_program(landscape: Problem, knobs: Sequence[Knob]) -> dict[str, Any]:
    """`source` gives [loss, ...gradient] from (w, h). `hvp` takes w followed by a vector."""
    shape = np.shape(landscape.start)
    w, v = argument("w", shape), argument("w", shape, math.prod(shape))

    def trace() -> dict[str, Any]:
        problem = turned(landscape, _symbols(knobs))
        loss, g = problem.objective(w)
        return {
            "source": javascript.function(["w", "h"], [entries(loss).item(), *entries(g).flat]),
            "hvp": javascript.function(["w", "h"], list(entries(problem.hvp(w, v)).flat)),
        }

    return {"inputs": [knob.trait for knob in knobs], **_translated(trace)}

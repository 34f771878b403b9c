"""One turn of an experiment as a graph of scalars, traced from the Python of the plain path."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from optlab.codegen import python
from optlab.codegen.surroundings import Surroundings
from optlab.codegen.trace import Node, Traced, argument, entries, is_truth, outermost
from optlab.core import state as states
from optlab.core.optimizer import Optimizer
from optlab.core.schedules import Schedule
from optlab.lab.run.frames import Frame, advance, begin, is_sound
from optlab.lab.settings import Path, turned
from optlab.problems.base import Problem

_TINY = float(np.finfo(np.float32).tiny)


@dataclasses.dataclass(frozen=True)
class Turn:
    """Nodes of the inputs `row`, which is `carried(frame)`, `h` and `noise`.

    `first` is the start, in numbers. `legal` is whether every scheduled value is within its bounds,
    and no traced ε is so small that the plain path might raise it.
    """

    first: Frame
    after: list[Any]
    point: list[Any]
    loss: Any
    lr: Any
    sound: Any
    legal: Any

    @property
    def outputs(self) -> list[Any]:
        return [*self.after, *self.point, self.loss, self.lr, self.sound, self.legal]


def scalars(*arrays: Any) -> list[Any]:
    """The entries of some arrays, traced or not, with booleans as numbers."""
    flat = (x for array in arrays for x in entries(array).flat)
    return [Node("add", (x, 0.0)) if is_truth(x) else x for x in flat]


def carried(frame: Frame) -> list[Any]:
    """What one turn hands to the next, as one row."""
    return scalars(frame["w"], *states.entries(frame["state"]).values())


def unpacked(template: Frame, read: Callable[[Any, int], Any]) -> Frame:
    """The inverse of `carried`. `read(model, offset)` gives the array that is like `model`."""
    flat, offset = {}, template["w"].size
    for key, model in states.entries(template["state"]).items():
        flat[key] = read(model, offset)
        offset += getattr(model, "size", 1)
    return {"w": read(template["w"], 0), "state": states.from_entries(flat, template["state"])}


def trace(opt: Optimizer, problem: Problem, symbols: Mapping[Path, Traced]) -> Turn | None:
    """The turn with `symbols` for some settings, or None if only the plain path is right."""
    if type(opt) is not Optimizer or opt.groups or opt.fused is False:
        return None
    try:
        around = Surroundings([type(opt.rule), *opt.settings.values(), problem])
        if around.effect:
            return None
        with np.errstate(all="ignore"):
            first = begin(opt, problem, np.array(problem.start))
        opt = turned(opt, symbols) if symbols else opt
        turn = _trace(opt, problem, first)
        if around.has_code and _text(turn) != _text(_trace(opt, problem, first)):
            return None  # It has a memory of its own.
    except Exception:
        return None  # If it is a mistake, and not a branch on a value, the plain path will say so.
    return turn


def _trace(opt: Optimizer, problem: Problem, template: Frame) -> Turn:
    shape = np.shape(problem.start)
    frame = unpacked(template, lambda model, offset: argument("row", np.shape(model), offset))
    noise = argument("noise", shape) if is_noisy(problem) else Traced(np.zeros(shape).tolist())
    legal: Any = True
    for name, value in opt.hyperparameters(frame["state"]).items():
        if isinstance(opt.settings[name], Schedule):
            legal = legal & np.isfinite(value) & opt.hypers[name].within_bounds(value)
        if opt.hypers[name].divisor and isinstance(value, Traced):
            legal = legal & (value >= _TINY)
    new = advance(opt, problem, frame, noise)
    sound, legal = (entries(x).item() for x in (is_sound(new), legal))
    loss, lr = scalars(new["loss"], new["lr"])
    return Turn(template, carried(new), scalars(new["point"]), loss, lr, sound, legal)


def _text(turn: Turn) -> list[Any]:
    printer = python.Printer(python.FLOATS)
    lines = printer.statements(outermost(turn.outputs))
    return [*lines, *map(printer.name, turn.outputs), *printer.tables]


def is_noisy(problem: Problem) -> bool:
    return bool(problem.noise) or type(problem).noise_at is not Problem.noise_at


def noise_of(problem: Problem, first: int, count: int) -> np.ndarray:
    """The noise of some steps, one a row. The rows are empty if there is none."""
    if not is_noisy(problem):
        return np.zeros((count, 0))
    return np.array([problem.noise_at(step).ravel() for step in range(first, first + count)], float)

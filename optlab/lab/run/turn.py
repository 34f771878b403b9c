"""One turn of an experiment as a graph of scalars, traced from the Python of the plain path."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from optlab.arrays.random import box_muller, for_steps, key_of
from optlab.codegen.trace import (
    Node,
    Traced,
    Untranslatable,
    argument,
    entries,
    is_truth,
    translating,
)
from optlab.core.optimizer import Optimizer
from optlab.core.schedules import Schedule
from optlab.lab.run import rows
from optlab.lab.run.checked import check_noise, check_turn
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


def scalars(*arrays: Any) -> list[Any]:
    """The entries of some arrays, traced or not, with booleans as numbers."""
    flat = (x for array in arrays for x in entries(array).flat)
    return [Node("add", (x, 0.0)) if is_truth(x) else x for x in flat]


def carried(frame: Frame) -> list[Any]:
    """What one turn hands to the next, as one row."""
    return scalars(*rows.row(frame, rows.CARRIED))


@translating()
def trace(opt: Optimizer, problem: Problem, symbols: Mapping[Path, Traced]) -> Turn:
    """The turn with `symbols` for some settings. Untranslatable if only the plain path is right."""
    if type(opt) is not Optimizer or opt.groups or opt.fused is False:
        raise Untranslatable("its optimizer has groups, fused=False or a class of its own")
    check_noise(problem)
    check_turn(opt, problem, problem.start, symbols)
    with np.errstate(all="ignore"):
        first = begin(opt, problem, np.array(problem.start))
    opt, shape = turned(opt, symbols) if symbols else opt, np.shape(problem.start)
    frame = rows.unpacked(first, rows.CARRIED)
    noise = argument("noise", shape) if problem.noise else Traced(np.zeros(shape).tolist())
    legal: Any = True
    for name, value in opt.hyperparameters(frame["state"]).items():
        if isinstance(opt.settings[name], Schedule):
            legal = legal & np.isfinite(value) & opt.hypers[name].within_bounds(value)
        if opt.hypers[name].divisor and isinstance(value, Traced):
            legal = legal & (value >= _TINY)
    new = advance(opt, problem, frame, noise)
    sound, legal = (entries(x).item() for x in (is_sound(new), legal))
    loss, lr = scalars(new["loss"], new["lr"])
    return Turn(first, carried(new), scalars(new["point"]), loss, lr, sound, legal)


def noise_of(problem: Problem, first: int, count: int) -> np.ndarray:
    """`noise_at` for many steps at once, one a row. The rows are empty if there is none."""
    if not problem.noise:
        return np.zeros((count, 0))
    key, index = key_of(problem.seed), np.arange(np.size(problem.start), dtype=np.uint32)
    return problem.noise * box_muller(*(for_steps(key, first, count, i, index) for i in (1, 2)))

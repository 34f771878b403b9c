"""A run on plain floats, printed from a trace of the plain path."""

from typing import Any

import numpy as np

from optlab.codegen import python
from optlab.codegen.trace import Traced, Untranslatable, entries
from optlab.core.optimizer import Optimizer
from optlab.errors import log
from optlab.lab.progress import Report, ignore
from optlab.lab.result import Run
from optlab.lab.run import rows
from optlab.lab.run import turn as turns
from optlab.lab.run.frames import Frame, advance, is_sound
from optlab.lab.stopping import Interrupted
from optlab.problems.base import Problem

_FEWEST_STEPS = 20
"""Tracing costs about as much as this many plain steps."""

_STRIDE = 4096


def quick_run(opt: Optimizer, problem: Problem, steps: int, report: Report = ignore) -> Run | None:
    """The run, or None if it is one for the plain path.

    Any step that is out of the ordinary is left to the plain path too, so that an overflow, a
    division by zero or a schedule out of bounds has the same end on both.
    """
    if steps < _FEWEST_STEPS:
        return None
    with np.errstate(all="ignore"):
        try:
            turn = turns.trace(opt, problem, {})
            ordinary = entries(Traced(turn.sound) & Traced(turn.legal)).item()
            noises = turns.noise_of(problem, 0, 1).shape[1]
            walk = python.on_floats(turn.after, noises, [turn.loss, turn.lr, *turn.point], ordinary)
        except Untranslatable as error:  # If it is a mistake, the plain path will say so.
            log("run", "%s on %s takes the plain path, because %s", opt.label, problem.title, error)
            return None
        if not is_sound(first := turn.first):
            return None
        table = np.full((steps + 1, 2 + len(turn.point)), np.nan)
        table[0] = _recorded(first)
        row, done, stride = _floats(first), 0, _STRIDE
        try:
            while done < steps:
                record: list[float] = []
                noise = turns.noise_of(problem, done, min(stride, steps - done))
                moved = list(walk(row, noise.tolist() if noises else [()] * len(noise), record))
                taken = len(record) // table.shape[1]
                table[done + 1 :][:taken].reshape(-1)[:] = record
                row, done = moved, done + taken  # Together, so that an interrupt cannot part them.
                # Noise is drawn ahead, which would be wasted on a run that stops at every step.
                stride = min(2 * taken + 1, _STRIDE)
                if taken < len(noise):
                    frame = advance(opt, problem, _frame(first, row), problem.noise_at(done))
                    if not is_sound(frame):
                        break
                    table[done + 1] = _recorded(frame)
                    row, done = _floats(frame), done + 1
                report(done, table[done, 0])
        except KeyboardInterrupt:
            so_far = _run(opt, problem, table[: done + 1], _frame(first, row), None)
            raise Interrupted(so_far) from None
    return _run(opt, problem, table, _frame(first, row), done + 1 if done < steps else None)


def _run(
    opt: Optimizer, problem: Problem, table: np.ndarray, last: Frame, diverged_at: int | None
) -> Run:
    path = table[:, 2:].reshape(-1, *last["w"].shape).copy()
    loss, lr = table[:, 0].copy(), table[1:, 1].copy()
    return Run(opt, problem, path, loss, lr, diverged_at, last["w"], last["state"])


def _recorded(frame: Frame) -> list[float]:
    return [frame["loss"], frame["lr"], *frame["point"].flat]


def _floats(frame: Frame) -> list[float]:
    return list(map(float, turns.carried(frame)))


def _frame(template: Frame, row: Any) -> Frame:
    def read(model: Any, offset: int) -> Any:
        if isinstance(model, np.ndarray):
            return np.array(row[offset : offset + model.size], model.dtype).reshape(model.shape)
        return type(model)(row[offset])

    return rows.unpacked(template, rows.CARRIED, read)

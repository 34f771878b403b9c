"""Runs that differ only in real numbers, advanced together by one traced turn."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from optlab.codegen import lanes, python
from optlab.codegen.fused import threads
from optlab.codegen.trace import Traced, argument, entries, reachable, translating
from optlab.core.optimizer import Optimizer
from optlab.lab.run import turn as turns
from optlab.lab.run.frames import begin, is_sound
from optlab.lab.settings import Path, turned
from optlab.problems.base import Problem

_STRIDE = 2048
"""The most steps between two looks at the progress, the interrupt key and who is left."""

_AT_RISK = 30_000_000
"""About how many compiled steps, over the runs that advance at once, an interrupt throws away."""


@dataclasses.dataclass(frozen=True)
class Cohort:
    """Some cells of a grid. `numbers` has each run's own settings, and `starts` its start."""

    optimizer: Optimizer
    problem: Problem
    cells: np.ndarray
    numbers: Mapping[Path, np.ndarray]
    starts: np.ndarray | None

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, part: slice | np.ndarray) -> "Cohort":
        numbers = {path: values[part] for path, values in self.numbers.items()}
        starts = None if self.starts is None else self.starts[part]
        return Cohort(self.optimizer, self.problem, self.cells[part], numbers, starts)


@dataclasses.dataclass(frozen=True)
class Outcome:
    """For each run: how many steps were sound, and where it ended.

    A `doubtful` run began outside the landscape, or took a turn that was not `legal`. Only
    `run` knows what comes of that.
    """

    age: np.ndarray
    loss: np.ndarray
    point: np.ndarray
    doubtful: np.ndarray


class CohortTurn:
    """The traced turn of a cohort, with a few more entries in its row that keep the score."""

    @translating()
    def __init__(self, cohort: Cohort) -> None:
        symbols = {path: argument("h", (), i) for i, path in enumerate(cohort.numbers)}
        turn = turns.trace(cohort.optimizer, cohort.problem, symbols)
        opt, problem = turned(cohort.optimizer, symbols), cohort.problem
        shape = np.shape(problem.start)
        first = begin(opt, problem, argument("row", shape))
        self.age = len(turn.after)
        age, doubt, clock = (argument("row", (), self.age + i) for i in range(3))
        sound, legal = (Traced(x) for x in (turn.sound, turn.legal))
        alive = age == clock
        score = turns.scalars(
            age + (alive & sound),
            doubt if turn.legal is True else np.where(legal, doubt, doubt + alive),
            clock + 1,
        )
        self.after = [*turn.after, *score, turn.loss, *turn.point]
        unsound = np.where(is_sound(first), 0.0, 1.0)
        row = turns.carried(first) + turns.scalars(0.0, unsound, 0.0, first["loss"], first["point"])
        self.noises, hs = turns.noise_of(problem, 0, 1).shape[1], len(symbols)
        self.begin = python.on_arrays(row, entries(first["w"]).size, hs, 0)
        self.hs = hs

    @functools.cached_property
    def on_arrays(self) -> Callable[..., Any]:
        return python.on_arrays(self.after, len(self.after), self.hs, self.noises)

    def parts(self, cohort: Cohort, steps: int, compiled: bool) -> Iterator[Cohort]:
        """The runs that advance at once. They all finish together, and so should finish soon."""
        width = self._width(steps, compiled)
        for part in (cohort[i : i + width] for i in range(0, len(cohort), width)):
            if not compiled or len(part) * steps <= _AT_RISK:
                yield part
                continue
            # The runs of a block share some of their work, so they stay together.
            blocks = self._first_row(part, compiled).runs
            count = max(_AT_RISK // (lanes.LANES * steps), 2 * threads.cores())
            for i in range(0, len(blocks), count):
                yield part[np.unique(blocks[i : i + count])]

    def _width(self, steps: int, compiled: bool) -> int:
        """Enough runs to be fast, yet light on memory."""
        if compiled:
            return min(max(200_000_000 // (steps + 1), 256), 65536, 4_000_000 // len(self.after))
        arrays = len(reachable(self.after))
        return min(max(10_000_000 // (steps + 1), 256), 4096, max(8_000_000 // arrays, 16))

    @np.errstate(all="ignore")
    def _first_row(self, cohort: Cohort, compiled: bool) -> Any:
        count, start = len(cohort), np.ravel(cohort.problem.start)
        starts = np.tile(start, (count, 1)) if cohort.starts is None else cohort.starts
        h = list(cohort.numbers.values())
        row = self.begin(list(starts.reshape(count, -1).T), h, [()])
        return lanes.Lanes(self.after, row, h, self.noises, count) if compiled else row

    def run(
        self, cohort: Cohort, steps: int, compiled: bool, report: Callable[[int], Any]
    ) -> Outcome:
        """Take all the steps. `report` is told now and then how many have been taken."""
        row, h = self._first_row(cohort, compiled), list(cohort.numbers.values())
        with np.errstate(all="ignore"):
            stride = _STRIDE if compiled else _STRIDE // 16
            for step in range(0, steps, stride):
                noise = turns.noise_of(cohort.problem, step, min(stride, steps - step))
                if compiled:
                    row.walk(noise)
                else:
                    row = self.on_arrays(row, h, noise)
                report(step + len(noise))
                if np.max(row[self.age]) < step + len(noise):
                    break  # Every run has diverged.
        age, doubt, _, loss, *point = (
            np.broadcast_to(row[i], len(cohort)) for i in range(self.age, len(self.after))
        )
        return Outcome(age, loss, np.stack(point, axis=-1), doubt > 0)

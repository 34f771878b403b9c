"""Run an optimizer at every combination of some settings."""

import contextlib
import time
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from optlab.arrays.backend import check_backend
from optlab.codegen import lanes
from optlab.codegen.trace import Untranslatable
from optlab.core.hyper import Hyper
from optlab.core.registry import OptimizerLike
from optlab.errors import log
from optlab.lab.run.run import STEPS, NotFiniteAtStart, run
from optlab.lab.sweep.cells import Cells
from optlab.lab.sweep.cohort import Cohort, CohortTurn
from optlab.lab.sweep_grid import Grid
from optlab.plots.labels import label
from optlab.problems.catalog import ProblemLike

COMPILE_FROM = 4_000_000
"""The steps, over a cohort's runs, from which numba is used. Below it numpy takes only a moment."""

_SEEDS = Hyper(1, int, bounds={"at_least": 1})


def sweep(
    optimizer: OptimizerLike | list[Any],
    problem: ProblemLike | list[Any] = "rosenbrock",
    steps: int = 500,
    start: Any = None,
    backend: str | None = None,
    *,
    seeds: int | Sequence[int] | None = None,
    progress: bool | None = None,
    validate_every: int | None = None,
    **hyperparameters: Any,
) -> Grid:
    """As `run`, for every combination of the arguments that are lists, ranges or arrays.

    Each of those is an axis of the result, in the order of the call. A tuple is one value. The
    optimizer, the problem and the start can be axes too. `seeds`, a count or a list, is the last
    axis, and seeds both the problem and any random numbers that the optimizer draws.

    The `progress` bar by default appears after a second. An interrupt returns the cells so far.
    """
    if isinstance(steps, list | range) or np.ndim(steps):
        raise ValueError("steps cannot be an axis. Make one sweep for each length.")
    steps = STEPS.check("steps", steps)
    check_backend(backend or "numpy")
    arguments = {"optimizer": optimizer, "problem": problem, "start": start} | hyperparameters
    if seeds is not None:
        if "seed" in hyperparameters:
            raise TypeError("seed and seeds both set the seed. Leave one of them out.")
        seeds = list(seeds) if isinstance(seeds, tuple) else seeds
        is_count = not (isinstance(seeds, list | range) or np.ndim(seeds))
        arguments["seeds"] = range(_SEEDS.check("seeds", seeds)) if is_count else seeds
    asked = Cells(arguments, steps, sweep)
    options = {"backend": backend, "validate_every": validate_every}
    work = _Work(asked, steps, options, progress)
    try:
        with contextlib.closing(work.bar):
            # Every backend gives the same numbers, so only the plain path needs the one asked for.
            if asked.of_models or validate_every is not None:
                work.one_by_one(range(asked.size))
            else:
                for cohort in asked.cohorts():
                    work.together(cohort)
    except KeyboardInterrupt:
        message = (
            f"Interrupted after {work.finished.sum():,} of {asked.size:,} runs, which are kept."
        )
        warnings.warn(message, stacklevel=2)
    return work.grid()


class _Work:
    """A sweep in progress. Its arrays have one entry for each cell."""

    def __init__(
        self, asked: Cells, steps: int, options: dict[str, Any], progress: bool | None
    ) -> None:
        self.asked, self.steps, self.options = asked, steps, options
        opt, problem, _ = asked.build(asked.first)
        who = "optimizers" if "optimizer" in asked.axes else label(opt)
        self.title = f"{who} on {'problems' if 'problem' in asked.axes else problem.title}"
        self.bar = _Bar(self.title, asked.size, progress)
        self.loss = np.full(asked.size, np.nan)
        self.validation: np.ndarray | None = None
        self.diverged_at, self.finished = (
            np.full(asked.size, -1, np.int32),
            np.zeros(asked.size, bool),
        )
        shapes = {np.shape(getattr(each, "start", ())) for each in asked.problems.values()}
        has_points = len(shapes) == 1 and not asked.of_models
        self.point = np.full((asked.size, *shapes.pop()), np.nan) if has_points else None

    def together(self, cohort: Cohort) -> None:
        steps = self.steps
        # An operation on arrays costs as much as twenty on floats, and a trace as a thousand turns.
        if len(cohort) * (steps + 1000) < 20 * steps + 2000:
            return self.one_by_one(cohort.cells)
        try:
            traced = CohortTurn(cohort)
        except Untranslatable as error:
            log("sweep", "%s runs cell by cell, because %s", self.title, error)
            return self.one_by_one(cohort.cells)
        wanted = cohort.optimizer.fused or len(cohort) * steps >= COMPILE_FROM
        compiled = wanted and lanes.covers(traced.after)
        size = traced.width(steps, compiled)
        for part in (cohort[i : i + size] for i in range(0, len(cohort), size)):
            self._advance(traced, part, compiled)

    def _advance(self, traced: CohortTurn, cohort: Cohort, compiled: bool) -> None:
        before = self.bar.done

        def report(step: int) -> None:
            self.bar.show(before + len(cohort) * step // (self.steps + 1))

        try:
            outcome = traced.run(cohort, self.steps, compiled, report)
        except (ArithmeticError, KeyError, TypeError, np.linalg.LinAlgError) as error:
            # One singular matrix stops all that are with it.
            log("sweep", "Part of %s runs cell by cell, after %r", self.title, error)
            return self.one_by_one(cohort.cells)
        sound, sure = outcome.age == self.steps, ~outcome.doubtful
        cells = cohort.cells[sure & sound]
        self.loss[cells] = outcome.loss[sure & sound]
        if self.point is not None:
            self.point[cells] = outcome.point[sure & sound].reshape(-1, *self.point.shape[1:])
        self.diverged_at[cohort.cells[sure & ~sound]] = outcome.age[sure & ~sound] + 1
        self.finished[cohort.cells[sure]] = True
        self.bar.show(before + int(sure.sum()))
        self.one_by_one(cohort.cells[~sure])

    def one_by_one(self, cells: Any) -> None:
        for cell in cells:
            values = self.asked.values_at(cell)
            opt, problem, start = self.asked.build(values)
            try:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Interrupted after")
                    result: Any = run(
                        opt, problem, self.steps, start, progress=False, **self.options
                    )
            except Exception as error:
                if "start" in values and isinstance(error, NotFiniteAtStart):
                    self.diverged_at[cell], self.finished[cell] = 0, True
                    self.bar.show(self.bar.done + 1)
                    continue
                place = ", ".join(f"{name}={label(x)}" for name, x in values.items())
                error.add_note(f"This came from the sweep's run with {place or 'no axes'}.")
                raise
            if getattr(result, "interrupted", False):
                raise KeyboardInterrupt
            self._keep(cell, result)
            self.bar.show(self.bar.done + 1)

    def _keep(self, cell: int, result: Any) -> None:
        self.loss[cell] = result.loss[-1]
        self.diverged_at[cell] = result.diverged_at or -1
        if self.point is not None:
            self.point[cell] = result.path[-1]
        if validation := getattr(result, "validation", None):
            if self.validation is None:
                self.validation = np.full(self.asked.size, np.nan)
            self.validation[cell] = validation["loss"][-1]
        self.finished[cell] = True

    def grid(self) -> Grid:
        arrays = self.loss, self.diverged_at, self.finished, self.point, self.validation
        shaped: Any = (
            x if x is None else x.reshape(self.asked.shape + x.shape[1:]) for x in arrays
        )
        return Grid(self.title, self.steps, self.asked.axes, *shaped)


class _Bar:
    """Shows how many runs are done. A quick sweep never loads tqdm."""

    def __init__(self, title: str, total: int, progress: bool | None) -> None:
        self.title, self.total, self.done = title, total, 0
        self.due = time.monotonic() + (1 if progress is None else 0 if progress else np.inf)
        self.shown: Any = None

    def show(self, done: int) -> None:
        self.done = done
        if self.shown is not None:
            self.shown.update(done - self.shown.n)
        elif time.monotonic() >= self.due:
            from tqdm.auto import tqdm

            self.shown = tqdm(None, self.title, self.total, leave=False, unit="run", initial=done)

    def close(self) -> None:
        if self.shown is not None:
            self.shown.close()

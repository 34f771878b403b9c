"""Run an optimizer at every combination of some settings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from optlab.arrays.backend import check_backend
from optlab.codegen import interrupts, lanes
from optlab.codegen.loops import is_in_figure
from optlab.codegen.trace import Untranslatable
from optlab.core.hyper import Hyper
from optlab.core.registry import OptimizerLike
from optlab.errors import log, warn
from optlab.lab import stopping
from optlab.lab.progress import Bar
from optlab.lab.run.run import STEPS, NotFiniteAtStart, perform
from optlab.lab.sweep.cells import Cells
from optlab.lab.sweep.cohort import Cohort, CohortTurn, Outcome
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

    The `progress` bar by default appears after a second. It counts the finished runs, and an
    interrupt returns those.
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
    if stopping.is_cell_stopped():
        warn(stopping.SKIPPED)
        return work.grid()
    try:
        with work.bar:
            # Every backend gives the same numbers, so only the plain path needs the one asked for.
            if asked.of_models or validate_every is not None:
                work.one_by_one(range(asked.size))
            else:
                for cohort in asked.cohorts():
                    work.together(cohort)
    except KeyboardInterrupt:
        stopping.stop_cell(
            f"Interrupted after {work.done:,} of {asked.size:,} runs, which are kept."
        )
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
        self.bar, self.done = Bar(self.title, asked.size, "run", progress), 0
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
        for part in traced.parts(cohort, steps, compiled):
            self._advance(traced, part, compiled)

    def _advance(self, traced: CohortTurn, cohort: Cohort, compiled: bool) -> None:
        def report(step: int) -> None:
            self.bar.show(self.done, f"{len(cohort):,} more at {step / self.steps:.0%}")

        try:
            outcome = traced.run(cohort, self.steps, compiled, report)
        except (ArithmeticError, KeyError, TypeError, np.linalg.LinAlgError) as error:
            # One singular matrix stops all that are with it.
            log("sweep", "Part of %s runs cell by cell, after %r", self.title, error)
            return self.one_by_one(cohort.cells)
        self._keep_cohort(cohort, outcome)
        self.one_by_one(cohort.cells[outcome.doubtful])

    def one_by_one(self, cells: Any) -> None:
        def report(step: int, loss: float) -> None:
            self.bar.show(self.done, f"1 more at {step / self.steps:.0%}")

        for cell in cells:
            if is_in_figure():
                raise Untranslatable("it makes a sweep")
            values = self.asked.values_at(cell)
            opt, problem, start = self.asked.build(values)
            try:
                result = perform(opt, problem, self.steps, start, report=report, **self.options)
            except Exception as error:
                if "start" in values and isinstance(error, NotFiniteAtStart):
                    self._keep(cell, None)
                    continue
                place = ", ".join(f"{name}={label(x)}" for name, x in values.items())
                error.add_note(f"This came from the sweep's run with {place or 'no axes'}.")
                raise
            self._keep(cell, result)

    @interrupts.deferred()
    def _keep_cohort(self, cohort: Cohort, outcome: Outcome) -> None:
        sound, sure = outcome.age == self.steps, ~outcome.doubtful
        cells = cohort.cells[sure & sound]
        self.loss[cells] = outcome.loss[sure & sound]
        if self.point is not None:
            self.point[cells] = outcome.point[sure & sound].reshape(-1, *self.point.shape[1:])
        self.diverged_at[cohort.cells[sure & ~sound]] = outcome.age[sure & ~sound] + 1
        self._count(cohort.cells[sure])

    @interrupts.deferred()
    def _keep(self, cell: int, result: Any) -> None:
        """`result` is None for a run that could not begin."""
        if result is None:
            self.diverged_at[cell] = 0
            return self._count([cell])
        self.loss[cell] = result.loss[-1]
        self.diverged_at[cell] = result.diverged_at or -1
        if self.point is not None:
            self.point[cell] = result.path[-1]
        if validation := getattr(result, "validation", None):
            if self.validation is None:
                self.validation = np.full(self.asked.size, np.nan)
            self.validation[cell] = validation["loss"][-1]
        self._count([cell])

    def _count(self, cells: Any) -> None:
        self.finished[cells] = True
        self.done += len(cells)
        self.bar.show(self.done)

    def grid(self) -> Grid:
        arrays = self.loss, self.diverged_at, self.finished, self.point, self.validation
        shaped: Any = (
            x if x is None else x.reshape(self.asked.shape + x.shape[1:]) for x in arrays
        )
        return Grid(self.title, self.steps, self.asked.axes, *shaped)

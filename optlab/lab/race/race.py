"""Tune optimizers equally, and score them on fresh seeds."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from optlab.codegen.loops import is_in_figure
from optlab.codegen.trace import Untranslatable
from optlab.errors import warn
from optlab.lab import stopping
from optlab.lab.progress import Bar
from optlab.lab.race import budget, search
from optlab.lab.race.course import Course, Lap
from optlab.lab.race.entrants import Entrant, entrants, shape_of
from optlab.lab.race.result import Entry, Race
from optlab.lab.run.run import keywords_of
from optlab.problems.catalog import ProblemLike

_OURS = {
    "lr": "A race chooses the rates. Pass rates=[...] to say which it tries, or schedule=.",
    "seed": "A race sets the seeds. Pass seeds=, as a count or a list.",
}


def race(
    optimizers: Sequence[Any] | Mapping[str, Any],
    problem: ProblemLike,
    steps: int = 300,
    trials: int | None = None,
    seeds: int | Sequence[int] = 3,
    *,
    rates: Sequence[float] | Mapping[str, Sequence[float]] | None = None,
    schedule: Any = None,
    start: Any = None,
    backend: str | None = None,
    progress: bool | None = None,
    validate_every: int | None = None,
    **hyperparameters: Any,
) -> Race:
    """Tune each optimizer's rate with `trials` runs, and score the best rate on fresh `seeds`.

    `optimizers` is a list of names, rules or optimizers, or a dict of them by label. Other keywords
    go to `create` for all of them. The score is the final validation loss, or else the mean
    training loss. No winner is named unless it leads every rival by more than the noise.

    By default there are 8 trials, which search outwards from the rule's default rate. `rates` gives
    the rates to try instead, for all or by label, and with `trials=0` each runs at its own rate.
    `schedule` is a name such as "cosine", or any schedule. It is scaled to peak at the rate.

    The `progress` bar by default appears after a second. An interrupt returns the finished runs.
    """
    if is_in_figure():
        raise Untranslatable("it holds a race")
    if taken := hyperparameters.keys() & _OURS.keys():
        raise TypeError(_OURS[min(taken)])
    course = Course(problem, steps, start, backend, validate_every)
    with keywords_of(race, course.problem):
        field = entrants(optimizers, hyperparameters, shape_of(schedule, course.steps))
    for entrant in field.values():
        course.check(entrant.optimizer)
    return _Contest(course, field, budget.rates(rates, field), progress).hold(trials, seeds)


@dataclasses.dataclass(frozen=True)
class _Contest:
    """All of a race but its budget. It remembers its laps, so holding it again repeats none."""

    course: Course
    field: dict[str, Entrant]
    rates: dict[str, list[float]]
    progress: bool | None
    laps: dict[tuple[str, float | None, int], Lap] = dataclasses.field(default_factory=dict)

    def hold(self, trials: int | None, seeds: int | Sequence[int]) -> Race:
        trials = budget.trials(trials, self.rates)
        fresh = budget.seeds(seeds, self.course.problem.seed)
        work = _Work(self, trials, fresh)
        if stopping.is_cell_stopped():
            warn(stopping.SKIPPED)
            return work.result()
        try:
            with work.bar:
                work.run()
        except KeyboardInterrupt:
            stopping.stop_cell(
                f"Interrupted after {work.done:,} of {work.bar.total:,} runs, which are kept."
            )
        return work.result()


class _Work:
    """A race in progress. A run is kept by one assignment, so an interrupt cannot tear it."""

    def __init__(self, contest: _Contest, trials: int, seeds: list[int]) -> None:
        self.contest, self.trials, self.seeds = contest, trials, seeds
        self.tuning: dict[str, dict[float, Lap]] = {label: {} for label in contest.field}
        self.scoring: dict[str, list[Lap]] = {label: [] for label in contest.field}
        self.tuned = [label for label, x in contest.field.items() if x.own_rate is not None]
        total = trials * len(self.tuned) + len(seeds) * len(contest.field)
        self.bar = Bar(f"Race on {contest.course.problem.title}", total, "run", contest.progress)

    @property
    def done(self) -> int:
        return sum(map(len, [*self.tuning.values(), *self.scoring.values()]))

    def run(self) -> None:
        """The entrants take turns, so that whenever the race stops they have had equal shares."""
        for _ in range(self.trials):
            for label in self.tuned:
                rate = self._next_rate(label)
                self.tuning[label][rate] = self._lap(label, rate, self.contest.course.problem.seed)
                self.bar.show(self.done)
        for seed in self.seeds:
            for label, laps in self.scoring.items():
                laps.append(self._lap(label, self._chosen(label), seed))
                self.bar.show(self.done)

    def _scores(self, label: str) -> dict[float, float]:
        return {rate: lap.score for rate, lap in self.tuning[label].items()}

    def _next_rate(self, label: str) -> float:
        entrant, laps = self.contest.field[label], list(self.tuning[label].values())
        if self.contest.rates:
            return self.contest.rates[label][len(laps)]
        if not laps:
            return entrant.first_rate
        return search.next_rate(self._scores(label), laps[0].start, entrant.allows)

    def _chosen(self, label: str) -> float | None:
        tried = self._scores(label)
        return search.best_rate(tried) if tried else self.contest.field[label].own_rate

    def _lap(self, label: str, rate: float | None, seed: int) -> Lap:
        course, known, done = self.contest.course, self.contest.laps, self.done

        def report(step: int, loss: float) -> None:
            self.bar.show(done, f"{label} at {step / course.steps:.0%}")

        if (label, rate, seed) not in known:
            try:
                lap = course.lap(self.contest.field[label].at(rate), seed, report)
            except Exception as error:
                error.add_note(f"This came from the race's run of {label}, lr={rate}, seed={seed}.")
                raise
            known[label, rate, seed] = lap
        return known[label, rate, seed]

    def result(self) -> Race:
        entries = {
            label: Entry(entrant, self._chosen(label), self.tuning[label], self.scoring[label])
            for label, entrant in self.contest.field.items()
        }
        course = self.contest.course
        return Race(
            title=course.problem.title,
            measure=course.measure,
            step=course.marks,
            trials=self.trials,
            seeds=self.seeds,
            interrupted=self.done < self.bar.total,
            _entries=entries,
            has_one_start=course.has_one_start,
            _rounding=course.rounding,
            _hold=self.contest.hold,
        )

"""What `optlab.race` returns."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from optlab.console import printable
from optlab.core.optimizer import Optimizer
from optlab.core.schedules import listed
from optlab.errors import nearest, require
from optlab.lab.race import judge, words
from optlab.lab.race.course import Lap
from optlab.lab.race.entrants import Entrant
from optlab.tables import as_html, as_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KINDS = ("loss", "tuning")
_MOST_DRAWN = 10


class Entry(NamedTuple):
    """One entrant's finished runs: its trials by rate, and then its laps at the chosen rate."""

    entrant: Entrant
    rate: float | None
    trials: dict[float, Lap]
    laps: list[Lap]


class Tuning(NamedTuple):
    """An entrant's trials, by rising rate."""

    rates: np.ndarray
    scores: np.ndarray


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Race:
    """The outcome of a race. Its dicts are by label, and a run that diverged scores infinity.

    `measure` names the score, `step` has the steps at which the curves have their points, and
    `seeds` are those that score. The model `has_one_start` if they all begin at the same weights.
    """

    title: str
    measure: str
    step: np.ndarray
    trials: int
    seeds: list[int]
    interrupted: bool
    has_one_start: bool
    _entries: dict[str, Entry]
    _rounding: float
    _hold: Callable[[int, Any], "Race"]

    @property
    def tuning(self) -> dict[str, Tuning]:
        """The `rates` that each entrant tried, rising, and their `scores` on the tuning seed."""

        def in_order(trials: dict[float, Lap]) -> Tuning:
            rates = sorted(trials)
            return Tuning(np.array(rates), np.array([trials[rate].score for rate in rates]))

        return {label: in_order(x.trials) for label, x in self._entries.items()}

    @property
    def rates(self) -> dict[str, float | None]:
        """The rate that each entrant chose, or None if it has no rate."""
        return {label: x.rate for label, x in self._entries.items()}

    @property
    def at_edge(self) -> dict[str, str]:
        """Those whose chosen rate is the "lowest" or the "highest" of several that they tried."""
        return {
            label: "lowest" if x.rate == min(x.trials) else "highest"
            for label, x in self._entries.items()
            if len(x.trials) > 1 and x.rate in (min(x.trials), max(x.trials))
        }

    @property
    def optimizers(self) -> dict[str, Optimizer]:
        """Each optimizer at its chosen rate, with its schedule, ready for `optlab.run`."""
        return {label: x.entrant.at(x.rate) for label, x in self._entries.items()}

    @property
    def scores(self) -> dict[str, np.ndarray]:
        """A score for each of `seeds`. After an interrupt, for those that the entrant finished."""
        return {k: np.array([lap.score for lap in x.laps]) for k, x in self._entries.items()}

    @property
    def curves(self) -> dict[str, np.ndarray]:
        """A row for each score, with the loss at each `step`. It is NaN once a run has diverged."""
        return {
            label: np.reshape([lap.curve for lap in x.laps], (-1, len(self.step)))
            for label, x in self._entries.items()
        }

    @property
    def start_scores(self) -> np.ndarray:
        """The score before any step, on each seed that every entrant finished."""
        finished = zip(*(x.laps for x in self._entries.values()), strict=False)
        return np.array([laps[0].start for laps in finished])

    @functools.cached_property
    def standings(self) -> dict[str, judge.Standing]:
        """Each entrant's `gap` to the leader and its `margin`, the leader first.

        Only the seeds that every entrant finished count, and without any this is empty.
        """
        if not (count := len(self.start_scores)):
            return {}
        scores = {label: x[:count] for label, x in self.scores.items()}
        fixed = [
            label
            for label, rows in self.curves.items()
            if np.allclose(rows[:count], rows[0], rtol=self._rounding, atol=0, equal_nan=True)
        ]
        return judge.standings(scores, self.start_scores, self._rounding, fixed)

    @property
    def contenders(self) -> list[str]:
        """The leader, and all whom it has not beaten."""
        return [label for label, standing in self.standings.items() if not standing.is_beaten]

    @property
    def winner(self) -> str | None:
        """The entrant that leads every rival by more than the margin, if there is one."""
        return self.contenders[0] if len(self.contenders) == 1 < len(self._entries) else None

    @property
    def verdict(self) -> str:
        """Who won, or why nobody did."""
        return words.verdict(self)

    def again(self, trials: int | None = None, seeds: int | Sequence[int] | None = None) -> "Race":
        """This race with another budget, or finished after an interrupt. No run is repeated."""
        return self._hold(
            self.trials if trials is None else trials, self.seeds if seeds is None else seeds
        )

    def plot(
        self, ax: "Axes | None" = None, kind: str | None = None, only: Sequence[str] | None = None
    ) -> "Axes":
        """Draw on `ax`, or on a new figure, and return the axes.

        `kind` is "loss", the mean over the seeds with a band from the lowest to the highest, or
        "tuning", the score against the rate. That is the default if no seed was finished.
        `only` lists the labels to draw. By default they are all, or the best ten of a larger field.
        """
        require("matplotlib")
        from optlab.plots import races

        if kind == "tuning" and not self.trials:
            raise ValueError("This race had no tuning to draw. Hold it with trials above 0.")
        is_tuning = self.trials and not any(map(len, self.scores.values()))
        kind = kind or ("tuning" if is_tuning else "loss")
        if kind not in _KINDS:
            raise ValueError(f"A race has no kind of plot named {kind!r}. {nearest(kind, _KINDS)}")
        shown = self._shown(only)
        part = f", {len(shown)} of {len(self._entries)}" * (len(shown) < len(self._entries))
        heading = races.Heading(self.title + part, self.measure)
        if kind == "loss":
            return races.plot_curves(self.step, {k: self.curves[k] for k in shown}, heading, ax)
        starts = (lap.start for x in self._entries.values() for lap in x.trials.values())
        tuning = {label: self.tuning[label] for label in shown}
        return races.plot_tuning(tuning, self.rates, next(starts, None), heading, ax)

    def _shown(self, only: Sequence[str] | None) -> list[str]:
        if only is None:
            tuned = {label: x.scores.min(initial=np.inf) for label, x in self.tuning.items()}
            best = list(self.standings or sorted(tuned, key=tuned.__getitem__))[:_MOST_DRAWN]
            return [label for label in self._entries if label in best]
        labels = list(listed("only", only))
        if unknown := [label for label in labels if label not in self._entries]:
            raise ValueError(f"No entrant is {unknown[0]!r}. {nearest(unknown[0], self._entries)}")
        return labels

    def __repr__(self) -> str:
        caption, rows, notes = self._report()
        return printable("\n\n".join([caption, as_text(rows), "\n".join(notes)]))

    def _repr_html_(self) -> str:
        return as_html(*self._report())

    def _report(self) -> tuple[str, list[list[str]], list[str]]:
        field = {label: x.entrant for label, x in self._entries.items()}
        return words.caption(self), words.table(self), [self.verdict, *words.notes(self, field)]

"""What `optlab.run` returns, and `optlab.plot`, which draws it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from optlab.arrays.backend import Array, backend_of
from optlab.core.optimizer import Optimizer
from optlab.core.state import State
from optlab.errors import require
from optlab.lab.run.failure import failure
from optlab.problems.base import Problem

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Run:
    """The record of a run, in numpy float64.

    `path` and `loss` have steps + 1 rows, the start first, and `lr` has the rate of each step. From
    the step `diverged_at` on they hold NaN. `params` and `state` are the last sound ones. An
    `interrupted` run is the record of the steps that were taken.
    """

    optimizer: Optimizer
    problem: Problem
    path: np.ndarray
    loss: np.ndarray
    lr: np.ndarray
    diverged_at: int | None
    params: Array
    state: State
    interrupted: bool = dataclasses.field(default=False, kw_only=True)

    @property
    def diverged(self) -> bool:
        return self.diverged_at is not None

    @property
    def label(self) -> str:
        """The optimizer's name, for a legend."""
        return getattr(self.optimizer, "label", type(self.optimizer).__name__)

    def plot(self, ax: "Axes | None" = None, kind: str | None = None) -> "Axes":
        """Draw the run: `optlab.plot` for this run alone."""
        return plot(self, ax=ax, kind=kind)

    def __repr__(self) -> str:
        head = f"{self.label} on {self.problem.title}"
        if self.diverged:
            return f"{head}: {failure(self)}"
        end = self.path[-1]
        place = f" at ({end[0]:.4g}, {end[1]:.4g})" if end.ndim == 1 else ""
        return f"{head}: loss {self.loss[-1]:.4g}{place} {_length(self)}"


class Origin(NamedTuple):
    """What it takes, besides the model, to make a run again."""

    optimizer: Any
    start: Any
    backend: str
    validate_every: int


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class ModelRun(Run):
    """The record of training a model. `path` is None, and `optimizer` may be a learner.

    `loss[t]` is the loss on batch t after t steps. `validation` has an array for "step", "loss" and
    each other metric, and `summaries` has one row a step of what a learner reports.
    """

    optimizer: Any
    problem: Any
    path: Any
    validation: dict[str, np.ndarray]
    summaries: dict[str, np.ndarray]
    origin: Origin | None = dataclasses.field(default=None, kw_only=True)

    @property
    def eval_params(self) -> Any:
        """`params` as they were validated: with averaged weights, if the optimizer keeps any."""
        backend = backend_of(next(iter(self.problem.weights(self.params).values())))
        with self.problem.running(backend) as model:
            return model.eval_params(self.optimizer, self.params, self.state)

    def __repr__(self) -> str:
        if self.diverged:
            return super().__repr__()
        last = {k: x[-1] for k, x in self.validation.items() if k != "step"}
        held = "".join(f", validation {name} {x:.4g}" for name, x in last.items())
        head = f"{self.label} on {self.problem.title}"
        return f"{head}: loss {self.loss[-1]:.4g}{held} {_length(self)}"


def _length(run: Run) -> str:
    return f"after {len(run.lr)} steps" + (" (interrupted)" if run.interrupted else "")


def plot(
    runs: Run | Sequence[Run] | Mapping[str, Run], ax: "Axes | None" = None, kind: str | None = None
) -> "Axes":
    """Draw runs on `ax`, or on a new figure, and return the axes. A dict's keys are the labels.

    `kind` is "path" (over the contours), "surface" (the paths in 3-D), "loss", "lr", or "gap" (the
    distance from the first run), and for models "validation" (that loss alone) or the name of a
    metric, such as "accuracy". By default it is the path where there is one, and otherwise the
    loss. A model's training loss is drawn faintly, behind its validation loss.
    """
    require("matplotlib")
    from optlab.plots.runs import Curves, plot_runs

    names, listed = labelled(runs)
    curves = [
        Curves(
            x.problem, x.path, x.loss, x.lr, x.diverged_at, getattr(x, "validation", {}), failure(x)
        )
        for x in listed
    ]
    return plot_runs(curves, names, ax, kind)


def labelled(runs: Any) -> tuple[list[str], Sequence[Run]]:
    """The labels and the runs in what a reader passed: one run, a list, or a dict by label."""
    given = list(runs.values()) if isinstance(runs, Mapping) else runs
    listed = given if isinstance(given, Sequence) else [given]
    if not listed or not all(isinstance(run, Run) for run in listed):
        raise TypeError(
            f"Expected what optlab.run returns, or a list or dict of those, not {runs!r:.200}."
        )
    names = list(map(str, runs)) if isinstance(runs, Mapping) else [run.label for run in listed]
    return names, listed

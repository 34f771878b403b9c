"""The range test: one short run at an ever higher rate, to see which rates train."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from optlab.arrays.tree import Tree
from optlab.core.hyper import Hyper
from optlab.core.optimizer import Optimizer
from optlab.core.registry import OptimizerLike
from optlab.dialects.catalog import create
from optlab.errors import warn
from optlab.lab.measure.loss import Subject, backend_for, problem_and_params
from optlab.lab.measure.showing import figures
from optlab.lab.progress import Bar
from optlab.lab.run.run import keywords_of, perform, with_start
from optlab.lab.run.train import is_learner
from optlab.problems.model import Model

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RATE = Hyper(1.0, float, bounds={"above": 0})
_STEPS = Hyper(160, int, bounds={"at_least": 20, "at_most": 1_000_000})

_WINDOW = 9
"""The steps whose losses are taken together, so that no single batch decides anything."""

_TRIAL_STEPS, _LONG_STEPS, _MOST_TRIALS = 40, 240, 8


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class RangeTest:
    """The `loss` after a step at each rate in `lr`, up to where it blew up, and that `smoothed`.

    `suggestion` is a rate to start tuning from, or None if none was found to train.
    """

    lr: np.ndarray
    loss: np.ndarray
    smoothed: np.ndarray
    suggestion: float | None
    title: str

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the loss against the rate, with the suggestion, and return the axes."""
        curves = self.lr, self.loss, self.smoothed
        return figures().range_test(*curves, self.suggestion, self.title, ax)

    def __repr__(self) -> str:
        if self.suggestion is None:
            return f"{self.title}: no rate trained"
        lowest = self.lr[self.smoothed.argmin()]
        return f"{self.title}: try lr={self.suggestion:g} (the loss was lowest at {lowest:.2g})"


def range_test(
    optimizer: OptimizerLike,
    model: Subject,
    params: Tree = None,
    *,
    low: float = 1e-6,
    high: float = 100.0,
    steps: int = 160,
    progress: bool | None = None,
    **hyperparameters: Any,
) -> RangeTest:
    """Train while the rate rises from `low` to `high`, stop at a blow-up, and suggest a rate.

    The suggestion starts at a third of the rate by which the loss had done 90% of its falling. It
    is halved until twice its value trains for 40 steps from `params`, with no warm-up. If the loss
    was lowest far beyond, a fifth of that rate is tried too, and wins if it trains clearly better.
    If the fall is lost in the batches' noise, it meets three other rates in trials of 240 steps.
    `model` and `params` are as in `sharpness`, and are not changed. Other keywords go to `create`.
    """
    low, high = _RATE.check("low", low), _RATE.check("high", high)
    if low >= high:
        raise ValueError(f"low ({low:g}) must be below high ({high:g}).")
    rates = np.geomspace(low, high, _STEPS.check("steps", steps))
    problem, params = problem_and_params(model, params)
    with keywords_of(range_test, problem):
        opt = _optimizer(optimizer, hyperparameters)
    title = f"{opt.label} on {problem.title}"
    with Bar(f"Range test of {title}", len(rates), "step", progress) as bar:

        def losses_at(lr: Any, steps: int, show: Callable[[int], Any]) -> np.ndarray:
            return _losses(opt.replace(lr=lr), problem, params, steps, show)

        def trial(lr: float, steps: int = _TRIAL_STEPS) -> np.ndarray:
            return losses_at(lr, steps, lambda _: bar.show(len(rates), f"trying {lr:.2g}"))

        losses = losses_at(rates.tolist(), len(rates), bar.show)[1:]
        smoothed = _smoothed(losses)
        suggestion = _suggestion(rates, smoothed, trial)
        if len(rates) / 4 < len(losses) < len(rates) and _is_flat(losses, smoothed):
            harm = rates[np.flatnonzero(smoothed < smoothed.min() + _luck(losses, smoothed))[-1]]
            others = [float(f"{harm / below:.2g}") for below in (10, 30, 100)]
            suggestion = _best_at_length(list(filter(None, [suggestion, *others])), low, trial)
    if suggestion is None:
        mend = "Its loss may be at its floor already, or need a bigger batch to show a fall."
        if not len(rates) / 4 < len(losses) < len(rates):
            mend = "Raise high." if len(losses) == len(rates) else "Lower low."
        warn(f"No rate from {low:g} to {high:g} was found to train {problem.title}. {mend}")
    elif smoothed.argmin() == len(rates) - 1:
        warn(f"The loss still fell at the rate {high:g}, so the suggestion may be low. Raise high.")
    return RangeTest(rates[: len(losses)], losses, smoothed, suggestion, title)


def ceiling(first: float, lowest: float) -> float:
    """The loss above which a run has blown up, given where it started and how low it has been."""
    return first + 3 * max(abs(first), first - lowest)


def _optimizer(optimizer: OptimizerLike, hyperparameters: dict[str, Any]) -> Optimizer:
    if is_learner(optimizer):
        raise TypeError("A range test sets one optimizer's rate. Pass that in place of a learner.")
    if "lr" in hyperparameters:
        raise TypeError("A range test chooses lr. Set its ends with low= and high=.")
    opt = create(optimizer, **hyperparameters)
    if any("lr" in group.settings for group in opt.groups):
        raise ValueError("A group with its own lr would ignore the test. Give it lr_scale instead.")
    return opt


class _BlownUp(Exception):
    """Ends a run from within its report."""


def _losses(
    opt: Optimizer, problem: Any, params: Tree, steps: int, show: Callable[[int], Any]
) -> np.ndarray:
    """The loss at the start and after each step, until it blows up."""
    seen: list[float] = []

    def report(step: int, loss: float) -> None:
        seen.append(loss)
        show(step)
        if not math.isfinite(loss) or _has_blown_up(seen):
            raise _BlownUp

    try:
        if isinstance(problem, Model):
            run = perform(opt, problem, steps, params, backend_for(problem, params), steps, report)
        else:  # A landscape runs in one go, and reports only now and then.
            run = perform(opt, with_start(problem, params), steps)
        for step in range(len(seen), steps + 1):
            report(step, run.loss[step])
    except _BlownUp:
        return np.array([loss for loss in seen if math.isfinite(loss)][:steps])
    return np.array(seen)


def _has_blown_up(losses: Sequence[float]) -> bool:
    start = float(np.median(losses[:_WINDOW]))
    return min(losses[-3:]) > ceiling(start, min(losses))


def _suggestion(
    rates: np.ndarray, smoothed: np.ndarray, trial: Callable[[float], np.ndarray]
) -> float | None:
    """`trial(lr)` gives the losses of a short run at a constant rate."""

    def halved_until_safe(lr: float) -> tuple[float | None, float]:
        """The rate, and how far the loss fell at twice that."""
        for halvings in range(_MOST_TRIALS):
            rounded = float(f"{lr / 2**halvings:.2g}")
            if fall := _fall(trial(2 * rounded)):
                return rounded, fall
        return None, 0.0

    if not len(smoothed) or (lowest := smoothed.argmin()) < _WINDOW:
        return None
    # The lowest point may lie far along a floor, at rates that learn nothing more.
    heights = np.log(smoothed / smoothed[lowest]) if smoothed[lowest] > 0 else smoothed
    knee = np.argmax(heights - heights[lowest] <= 0.1 * (heights[0] - heights[lowest]))
    lr, fall = halved_until_safe(rates[knee] / 3)
    # But a few easy batches can look like a knee. Trials all see the same batches, so they decide.
    if rates[lowest] > 5 * rates[knee]:
        bolder, further = halved_until_safe(rates[lowest] / 5)
        if further - fall > 0.1 * (smoothed[0] - smoothed[lowest]):
            return bolder
    return lr


def _luck(losses: np.ndarray, smoothed: np.ndarray) -> float:
    """Six standard errors of the smoothed loss near its lowest point: all that batches explain."""
    lowest = int(smoothed.argmin())
    near = losses[max(lowest - 2 * _WINDOW, 0) : lowest + 3]
    return 6 * float(np.diff(near).std()) / math.sqrt(2 * _WINDOW)


def _is_flat(losses: np.ndarray, smoothed: np.ndarray) -> bool:
    """Such a curve, as on a plateau, shows only where the rate starts to do harm."""
    return np.median(smoothed[: len(smoothed) // 4 + 1]) - smoothed.min() < _luck(losses, smoothed)


def _best_at_length(
    rates: list[float], low: float, trial: Callable[[float, int], np.ndarray]
) -> float | None:
    """The rate whose longer trial ends lowest, unless that is no better than the rate `low`."""

    def end(lr: float) -> float:
        losses = trial(lr, _LONG_STEPS)
        return losses[-_LONG_STEPS // 4 :].mean() if len(losses) > _LONG_STEPS else math.inf

    best = min([low, *rates], key=end)
    return None if best == low else best


def _fall(losses: np.ndarray) -> float:
    """How far below its start a trial ended, or 0 if it blew up or had turned upwards."""
    if len(losses) <= _TRIAL_STEPS:
        return 0.0
    smoothed = _smoothed(losses)
    start = max(losses[0], smoothed[0])
    fall = float(start - smoothed[-1])
    return fall if fall >= (start - smoothed.min()) / 2 else 0.0


def _smoothed(losses: np.ndarray) -> np.ndarray:
    """The mean around each step. Unlike a running average, it does not lag."""
    if not len(losses):
        return losses
    padded = np.pad(losses, _WINDOW // 2, constant_values=np.nan)
    return np.nanmean(sliding_window_view(padded, _WINDOW), axis=1)

"""The loop behind `optlab.run` for a model."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from optlab.arrays.tree import Tree
from optlab.core.hyper import Hyper
from optlab.errors import log, warn
from optlab.lab.progress import Report
from optlab.lab.result import ModelRun, Origin
from optlab.lab.run.checked import jitted_if_possible
from optlab.lab.run.frames import LIMIT
from optlab.lab.stopping import Interrupted
from optlab.problems.model import Model, number

_EVERY = Hyper(None, int, bounds={"at_least": 1})
_MOST_MASKED = 100


def is_learner(optimizer: Any) -> bool:
    return hasattr(optimizer, "forward_and_backward") and not isinstance(optimizer, type)


def train(
    optimizer: Any,
    model: Model,
    steps: int,
    start: Tree,
    backend: str | None,
    validate_every: int | None,
    report: Report,
) -> ModelRun:
    """Train until the last step, a loss that has blown up, or an interrupt."""
    backend = model.choose_backend(backend)
    every = _EVERY.check("validate_every", validate_every) or max(steps // 20, 1)
    with _begun(model, Origin(optimizer, start, backend, every)) as training:
        try:
            while training.now.step < steps and training.advance():
                report(training.now.step, training.rows[-1]["loss"])
        except KeyboardInterrupt:
            raise Interrupted(training.result(training.now.step)) from None
        return training.result(steps)


def replay(run: ModelRun) -> Iterator[tuple[int, Tree]]:
    """Each step's number and parameters, from training again. A run is too large to keep them."""
    if run.origin is None:
        raise ValueError("This run does not record how it was made. Run it again.")
    last = len(run.lr) if run.diverged_at is None else run.diverged_at - 1
    with _begun(run.problem, run.origin) as training:
        yield 0, training.now.params
        while training.now.step < last and training.advance():
            yield training.now.step, training.now.params
        again = [row["loss"] for row in training.rows]
    if len(again) < last or not np.allclose(again, run.loss[:last], rtol=1e-3, atol=0):
        warn(
            f"{run.label} took another path when it was run again, and that one is used. The data "
            f"of {run.problem.title} has changed, or its seed does not fix all that is random."
        )


@contextlib.contextmanager
def _begun(problem: Model, origin: Origin) -> Iterator["_Training"]:
    with np.errstate(all="ignore"), problem.running(origin.backend) as model:
        training = _Training(problem, model, origin)
        with model.on_its_threads(training.now.params, training.now.batch):
            yield training


class _Moment(NamedTuple):
    step: int
    params: Tree
    state: Any
    batch: Tree


class _Training:
    """A run in progress. `now` changes in one assignment, so an interrupt cannot tear it."""

    def __init__(self, problem: Model, model: Model, origin: Origin) -> None:
        self.problem, self.model = problem, model
        self.optimizer = optimizer = model.prepare(origin.optimizer)
        params = model.copy_params(origin.start, origin.backend, "start")
        self.origin = origin if origin.start is None else origin._replace(start=params)
        self.batches = model.batches(origin.backend)
        state = model.first_state(optimizer, params)
        self.now = self.before = _Moment(0, params, state, next(self.batches))
        self.rows: list[dict[str, float]] = []
        self.validated: dict[int, dict[str, float]] = {}
        self.step: Any = functools.partial(model.train_step, optimizer)
        self.loss, metrics = model.loss, model.metrics
        if origin.backend == "jax" and model.jit:
            self.step = jitted_if_possible(self.step, optimizer)
            self.loss, metrics = map(jitted_if_possible, (model.loss, model.metrics))
        self.validator = model.validator(origin.backend, metrics)

    def advance(self) -> bool:
        """Take a step, unless the loss has blown up. If it is time to validate, do that first."""
        if self.now.step % self.origin.validate_every == 0:
            self.validate(observe=self.now.step > 0)
        step, params, state, batch = self.now
        try:
            params, state, row = self.step(params, state, batch)
        except (ArithmeticError, RuntimeError, ValueError) as error:
            # A matrix factorization refuses the gradients of a run that has already diverged.
            if self._is_sound(self._loss_now()):
                raise
            log("run", "The run has diverged, and its next step raised %r", error)
            return False
        row = {name: number(x) for name, x in row.items()}
        row["loss"] = self._held_if_masked(row["loss"])
        if not self._is_sound(row["loss"]):
            return False
        self.rows.append(row)
        self.before, self.now = self.now, _Moment(step + 1, params, state, next(self.batches))
        return True

    def validate(self, observe: bool) -> None:
        """Record the metrics, and show the loss to any plateau schedule."""
        step, params, state, _ = self.now
        if metrics := self.validator(self.model.eval_params(self.optimizer, params, state)):
            self.validated[step] = metrics
        if observe:
            metric = self.validated.get(step, self.rows[-1])["loss"]
            self.now = self.now._replace(state=self.optimizer.observe(state, metric))

    def result(self, steps: int) -> ModelRun:
        done, last = self.now.step, self._loss_now()
        rows, sound = self.rows[:done], self._is_sound(last)
        if sound:
            self.validate(observe=False)
        elif done == 0:
            raise ValueError(
                f"The loss of {self.model.title} is {last} before the first step. Check the start, "
                "and scale the data down."
            )
        else:
            self.validated[done] = dict.fromkeys(self.validated.get(0, ()), math.nan)
        series = {k: _padded([row.get(k) for row in rows], steps) for row in rows[:1] for k in row}
        rates = (series[k] for k in ("learning_rate", _rate_name(self.optimizer)) if k in series)
        metrics = self.validated.get(0, {})
        validation = {k: np.array([row[k] for row in self.validated.values()]) for k in metrics}
        _, params, state, _ = self.now if sound else self.before
        return ModelRun(
            optimizer=self.optimizer,
            problem=self.problem,
            path=None,
            loss=_padded([row["loss"] for row in rows] + [last] * sound, steps + 1),
            lr=next(rates, _padded([], steps)),
            diverged_at=None if sound else done,
            params=params,
            state=state,
            validation={"step": np.array(list(self.validated))} | validation if metrics else {},
            summaries={k: x for k, x in series.items() if k not in ("loss", "learning_rate")},
            origin=self.origin,
        )

    def _loss_now(self) -> float:
        return self._held_if_masked(number(self.loss(self.now.params, self.now.batch)))

    def _held_if_masked(self, loss: float) -> float:
        """A batch whose labels are all masked has the loss 0/0. It is given its neighbour's."""
        params = self.now.params
        if not math.isnan(loss) or self.model.labels_in(params, self.now.batch) != 0:
            return loss
        if self.rows:
            return self.rows[-1]["loss"]
        with self.problem.running(self.origin.backend) as model:
            for batch in itertools.islice(model.batches(self.origin.backend), _MOST_MASKED):
                if model.labels_in(params, batch) != 0:
                    return number(model.loss(params, batch))
        raise ValueError(
            f"Every label in the first {_MOST_MASKED} batches is masked, so there is no loss. "
            "Leave some labels unmasked, or shuffle the data."
        )

    def _is_sound(self, loss: float) -> bool:
        first = self.rows[0]["loss"] if self.rows else loss
        return abs(loss) < LIMIT * max(abs(first), 1)


def _rate_name(learner: Any) -> str:
    """The summary that holds a learner's rate, or that of a composite's first learner."""
    for name, first in getattr(learner, "learners", {}).items():
        return f"{name}/{_rate_name(first)}"
    return "optimizer/learning_rate"


def _padded(values: list[Any], length: int) -> np.ndarray:
    return np.array(values + [math.nan] * (length - len(values)), dtype=float)

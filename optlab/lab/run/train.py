"""The loop behind `optlab.run` for a model."""

import contextlib
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from optlab.arrays import tree
from optlab.arrays.conversion import to_numpy
from optlab.arrays.tree import Tree
from optlab.core.hyper import Hyper
from optlab.errors import log, require
from optlab.lab.progress import Report
from optlab.lab.result import ModelRun
from optlab.lab.run.checked import jitted_if_possible
from optlab.lab.run.frames import LIMIT
from optlab.lab.stopping import Interrupted
from optlab.problems import threads
from optlab.problems.model import Model

_EVERY = Hyper(None, int, bounds={"at_least": 1})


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
    wide = require("jax", "jax").enable_x64(True) if backend == "jax" else contextlib.nullcontext()
    with np.errstate(all="ignore"), wide, contextlib.ExitStack() as later:
        training = _Training(model.prepare(optimizer), model, start, backend)
        later.enter_context(threads.one_if_small(training.now.params, model.draw(0)))
        try:
            for step in range(steps):
                if step % every == 0:
                    training.validate(observe=step > 0)
                if not training.advance():
                    break
                report(step + 1, training.rows[-1]["loss"])
        except KeyboardInterrupt:
            raise Interrupted(training.result(training.now.step)) from None
        return training.result(steps)


class _Moment(NamedTuple):
    step: int
    params: Tree
    state: Any


class _Training:
    """A run in progress. `now` changes in one assignment, so an interrupt cannot tear it."""

    def __init__(self, optimizer: Any, model: Model, start: Tree, backend: str) -> None:
        self.optimizer, self.model, self.backend = optimizer, model, backend
        params = model.init(backend) if start is None else _started(model, start, backend)
        self.now = self.before = _Moment(0, params, optimizer.init(params))
        self.rows: list[dict[str, float]] = []
        self.validated: dict[int, dict[str, float]] = {}
        self.held_out = model.put(model.held_out(), backend)
        self.step: Any = functools.partial(model.train_step, optimizer)
        self.loss, self.metrics = model.loss, model.metrics
        if backend == "jax" and model.jit:
            self.step = jitted_if_possible(self.step, optimizer)
            self.loss, self.metrics = map(jitted_if_possible, (model.loss, model.metrics))

    def advance(self) -> bool:
        """Take a step, unless the loss has blown up."""
        step, params, state = self.now
        try:
            params, state, row = self.step(params, state, self.model.batch(step, self.backend))
        except (ArithmeticError, RuntimeError, ValueError) as error:
            # A matrix factorization refuses the gradients of a run that has already diverged.
            if self._is_sound(self._loss_now()):
                raise
            log("run", "The run has diverged, and its next step raised %r", error)
            return False
        row = {name: _number(x) for name, x in row.items()}
        if not self._is_sound(row["loss"]):
            return False
        self.rows.append(row)
        self.before, self.now = self.now, _Moment(step + 1, params, state)
        return True

    def validate(self, observe: bool) -> None:
        """Record the metrics, and show the loss to any plateau schedule."""
        step, params, state = self.now
        if self.held_out is not None:
            weights = self.optimizer.eval_params(params, state)
            metrics = self.metrics(weights, self.held_out)
            self.validated[step] = {name: _number(x) for name, x in metrics.items()}
        if observe:
            metric = self.validated.get(step, self.rows[-1])["loss"]
            self.now = _Moment(step, params, self.optimizer.observe(state, metric))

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
        _, params, state = self.now if sound else self.before
        return ModelRun(
            optimizer=self.optimizer,
            problem=self.model,
            path=None,
            loss=_padded([row["loss"] for row in rows] + [last] * sound, steps + 1),
            lr=next(rates, _padded([], steps)),
            diverged_at=None if sound else done,
            params=params,
            state=state,
            validation={"step": np.array(list(self.validated))} | validation if metrics else {},
            summaries={k: x for k, x in series.items() if k not in ("loss", "learning_rate")},
        )

    def _loss_now(self) -> float:
        return _number(self.loss(self.now.params, self.model.batch(self.now.step, self.backend)))

    def _is_sound(self, loss: float) -> bool:
        first = self.rows[0]["loss"] if self.rows else loss
        return abs(loss) < LIMIT * max(abs(first), 1)


def _rate_name(learner: Any) -> str:
    """The summary that holds a learner's rate, or that of a composite's first learner."""
    for name, first in getattr(learner, "learners", {}).items():
        return f"{name}/{_rate_name(first)}"
    return "optimizer/learning_rate"


def _number(x: Any) -> float:
    return float(x.item() if hasattr(x, "item") else x)


def _padded(values: list[Any], length: int) -> np.ndarray:
    return np.array(values + [math.nan] * (length - len(values)), dtype=float)


def _started(model: Model, start: Tree, backend: str) -> Tree:
    """A copy of the reader's parameters, checked against the model's own."""
    own = model.initial()
    given, needed = tree.flatten(start), tree.flatten(own)
    for name in [*needed, *given]:
        has, needs = (
            f"shape {tuple(np.shape(x[name]))}" if name in x else "nothing" for x in (given, needed)
        )
        if has != needs:
            raise ValueError(
                f"At {name!r}, start has {has} but {model.title} needs {needs}. Pass parameters "
                "like problem.init(), such as those of an earlier run."
            )
    copies = {name: to_numpy(x).astype(needed[name].dtype) for name, x in given.items()}
    return model.put(tree.rebuild(own, copies), backend)

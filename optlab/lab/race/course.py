"""The problem that a race is run on, and what is kept of one run on it."""

from typing import Any, NamedTuple

import numpy as np

from optlab.arrays.backend import check_backend
from optlab.arrays.linalg import machine_epsilon
from optlab.core.hyper import Hyper
from optlab.core.optimizer import Optimizer
from optlab.lab.progress import Report
from optlab.lab.run.run import perform, with_start
from optlab.lab.sweep.cells import seeded
from optlab.problems import catalog
from optlab.problems.means import Mean, overall
from optlab.problems.model import Model, number

_COUNT = Hyper(..., int, bounds={"at_least": 1, "at_most": 10_000_000})


class Lap(NamedTuple):
    """One run, without its parameters. `start` is what it would have scored with no step."""

    curve: np.ndarray
    score: float
    start: float


class Course:
    """A problem and a number of steps.

    `measure` names the score, `marks` are the steps at which a curve has its points, and `rounding`
    is the share of a score that means nothing. A model `has_one_start` if no seed changes its
    first weights.
    """

    def __init__(
        self, problem: Any, steps: int, start: Any, backend: str | None, validate_every: int | None
    ) -> None:
        self.steps = _COUNT.check("steps", steps)
        self.start, self.backend, self.validate_every = start, backend, validate_every
        if catalog.is_model(problem):
            self.problem, points = catalog.problem(problem), 20
            self.backend = self.problem.choose_backend(backend)
            with self.problem.running(self.backend) as model:
                params = model.copy_params(start, self.backend, "start")
                self.measure = "validation loss" if model.validate(params) else "training loss"
                epsilon = max(map(machine_epsilon, model.weights(params).values()))
                self.has_one_start = start is None and _starts_alike(model, params, self.backend)
        else:
            check_backend(backend or "numpy")
            self.problem, points = with_start(problem, start), 100
            self.measure, epsilon = "loss", float(np.finfo(float).eps)
            self.has_one_start = False
        # Rounding adds up over a run, so the last third of the digits is not trusted.
        self.rounding = epsilon ** (2 / 3)
        every = max(self.steps // points, 1) if validate_every is None else validate_every
        every = _COUNT.check("validate_every", every)
        self.marks = np.append(np.arange(0, self.steps, every), self.steps)
        self._starts: dict[int, float] = {}

    def check(self, opt: Optimizer) -> None:
        """Raise now what the optimizer would at its first step, as for a group with no match."""
        if isinstance(self.problem, Model):
            with self.problem.running(self.problem.choose_backend(self.backend)) as model:
                model.first_state(model.prepare(opt), model.init(self.backend))

    def lap(self, opt: Optimizer, seed: int, report: Report) -> Lap:
        """Run once. A run that diverges scores infinity."""
        opt, problem = seeded(opt, self.problem, seed)
        every = self.validate_every
        # Nobody sees a trial's curve, so on the way it is validated only for a plateau schedule.
        is_observed = any(schedule.init() for schedule in opt.all_schedules().values())
        if seed == self.problem.seed and isinstance(problem, Model) and not is_observed:
            every = self.steps
        run: Any = perform(opt, problem, self.steps, self.start, self.backend, every, report)
        if self.measure == "training loss":
            # One batch is too noisy: a point is the mean since the last, and a score a whole pass.
            curve = np.array([part.mean() for part in np.split(run.loss, self.marks[:-1] + 1)])
            if seed not in self._starts:
                self._starts[seed] = self._training_loss(problem, None)
            start, score = self._starts[seed], self._training_loss(problem, run)
        else:
            curve = run.loss[self.marks] if self.measure == "loss" else self._validated(run)
            start, score = curve[[0, -1]]
        is_sound = np.isfinite(score) and not run.diverged
        return Lap(curve, float(score) if is_sound else np.inf, float(start))

    def _validated(self, run: Any) -> np.ndarray:
        losses = dict(zip(run.validation["step"], run.validation["loss"], strict=True))
        return np.array([losses.get(step, np.nan) for step in self.marks])

    def _training_loss(self, problem: Model, run: Any) -> float:
        """The mean over the training data at the end of a run, or for None at the start."""
        backend = problem.choose_backend(self.backend)
        with np.errstate(all="ignore"), problem.steady().running(backend) as model:
            if run is None:
                params = model.copy_params(self.start, backend)
            else:
                params = model.eval_params(model.prepare(run.optimizer), run.params, run.state)
            means = []
            for batch, count in model.one_pass(backend):
                with model.on_its_threads(params, batch):
                    loss, labels = model.loss_and_labels(params, batch)
                    means.append(Mean(number(loss), count, labels))
        return overall(means)


def _starts_alike(model: Model, params: Any, backend: str) -> bool:
    other = model.weights(model.replace(seed=model.seed + 1).init(backend))
    return all((w == other[name]).all() for name, w in model.weights(params).items())

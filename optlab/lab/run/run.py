"""Run one optimizer on one problem."""

import contextlib
import dataclasses
import difflib
import functools
import inspect
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import numpy as np

from optlab.arrays.backend import Array, check_backend, is_symbolic
from optlab.arrays.conversion import like, to_numpy
from optlab.codegen.loops import is_in_figure
from optlab.codegen.verify import has_readers_code
from optlab.core.hyper import Hyper, opaque
from optlab.core.optimizer import Optimizer
from optlab.core.registry import OptimizerLike
from optlab.core.schedules import Memory, Wrapper
from optlab.dialects.catalog import create
from optlab.errors import UnknownKeyword, require, warn
from optlab.lab import stopping
from optlab.lab.progress import Bar, Report, ignore
from optlab.lab.result import Run as Run
from optlab.lab.run.checked import jitted_if_possible
from optlab.lab.run.frames import Frame, advance, begin, is_sound
from optlab.lab.run.live import traced_run
from optlab.lab.run.quick import quick_run
from optlab.lab.run.train import is_learner, train
from optlab.lab.settings import Path, turned
from optlab.problems import catalog
from optlab.problems.base import Problem
from optlab.problems.catalog import ProblemLike
from optlab.problems.model import Model

STEPS = Hyper(500, int, bounds={"at_least": 0, "at_most": 10_000_000})


class NotFiniteAtStart(ValueError):
    """A run cannot begin. In a sweep over many starts, that is only one more that diverged."""


def run(
    optimizer: OptimizerLike | Any,
    problem: ProblemLike = "rosenbrock",
    steps: int = 500,
    start: Any = None,
    backend: str | None = None,
    *,
    progress: bool | None = None,
    validate_every: int | None = None,
    **hyperparameters: Any,
) -> Run:
    """Minimise `problem`, and record the run. Other keywords go to `create`.

    On a landscape, the path follows `eval_params` in float64, and plateau schedules observe the
    loss after every step. `backend` is by default numpy, or else the first that a model runs on.
    On numpy the steps are traced and run as plain floats, unless `fused=False`.

    A model also takes a learner for `optimizer`, and parameters for `start`. It is validated every
    `validate_every` steps (by default 20 times), and plateau schedules observe that loss.

    The `progress` bar by default appears after a second. An interrupt returns the steps so far (on
    a landscape, from that second on), and the later runs of a notebook's cell then take no steps.
    """
    if is_in_figure():
        return traced_run(optimizer, problem, steps, start, hyperparameters)
    built = catalog.problem(problem) if catalog.is_model(problem) else with_start(problem, start)
    steps = STEPS.check("steps", steps)
    with keywords_of(run, built):
        opt = optimizer_for(built, optimizer, hyperparameters)
    work = functools.partial(
        perform, opt, built, start=start, backend=backend, validate_every=validate_every
    )
    if stopping.is_cell_stopped():
        warn(stopping.SKIPPED)
        return dataclasses.replace(work(0), interrupted=True)
    title = f"{getattr(opt, 'label', type(opt).__name__)} on {built.title}"
    with Bar(title, steps, "step", progress) as bar:
        try:
            return work(steps, report=lambda step, loss: bar.show(step, f"loss {loss:.4g}"))
        except stopping.Interrupted as stop:
            if not (bar.is_due or isinstance(built, Model)):
                raise KeyboardInterrupt from None  # Or no loop of short runs could be ended.
            so_far = dataclasses.replace(stop.run, interrupted=True)
    stopping.stop_cell(f"Interrupted after {len(so_far.lr):,} of {steps:,} steps, which are kept.")
    return so_far


def perform(
    opt: Any,
    problem: Problem | Model,
    steps: int,
    start: Any = None,
    backend: str | None = None,
    validate_every: int | None = None,
    report: Report = ignore,
) -> Run:
    """`run` for what is already built, with no bar. It lets an interrupt through."""
    if isinstance(problem, Model):
        return train(opt, problem, steps, start, backend, validate_every, report)
    if validate_every is not None:
        raise TypeError(f"{problem.title} has no validation data. Leave validate_every out.")
    backend = backend or "numpy"
    if backend == "numpy" and (result := quick_run(opt, problem, steps, report)):
        return result
    with contextlib.closing(walk(opt, problem, steps, backend)) as frames:
        return record(opt, problem, steps, frames, report)


def optimizer_for(problem: Problem | Model, optimizer: Any, keywords: dict[str, Any]) -> Any:
    """What `create` makes of these, or the learner itself."""
    if not is_learner(optimizer):
        return create(optimizer, **keywords)
    if not isinstance(problem, Model):
        raise TypeError('A learner trains a model, such as "mlp". Pass an optimizer here.')
    for key in keywords:
        mend = "Set it on the learner's optimizer."
        raise UnknownKeyword(f"A learner takes no {key!r} here. {mend}", key)
    return optimizer


@contextlib.contextmanager
def keywords_of(function: Callable[..., Any], landscape: Problem | Model) -> Iterator[None]:
    """Explains an unknown hyperparameter that was meant for the problem, or for `function`."""
    try:
        yield
    except UnknownKeyword as error:
        if error.keyword in landscape.hypers:
            mend = f"Pass optlab.problem(..., {error.keyword}=...) as the problem."
            raise TypeError(f"{error.keyword!r} is the problem's option. {mend}") from None
        own = inspect.signature(function).parameters
        for close in difflib.get_close_matches(error.keyword, own, 1, 0.75):
            head = f"{function.__name__} has no argument {error.keyword!r}."
            raise TypeError(f"{head} Did you mean {close!r}?") from None
        raise


def with_start(problem: ProblemLike, start: Sequence[float] | None) -> Problem:
    if catalog.is_model(problem):
        raise ValueError(
            "A model has too many parameters to draw as a landscape. Train it with optlab.run, "
            "or pass a function of (x, y)."
        )
    return catalog.problem(problem, **({} if start is None else {"start": start}))


def record(
    opt: Optimizer, landscape: Problem, steps: int, frames: Iterator[Frame], report: Report = ignore
) -> Run:
    """A `Run` from the frames of `walk`."""
    path, loss, lr = (
        np.full(shape, np.nan)
        for shape in ((steps + 1, *np.shape(landscape.start)), steps + 1, steps + 1)
    )
    count = 0
    try:
        for frame in frames:
            row = [to_numpy(frame[k]) for k in ("point", "loss", "lr")]
            path[count], loss[count], lr[count] = row
            count, w, state = count + 1, frame["w"], frame["state"]
            report(count - 1, loss[count - 1])
    except KeyboardInterrupt:
        if count == 0:
            raise
        so_far = Run(opt, landscape, path[:count], loss[:count], lr[1:count], None, w, state)
        raise stopping.Interrupted(so_far) from None
    if count == 0:
        raise NotFiniteAtStart(
            f"{landscape.title} is not finite at {landscape.start}. Choose another start."
        )
    diverged_at = count if count <= steps else None
    return Run(opt, landscape, path, loss, lr[1:], diverged_at, w, state)


def walk(
    opt: Optimizer,
    landscape: Problem,
    steps: int,
    backend: str = "numpy",
    interrupt: Callable[[int, Frame], Frame] | None = None,
) -> Generator[Frame, None, Frame | None]:
    """The start and the frame after each step, up to the last before the run diverges.

    It returns the frame at which it did. `interrupt(step, frame)` gives the frame to carry on from.
    """
    with np.errstate(all="ignore"), float64(backend) as vector:
        turn: Any = functools.partial(advance, _reading_once(opt), landscape)
        frame = begin(opt, landscape, vector(landscape.start))
        if backend == "jax":
            turn = jitted_if_possible(turn, opt, landscape)
        for step in range(steps + 1):
            if not is_sound(frame):
                return frame
            yield frame
            if step < steps:
                noise = landscape.noise_at(step)
                frame = turn(
                    interrupt(step, frame) if interrupt else frame, like(noise, frame["w"])
                )
    return None


class _ReadOnce(Wrapper):
    """A turn reads a schedule to step, and to record the rate. A reader's runs once for both."""

    last: dict[Any, Array] = opaque()

    def at(self, step: Array, memory: Memory) -> Array:
        if is_symbolic(step):
            return self.inner(step, memory)
        key = tuple(map(float, (step, *memory.values())))
        if key not in self.last:
            self.last.clear()
            self.last[key] = self.inner(step, memory)
        return self.last[key]


def _reading_once(opt: Optimizer) -> Optimizer:
    own: dict[Path, Any] = {
        (k,): _ReadOnce(value=x, last={}) for k, x in opt.schedules.items() if has_readers_code(x)
    }
    return turned(opt, own) if own and type(opt) is Optimizer else opt


@contextlib.contextmanager
def float64(backend: str) -> Iterator[Callable[[Any], Array]]:
    """Gives the function that makes a backend's float64 arrays."""
    check_backend(backend)
    if backend == "numpy":
        yield np.array
    elif backend == "torch":
        torch = require("torch", "torch")
        yield functools.partial(torch.tensor, dtype=torch.float64)
    else:
        jax = require("jax", "jax")
        with jax.enable_x64(True):
            yield jax.numpy.array

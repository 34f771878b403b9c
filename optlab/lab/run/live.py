"""What `run` does inside a live figure's function, where settings are traced."""

from typing import Any

import numpy as np

from optlab.arrays import ops
from optlab.arrays.backend import Array, call
from optlab.arrays.random import Random, box_muller, key_of
from optlab.codegen.loops import looped
from optlab.codegen.trace import Untranslatable
from optlab.codegen.vectors import Vector, is_tracing
from optlab.core.registry import OptimizerLike
from optlab.dialects.catalog import create
from optlab.lab.result import Run
from optlab.lab.run.checked import check_noise
from optlab.lab.run.frames import Frame, advance, begin, is_sound
from optlab.problems import catalog
from optlab.problems.base import Problem
from optlab.problems.catalog import ProblemLike


def normal(shape: int | tuple[int, ...], step: Any = 0, seed: int = 0) -> Array:
    """Standard normal numbers that depend only on `step` and `seed`, in Python and in the browser.

    They are the ones that a problem with this seed adds to its gradient at that step.
    """
    index = np.arange(np.prod(shape, dtype=int), dtype=np.uint32).reshape(shape)
    key = key_of(seed)
    if isinstance(step, Vector):
        return box_muller(*(call("uniform", key, step, stream, index) for stream in (1, 2)))
    return Random(key, step).normal(np.zeros(index.size)).reshape(shape)


class _TracedRun(Run):
    def __getattribute__(self, name: str) -> Any:
        if name == "diverged_at":
            raise Untranslatable("it asks whether a run diverged; np.isnan(run.loss) translates")
        return super().__getattribute__(name)


def traced_run(
    optimizer: OptimizerLike, source: ProblemLike, steps: Any, start: Any, settings: dict[str, Any]
) -> Run:
    """A run whose arrays the browser will compute."""
    opt, problem = create(optimizer, **settings), catalog.problem(source)
    if not isinstance(problem, Problem):
        raise Untranslatable("it trains a model")
    check_noise(problem)
    w = problem.start if start is None else start
    w = Vector.of(w) if is_tracing() else np.array(w, float)
    noisy = isinstance(problem.noise, Vector) or problem.noise > 0

    def turn(carry: tuple[Frame, Array], t: Array) -> Any:
        noise = problem.noise * normal(w.shape, t, problem.seed) if noisy else ops.zeros_like(w)
        frame = advance(opt, problem, carry[0], noise)
        sound = ops.where(is_sound(frame), carry[1], 0.0)
        record = {k: ops.where(sound, frame[k], np.nan) for k in ("point", "loss", "lr")}
        return (frame, sound), record

    first = begin(opt, problem, w)
    (last, _), records = looped(turn, (first, 1.0), steps)
    path, loss = (np.concatenate([first[k][None], records[k]]) for k in ("point", "loss"))
    return _TracedRun(opt, problem, path, loss, records["lr"], None, last["w"], last["state"])

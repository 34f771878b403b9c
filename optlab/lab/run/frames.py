"""One turn of an experiment. `run` calls this on arrays, and the explorer traces it."""

from typing import Any, Protocol, TypeAlias

from optlab.arrays import ops
from optlab.arrays.backend import Array
from optlab.core.optimizer import Optimizer

Frame: TypeAlias = dict[str, Any]
"""Everything known after a step.

`w` and `state` are the optimizer's. `point` is `eval_params`, and `loss` the noiseless loss there.
`g` and `lr` are the gradient and the rate that the step used.
"""


class Evaluator(Protocol):
    """A problem, or the stand-in for one that the page will choose."""

    def loss(self, w: Array) -> Array: ...
    def objective(self, w: Array) -> tuple[Array, Array]: ...
    def hvp(self, w: Array, v: Array) -> Array: ...


LIMIT = 1e12
"""A run has diverged once its loss is not finite, or a coordinate is NaN or beyond this."""


def begin(opt: Optimizer, problem: Evaluator, w: Array) -> Frame:
    zeros = ops.zeros_like(w)
    zero = ops.sum(zeros)
    loss = zero + problem.loss(w)
    return {"w": w, "state": opt.init(w), "point": w, "loss": loss, "g": zeros, "lr": zero}


def advance(opt: Optimizer, problem: Evaluator, frame: Frame, noise: Array) -> Frame:
    w, state = frame["w"], frame["state"]

    def objective(at: Array) -> tuple[Array, Array]:
        # Like a minibatch: a tilted copy of the landscape, the same for every look within a step.
        loss, g = problem.objective(at)
        return loss + ops.dot(noise, at - w), g + noise

    loss, g = objective(w)
    zero = ops.zeros_like(loss)
    lr = zero + opt.hyperparameters(state).get("lr", 0.0)
    moved, state = opt.step(
        w, g, state, loss=loss, objective=objective, hvp=lambda v: problem.hvp(w, v)
    )
    point = opt.eval_params(moved, state)
    loss = zero + problem.loss(point)
    state = opt.observe(state, loss)
    return {"w": moved, "state": state, "point": point, "loss": loss, "g": g, "lr": lr}


def is_sound(frame: Frame) -> Array:
    """Whether the run has not diverged."""
    return ops.isfinite(frame["loss"]) & (ops.max(ops.abs(frame["point"])) < LIMIT)

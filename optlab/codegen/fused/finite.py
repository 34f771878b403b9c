"""Show in one pass that `skip_nonfinite` has nothing to skip. The plain path makes copies."""

import math

import numpy as np

from optlab.arrays import ops
from optlab.codegen.fused import batches
from optlab.codegen.fused.batches import Jobs
from optlab.codegen.fused.memory import Memory
from optlab.core import precision
from optlab.core.builtin import builtin
from optlab.core.plan import Plan
from optlab.core.rule import Rule, Update
from optlab.core.step import Call


@builtin
class _NoRule(Rule):
    """The measure is the same for every rule, and so is its kernel."""


_PLAN = Plan(_NoRule())


def is_sure(call: Call, memory: Memory) -> bool:
    """Whether the gradients' squares have a finite sum. If not, one may only have been large."""
    jobs: Jobs = {name: (_PLAN, call.params[name], g, {}) for name, g in call.grads.items()}
    totals = batches.totals(_squares, jobs, memory)
    with np.errstate(over="ignore"):
        return totals is not None and all(math.isfinite(x.sum()) for x in totals)


def _squares(jobs: Jobs) -> dict[str, Update]:
    grads = {name: precision.widen(g, w) for name, (_, w, g, _) in jobs.items()}
    return {name: (jobs[name][1], {"total": ops.dot(g, g)}) for name, g in grads.items()}

"""Measure the whole tree's gradient in a pass of its own, so that each leaf can then step alone.

Clipping by norm and skipping a non-finite step each need one sum over all leaves. The plain path
makes copies of the gradient to get it.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from optlab.arrays import ops
from optlab.arrays.backend import Array
from optlab.codegen.fused import batches
from optlab.codegen.fused.batches import Job
from optlab.codegen.fused.memory import Memory
from optlab.core import precision
from optlab.core.builtin import builtin
from optlab.core.hyper import hyper
from optlab.core.modifiers import ClipNorm, SkipNonFinite
from optlab.core.plan import Plan, pools, stage
from optlab.core.rule import Rule, Slots
from optlab.core.step import Call

_LEAST_NORM = 2.0**-40
"""Below it squares may have underflowed. That is left to the plain path, as overflow is."""


@builtin
class _NoRule(Rule):
    """The measure is the same for every rule, and so is its kernel."""


class _Measured(ClipNorm):
    whole_tree = False
    length: float = hyper(doc="The norm of all the gradients that are clipped together.")

    def gradient(self, w: Array, g: Array, objective: Any) -> Array:
        return g / ops.maximum(1.0, self.length / self.clip_norm)


def one_at_a_time(call: Call, memory: Memory) -> dict[str, Plan] | None:
    """The call's plans with no modifier that needs other leaves, or None if that cannot be."""
    jobs = batches.jobs_of(call)
    names, plans = list(jobs), [job[0] for job in jobs.values()]
    together = [pool for pool in pools(plans) if pool.modifier.whole_tree]
    if any(type(pool.modifier) not in (ClipNorm, SkipNonFinite) for pool in together):
        return None
    for modifier, places in together:
        total = _total({names[i]: jobs[names[i]] for i in places}, stage(modifier), memory)
        if total is None or not math.isfinite(total):
            return None
        # A finite sum of squares shows that there is nothing to skip.
        new = []
        if isinstance(modifier, ClipNorm):
            if max(math.sqrt(total), modifier.clip_norm) < _LEAST_NORM:
                return None
            new = [_Measured(clip_norm=modifier.clip_norm, length=math.sqrt(total))]
        distinct = {id(plans[i]): plans[i] for i in places}
        changed = {key: _replaced(plan, type(modifier), new) for key, plan in distinct.items()}
        for i in places:
            plans[i] = changed[id(plans[i])]
    return dict(zip(names, plans, strict=True))


def _replaced(plan: Plan, kind: type, new: Sequence[Any]) -> Plan:
    return plan.replace(
        modifiers=[each for m in plan.modifiers for each in (new if type(m) is kind else [m])]
    )


def _total(jobs: Mapping[str, Job], before: int, memory: Memory) -> float | None:
    """The sum of the squared gradients, as the modifiers that come `before` leave them."""
    earlier = {
        key: plan.replace(
            _NoRule(), [m for m in plan.on_gradient if stage(m) < before and not m.whole_tree]
        )
        for key, plan in {id(job[0]): job[0] for job in jobs.values()}.items()
    }
    measures = {}
    for name, (plan, w, g, slots) in jobs.items():
        own = {k: slots[k] for k in (precision.REMAINDER,) if k in slots}
        measures[name] = earlier[id(plan)], w, g, own
    return batches.total(_squares, measures, memory)


def _squares(plan: Plan, param: Array, grad: Array, slots: Slots) -> tuple[Array, Slots]:
    w, g = precision.read(param, slots), precision.widen(grad, param)
    for modifier in plan.on_gradient:
        g = modifier.gradient(w, g, None)
    return param, {"total": ops.dot(g, g)}

"""Layers that can call a step off: for a gradient that is not finite, or until a round is full."""

import functools
import operator
from typing import Any

from optlab.arrays import ops, tree
from optlab.arrays.backend import Array, is_symbolic
from optlab.arrays.conversion import like
from optlab.core.layers.gradients import pools_of, take, vectors, without
from optlab.core.modifiers import Accumulate, SkipNonFinite
from optlab.core.state import updated
from optlab.core.step import Call, Result, Step


def skip(inner: Step, call: Call) -> Result:
    g, pools = vectors(call)[1], pools_of(SkipNonFinite, call)
    verdicts = [SkipNonFinite.accepts(take(g, pool)) for pool in pools]
    is_finite = functools.reduce(operator.and_, verdicts or [True])
    return gated(is_finite, inner, without(SkipNonFinite, call))


def accumulate(inner: Step, call: Call) -> Result:
    plan = next(iter(call.plans.values()))
    modifier = next(m for m in plan.modifiers if isinstance(m, Accumulate))
    if call.grads:
        modifier.check_rule(call.plans[next(iter(call.grads))].rule)
    shared = call.state["shared"]
    before = shared.get(modifier.CALLS, 0)  # The torch face has no state before a first gradient.
    is_full, calls = modifier.is_last(before), before + 1
    means, leaves, common = {}, {}, {modifier.CALLS: ops.where(is_full, 0, calls)}
    for name, g in call.grads.items():
        slots = call.state["leaves"][name]
        total = (
            slots[modifier.TOTAL] if name in call.idle else modifier.add(slots[modifier.TOTAL], g)
        )
        means[name] = total / calls
        leaves[name] = slots | {modifier.TOTAL: ops.where(is_full, 0.0, total)}
    loss = call.loss
    if loss is not None and modifier.LOSS in shared:
        total = like(shared[modifier.LOSS] + loss, shared[modifier.LOSS])
        loss, common[modifier.LOSS] = total / calls, ops.where(is_full, 0.0, total)
    call = call._replace(grads=means, loss=loss, state=updated(call.state, leaves, common))
    return gated(is_full, inner, without(Accumulate, call))


def gated(is_open: Array, inner: Step, call: Call) -> Result:
    """The step if the gate is open, and otherwise no move. While tracing, it may yet be either."""
    if not is_symbolic(is_open):
        return inner(call) if is_open else ({}, call.state)
    moved, state = inner(call)
    return either(
        is_open, (moved, state), ({name: call.params[name] for name in moved}, call.state)
    )


def either(condition: Array, yes: Any, no: Any) -> Any:
    """`ops.where`, for two trees of one form."""
    otherwise = tree.flatten(no)
    return tree.map_named(lambda name, x: ops.where(condition, x, otherwise[name]), yes)

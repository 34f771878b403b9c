"""The layer around a rule's `update`: for the extras that it names, for JAX, and for a reader."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from optlab.arrays import derivatives
from optlab.arrays.backend import Array, as_number, backend_of, is_symbolic
from optlab.arrays.bundle import Bundle
from optlab.arrays.conversion import like
from optlab.arrays.random import KEY, Random
from optlab.core.builtin import is_builtin
from optlab.core.plan import Plan
from optlab.core.rule import Rule, Slots, Update, asks
from optlab.core.step import Call, Result, Step


def is_needed(plans: Sequence[Plan], backend: str) -> bool:
    kinds = [type(plan.rule) for plan in plans]
    return backend == "jax" or any(asks(kind) or not is_builtin(kind) for kind in kinds)


def prepared(inner: Step, call: Call) -> Result:
    """Have the step reach each rule through `update`."""
    plans, offered = {}, {"loss": call.loss}
    for name in call.grads:
        plan, key = call.plans[name], call.state["leaves"][name].get(KEY)
        plans[name] = plan.updating_by(functools.partial(update, plan.rule, offered, key))
    return inner(call._replace(plans=plans))


def update(
    rule: Rule,
    offered: Mapping[str, Any],
    key: Array,
    w: Array,
    g: Array,
    t: Array,
    /,
    **slots: Any,
) -> Update:
    """The rule's own `update`, with the extras that it names, and its result checked."""
    g, t = _each(functools.partial(_guarded, rule), g), _each(_as_count, t)
    extras = {k: Random(key, t) if k == "random" else offered[k] for k in asks(type(rule))}
    if not is_builtin(type(rule)):  # A reader may well write `m *= beta`.
        w, g, slots = (
            _each(_copy, w),
            _each(_copy, g),
            {k: _each(_copy, x) for k, x in slots.items()},
        )
    result = rule.update(w, g, t, **slots, **extras)
    _check(type(rule).__name__, result, slots)
    return result


def _each(function: Any, x: Array) -> Array:
    return Bundle(map(function, x.parts)) if isinstance(x, Bundle) else function(x)


def _guarded(rule: Rule, g: Array) -> Array:
    """g, with no derivative where it is zero and the rule would multiply that by 1 / ε."""
    if backend_of(g) == "jax" and rule.divisors and is_symbolic(g):
        return derivatives.guarded("flat_at_zero", g)
    return g


def _as_count(t: Array) -> Array:
    """The count as a number. As a JAX array it would widen a step, or compile on every call."""
    return int(t) if backend_of(t) == "jax" and not is_symbolic(t) else as_number(t, int)


def _copy(x: Array) -> Array:
    return x.copy() if backend_of(x) == "proxy" else like(x, x, copy=True)


def _check(owner: str, result: Any, slots: Slots) -> None:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise TypeError(
            f"{owner}.update must return (step, slots). With no slots: return step, {{}}"
        )
    if result[1].keys() != slots.keys():
        raise ValueError(
            f"{owner}.update returned the slots {sorted(result[1])}, but the state holds "
            f"{sorted(slots)}. Return those that init makes, and use this optimizer's own state."
        )

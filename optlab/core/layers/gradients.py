"""The layer for modifiers that see the gradients of many arrays as one long vector."""

from collections.abc import Mapping
from typing import Any

from optlab.arrays.backend import Array
from optlab.arrays.bundle import Bundle
from optlab.core.modifiers import Maximize, Modifier
from optlab.core.plan import Plan, Pool, pools
from optlab.core.step import Call, Result, Step


def modified(kind: type[Modifier], inner: Step, call: Call) -> Result:
    """Maximize, SAM, clipping or coupled decay: whichever `kind` is."""
    w, g = vectors(call)
    loss, offered = call.loss, call.offered
    for pool in pools_of(kind, call):
        modifier = pool.modifier
        if modifier.needs_objective and call.grads.keys() <= call.idle.keys():
            continue  # This call has no gradient to look along.
        if modifier.redefines:
            loss, g = _redefined(pool, w, loss, g)
            offered = offered and _redefining(pool, offered)
        else:
            share = modifier.gradient(take(w, pool), take(g, pool), offered.get("objective"))
            g = _put(g, pool, share)
    grads = dict(zip(call.grads, g.parts, strict=True))
    return inner(without(kind, call)._replace(grads=grads, loss=loss, offered=offered))


def vectors(call: Call) -> tuple[Bundle, Bundle]:
    """The weights that have gradients, and those gradients."""
    return Bundle(call.params[name] for name in call.grads), Bundle(call.grads.values())


def pools_of(kind: type[Modifier], call: Call) -> list[Pool]:
    found = pools([call.plans[name] for name in call.grads], kind)
    return [p for p in found if p.modifier.acts_on == "gradient" and not p.modifier.is_off]


def without(kind: type[Modifier], call: Call) -> Call:
    """The call, less the modifiers of a kind whose work on the gradient is done."""

    def rest(plan: Plan) -> Plan:
        others = [
            m for m in plan.modifiers if not (isinstance(m, kind) and m.acts_on == "gradient")
        ]
        return plan.replace(modifiers=others)

    return replanned(call, rest)


def replanned(call: Call, change: Any) -> Call:
    """The call with `change(plan)` for each plan. Arrays that shared a plan still do."""
    distinct = {id(plan): plan for plan in call.plans.values()}
    changed = {key: change(plan) for key, plan in distinct.items()}
    return call._replace(plans={name: changed[id(plan)] for name, plan in call.plans.items()})


def take(x: Bundle, pool: Pool) -> Bundle:
    return x if len(pool.places) == len(x.parts) else Bundle(x.parts[i] for i in pool.places)


def _put(x: Bundle, pool: Pool, share: Bundle) -> Bundle:
    new = dict(zip(pool.places, share.parts, strict=True))
    return Bundle(new.get(i, old) for i, old in enumerate(x.parts))


def _redefined(pool: Pool, w: Bundle, loss: Array, g: Bundle) -> tuple[Array, Bundle]:
    """The loss and the gradient of what is minimised instead."""
    modifier, own = pool.modifier, take(w, pool)
    if isinstance(modifier, Maximize) and len(pool.places) < len(w.parts):
        loss = None  # No one loss has these gradients, and a rule that needs one is refused.
    loss = None if loss is None else modifier.loss(own, loss)
    return loss, _put(g, pool, modifier.gradient(own, take(g, pool), None))


def _redefining(pool: Pool, offered: Mapping[str, Any]) -> dict[str, Any]:
    # What a modifier does to the gradient is linear, so it does the same to its derivative.
    return {
        "objective": lambda w: _redefined(pool, w, *offered["objective"](w)),
        "hvp": lambda v: _redefined(pool, v, None, offered["hvp"](v))[1],
    }

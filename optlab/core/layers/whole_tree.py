"""What takes the place of `step` for a rule that sees all the parameters as one long vector."""

from collections.abc import Callable, Mapping
from typing import Any

from optlab.arrays import ops
from optlab.arrays.backend import Array
from optlab.arrays.bundle import Bundle, part
from optlab.arrays.random import KEY
from optlab.core.layers.update import update
from optlab.core.modifiers import WeightDecay
from optlab.core.plan import Plan, merged
from optlab.core.rule import Rule, Slots
from optlab.core.state import counted, rule_slots, split
from optlab.core.step import Call, Result, begin, finish, kept


def step_as_one(call: Call, merge: Callable[[list[Rule]], Rule] = merged) -> Result:
    """Begin every array, update them all at once, and finish each."""
    names, shared = list(call.grads), call.state["shared"]
    rule = merge([call.plans[name].rule for name in names])
    plans = [_decaying_at_own_rate(call.plans[name], shared) for name in names]
    starts, held = [call.params[n] for n in names], [call.state["leaves"][n] for n in names]
    ws, gs, slots = zip(*map(begin, plans, starts, call.grads.values(), held), strict=True)

    g, offered = Bundle(gs), {"loss": call.loss, **call.offered}
    old = {k: Bundle(own[k] for own in slots) for k in rule_slots(slots[0])}
    moves = [call.idle.get(name, True) for name in names]
    if any(each is not True for each in moves):
        # An array that will stay where it is must add nothing to the rule's sums.
        g, offered = _masked(moves, g), _restricted(moves, Bundle(starts), offered)
        old = old if rule.keeps_history else {k: _masked(moves, x) for k, x in old.items()}
    t, key = (Bundle(own.get(k) for own in slots) for k in ("t", KEY))
    change, new = update(rule, offered, key, Bundle(ws), g, t, **old | rule_slots(shared))

    fresh, common = split(new, len(names))
    _check_still_shared(rule, fresh[0], shared)
    moved, leaves = {}, {}
    for i, name in enumerate(names):
        own = slots[i] | kept(fresh[i], slots[i], ws[i], g.parts[i])
        moved[name], leaves[name] = finish(plans[i], ws[i], g.parts[i], part(change, i), own)
    return moved, counted(call.state, leaves, kept(common, shared))


def _decaying_at_own_rate(plan: Plan, shared: Slots) -> Plan:
    """The plan with its decay multiplied by the rate that the rule has estimated, if it has one."""
    name = getattr(plan.rule, "rate_slot", None)
    if name is None:
        return plan
    scaled = [
        m.times_rate(shared[name]) if isinstance(m, WeightDecay) else m for m in plan.modifiers
    ]
    return plan.replace(modifiers=scaled)


def _check_still_shared(rule: Rule, own: Slots, shared: Slots) -> None:
    if parted := own.keys() & shared.keys():
        raise ValueError(
            f"{type(rule).__name__}'s slot {min(parted)!r} is one value for all parameters, but "
            "depends on a setting that differs between groups. Set that outside them."
        )


def _masked(moves: list[Array], x: Bundle, otherwise: Bundle | None = None) -> Bundle:
    """x, with zeros or `otherwise` for the arrays that do not move."""

    def chosen(i: int, piece: Array) -> Array:
        if moves[i] is True:
            return piece
        other = ops.zeros_like(piece) if otherwise is None else otherwise.parts[i]
        return other if moves[i] is False else ops.where(moves[i], piece, other)

    return Bundle(chosen(i, piece) for i, piece in enumerate(x.parts))


def _restricted(moves: list[Array], start: Bundle, offered: Mapping[str, Any]) -> dict[str, Any]:
    """A rule's `objective` and `hvp`, with the arrays that do not move held at `start`."""

    def objective(w: Bundle) -> tuple[Array, Bundle]:
        loss, g = offered["objective"](_masked(moves, w, start))
        return loss, _masked(moves, g)

    def hvp(v: Bundle) -> Bundle:
        return _masked(moves, offered["hvp"](_masked(moves, v)))

    return {**offered, "objective": objective, "hvp": hvp}

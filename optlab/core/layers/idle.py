"""Layers for the parameters that have no gradient on a call, and what of their state goes on."""

from optlab.arrays import ops
from optlab.arrays.backend import Array, is_symbolic
from optlab.core import precision
from optlab.core.layers import gates
from optlab.core.modifiers import Accumulate, Average, Maximize
from optlab.core.plan import Plan
from optlab.core.rule import Slots
from optlab.core.state import Leaves, State, counted, prefixed, rule_slots, updated, within
from optlab.core.step import Call, Result, Step, kept


def needs_attention(plan: Plan) -> bool:
    """Whether a step has anything to do for a parameter with this plan and no gradient."""
    goes_on = any(isinstance(modifier, Accumulate | Average) for modifier in plan.modifiers)
    return goes_on or plan.rule.keeps_history


def joining(inner: Step, call: Call) -> Result:
    """Find the idle parameters, and give a gradient of zero to those that must join the step."""
    plans, params = call.plans, call.params
    grads = {name: g for name, g in call.grads.items() if 0 not in g.shape}
    absent = (name for name in call.state["leaves"] if name not in call.grads and name in plans)
    attended = [n for n in absent if needs_attention(plans[n]) and 0 not in params[n].shape]
    idle = {name: _moves(plans[name], call.state, name) for name in attended}
    call = call._replace(grads=grads, idle=idle)
    if not grads and all(moves is False for moves in idle.values()):
        return _without_gradients(call)
    joined = [n for n, moves in idle.items() if moves is not False or plans[n].rule.keeps_history]
    if joined:
        zeros = {name: ops.zeros_like(precision.detached(params[name])) for name in joined}
        call = _completed(call._replace(grads=dict(sorted((grads | zeros).items()))), zeros)
    return inner(call)


def resting(inner: Step, call: Call) -> Result:
    """Keep the idle parameters that do not move where they are. Their averages go on."""
    moved, state = inner(call)
    leaves = {}
    for name, moves in call.idle.items():
        if moves is True:
            continue
        plan, w, new = call.plans[name], call.params[name], state["leaves"][name]
        slots = _rested(plan, w, call.state["leaves"][name])
        if plan.rule.keeps_history:
            slots = slots | rule_slots(new)
        if moves is False:
            moved.pop(name, None)
            leaves[name] = slots
        else:
            moved[name], leaves[name] = gates.either(moves, (moved[name], new), (w, slots))
    return moved, updated(state, leaves)


def _moves(plan: Plan, state: State, name: str) -> Array:
    """One moves if a round of accumulation ends with a sum for it. Under jit that is not known."""
    if plan.rule.moves_without_gradient:
        return True
    moves: Array = False
    for modifier in plan.modifiers:
        if isinstance(modifier, Accumulate):
            moves = modifier.is_last(state["shared"][Accumulate.CALLS])
            if is_symbolic(moves) or moves:
                moves = moves & modifier.has_sum(state["leaves"][name][Accumulate.TOTAL])
    return moves if is_symbolic(moves) else bool(moves)


def _rested(plan: Plan, param: Array, slots: Slots) -> Slots:
    for modifier in plan.modifiers:
        if isinstance(modifier, Average):
            new = modifier.follow(precision.read(param, slots), within(slots, modifier.namespace))
            slots = slots | kept(prefixed(new, modifier.namespace), slots)
    return slots


def _without_gradients(call: Call) -> Result:
    """A call that moves nothing counts all the same, towards a round of accumulation too."""

    def rest(call: Call) -> Result:
        held = call.state["leaves"]
        leaves = {n: _rested(call.plans[n], call.params[n], held[n]) for n in call.idle}
        return {}, counted(call.state, leaves)

    modifiers = next((plan.modifiers for plan in call.plans.values()), ())
    if not any(isinstance(modifier, Accumulate) for modifier in modifiers):
        return rest(call)
    if call.loss is not None and any(isinstance(modifier, Maximize) for modifier in modifiers):
        call = call._replace(loss=-call.loss)
    return gates.accumulate(rest, call)


def _completed(call: Call, zeros: Leaves) -> Call:
    """The call, with these zeros for what its `objective` and `hvp` leave out."""

    def objective(at: Leaves) -> tuple[Array, Leaves]:
        loss, grads = call.objective(at)
        return loss, zeros | grads

    return call._replace(objective=objective, hvp=call.hvp and (lambda v: zeros | call.hvp(v)))

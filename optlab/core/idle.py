"""Parameters that have no gradient on a call, and what of their state goes on without one."""

from collections.abc import Mapping
from typing import Any

from optlab.core import ops, precision, stages
from optlab.core.backend import Array, is_symbolic
from optlab.core.bundle import Bundle
from optlab.core.modifiers import Accumulate, Average
from optlab.core.plan import Plan
from optlab.core.rule import Slots
from optlab.core.state import Leaves, State, prefixed, within


def matters(plan: Plan) -> bool:
    """Whether a step has anything to do for a parameter with this plan and no gradient."""
    kept = any(isinstance(modifier, Accumulate | Average) for modifier in plan.modifiers)
    return kept or plan.rule.keeps_history


def among(plans: Mapping[str, Plan], params: Leaves, grads: Leaves, state: State) -> list[str]:
    """The parameters with no gradient that the step must still attend to."""
    absent = (name for name in state["leaves"] if name not in grads and name in plans)
    return [name for name in absent if matters(plans[name]) and 0 not in params[name].shape]


def joining(plans: Mapping[str, Plan], names: list[str], state: State) -> dict[str, Array]:
    """Those that go through the step with a gradient of zero, each with whether it then moves.

    One moves if a round of accumulation ends with a sum for it. Under jit that is not yet known.
    """
    found = {}
    for name in names:
        moves: Array = False
        for modifier in plans[name].modifiers:
            if isinstance(modifier, Accumulate):
                moves = modifier.is_last(state["shared"][Accumulate.CALLS])
                if is_symbolic(moves) or moves:
                    moves = moves & modifier.has_sum(state["leaves"][name][Accumulate.TOTAL])
        rule = plans[name].rule
        if rule.moves_without_gradient:
            found[name] = True
        elif is_symbolic(moves) or moves or rule.keeps_history:
            found[name] = moves if is_symbolic(moves) else bool(moves)
    return found


def rested(plan: Plan, param: Array, slots: Slots) -> Slots:
    """A parameter's slots after a step in which it stood still."""
    for modifier in plan.modifiers:
        if isinstance(modifier, Average):
            new = modifier.follow(precision.read(param, slots), within(slots, modifier.namespace))
            slots = slots | stages.fitted(prefixed(new, modifier.namespace), slots)
    return slots


def masked(moves: list[Array], x: Bundle, otherwise: Bundle | None = None) -> Bundle:
    """x, with zeros or `otherwise` for the leaves that do not move."""

    def chosen(i: int, part: Array) -> Array:
        if moves[i] is True:
            return part
        other = ops.zeros_like(part) if otherwise is None else otherwise.parts[i]
        return other if moves[i] is False else ops.where(moves[i], part, other)

    return Bundle(chosen(i, part) for i, part in enumerate(x.parts))


def restricted(moves: list[Array], start: Bundle, offered: Slots) -> Slots:
    """A rule's `objective` and `hvp`, with the leaves that do not move held at `start`."""

    def objective(w: Bundle) -> tuple[Array, Bundle]:
        loss, g = offered["objective"](masked(moves, w, start))
        return loss, masked(moves, g)

    def hvp(v: Bundle) -> Bundle:
        return masked(moves, offered["hvp"](masked(moves, v)))

    return offered | {"objective": objective, "hvp": hvp}


def completed(objective: Any, hvp: Any, zeros: Leaves) -> tuple[Any, Any]:
    """The caller's `objective` and `hvp`, with these zeros for what they leave out."""

    def evaluate(at: Leaves) -> tuple[Array, Leaves]:
        loss, grads = objective(at)
        return loss, zeros | grads

    return evaluate, hvp and (lambda vectors: zeros | hvp(vectors))

"""The step: each array goes through `begin`, its rule's `update`, and `finish`.

All else is a layer around it, which `optlab.core.layers` adds only where it is asked for.
"""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from optlab.arrays.backend import Array
from optlab.arrays.conversion import like, may_alias
from optlab.core.plan import Plan
from optlab.core.rule import Slots, Update
from optlab.core.state import Leaves, State, counted, prefixed, rule_slots, within


class Call(NamedTuple):
    """What one step is given. `plans`, `params` and `grads` are by the name of each array."""

    plans: Mapping[str, Plan]
    params: Leaves
    grads: Leaves
    state: State
    loss: Array = None
    objective: Any = None
    """The caller's `objective(params) -> (loss, grads)`, if the step may evaluate it."""
    hvp: Any = None
    """The caller's `hvp(vectors)`, if there is one."""
    offered: Mapping[str, Any] = MappingProxyType({})
    """`objective` and `hvp` as a rule gets them: as functions of one long vector."""
    idle: Mapping[str, Array] = MappingProxyType({})
    """The arrays that came with no gradient but need attention, each with whether it moves."""


Result: TypeAlias = tuple[Leaves, State]
"""The new value of each array that has moved, and the new state."""

Step: TypeAlias = Callable[[Call], Result]
Layer: TypeAlias = Callable[[Step, Call], Result]


def step(call: Call) -> Result:
    """Move each array that has a gradient."""
    moved, leaves = {}, {}
    for name, g in call.grads.items():
        plan = call.plans[name]
        w, g, slots = begin(plan, call.params[name], g, call.state["leaves"][name])
        change, new = plan.update(w, g, slots["t"], **rule_slots(slots))
        moved[name], leaves[name] = finish(plan, w, g, change, slots | kept(new, slots, w, g))
    return moved, counted(call.state, leaves)


def begin(plan: Plan, w: Array, g: Array, slots: Slots) -> tuple[Array, Array, Slots]:
    """The weights and the gradient that the rule sees, and slots that count this step."""
    for modifier in plan.on_gradient:
        g = modifier.gradient(w, g, None)
    for modifier in plan.on_weights:
        w = modifier.before_update(plan.rule, w)
    return w, g, slots | {"t": slots["t"] + 1}


def finish(plan: Plan, w: Array, g: Array, change: Array, slots: Slots) -> Update:
    """The new weights and slots, once the modifiers have had their say in the change."""
    rule = plan.rule
    change = rule.project(w, g, change)
    for modifier in plan.on_direction:
        change = modifier.before_rescale(rule, w, g, change)
    change = rule.rescale(w, change)
    for modifier in plan.on_step:
        own = within(slots, modifier.namespace) if modifier.namespace else {}
        change, new = modifier.finish(rule, w, g, slots["t"], change, own)
        if new is not own:
            slots = slots | kept(prefixed(new, modifier.namespace), slots)
    if getattr(change, "shape", ()) not in (w.shape, ()):
        raise ValueError(
            f"{type(rule).__name__} gave a step of shape {tuple(change.shape)} for a parameter of "
            f"shape {tuple(w.shape)}. Return a step of the parameter's shape."
        )
    return like(w - change, w), slots


def kept(new: Slots, old: Slots, *inputs: Array) -> Slots:
    """New slots with the old ones' dtypes and shapes, that share no memory with `inputs`."""
    result = {}
    for name, x in new.items():
        x = like(x, old[name])
        if getattr(x, "shape", ()) != getattr(old[name], "shape", ()):
            raise ValueError(
                f"The slot {name!r} went from shape {tuple(old[name].shape)} to {tuple(x.shape)}. "
                "Keep the shape that init gives it, and use a state made for these parameters."
            )
        result[name] = like(x, x, copy=True) if may_alias(x, *inputs) else x
    return result

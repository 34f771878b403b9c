"""Writing a step's results into the parameters, and into the tensors that their state holds."""

import torch

from optlab.arrays.conversion import may_alias
from optlab.core.rule import Slots
from optlab.core.state import counted
from optlab.core.step import Call, Result, Step
from optlab.torch import sharded


def write(p: torch.Tensor, slots: Slots, w: torch.Tensor, new: Slots) -> Slots:
    """Copy w into p, and the new slots into the old ones' tensors. Returns the slots."""
    old = [x for x in slots.values() if torch.is_tensor(x)]
    changed = {k: x for k, x in new.items() if torch.is_tensor(x) and x is not slots[k]}
    changed = {k: x for k, x in changed.items() if torch.is_tensor(slots[k])}
    # A rule may hand one slot's old value on to another.
    changed = {k: x.clone() if may_alias(x, *old) else x for k, x in changed.items()}
    if w is not p:
        _copy(p, w)
    return new | {k: _copy(slots[k], x) for k, x in changed.items()}


def _copy(target: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    return target.copy_(sharded.laid_out(x, target))


def leaf_by_leaf(in_one_piece: set[str], inner: Step, call: Call) -> Result:
    """The layer that writes each parameter and its slots before the next is begun.

    The step alone would hold a second copy of them all. The split parameters that are named
    `in_one_piece` are gathered for their turn.
    """
    moved, leaves, shared = {}, {}, call.state["shared"]
    for name, g in call.grads.items():
        w = moved[name] = call.params[name]
        slots = held = call.state["leaves"][name]
        if name in in_one_piece:
            w, g, slots = sharded.whole(w), sharded.whole(g), sharded.gathered(slots)
        state = {"leaves": {name: slots}, "shared": shared}
        new, state = inner(Call(call.plans, {name: w}, {name: g}, state))
        leaves[name] = write(moved[name], held, new[name], state["leaves"][name])
    return moved, counted(call.state, leaves)

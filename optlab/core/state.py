"""The optimizer's state: its layout, and its flat form.

The state is plain dicts, so JAX takes it as a tree:

    {"leaves": {parameter name: {"t": count, slot: array, ...}}, "shared": {"step": count, ...}}

A rule's slots have bare names. Every other slot is `namespace.name`.
"""

import sys
from collections.abc import Mapping
from typing import Any, TypeAlias

from optlab.arrays import tree
from optlab.arrays.backend import Array
from optlab.arrays.bundle import Bundle
from optlab.core.rule import EXTRAS, Slots

State: TypeAlias = dict[str, Any]
Leaves: TypeAlias = dict[str, Array]

RESERVED = frozenset({"w", "g", "t", "step", *EXTRAS})
"""The names that a rule's slot cannot have."""


def within(slots: Slots, namespace: str) -> Slots:
    """The slots called `namespace.name`, by name."""
    prefix = namespace + "."
    return {k.removeprefix(prefix): x for k, x in slots.items() if k.startswith(prefix)}


def prefixed(slots: Mapping[str, Array], namespace: str) -> Slots:
    return {f"{namespace}.{k}": x for k, x in slots.items()}


def rule_slots(slots: Slots) -> Slots:
    return {k: x for k, x in slots.items() if "." not in k and k not in RESERVED}


def updated(state: State, leaves: Mapping[str, Slots], shared: Slots | None = None) -> State:
    """The state with some leaves' slots, and some shared ones, replaced."""
    return {"leaves": state["leaves"] | leaves, "shared": state["shared"] | (shared or {})}


def counted(state: State, leaves: Mapping[str, Slots], shared: Slots | None = None) -> State:
    """As `updated`, and one step older."""
    return updated(state, leaves, {**(shared or {}), "step": state["shared"]["step"] + 1})


def split(slots: Slots, count: int) -> tuple[list[Slots], Slots]:
    """A whole-tree rule's slots, as each leaf's own and those that they share."""
    own = [{k: x.parts[i] for k, x in slots.items() if isinstance(x, Bundle)} for i in range(count)]
    return own, {k: x for k, x in slots.items() if not isinstance(x, Bundle)}


def is_state(x: Any) -> bool:
    return isinstance(x, dict) and x.keys() == {"leaves", "shared"}


def unboxed(state: State) -> State:
    """The state without the box that Flax's `nnx.Optimizer` puts round each of its arrays."""
    nnx = sys.modules.get("flax.nnx")
    if nnx and is_state(state) and isinstance(state["shared"].get("step"), nnx.Variable):
        return sys.modules["jax"].tree.map(
            lambda box: box[...], state, is_leaf=lambda x: isinstance(x, nnx.Variable)
        )
    return state


def found_in(held: Any) -> State:
    """The one state within that of an optax chain or wrapper, for reading. Otherwise `held`."""
    if sys.modules.get("jax") and not is_state(held):
        found = list(filter(is_state, sys.modules["jax"].tree.leaves(held, is_state)))
        held = found[0] if len(found) == 1 else held
    return unboxed(held)


def entries(state: State) -> dict[str, Array]:
    """The state's own values by flat key: "encoder/weight/m", "encoder/weight/t", "@step"."""
    flat = {f"@{k}": x for k, x in state["shared"].items()}
    flat |= {tree.join(n, k): x for n, slots in state["leaves"].items() for k, x in slots.items()}
    return dict(sorted(flat.items()))


def from_entries(flat: Mapping[str, Array], template: State) -> State:
    """The inverse of `entries`, for a state laid out like `template`."""
    leaves = template["leaves"]
    return {
        "leaves": {n: {k: flat[tree.join(n, k)] for k in slots} for n, slots in leaves.items()},
        "shared": {k: flat[f"@{k}"] for k in template["shared"]},
    }

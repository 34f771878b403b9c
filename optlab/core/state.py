"""The optimizer's state: its layout, how it starts, and its flat form.

The state is plain dicts, so JAX takes it as a tree:

    {"leaves": {parameter name: {"t": count, slot: array, ...}}, "shared": {"step": count, ...}}

A rule's slots have bare names. Every other slot is `namespace.name`.
"""

import functools
import inspect
import sys
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from optlab.arrays import ops, random, tree
from optlab.arrays.backend import Array, backend_of, is_symbolic
from optlab.arrays.bundle import Bundle
from optlab.arrays.conversion import dtype_name, like, scalar, to_numpy
from optlab.arrays.tree import where_is
from optlab.core import precision
from optlab.core.modifiers import Accumulate
from optlab.core.plan import Plan, check_together, merged
from optlab.core.rule import EXTRAS, Rule, Slots, asks

State: TypeAlias = dict[str, Any]
Leaves: TypeAlias = dict[str, Array]

_RESERVED = ("w", "g", "t", "step", *sorted(EXTRAS))
_NOT_SLOTS = frozenset(_RESERVED)


def within(slots: Slots, namespace: str) -> Slots:
    """The slots called `namespace.name`, by name."""
    prefix = namespace + "."
    return {k.removeprefix(prefix): x for k, x in slots.items() if k.startswith(prefix)}


def prefixed(slots: Mapping[str, Array], namespace: str) -> Slots:
    return {f"{namespace}.{k}": x for k, x in slots.items()}


def rule_slots(slots: Slots) -> Slots:
    return {k: x for k, x in slots.items() if "." not in k and k not in _NOT_SLOTS}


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


def initial(
    plans: Mapping[str, Plan], params: Leaves, marks: Mapping[str, Slots] | None = None
) -> State:
    """The first state of the leaves that have a plan. `marks` are the slots that record specs."""
    names, marks = [name for name in params if name in plans], marks or {}
    beside = next(iter(params.values()))
    state: State = {"leaves": {}, "shared": {"step": scalar(0, beside)}}
    if not names:
        return state
    distinct = list({id(plans[name]): plans[name] for name in names}.values())
    check_together(distinct)
    ws = [precision.widen(params[name], params[name]) for name in names]
    rules = [plans[name].with_spec(marks.get(name, {})).rule for name in names]
    if distinct[0].rule.whole_tree:
        own, shared = split(_init(merged(rules), Bundle(ws)), len(ws))
        state["shared"] |= {k: like(x, ws[0], copy=True) for k, x in shared.items()}
    else:
        own = list(map(_init, rules, ws))
    for name, w, slots in zip(names, ws, own, strict=True):
        state["leaves"][name] = _leaf(plans[name], name, params[name], w, slots) | marks.get(
            name, {}
        )
    if any(isinstance(modifier, Accumulate) for modifier in distinct[0].modifiers):
        state["shared"][Accumulate.CALLS] = scalar(0, beside)
        # A line search compares the loss with its objective's, so it gets the last call's.
        if distinct[0].rule.needs_loss and not distinct[0].rule.needs_objective:
            state["shared"][Accumulate.LOSS] = like(0.0, ws[0])
    return state


def _leaf(plan: Plan, name: str, param: Array, w: Array, slots: Slots) -> Slots:
    """All of one leaf's first slots, given those of its rule."""
    plan.rule.check_names([name])
    for modifier in plan.modifiers:
        slots = slots | prefixed(modifier.init(w), modifier.namespace)
    if precision.is_half(param):
        slots = slots | {precision.REMAINDER: ops.zeros_like(w)}
    slots = {"t": scalar(0, w)} | {k: like(x, w, copy=True) for k, x in slots.items()}
    if "random" in asks(type(plan.rule)):
        slots[random.KEY] = scalar(random.key_of(plan.rule.settings["seed"], name), w)
    return slots


def _init(rule: Rule, w: Array) -> Slots:
    slots, owner = rule.init(w), type(rule).__name__
    if not isinstance(slots, dict):
        raise TypeError(f"{owner}.init must return a dict of slots, not {type(slots).__name__}.")
    _check_slot_names(type(rule), tuple(slots))  # type: ignore[arg-type]
    return slots


@functools.cache
def _check_slot_names(rule: type[Rule], names: tuple[Any, ...]) -> None:
    for name in names:
        if not (isinstance(name, str) and name.isidentifier()) or name in _RESERVED:
            raise ValueError(
                f"{rule.__name__} cannot have a slot called {name!r}. Use a Python name other "
                f"than {', '.join(_RESERVED)}."
            )
    try:
        inspect.signature(rule.update).bind(*"swgt", **dict.fromkeys([*names, *asks(rule)]))
    except TypeError:
        wanted = ", ".join(["self, w, g, t", *names])
        raise TypeError(
            f"{rule.__name__}.update must take its slots by name: def update({wanted})"
        ) from None


def _is_state(x: Any) -> bool:
    return isinstance(x, dict) and x.keys() == {"leaves", "shared"}


def unboxed(state: State) -> State:
    """The state without the box that Flax's `nnx.Optimizer` puts round each of its arrays."""
    nnx = sys.modules.get("flax.nnx")
    if nnx and _is_state(state) and isinstance(state["shared"].get("step"), nnx.Variable):
        return sys.modules["jax"].tree.map(
            lambda box: box[...], state, is_leaf=lambda x: isinstance(x, nnx.Variable)
        )
    return state


def found_in(held: Any) -> State:
    """The one state within that of an optax chain or wrapper, for reading. Otherwise `held`."""
    if sys.modules.get("jax") and not _is_state(held):
        found = list(filter(_is_state, sys.modules["jax"].tree.leaves(held, _is_state)))
        held = found[0] if len(found) == 1 else held
    return unboxed(held)


def check_type(state: State) -> None:
    if not _is_state(state):
        raise TypeError(
            "This is not an optimizer state. Pass what opt.init(params), opt.step or "
            "opt.load_state_dict(flat, params) returned. Of an optax chain's state, pass the entry "
            "that is this optimizer's, such as opt_state[-1]."
        )


def check(state: State, params: Leaves) -> None:
    """Refuse a state that was not made for these parameters."""
    check_type(state)
    for name in sorted(state["leaves"].keys() ^ params.keys()):
        holder = "parameters" if name in params else "state"
        raise ValueError(
            f"The array at {where_is(name)} is only in the {holder}. Make a state for these "
            "parameters with opt.init(params)."
        )
    name, w = next(iter(params.items()), ("", None))
    for x in rule_slots(state["leaves"].get(name, {})).values():
        if (backend_of(x) == "torch") != (backend_of(w) == "torch"):
            raise TypeError(
                f"The state is from {backend_of(x)}, but the parameters are from {backend_of(w)}. "
                "Move it with opt.load_state_dict(opt.state_dict(state), params)."
            )


def check_slots(state: State, fresh: State) -> None:
    """Refuse a state whose slots differ in name or shape from those of a fresh one."""
    held, needed = ({k: tuple(np.shape(x)) for k, x in entries(s).items()} for s in (state, fresh))
    for key in sorted(held.keys() | needed.keys()):
        if held.get(key) != needed.get(key):
            has, needs = (f"shape {s[key]}" if key in s else "nothing" for s in (held, needed))
            raise ValueError(
                f"At {key!r} the state has {has}, but needs {needs}. It was made by another "
                "optimizer or for other parameters. Make one with opt.init(params)."
            ) from None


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


def may_lack(key: str) -> bool:
    """Whether a saved state may be from before this entry was kept. It then starts at zero."""
    return key.rpartition("/")[2] == f"@{Accumulate.LOSS}"


def load(flat: Mapping[str, Any], template: State) -> State:
    """A copy of a state dict's values, checked against `template` and on its backend."""
    if not isinstance(flat, Mapping):
        raise TypeError(f"Expected what opt.state_dict(state) returned, not {type(flat).__name__}.")
    wanted = entries(template)
    flat = {key: ops.zeros_like(x) for key, x in wanted.items() if may_lack(key)} | dict(flat)
    missing, extra = (
        sorted(wanted.keys() - flat.keys()),
        sorted(flat.keys() - wanted.keys(), key=str),
    )
    if missing or extra:
        faults = [f"lacks {missing[:8]}"] if missing else []
        faults += [f"has the unknown entries {extra[:8]}"] if extra else []
        raise ValueError(
            f"The state dict does not fit: it {' and '.join(faults)}. Load it with the optimizer "
            "and the parameter names that it was saved with."
        )
    return from_entries({k: _restore(k, to_numpy(flat[k]), x) for k, x in wanted.items()}, template)


def _restore(key: str, saved: np.ndarray, model: Array) -> Array:
    plain = backend_of(model) == "python"
    shape, dtype = tuple(np.shape(model)), np.dtype(type(model) if plain else dtype_name(model))
    if saved.shape != shape:
        raise ValueError(
            f"{key!r} was saved with shape {saved.shape}, but these parameters need {shape}. "
            "Load it beside parameters of the shapes that it was saved with."
        )
    # Counters and plateau statistics take the backend's own width. Slots are never narrowed.
    is_statistic = dtype.kind == "i" or key.startswith("@schedule.")
    if not np.can_cast(saved.dtype, dtype, "same_kind" if is_statistic else "safe"):
        raise ValueError(
            f"{key!r} was saved as {saved.dtype} and would lose information as {dtype}. Use "
            "parameters of the saved precision (JAX needs jax_enable_x64 for float64), or cast "
            "the entry yourself."
        )
    if plain:
        return type(model)(saved)
    layout = getattr(model, "sharding", None) if not is_symbolic(model) else None
    if layout is not None and len(layout.device_set) > 1:
        return sys.modules["jax"].device_put(saved.astype(dtype), layout)
    return like(saved, model)

"""Whether a state, live or saved, is one that an optimizer can go on from."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from optlab.arrays.backend import backend_of
from optlab.arrays.tree import where_is
from optlab.core.state import Leaves, State, is_state, rule_slots

_SHOWN = 8


def shape_of(x: Any) -> tuple[int, ...]:
    """The shape of an array, a number, or anything that describes an array."""
    return tuple(x.shape if hasattr(x, "shape") else np.shape(x))


def misfit(held: Mapping[Any, Any], needed: Mapping[Any, Any]) -> str:
    """How some entries differ in name or shape from those that are needed. Empty if they do not."""
    missing, extra = sorted(needed.keys() - held.keys()), sorted(held.keys() - needed, key=str)
    faults = [f"it lacks {missing[:_SHOWN]}"] if missing else []
    faults += [f"it has the unknown entries {extra[:_SHOWN]}"] if extra else []
    faults += [
        f"{key!r} has shape {shape_of(held[key])}, and should have {shape_of(x)}"
        for key, x in needed.items()
        if key in held and shape_of(held[key]) != shape_of(x)
    ]
    return "; ".join(faults[:_SHOWN])


def check_slots(held: Mapping[Any, Any], needed: Mapping[Any, Any], what: str, mend: str) -> None:
    if faults := misfit(held, needed):
        raise ValueError(f"{what} does not fit: {faults}. {mend}") from None


def check_type(state: State) -> None:
    if not is_state(state):
        raise TypeError(
            "This is not an optimizer state. Pass what opt.init(params), opt.step or "
            "opt.load_state_dict(flat, params) returned. Of an optax chain's state, pass the entry "
            "that is this optimizer's, such as opt_state[-1]."
        )


def check_leaves(state: State, params: Leaves) -> None:
    """Refuse a state that was not made for these parameters."""
    check_type(state)
    if unpaired := state["leaves"].keys() ^ params.keys():
        holder = "parameters" if min(unpaired) in params else "state"
        raise ValueError(
            f"The array at {where_is(min(unpaired))} is only in the {holder}. Make a state for "
            "these parameters with opt.init(params)."
        )
    name, w = next(iter(params.items()), ("", None))
    for x in rule_slots(state["leaves"].get(name, {})).values():
        is_count = backend_of(x) == "python"
        if not is_count and (backend_of(x) == "torch") != (backend_of(w) == "torch"):
            raise TypeError(
                f"The state is from {backend_of(x)}, but the parameters are from {backend_of(w)}. "
                "Move it with opt.load_state_dict(opt.state_dict(state), params)."
            )

"""Writing a state dict: a snapshot that `torch.load(weights_only=True)` can read."""

import copy
from typing import Any

import numpy as np

from optlab.torch import averaging, slots
from optlab.torch.gathering import TorchState
from optlab.torch.spelling import Group
from optlab.torch.stepping import Stepper

SHARED = "shared_state"
"""The key, in a state dict's first group, of the slots that no one parameter owns."""

GUESTS = "other_slots"
"""The key, there too, of the names of what a script or a wrapper keeps beside our slots."""

MARK = "average_mark"
"""The key, there too, of an entry by which to know a model that was saved holding the average."""


def snapshot(
    packed: dict[str, Any], groups: list[Group], live: TorchState, stepper: Stepper
) -> dict[str, Any]:
    """A copy of the state dict that torch has packed for these groups, with the shared slots."""
    saved = [
        {k: _data(x) for k, x in each.items() if k != SHARED} for each in packed["param_groups"]
    ]
    state = {key: slots.copied(own) for key, own in packed["state"].items() if own}
    guests = {key for own in state.values() for key in own} - stepper.slot_names - {averaging.POINT}
    for values, group in zip(saved, groups, strict=True):
        if group is groups[0]:
            values[SHARED] = slots.copied(stepper.shared)
            values |= {GUESTS: sorted(guests, key=str)} if guests else {}
            if any(averaging.MODE in each for each in groups):
                values[MARK] = averaging.mark(groups, live, stepper)
    return {"state": dict(sorted(state.items())), "param_groups": saved}


def _data(x: Any) -> Any:
    """A copy of a group's value, with Python's numbers for numpy's, which `torch.load` refuses."""
    if isinstance(x, np.generic | np.ndarray):
        return x.tolist()
    if type(x) in (list, tuple):
        return type(x)(map(_data, x))
    return {k: _data(each) for k, each in x.items()} if type(x) is dict else copy.deepcopy(x)

"""A learner's state, and its flat form.

    Learner:           {"optimizer": an optimizer's state, "ema": the average's}
    CompositeLearner:  {name: that learner's state, ..., "ema": the average's}

A flat key is the way down to an optimizer, then that optimizer's own: "encoder/optimizer/@step".
"""

import functools
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from optlab.arrays import tree
from optlab.arrays.backend import Array, backend_of
from optlab.arrays.conversion import cast, dtype_name, like, to_numpy
from optlab.core import precision, state_dict
from optlab.core import state as states
from optlab.core.state import State


def _is_optimizers(state: State) -> bool:
    # Two learners may well be named "leaves" and "shared", but neither then holds a count.
    return not isinstance(state.get("shared", {}).get("step", {}), Mapping)


def entries(state: State) -> dict[str, Array]:
    """The state's own values by flat key."""
    if _is_optimizers(state):
        return states.entries(state)
    flat: dict[str, Array] = {}
    for key, part in state.items():
        own = tree.flatten(part) if key == "ema" else entries(part)
        flat |= {f"{key}/{k}": x for k, x in own.items() if x is not None}
    return dict(sorted(flat.items()))


def from_entries(flat: Mapping[str, Array], template: State) -> State:
    """The inverse of `entries`, for a state laid out like `template`."""
    if _is_optimizers(template):
        return states.from_entries(flat, template)
    return {
        key: tree.rebuild(part, under(flat, key))
        if key == "ema"
        else from_entries(under(flat, key), part)
        for key, part in template.items()
    }


def under(flat: Mapping[str, Any], key: str) -> dict[str, Any]:
    prefix = f"{key}/"
    return {k.removeprefix(prefix): x for k, x in flat.items() if str(k).startswith(prefix)}


def at(state: State, home: str) -> State:
    """The part of a state whose flat keys start with `home`, such as "encoder/optimizer"."""
    return functools.reduce(operator.getitem, filter(None, home.split("/")), state)


def _wide(x: Array) -> Array:
    """torch cannot read numpy's bfloat16, so an average in half precision is saved in single."""
    return cast(x, "float32") if backend_of(x) != "python" and precision.is_half(x) else x


def dump(state: State) -> dict[str, np.ndarray]:
    return {key: to_numpy(_wide(x)) for key, x in entries(state).items()}


def load(flat: Mapping[str, Any], template: State) -> State:
    """A copy of a state dict's values, checked against `template` and on its backend."""
    wanted, saved = entries(template), dict(flat)
    for key in wanted.keys() & saved.keys():
        is_statistic = key == "ema/weight" or key.rpartition("/")[2].startswith("@schedule.")
        if is_statistic and backend_of(wanted[key]) == "jax":  # These take the backend's width.
            saved[key] = to_numpy(saved[key]).astype(dtype_name(wanted[key]))
    loaded = state_dict.load_entries(saved, {key: _wide(x) for key, x in wanted.items()})
    return from_entries({key: like(x, wanted[key]) for key, x in loaded.items()}, template)

"""A frame as one flat row of numbers, which is how translated code holds it."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from optlab.arrays.backend import Array
from optlab.codegen.trace import argument, entries
from optlab.core import state as states
from optlab.lab.run.frames import Frame, is_sound

WHOLE = ("point", "loss", "w", "g", "lr", "sound")
CARRIED = ("w",)
"""With the state, it is all that one turn hands to the next."""


def columns(frame: Frame, names: Sequence[str] = WHOLE) -> dict[str, Array]:
    """These arrays of a frame, and then its state's, whose keys start with a slash."""
    own = {name: is_sound(frame) if name == "sound" else frame[name] for name in names}
    return own | {f"/{key}": x for key, x in states.entries(frame["state"]).items()}


def layout(frame: Frame, names: Sequence[str] = WHOLE) -> dict[str, tuple[int, int]]:
    """Each column's offset and length."""
    sizes = {name: math.prod(np.shape(x)) for name, x in columns(frame, names).items()}
    offsets = itertools.accumulate(sizes.values(), initial=0)
    return {name: (next(offsets), size) for name, size in sizes.items()}


def row(frame: Frame, names: Sequence[str] = WHOLE) -> list[Any]:
    return [x for column in columns(frame, names).values() for x in entries(column).flat]


def _from_argument(model: Array, offset: int) -> Array:
    return argument("row", np.shape(model), offset)


def unpacked(
    like: Frame, names: Sequence[str] = WHOLE, read: Callable[[Array, int], Array] = _from_argument
) -> Frame:
    """The inverse of `row`. `read(model, offset)` gives each array, by default a traced one."""
    places = layout(like, names)
    given = {name: read(x, places[name][0]) for name, x in columns(like, names).items()}
    state = {key[1:]: x for key, x in given.items() if key not in names}
    return {k: given[k] for k in names} | {"state": states.from_entries(state, like["state"])}

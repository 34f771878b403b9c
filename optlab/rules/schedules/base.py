"""What the named schedules share: a registry, curves and checks."""

import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

from optlab.arrays import ops
from optlab.arrays.backend import Array
from optlab.core.builtin import builtin
from optlab.core.hyper import hyper
from optlab.core.schedules import Schedule, listed

_S = TypeVar("_S", bound=type[Schedule])

SCHEDULES: dict[str, type[Schedule]] = {}

LISTED: set[str] = set()
"""The names that are offered to readers. The others serve a dialect."""

SHAPES: dict[str, Callable[[Array], Array]] = {
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + ops.cos(math.pi * done)) / 2,
    "sqrt": lambda done: 1 - ops.sqrt(done),
}
"""The share of a change that is left, given the share of its time that has passed."""


def register(name: str, is_listed: bool = True) -> Callable[[_S], _S]:
    """A class decorator that lets one of our schedules be created, saved and printed as `name`."""

    def add(schedule: _S) -> _S:
        schedule.name = name
        SCHEDULES[name] = builtin(schedule)
        if is_listed:
            LISTED.add(name)
        return schedule

    return add


def lazy_where(condition: Array, yes: Callable[[], Array], no: Callable[[], Array]) -> Array:
    """`where`, but a plain step runs one side only: the other may overflow or be undefined."""
    if isinstance(condition, bool):
        return yes() if condition else no()
    return ops.where(condition, yes(), no())


def step_list(label: str, values: Any, rising: bool = True) -> tuple[float, ...]:
    """A list of steps, checked. Whole ones stay integers, so that they can index."""
    steps = [hyper().check(f"Each of {label}", x) for x in listed(label, values)]
    if rising and any(a > b for a, b in itertools.pairwise(steps)):
        raise ValueError(f"{label} must be in rising order, not {values!r}.")
    return tuple(int(x) if x.is_integer() else x for x in steps)

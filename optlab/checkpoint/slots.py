"""What a state must hold, learnt without making one.

A real `init` would take as long as reading the file, and as much memory again as the state.
"""

import contextlib
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from optlab.arrays import tree
from optlab.arrays.tree import Tree
from optlab.checkpoint.optimizers import Stepper
from optlab.core import specs
from optlab.core.optimizer import Optimizer
from optlab.core.state import State, may_lack
from optlab.training.layout import Ghost
from optlab.training.state import entries

Shapes = Mapping[str, tuple[int, ...]]

_SPARE_ENTRIES = 1_000_000


class Misfit(ValueError):
    """A state's entries are not those that its optimizer keeps. The message lists how."""


def outline(
    opt: Stepper, like: Tree, ghosts: Mapping[str, Ghost], held: Shapes, real: Callable[[], Tree]
) -> State:
    """A first state of stand-ins for the tree `like`, once the entries `held` are known to fit."""
    # A reader's rule may do what a stand-in cannot, so only real parameters can prove a fault.
    fresh = None
    with contextlib.suppress(Exception):
        fresh = _first(opt, tree.rebuild(like, ghosts), held)
        if not _faults(held, fresh):
            return fresh
    # But a few settings in a small file could ask for a state that fills the memory.
    room = _SPARE_ENTRIES + 16 * sum(map(math.prod, held.values()))
    if fresh is None or sum(math.prod(_shape(x)) for x in entries(fresh).values()) <= room:
        fresh = _first(opt, real(), held)
    if faults := _faults(held, fresh):
        more = f"; and {len(faults) - 6} more" if len(faults) > 6 else ""
        raise Misfit("; ".join(faults[:6]) + more)
    return fresh


def _first(opt: Stepper, params: Tree, held: Shapes) -> State:
    if isinstance(opt, Optimizer):
        return opt.fresh_state(params, specs.recovered(held, params))
    return opt._template(held, params)


def _faults(held: Shapes, fresh: State) -> list[str]:
    needed = {key: _shape(x) for key, x in entries(fresh).items()}
    return [
        *(f"the slot {key!r} is missing" for key in needed if not (key in held or may_lack(key))),
        *(f"the slot {key!r} is extra" for key in held if key not in needed),
        *(
            f"{key!r} has shape {held[key]}, and should have {shape}"
            for key, shape in needed.items()
            if held.get(key, shape) != shape
        ),
    ]


def _shape(x: Any) -> tuple[int, ...]:
    return tuple(x.shape if hasattr(x, "shape") else np.shape(x))

"""What a state must hold, learnt without making one.

A real `init` would take as long as reading the file, and as much memory again as the state.
"""

import math
from collections.abc import Mapping
from typing import Any

from optlab.arrays import tree
from optlab.arrays.tree import Tree
from optlab.checkpoint.attempts import attempt
from optlab.checkpoint.optimizers import Saveable
from optlab.core.fit import misfit, shape_of
from optlab.core.state import State
from optlab.core.state_dict import may_lack
from optlab.training.layout import Placeholder
from optlab.training.state import entries

_SPARE_ENTRIES = 1_000_000


class Misfit(ValueError):
    """A state's entries are not those that its optimizer keeps. The message lists how."""


def matching_template(
    opt: Saveable, params: Tree, stand_ins: Mapping[str, Placeholder], held: Mapping[str, Any]
) -> State:
    """A first state of stand-ins, once the entries `held`, which have shapes, are known to fit."""
    # A reader's rule may do what a stand-in cannot, so only real parameters can prove a fault.
    fresh = None
    with attempt("start a state from stand-ins", Exception):
        fresh = opt.state_template(held, tree.rebuild(params, stand_ins))
        if not _misfit(held, fresh):
            return fresh
    # But a few settings in a small file could ask for a state that fills the memory.
    if fresh is None or _size(entries(fresh)) <= _SPARE_ENTRIES + 16 * _size(held):
        fresh = opt.state_template(held, params)
    if faults := _misfit(held, fresh):
        raise Misfit(faults)
    return fresh


def _misfit(held: Mapping[str, Any], fresh: State) -> str:
    return misfit(held, {k: x for k, x in entries(fresh).items() if k in held or not may_lack(k)})


def _size(arrays: Mapping[str, Any]) -> int:
    return sum(math.prod(shape_of(x)) for x in arrays.values())

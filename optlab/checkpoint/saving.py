"""Write a run to a file."""

import os
import sys
from typing import Any

import numpy as np

from optlab.arrays import tree
from optlab.arrays.backend import backend_of, is_symbolic
from optlab.arrays.conversion import as_numpy, dtype_name
from optlab.arrays.tree import Tree, where_is
from optlab.checkpoint import container, optimizers, slots, trees
from optlab.checkpoint.container import Entry, Path
from optlab.checkpoint.metadata import Damaged
from optlab.checkpoint.optimizers import Saveable
from optlab.core import fit
from optlab.core import state as states
from optlab.core.optimizer import Optimizer
from optlab.core.state import Leaves, State
from optlab.training.layout import Placeholder
from optlab.training.state import entries


def save(path: Path, opt: Saveable, params: Tree, state: State) -> None:
    """Write an optimizer or a learner, the parameters and the state to one safetensors file.

    The file appears whole or not at all, and is on the disk when this returns.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"The path comes first: save(path, opt, params, state), not {path!r:.60}.")
    optimizers.check(opt, "save(path, opt, params, state)")
    (fit.check_type if isinstance(opt, Optimizer) else opt.check_state)(state)
    weights, state = _arrays(tree.present(params)), states.unboxed(state)
    held = _arrays(entries(state))
    arrays = {trees.array_name("params", name): w for name, w in weights.items()}
    arrays |= {trees.array_name("state", key): x for key, x in held.items()}
    for name, x in arrays.items():
        container.check_dtype(name, _dtype(x))
    described = {name: _described(x) for name, x in arrays.items()}
    stand_ins = {name: Placeholder(w.shape, _dtype(w)) for name, w in weights.items()}
    try:
        slots.matching_template(opt, tree.rebuild(params, weights), stand_ins, held)
    except slots.Misfit as faults:
        raise ValueError(
            f"The state is not that of {opt.label} for these parameters: {faults}. Nothing was "
            "saved. Pass the three that you step with."
        ) from None
    contents = {
        "written_by": f"optlab {sys.modules['optlab'].__version__}",
        "backend": backend_of(next(iter(weights.values()))),
        "step": optimizers.step(opt, state),
        "optimizer": optimizers.encode(opt),
        "next": optimizers.next_values(opt, state),
        "tree": trees.encode(params),
        "requires_grad": [
            trees.array_name("params", name)
            for name, w in weights.items()
            if getattr(w, "requires_grad", False)
        ],
    }
    try:
        optimizers.check_limits(contents["optimizer"], described)
        container.write(path, contents, described, lambda name: as_numpy(arrays[name]))
    except Damaged as error:
        raise ValueError(f"Nothing was saved: this checkpoint {error}") from None


def _arrays(leaves: dict[str, Any]) -> Leaves:
    for name, x in leaves.items():
        if is_symbolic(x):
            raise TypeError("A traced array has no values to save. Call save outside jit and grad.")
        if backend_of(x) == "python" and not isinstance(x, int | float | complex):
            raise TypeError(
                f"The leaf at {where_is(name)} is a {type(x).__name__}, and a checkpoint holds "
                "only arrays. Take it out of the tree."
            )
        if hasattr(x, "full_tensor"):
            raise ValueError(
                f"{where_is(name)} is a DTensor, of which this process holds a part. Gather each "
                "one first, with full_tensor() in every process, and save in one of them."
            )
        if not getattr(x, "is_fully_addressable", True) and not x.is_fully_replicated:
            raise ValueError(
                f"Parts of {where_is(name)} are on other machines. Gather it first, with "
                "jax.experimental.multihost_utils.process_allgather, and save on one of them."
            )
    return {k: np.asarray(x) if backend_of(x) == "python" else x for k, x in leaves.items()}


def _dtype(x: Any) -> str:
    return x.dtype.name if backend_of(x) == "numpy" else dtype_name(x)


def _described(x: Any) -> Entry:
    """The order of an array in memory is kept, since that of a sum, and its rounding, follow it."""
    strides = x.stride() if backend_of(x) == "torch" else getattr(x, "strides", ())
    order = sorted(range(len(strides)), key=lambda i: -abs(strides[i]))
    long = [i for i in order if x.shape[i] > 1 and strides[i]]
    return Entry(_dtype(x), tuple(x.shape), None if long == sorted(long) else tuple(order))

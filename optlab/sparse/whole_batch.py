"""Every rank's touched rows, for the modifiers that judge a step by its whole gradient.

`clip_norm` and `skip_nonfinite` would otherwise see only the rows that this rank owns. Each rank
steps all the touched rows, with stand-ins for the slots that it lacks, and keeps its own.
"""

from collections.abc import Mapping

import numpy as np

from optlab.arrays import ops, tree
from optlab.arrays.backend import Array, is_symbolic
from optlab.arrays.tree import Tree
from optlab.core.optimizer import Optimizer
from optlab.core.state import Leaves, State
from optlab.sparse.exchange import Exchange
from optlab.sparse.indexing import by_row, library, take
from optlab.sparse.rows import Rows


def shared_tables(opt: Optimizer, grads: Tree) -> dict[str, Exchange]:
    """The ranks that share each table, if the optimizer needs to hear from them."""
    if not any(modifier.whole_tree for plan in opt.moving_plans() for modifier in plan.modifiers):
        return {}
    return {
        name: g.ranks
        for name, g in tree.flatten(grads).items()
        if isinstance(g, Rows) and g.ranks and not opt.is_frozen(name)
    }


def joined(
    shared: Mapping[str, Exchange], rows: Leaves, grads: Leaves, state: State
) -> tuple[Leaves, Leaves, State, dict[str, slice]]:
    """The rows, gradients and state with all ranks' rows, and where this rank's are among them."""
    rows, grads, slots, places = dict(rows), dict(grads), dict(state["leaves"]), {}
    for name, ranks in shared.items():
        if is_symbolic(grads[name]):
            raise TypeError(
                "clip_norm and skip_nonfinite need every rank's rows of a Shard, which cannot "
                "travel under jax.jit. Call opt.step outside it."
            )
        counts = ranks.gather_numbers([len(rows[name])])[:, 0]
        before, after = int(counts[: ranks.rank].sum()), int(counts[ranks.rank + 1 :].sum())
        places[name] = slice(before, before + len(rows[name]))
        rows[name], grads[name] = (
            ranks.gather(rows[name], counts),
            ranks.gather(grads[name], counts),
        )
        slots[name] = slots[name] | {
            key: _padded(x, before, after) for key, x in by_row(slots[name]).items()
        }
    return rows, grads, state | {"leaves": slots}, places


def own(places: Mapping[str, slice], rows: Leaves, state: State) -> tuple[Leaves, State]:
    """The inverse of `joined`."""
    rows, slots = dict(rows), dict(state["leaves"])
    for name, mine in places.items():
        rows[name] = rows[name][mine]
        slots[name] = slots[name] | {key: x[mine] for key, x in by_row(slots[name]).items()}
    return rows, state | {"leaves": slots}


def _padded(x: Array, before: int, after: int) -> Array:
    """x between rows of ones, which no rule divides by zero."""
    one = ops.ones_like(x.sum(0)[None])
    ones = take(one, np.zeros(before + after, int))
    return library(x).concatenate([ones[:before], x, ones[before:]])

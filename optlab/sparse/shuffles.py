"""The three exchanges of a step: ids go to their owners, rows come back, gradients go out again.

Every rank of the group must make the same calls in the same order.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from optlab.arrays.backend import Array, is_symbolic
from optlab.arrays.conversion import like
from optlab.core.precision import detached
from optlab.sparse.exchange import Exchange, owners
from optlab.sparse.indexing import beside, floats, host, library, sum_at, take, widened
from optlab.sparse.keys import distinct, pairs
from optlab.sparse.transport import carry, check_transport


class Routes(NamedTuple):
    """Where a batch's ids went, under OneFlow's names.

    The three arrays that start with `cur_rank` are padded with repeats of valid entries.
    """

    num_unique_matrix: Array
    """How many distinct ids each of P ranks sent to each: P × P, flat, by sender."""
    inverse_unique_partition_indices: Array
    """For each id of the batch, its place in the list that this rank sent."""
    cur_rank_num_unique: Array
    """How many distinct ids this rank was asked for."""
    cur_rank_unique_ids: Array
    """Those ids."""
    cur_rank_unique_table_ids: Array
    """The table of each."""
    cur_rank_inverse_indices: Array
    """For each id that this rank received, its place among the distinct ones."""


def id_shuffle(
    ids: Any, table_ids: Any = None, num_tables: int = 1, *, group: Any = None
) -> Routes:
    """Send each distinct id of this rank's batch to the rank that owns its row.

    The arguments are those of `unique_key_value_pair`. Batches may differ in size between ranks.
    """
    ranks = Exchange(group)
    with ranks.together():
        keys, tables = pairs(ids, table_ids, num_tables)
        if ranks.size > 1 and (is_symbolic(keys) or is_symbolic(tables)):
            raise TypeError("Ranks cannot exchange ids under jax.jit. Shuffle outside it.")
    count, mine, tables, inverse = distinct(keys, tables)
    if ranks.size == 1:
        xp = library(count)
        places = xp.arange(len(mine))
        routes = (
            xp.reshape(count, 1),
            inverse,
            count,
            mine,
            tables,
            xp.where(places < count, places, 0),
        )
    else:
        owner = owners(mine[:count], ranks.size)
        order = np.argsort(owner, kind="stable")
        matrix = ranks.gather_numbers(np.bincount(owner, minlength=ranks.size))
        # One width on the wire, whatever width each rank's batch has.
        both = np.stack([x[order].astype(np.int64) for x in (mine, tables)], axis=1)
        asked = ranks.send(both, matrix[ranks.rank], matrix[:, ranks.rank])
        length = max(ranks.size * keys.size, len(asked))
        own = distinct(_narrowed(asked[:, 0], keys), _narrowed(asked[:, 1], tables), length)
        sent_at = np.asarray(np.argsort(order)[inverse])
        routes = matrix.reshape(-1), sent_at, *own[:3], np.resize(own.inverse, length)
    return Routes(*(x if is_symbolic(x) or isinstance(x, int) else beside(x, ids) for x in routes))


def _narrowed(received: np.ndarray, own: np.ndarray) -> np.ndarray:
    """In this rank's own dtype, unless another rank sent a number that it cannot hold."""
    narrow = received.astype(own.dtype)
    return narrow if (narrow.astype(np.int64) == received).all() else received


def embedding_shuffle(
    rows: Array, routes: Routes, *, transport: str | None = None, group: Any = None
) -> Array:
    """The rows of this rank's batch, `table[ids]`, each fetched from its owner.

    `rows` are those that this rank owns: one for each of `routes.cur_rank_unique_ids`, with or
    without the padding. `transport` is None, "float16" or "int8".
    """
    ranks = Exchange(group)
    with ranks.together():
        sent, received, asked = _traffic(routes, ranks, transport)
        rows, count = detached(floats(rows, "rows")), routes.cur_rank_num_unique
        if rows.ndim != 2 or not (is_symbolic(count) or len(rows) >= count):
            raise ValueError(
                f"rows has shape {tuple(rows.shape)}. Pass a matrix with a row for each of the "
                f"{count} ids in routes.cur_rank_unique_ids."
            )
    if not len(rows):  # Nobody asked this rank for anything.
        asked = asked[:0]
    back = functools.partial(ranks.send, sent=received, received=sent)
    arrived = carry(take(rows, asked), transport, back)
    return take(arrived, host(routes.inverse_unique_partition_indices))


def embedding_gradient_shuffle(
    grads: Array, routes: Routes, *, transport: str | None = None, group: Any = None
) -> Array:
    """The transpose of `embedding_shuffle`: all ranks' gradients, summed for each id owned here.

    `grads` has the shape of `table[ids]`. The result has a row for each of
    `routes.cur_rank_unique_ids`, with zeros for the padding. Repeats are summed before they travel.
    """
    ranks = Exchange(group)
    with ranks.together():
        sent, received, asked = _traffic(routes, ranks, transport)
        grads, places = floats(grads, "grads"), host(routes.inverse_unique_partition_indices)
        if not grads.ndim or tuple(grads.shape[:-1]) != places.shape:
            raise ValueError(
                f"grads has shape {tuple(grads.shape)}, but the ids had shape {places.shape}. "
                "Pass one row for each id."
            )
    flat = widened(grads).reshape(places.size, grads.shape[-1])
    summed = like(
        sum_at(places.reshape(-1), flat, places.size if sent is None else sum(sent)), grads
    )
    arrived = carry(summed, transport, functools.partial(ranks.send, sent=sent, received=received))
    return like(sum_at(asked, widened(arrived), len(routes.cur_rank_unique_ids)), grads)


def _traffic(routes: Routes, ranks: Exchange, transport: str | None) -> tuple[Any, Any, Array]:
    """The numbers of ids sent to and received from each rank, and the places of those received.

    A rank alone sends nothing, so it keeps its padding, and its shapes do not depend on the ids.
    """
    check_transport(transport)
    if not isinstance(routes, Routes):
        raise TypeError(f"routes must be what id_shuffle returned, not {type(routes).__name__}.")
    matrix, asked = host(routes.num_unique_matrix), host(routes.cur_rank_inverse_indices)
    if matrix.size != ranks.size**2:
        raise ValueError(
            f"These routes are not for {ranks.size} ranks. Pass the group that id_shuffle had."
        )
    if ranks.size == 1:
        return None, None, asked
    matrix = matrix.reshape(ranks.size, ranks.size)
    received = matrix[:, ranks.rank]
    return matrix[ranks.rank], received, asked[: received.sum()]

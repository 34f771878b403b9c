"""Looking rows up, and the gradient of doing so."""

import functools
import math
import sys
from typing import Any

import numpy as np

from optlab.arrays.backend import Array, backend_of, is_symbolic
from optlab.sparse.indexing import checked, floats, host, integers, library, sum_at, take, widened


def lookup(table: Array, ids: Any) -> Array:
    """`table[ids]`, for ids of any shape. One that is negative or too large is a ValueError."""
    if backend_of(table) == "python" or not table.ndim:
        raise TypeError("The table must be an array with one row for each id.")
    return take(table, checked(integers(ids, "ids"), len(table)))


class Rows:
    """A table's gradient, given only where it is not zero: `values[i]` belongs to row `ids[i]`.

    `ids` may have any shape, and `values` has that of `table[ids]`. The values of an id that is
    listed several times add up. A row that is listed counts as touched, even with zeros.
    """

    tree_leaf = True
    ranks: Any = None  # For a `Shard`'s gradient, the `Exchange` of those that share the table.

    def __init__(self, ids: Any, values: Any) -> None:
        self.ids, self.values = integers(ids, "ids"), floats(values, "The values of Rows")
        if tuple(self.values.shape[: self.ids.ndim]) != self.ids.shape:
            raise ValueError(
                f"Ids of shape {self.ids.shape} need values whose shape starts with that, one row "
                f"for each id, not {tuple(self.values.shape)}."
            )
        if sys.modules.get("jax"):
            _register_with_jax()

    def dense_like(self, table: Array) -> Array:
        """The same gradient as an array of the table's shape."""
        return sum_at(*self._flat(table, "the table"), len(table))

    def _flat(self, table: Array, name: str) -> tuple[Array, Array]:
        """One list of ids and one of rows, both checked against the table."""
        row, values = tuple(self.values.shape[self.ids.ndim :]), self.values
        if not table.ndim or row != tuple(table.shape[1:]):
            raise ValueError(
                f"The gradient has rows of shape {row}, but {name} has shape "
                f"{tuple(table.shape)}. Give the values the shape of table[ids]."
            )
        if (backend_of(values), backend_of(table)) == ("numpy", "jax"):
            values = library(table).asarray(values)
        if backend_of(values) != backend_of(table):
            raise TypeError(
                f"The gradient's values are from {backend_of(values)}, but {name} is from "
                f"{backend_of(table)}. Convert them."
            )
        ids = checked(self.ids.reshape(-1), len(table), name)
        return ids, widened(values).reshape(len(ids), *row)

    def __repr__(self) -> str:
        return f"Rows(ids of shape {self.ids.shape}, values of shape {tuple(self.values.shape)})"


@functools.cache
def _register_with_jax() -> None:
    def rebuild(ranks: Any, arrays: tuple[Array, Array]) -> Rows:
        rows = object.__new__(Rows)  # JAX passes placeholders, which the checks would refuse.
        (rows.ids, rows.values), rows.ranks = arrays, ranks
        return rows

    register = sys.modules["jax"].tree_util.register_pytree_node
    register(Rows, lambda rows: ((rows.ids, rows.values), rows.ranks), rebuild)


def is_torch_sparse(g: Any) -> bool:
    return backend_of(g) == "torch" and g.is_sparse


def touched(g: Any, table: Array, name: str) -> tuple[Array, Array]:
    """The distinct ids that a gradient of any kind touches, and the total for each.

    On JAX both are padded, with ids past the end and zeros, so that batches of one shape share
    their compiled code.
    """
    if is_torch_sparse(g):
        if g.shape != table.shape:
            raise ValueError(
                f"The gradient has shape {tuple(g.shape)}, but {name} has shape "
                f"{tuple(table.shape)}. They must be equal."
            )
        g = Rows(g._indices()[0], g._values()) if g.sparse_dim() == 1 else g.to_dense()
    size, padded = len(table), backend_of(table) == "jax"
    if not isinstance(g, Rows):
        moves = host((g != 0).reshape(size, math.prod(g.shape[1:])).any(1))
        if padded:
            return library(moves).where(moves, np.arange(size), size), widened(g)
        moved = np.flatnonzero(moves)
        return moved, take(widened(g), moved)
    ids, values = Rows(g.ids, g.values)._flat(table, name)
    if is_symbolic(ids):
        distinct, places = library(ids).unique(
            ids, return_inverse=True, size=len(ids), fill_value=size
        )
    else:
        distinct, places = np.unique(ids, return_inverse=True)
        if padded:
            distinct = np.pad(distinct, (0, len(ids) - len(distinct)), constant_values=size)
    return distinct, sum_at(places, values, len(distinct))

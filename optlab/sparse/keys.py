"""Finding the distinct keys of a batch that spans several tables."""

from typing import Any, NamedTuple

import numpy as np

from optlab.arrays.backend import Array, is_symbolic
from optlab.core.hyper import Hyper
from optlab.sparse.indexing import beside, integers, library

_TABLES = Hyper(1, int, bounds={"at_least": 1})


class Unique(NamedTuple):
    """`keys[inverse]` gives back the batch. The first `count` keys are distinct."""

    count: Array
    keys: Array
    values: Array
    inverse: Array


def unique_key_value_pair(keys: Any, values: Any = None, num_tables: int = 1) -> Unique:
    """The distinct keys, a value for each, and where each key of the batch is among them.

    Equal keys are one key, whatever their values, so tables need ranges of keys that do not
    overlap. With no `values`, keys have shape [batch, num_tables] and a value is a column number.

    The results have as many entries as the batch, so this works under `jax.jit`. Those past
    `count` repeat a valid one. Rely on no order.
    """
    found = distinct(*pairs(keys, values, num_tables))
    count = found.count if is_symbolic(found.count) else int(found.count)
    return Unique(count, *(x if is_symbolic(x) else beside(x, keys) for x in found[1:]))


def pairs(keys: Any, values: Any, num_tables: int) -> tuple[Array, Array]:
    """The keys and their values, checked and of one shape."""
    keys, num_tables = integers(keys, "The ids"), _TABLES.check("num_tables", num_tables)
    if values is not None:
        values = integers(values, "The table ids")
        if values.shape != keys.shape:
            raise ValueError(
                f"The ids have shape {keys.shape}, but their table ids have shape {values.shape}. "
                "They must be equal."
            )
        return keys, values
    if num_tables > 1 and keys.shape[1:] != (num_tables,):
        raise ValueError(
            f"With num_tables={num_tables} the ids need shape [batch, {num_tables}], not "
            f"{keys.shape}. Or say which table each id belongs to."
        )
    return keys, (np.arange(keys.size, dtype=np.int32) % num_tables).reshape(keys.shape)


def distinct(keys: Array, values: Array, length: int | None = None) -> Unique:
    """`unique_key_value_pair` for checked arrays, padded to `length` or else to their own."""
    flat, length = keys.reshape(-1), keys.size if length is None else length
    if is_symbolic(keys) or is_symbolic(values):
        jnp = library(keys if is_symbolic(keys) else values)
        _, first, inverse = jnp.unique(flat, return_index=True, return_inverse=True, size=length)
        count = inverse.max(initial=-1) + 1
        flat, values = jnp.asarray(flat), jnp.asarray(values)
        return Unique(count, flat[first], values.reshape(-1)[first], inverse.reshape(keys.shape))
    _, first, inverse = np.unique(flat, return_index=True, return_inverse=True)
    padded = (np.resize(x[first], length) for x in (flat, values.reshape(-1)))
    return Unique(len(first), *padded, inverse.reshape(keys.shape))  # type: ignore[call-arg]

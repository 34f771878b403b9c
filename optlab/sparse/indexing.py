"""Reading, summing and writing rows by number, which each framework spells differently.

Ids are numpy arrays here whatever the rows are, unless `jax.jit` is tracing them. On JAX, whose
shapes cannot depend on values, an id past the end is padding: writing to it does nothing.
"""

import functools
import math
import sys
from typing import Any

import numpy as np

from optlab.arrays.backend import Array, backend_of, is_symbolic
from optlab.arrays.conversion import as_numpy, cast, dtype_name
from optlab.core.precision import detached, is_half


def library(x: Array) -> Any:
    """numpy, torch or jax.numpy: the one that x belongs to."""
    backend = backend_of(x)
    if backend == "jax":
        return sys.modules["jax"].numpy
    return sys.modules["torch"] if backend == "torch" else np


def host(x: Any) -> Array:
    """x as a numpy array, which may share its memory. A traced x stays as it is."""
    return x if is_symbolic(x) else as_numpy(x)


def beside(x: Array, model: Any) -> Array:
    """The numpy array x, with its own dtype, on the backend and device of `model`."""
    if backend_of(model) == "torch":
        return sys.modules["torch"].from_numpy(np.require(x, None, ["C", "W"])).to(model.device)
    return library(model).asarray(x)


def integers(x: Any, name: str) -> Array:
    """`host(x)`, once x is known to hold integers."""
    array = host(x)
    if backend_of(x) == "python" and not array.size:
        return array.astype(np.int64)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers, not {array.dtype}. Convert them.")
    return array


def floats(x: Any, name: str) -> Array:
    """x as an array, once it is known to hold real numbers. A list becomes numpy's float64."""
    x = np.asarray(x, dtype=float) if isinstance(x, list | tuple) else x
    if backend_of(x) == "python" or "float" not in dtype_name(x):
        found = type(x).__name__ if backend_of(x) == "python" else dtype_name(x)
        raise TypeError(f"{name} must be an array of floating-point numbers, not {found}.")
    return x


def widened(x: Array) -> Array:
    """x outside torch's graph and in at least single precision, so that sums lose nothing."""
    return cast(detached(x), "float32") if is_half(x) else detached(x)


def by_row(arrays: dict[str, Any]) -> dict[str, Array]:
    """The entries that have rows, without the counts and other single numbers."""
    return {key: x for key, x in arrays.items() if getattr(x, "ndim", 0)}


def checked(ids: Array, size: int, table: str = "the table") -> Array:
    """The ids, or a ValueError if any is out of range. Frameworks would wrap or clamp them."""
    if not is_symbolic(ids):
        if ids.size and (ids.min() < 0 or ids.max() >= size):
            raise ValueError(
                f"The id {ids[(ids < 0) | (ids >= size)][0]} is out of range: {table} has {size} "
                f"rows, numbered from 0. Map the ids into that range, or make the table larger."
            )
        return ids.astype(np.int64, copy=False)
    jax = sys.modules["jax"]

    def refuse(ids: Array) -> Array:
        def on_host(x: Array) -> np.ndarray:
            return checked(np.asarray(x), size, table).astype(x.dtype)

        shape = jax.ShapeDtypeStruct(ids.shape, ids.dtype)
        return jax.pure_callback(on_host, shape, ids, vmap_method="expand_dims")

    # Everything after this depends on its result, so nothing is written before the check.
    ids = ids.astype(int)
    return jax.lax.cond(((ids < 0) | (ids >= size)).any(), refuse, lambda ids: ids, ids)


def _numpy_can_serve(x: Array) -> bool:
    """Whether a tensor's rows can be moved through a numpy view.

    Once a table outgrows the caches, that is about twice as quick as torch's own indexing.
    """
    is_plain = type(x) is sys.modules["torch"].Tensor and x.is_cpu and not x.requires_grad
    return is_plain and dtype_name(x) in ("float16", "float32", "float64")


def take(table: Array, ids: Array) -> Array:
    """`table[ids]`, by each framework's quickest way."""
    if backend_of(table) == "torch":
        if _numpy_can_serve(table):
            return beside(take(table.numpy(), ids), table)
        rows = table.index_select(0, beside(ids.reshape(-1), table))
        return rows.reshape(*ids.shape, *table.shape[1:])
    if backend_of(table) == "jax" or is_symbolic(ids):
        rows = sys.modules["jax"].numpy.take(table, ids, axis=0, mode="clip")
        return rows.reshape((*ids.shape, *table.shape[1:]))  # An empty table loses the ids' axes.
    # `take` would first copy the whole of a table that is not contiguous.
    return table.take(ids, axis=0) if table.flags.c_contiguous else table[ids]


def put(table: Array, ids: Array, rows: Array, inplace: bool = False) -> Array:
    """The table with `rows` at the distinct `ids`. In place, a JAX table is used up."""
    if backend_of(table) == "jax":
        return _put_in_jax(inplace and not is_symbolic(table))(table, ids, rows)
    if backend_of(table) == "torch":
        new = table if inplace else table.detach().clone().requires_grad_(table.requires_grad)
        if _numpy_can_serve(target := new.detach()):
            put(target.numpy(), ids, host(rows), inplace=True)
            # A graph that saved the old rows must learn that they are gone.
            sys.modules["torch"].autograd.graph.increment_version(target)
        else:
            target.index_copy_(0, beside(ids, table), rows.detach())
        return new
    new = table if inplace else table.copy()
    if new.flags.c_contiguous and rows.size:
        _as_records(new).put(ids, _as_records(np.ascontiguousarray(rows, new.dtype)))
    else:
        new[ids] = rows
    return new


def _as_records(x: np.ndarray) -> np.ndarray:
    """A view with each row as one item, which numpy moves several times faster."""
    flat = x.reshape(len(x), -1)
    return flat.view(f"V{flat.shape[1] * flat.itemsize}")[:, 0]


@functools.cache
def _put_in_jax(donate: bool) -> Any:
    def write(table: Array, ids: Array, rows: Array) -> Array:
        return table.at[ids].set(rows, mode="drop")

    return sys.modules["jax"].jit(write, donate_argnums=(0,) if donate else ())


def sum_at(places: Array, rows: Array, count: int) -> Array:
    """`count` rows, each the sum of the `rows` whose entry in `places` is its number."""
    shape = (count, *rows.shape[1:])
    if backend_of(rows) == "torch":
        return rows.new_zeros(shape).index_add_(0, beside(places, rows), rows)
    if backend_of(rows) == "jax" or is_symbolic(places):
        return sys.modules["jax"].numpy.zeros(shape, rows.dtype).at[places].add(rows, mode="drop")
    # numpy's `add.at` is quick only in one dimension.
    total, width = np.zeros(shape, rows.dtype), math.prod(shape[1:])
    np.add.at(total.reshape(-1), (places[:, None] * width + np.arange(width)).ravel(), rows.ravel())
    return total

"""The narrow forms in which rows can travel between ranks."""

from collections.abc import Callable

from optlab.arrays import ops
from optlab.arrays.backend import Array
from optlab.arrays.conversion import cast, dtype_name, like
from optlab.errors import nearest
from optlab.sparse.indexing import floats, widened

TRANSPORTS = ("float16", "int8")


def quantize(rows: Array) -> tuple[Array, Array]:
    """Rows as int8, and each row's largest magnitude a: q = 127 x / a, halves away from zero.

    A row is the last axis, which a keeps with length 1.
    """
    x = widened(floats(rows, "rows"))
    if not x.ndim or not x.shape[-1]:
        raise ValueError(f"A row needs at least one column, but the shape is {tuple(x.shape)}.")
    peak = ops.max(ops.abs(x), axis=-1)
    # A row with an infinity or a NaN is sent as zeros. Its peak then makes it arrive as NaN.
    usable = ops.isfinite(peak) & (peak > 0)
    # Powers of two are exact, and keep the products below from overflowing or vanishing.
    unit = ops.where(peak > 1, like(2.0**-32, peak), like(2.0**32, peak))
    size, a = ops.where(usable, ops.abs(x), 0) * unit, ops.where(usable, peak, 1) * unit
    # JAX divides by multiplying with 1 / a, which can fall just short of a half. Products cannot.
    whole = ops.floor(127 * size / a)
    size = ops.where(254 * size >= (2 * whole + 1) * a, whole + 1, whole)
    return cast(ops.where(x < 0, -size, size), "int8"), peak


def dequantize(q: Array, peak: Array) -> Array:
    """The rows that `quantize` stands for, q a / 127: each entry within a / 254 of the original."""
    finite = ops.where(ops.isfinite(peak), peak, float("nan"))
    return cast(q, dtype_name(peak)) / 127 * finite


def check_transport(transport: str | None) -> None:
    if transport is not None and transport not in TRANSPORTS:
        raise ValueError(f"transport cannot be {transport!r}. {nearest(transport, TRANSPORTS)}")


def carry(
    rows: Array, transport: str | None, send: Callable[[Array], Array] = lambda x: x
) -> Array:
    """The rows as they arrive when `send` moves their narrow form, in their own dtype again."""
    check_transport(transport)
    if transport == "int8":
        return cast(dequantize(*map(send, quantize(rows))), dtype_name(rows))
    return cast(send(cast(rows, transport)), dtype_name(rows)) if transport else send(rows)

"""Multiply and divide a matrix x by a triangle q, a square matrix with zeros below its diagonal.

A vector stands for a triangle that has only its diagonal.
"""

import sys

from optlab.arrays.backend import Array, backend_of, is_on_host
from optlab.arrays.linalg import solve, transpose
from optlab.arrays.matmul import matmul
from optlab.arrays.recording import one_operation

_BLOCK = 384
"""A large q is taken this many columns at a time, without their zeros. That spares up to half."""


def times_triangle(x: Array, q: Array) -> Array:
    """x @ q."""
    if q.ndim == 1:
        return x * q
    return _by_columns(x, q) if q.shape[0] > 2 * _BLOCK else x @ q


def times_transposed_triangle(x: Array, q: Array) -> Array:
    """x @ qᵀ."""
    if q.ndim == 1:
        return x * q
    return _by_rows(x, q) if q.shape[0] > 2 * _BLOCK else x @ transpose(q)


def times_gram(x: Array, q: Array) -> Array:
    """x @ qᵀ @ q."""
    if q.ndim == 2 and x.shape[0] > 2 * q.shape[0]:  # So the tall x is multiplied only once.
        return x @ (transpose(q) @ q)
    return times_triangle(times_transposed_triangle(x, q), q)


def over_triangle(x: Array, q: Array) -> Array:
    """x @ q⁻¹, for a q with no zero on its diagonal."""
    return x / q if q.ndim == 1 else _solved(x, q)


@one_operation(lambda x, q: x)
def _by_columns(x: Array, q: Array) -> Array:
    if not _blocks_pay(x):
        return x @ q
    blocks = [matmul(x[:, : i + _BLOCK], q[: i + _BLOCK, i : i + _BLOCK]) for i in _starts(q)]
    return sys.modules[backend_of(x)].hstack(blocks)


@one_operation(lambda x, q: x)
def _by_rows(x: Array, q: Array) -> Array:
    if not _blocks_pay(x):
        return x @ transpose(q)
    blocks = [matmul(x[:, i:], q[i : i + _BLOCK, i:].T) for i in _starts(q)]
    return sys.modules[backend_of(x)].hstack(blocks)


def _starts(q: Array) -> range:
    return range(0, len(q), _BLOCK)


def _blocks_pay(x: Array) -> bool:
    """On a device, or for a few rows, the calls would cost more than the multiplications."""
    return backend_of(x) in ("numpy", "torch") and is_on_host(x) and len(x) > 16


@one_operation(lambda x, q: x)
def _solved(x: Array, q: Array) -> Array:
    match backend_of(q):
        case "torch":
            return sys.modules["torch"].linalg.solve_triangular(q, x, upper=True, left=False)
        case "jax":
            return sys.modules["jax"].lax.linalg.triangular_solve(q, x)
    return transpose(solve(transpose(q), transpose(x)))  # numpy has only the general solver.

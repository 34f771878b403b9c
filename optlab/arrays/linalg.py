"""The linear algebra that matrix rules are written with, beside `@`."""

import numpy as np

from optlab.arrays import ops
from optlab.arrays.backend import Array, backend_of, call
from optlab.arrays.conversion import dtype_name, like


def reshape(x: Array, shape: tuple[int, ...]) -> Array:
    """The same entries, row by row, in another shape. One length may be -1."""
    return call("reshape", x, shape=shape)


def moveaxis(x: Array, source: int, destination: int) -> Array:
    """x with one axis moved, and the others in their order."""
    return call("moveaxis", x, source=source, destination=destination)


def transpose(x: Array) -> Array:
    """A matrix, or each of a stack of matrices, with its rows as columns."""
    return moveaxis(x, -1, -2)


def eye(n: int, model: Array) -> Array:
    """The n by n identity, with the backend, dtype and device of `model`."""
    if backend_of(model) == "proxy" and n:
        # A checkpoint is checked on stand-ins of any size, so the rows are views of one long row.
        row = np.eye(1, 2 * n - 1, n - 1)[0]
        return _constant(np.lib.stride_tricks.sliding_window_view(row, n)[::-1], model)
    return _constant(np.eye(n), model)


def ones(shape: tuple[int, ...], model: Array) -> Array:
    """Ones in this shape, with the backend, dtype and device of `model`."""
    is_stand_in = backend_of(model) == "proxy"
    return _constant(np.broadcast_to(1.0, shape) if is_stand_in else np.ones(shape), model)


def _constant(values: np.ndarray, model: Array) -> Array:
    if backend_of(model) == "proxy":
        return ops.zeros_like(ops.sum(model)) + values
    return like(values, model)


def machine_epsilon(x: Array) -> float:
    """The gap between 1 and the next number in x's precision."""
    return 2.0**-7 if dtype_name(x) == "bfloat16" else float(np.finfo(dtype_name(x)).eps)


def triu(x: Array) -> Array:
    """A matrix with zeros below its diagonal."""
    return call("triu", x)


def solve(a: Array, b: Array) -> Array:
    """The matrix x with a @ x = b, for an invertible matrix a and a matrix b."""
    return call("solve", a, b)


def eigh(a: Array) -> tuple[Array, Array]:
    """The eigenvalues of a symmetric matrix, ascending, and its unit eigenvectors as columns.

    Backends differ in each vector's sign, and in the basis they choose for a repeated eigenvalue.
    A matrix that is not finite gives NaN.
    """
    # LAPACK raises on such a matrix, which would turn a diverging run into a crash.
    finite = ops.isfinite(ops.max(ops.abs(a)))
    a = ops.where(finite, a, 0.0)
    values, vectors = _shifted_eigh(a) if backend_of(a) == "torch" else call("eigh", a)
    return ops.where(finite, values, np.nan), ops.where(finite, vectors, np.nan)


def _shifted_eigh(a: Array) -> tuple[Array, Array]:
    """`eigh` by way of a / size + shift·I, which has the same eigenvectors.

    On the CPU, torch's solver raises or gives NaN for a matrix with many rows of zeros, such as an
    embedding's statistics. A shift far below rounding is enough to prevent that.
    """
    size, shift = ops.max(ops.abs(a)), machine_epsilon(a) ** 2
    values, vectors = call("eigh", ops.ratio(a, size, 0.0) + shift * eye(a.shape[-1], a))
    return (values - shift) * size, vectors


def eigenbasis(a: Array) -> Array:
    """The eigenvectors of a matrix with no negative eigenvalue, the same on every backend.

    They are ordered as by `eigh`. Only a repeated eigenvalue above zero leaves a choice open.
    """
    n = a.shape[0]
    values, vectors = eigh(a)
    # Any basis of the null space would do, and rounding would pick one. So that space is given
    # distinct negative eigenvalues, which leaves the other eigenvectors as they are.
    null = ops.where(values > 32 * machine_epsilon(a) * values[-1], 0.0, vectors)
    projector = null @ transpose(null)
    spread = (projector * _constant(np.linspace(2, 1, n), a)) @ projector
    vectors = eigh(ops.ratio(a, values[-1], 0.0) - spread)[1]
    # No vector with a simple pattern, such as (1, -1), is perpendicular to these weights.
    leaning = _constant(np.cos(np.arange(n)), a) @ vectors
    return ops.where(leaning < 0, -vectors, vectors)

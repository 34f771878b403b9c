"""Multiply stacks of matrices in as few passes, and as few multiplications, as will pay."""

import functools
import sys
from typing import Any

import numpy as np

from optlab.arrays.backend import Array, backend_of
from optlab.arrays.matmul import has_bfloat16, is_for_onednn, matmul

_LARGE = 2**26
"""Multiplications a thread, from which a symmetric product is worth a call for each block."""

_BLOCK = 96
"""Shorter blocks of rows cost more than they spare."""


def product(
    a: Array, b: Array, alpha: Any = 1, c: Array = None, beta: Any = 0, *, is_symmetric: bool
) -> Array:
    """alpha a @ b + beta c. With `is_symmetric`, b is the transpose of a, and c is its own.

    The sums of bfloat16 are made in float32, and the caller rounds a result that is still that.
    """
    if backend_of(a) == "torch":
        return _in_torch(a, b, alpha, c, beta, is_symmetric)
    if a.itemsize == 2:
        a, b, c = (x if x is None else x.astype("float32") for x in (a, b, c))
    # Given an array and its own transpose, numpy works out only half of the result.
    result = a @ (a.mT if is_symmetric else b)
    return result if c is None else alpha * result + beta * c


def _in_torch(a: Array, b: Array, alpha: Any, c: Array, beta: Any, is_symmetric: bool) -> Array:
    torch = sys.modules["torch"]
    if torch.is_tensor(alpha) or torch.is_tensor(beta) or torch.compiler.is_compiling():
        wide = torch.promote_types(a.dtype, torch.float32)  # torch.compile does the fusing.
        return a @ b if c is None else alpha * (a @ b).to(wide) + beta * c.to(wide)
    if a.itemsize == 2 and a.is_cpu and not has_bfloat16():
        a, b, c = (x if x is None else x.float() for x in (a, b, c))
    if c is not None and not c.is_contiguous() and c.mT.is_contiguous():
        # A tall matrix on its side stays as it lies in memory, where a copy would turn it.
        return _in_torch(b.mT, a.mT, alpha, c.mT, beta, is_symmetric).mT
    arrays = [a, b] if c is None else [a, b, c]
    stacks = {x.shape[:-2] for x in arrays}
    if a.ndim == 3 and len(stacks) == 1:
        return _of_stacks(alpha, beta, is_symmetric, *arrays)
    stack = np.broadcast_shapes(*stacks)
    arrays = [x.expand(*stack, -1, -1).flatten(0, -3) for x in arrays]
    return _of_stacks(alpha, beta, is_symmetric, *arrays).unflatten(0, stack)


def _of_stacks(
    alpha: float, beta: float, is_symmetric: bool, a: Array, b: Array, c: Array = None
) -> Array:
    torch, (count, rows, depth), columns = sys.modules["torch"], a.shape, b.shape[2]
    is_quick, blocks = is_for_onednn(a, b), 1
    if is_symmetric and a.is_cpu:
        work = rows * columns * depth / (_LARGE * torch.get_num_threads())
        blocks = max(1, min(rows // _BLOCK, 1 + (work >= 1) + (work >= 3)))
    # On the CPU, a product of stacks would copy the blocks, or a transposed stack of one.
    if not a.is_cpu or (blocks == 1 and count > 1 and not is_quick):
        return torch.bmm(a, b) if c is None else torch.baddbmm(c, a, b, beta=beta, alpha=alpha)
    if is_quick and count == blocks == 1 and c is None:
        return matmul(a[0], b[0])[None]
    function = _add_product if is_quick else torch.addmm
    add_product = functools.partial(function, alpha=alpha, beta=0 if c is None else beta)
    result = a.new_empty(count, rows, columns)
    for k in range(count):
        out = result[k]
        arrays = out if c is None else c[k], a[k], b[k]
        if blocks > 1:
            _by_blocks(blocks, add_product, out, *arrays)
        else:
            add_product(*arrays, out=out)
    return result


def _add_product(c: Array, a: Array, b: Array, *, alpha: float, beta: float, out: Array) -> None:
    """`torch.addmm`, by `matmul`."""
    sys.modules["torch"].mul(matmul(a, b), alpha, out=out)
    if beta:
        out.add_(c, alpha=beta)


def _by_blocks(blocks: int, add_product: Any, out: Array, c: Array, a: Array, b: Array) -> None:
    """Write a symmetric product, whose blocks below the diagonal are copies of those above it."""
    n = out.shape[0]
    for k in range(blocks):
        start, stop = k * n // blocks, (k + 1) * n // blocks
        part = out[start:stop, start:]
        add_product(c[start:stop, start:], a[start:stop], b[:, start:], out=part)
        if stop < n:
            out[stop:, start:stop].copy_(part[:, stop - start :].T)

"""Multiply stacks of matrices in as few passes, and as few multiplications, as will pay."""

import math
import sys
from typing import Any

from optlab.arrays.backend import Array, backend_of

_LARGE = 2**24
"""Multiplications in float32 that take long enough to be worth a call for each block."""

_BLOCK, _MOST_BLOCKS = 96, 4
"""Shorter blocks of rows than these, or more of them, cost more than they spare."""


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
    if c is not None and c.mT.is_contiguous() and not c.is_contiguous():
        # A tall matrix on its side stays as it lies in memory, where a copy would turn it.
        return _in_torch(b.mT, a.mT, alpha, c.mT, beta, is_symmetric).mT
    arrays = [a, b] if c is None else [a, b, c]
    stack = a.shape[:-2]
    if any(x.shape[:-2] != stack for x in arrays):
        stack = tuple(map(max, *(x.shape[:-2] for x in arrays)))
        arrays = [x.expand(*stack, -1, -1) for x in arrays]
    arrays = [x.flatten(0, -3) for x in arrays]
    rows, columns = a.shape[-2], b.shape[-1]
    is_large = rows * columns * a.shape[-1] >= _LARGE * (4 if a.itemsize == 2 else 1)
    # On the CPU, a product of stacks copies its blocks, and a transposed stack of one.
    if a.is_cpu and (is_large or math.prod(stack) == 1):
        blocks = min(rows // _BLOCK, _MOST_BLOCKS) if is_symmetric and is_large else 1
        result = a.new_empty(len(arrays[0]), rows, columns)
        for k, out in enumerate(result):
            _by_blocks(out, max(blocks, 1), alpha, beta, *(x[k] for x in arrays))
    elif c is None:
        result = torch.bmm(*arrays)
    else:
        result = torch.baddbmm(arrays[2], *arrays[:2], beta=beta, alpha=alpha)
    return result.view(*stack, rows, columns)


def _by_blocks(
    out: Array, blocks: int, alpha: Any, beta: Any, a: Array, b: Array, c: Array = None
) -> None:
    """Write one product. If there are several blocks, those below the diagonal are copies."""
    torch, n = sys.modules["torch"], len(out)
    for k in range(blocks):
        start, stop = k * n // blocks, (k + 1) * n // blocks
        part = out[start:stop, start:]
        addend, weight = (part, 0) if c is None else (c[start:stop, start:], beta)
        torch.addmm(addend, a[start:stop], b[:, start:], beta=weight, alpha=alpha, out=part)
        if stop < n:
            out[stop:, start:stop] = out[start:stop, stop:].T

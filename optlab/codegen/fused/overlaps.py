"""Find tensors that share memory with one that a step in place writes.

The engines read and write in another order than the plain path, so they leave such a step to it.
"""

import bisect
import itertools
from collections.abc import Iterable

from optlab.arrays.backend import Array
from optlab.codegen.fused.memory import Form

_Point = tuple[int, int]
"""A stretch of memory that overlaps no other, and a byte in it."""


class Written:
    """The memory of some tensors."""

    def __init__(self, tensors: Iterable[Array]) -> None:
        self._spans = sorted(map(_span, tensors))

    @property
    def overlaps_itself(self) -> bool:
        return any(end > start for (_, end), (start, _) in itertools.pairwise(self._spans))

    def overlaps(self, tensors: Iterable[Array]) -> bool:
        for start, end in map(_span, tensors):
            after = bisect.bisect_left(self._spans, (end,))
            if after and self._spans[after - 1][1] > start:
                return True
        return False


def _span(x: Array) -> tuple[_Point, _Point]:
    if x.is_cpu or x.is_cuda:
        stretch, start = 0, x.data_ptr()
    else:  # Its addresses may be only names for its buffers.
        stretch, start = x.untyped_storage().data_ptr() or id(x), x.storage_offset() * x.itemsize
    extent = x.nbytes if x.is_contiguous() else Form(x.shape, x.dtype, x.stride()).extent()
    return (stretch, start), (stretch, start + extent)

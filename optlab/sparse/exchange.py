"""Who owns an id, and how arrays reach their owners through `torch.distributed`."""

import contextlib
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import xxhash

from optlab.arrays.backend import Array, backend_of, is_symbolic
from optlab.arrays.conversion import dtype_name
from optlab.sparse.indexing import beside, host, library


def owners(ids: np.ndarray, ranks: int) -> np.ndarray:
    """XXH64(id as 8 bytes, seed 1) mod `ranks`, which spreads any pattern of ids evenly."""
    if ranks == 1:
        return np.zeros(len(ids), np.int64)
    words = memoryview(ids.astype("<i8").tobytes())
    hashes = (xxhash.xxh64_intdigest(words[i : i + 8], 1) for i in range(0, len(words), 8))
    return (np.fromiter(hashes, np.uint64, len(ids)) % np.uint64(ranks)).astype(np.int64)


class Exchange:
    """A process group: by default all processes, or this one alone if none has been started."""

    def __init__(self, group: Any = None) -> None:
        # A group cannot have been started unless torch is loaded, so it is not imported here.
        dist: Any = sys.modules.get("torch.distributed")
        started = dist is not None and dist.is_available() and dist.is_initialized()
        if group is not None and not (started and isinstance(group, dist.ProcessGroup)):
            raise TypeError(f"group must be a process group of torch.distributed, not {group!r}.")
        self.dist, self.group = dist, group
        self.rank: int = dist.get_rank(group) if started else 0
        self.size: int = dist.get_world_size(group) if started else 1

    def send(self, x: Array, sent: Any, received: Any) -> Array:
        """Deal out the rows of x, `sent[r]` of them to rank r. Returns those dealt to this one."""
        if self.size == 1:
            return x
        if is_symbolic(x):
            raise TypeError("Ranks cannot exchange arrays under jax.jit. Shuffle outside it.")
        torch, shape = sys.modules["torch"], (int(sum(received)), *x.shape[1:])
        # Bytes travel whatever the dtype, and gloo knows only some dtypes.
        if backend_of(x) == "torch":
            out = x.detach().contiguous().reshape(-1).view(torch.uint8)
        else:
            out = torch.from_numpy(np.array(x, order="C").reshape(-1).view(np.uint8))
        row = math.prod(x.shape[1:]) * x.dtype.itemsize
        into = out.new_empty(shape[0] * row)
        splits = ([int(n) * row for n in counts] for counts in (received, sent))
        self.dist.all_to_all_single(into, out, *splits, group=self.group)
        if backend_of(x) == "torch":
            return into.view(getattr(torch, dtype_name(x))).reshape(shape) if shape[0] else x[:0]
        return beside(host(into).view(x.dtype).reshape(shape), x)

    def gather(self, x: Array, counts: Any) -> Array:
        """All ranks' rows in the order of the ranks, given how many each has."""
        return self.send(library(x).concatenate([x] * self.size), [len(x)] * self.size, counts)

    def gather_numbers(self, numbers: Any) -> np.ndarray:
        """Each rank's list of whole numbers, as one row of a matrix."""
        mine, ones = np.tile(np.asarray(numbers, np.int64), (self.size, 1)), [1] * self.size
        return self.send(mine, ones, ones)

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """Checks that fail on every rank if they fail on one, so that none is left waiting."""
        try:
            yield
        except (TypeError, ValueError):
            self.gather_numbers([1])
            raise
        if (refused := self.gather_numbers([0])).any():
            rank = refused.argmax()
            raise ValueError(f"Rank {rank} refused its input, so nothing was sent. See its error.")

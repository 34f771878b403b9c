"""Keeps a small model on one thread.

torch and numpy's BLAS split a product between threads that wait for each other by spinning. On
small arrays that gains little, and while another program holds a core, each product waits for that
core's next turn, so that a run takes ten times as long.
"""

import contextlib
import functools
import math
import sys
from collections.abc import Iterator
from typing import Any

from optlab.arrays import tree
from optlab.arrays.tree import Tree

LARGE = 1_000_000
"""The number of entries, in the parameters and a batch together, from which threads pay."""


@contextlib.contextmanager
def one_if_small(params: Tree, batch: Tree) -> Iterator[None]:
    """Within this block torch and BLAS use one thread, unless the work is large."""
    pools = [*_blas(), *filter(None, [sys.modules.get("torch")])]
    several = [(pool, count) for pool in pools if (count := pool.get_num_threads()) > 1]
    if several and _entries(params) + _entries(batch) >= LARGE:
        several = []
    try:
        for pool, _ in several:
            pool.set_num_threads(1)
        yield
    finally:
        for pool, count in several:
            pool.set_num_threads(count)


def _entries(x: Tree) -> int:
    if type(x) is dict:  # This runs on every step, and naming the leaves would take longer.
        return sum(map(_entries, x.values()))
    leaves = [x] if hasattr(x, "shape") else tree.flatten(x).values()
    return sum(math.prod(getattr(leaf, "shape", ())) for leaf in leaves)


@functools.cache
def _blas() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers

"""A table whose rows are dealt out among ranks."""

from typing import Any

import numpy as np

from optlab.arrays import tree
from optlab.arrays.backend import Array
from optlab.arrays.tree import Tree
from optlab.core.hyper import Hyper
from optlab.core.precision import detached
from optlab.sparse.exchange import Exchange, owners
from optlab.sparse.indexing import by_row, checked, floats, host, integers, take
from optlab.sparse.rows import Rows
from optlab.sparse.shuffles import Routes, embedding_gradient_shuffle, embedding_shuffle, id_shuffle
from optlab.sparse.transport import check_transport

_SIZE = Hyper(1, int, bounds={"at_least": 1})


class Shard:
    """This rank's share of a table of `size` rows: those numbered `ids`, in that order.

    It holds no rows itself. Every rank of the group must make the same calls in the same order.
    """

    def __init__(self, size: int, *, transport: str | None = None, group: Any = None) -> None:
        check_transport(transport)
        self.size, self._ranks = _SIZE.check("size", size), Exchange(group)
        self._options = {"transport": transport, "group": group}
        self._owners = owners(np.arange(self.size), self._ranks.size).astype(np.int32)
        self.ids = np.flatnonzero(self._owners == self._ranks.rank)

    def lookup(self, local: Array, ids: Any) -> tuple[Array, Routes]:
        """The whole table's rows at `ids`, given this rank's own, and the routes for `gradient`."""
        with self._ranks.together():
            ids = checked(integers(ids, "ids"), self.size)
            self._check(floats(local, "The table"), len(self.ids), "this rank owns")
        routes = id_shuffle(ids, group=self._options["group"])
        rows = take(detached(local), self._asked(routes))
        return embedding_shuffle(rows, routes, **self._options), routes

    def gradient(self, grads: Array, routes: Routes) -> Rows:
        """The gradient of this rank's rows, from all ranks' gradients of what they looked up."""
        summed = embedding_gradient_shuffle(grads, routes, **self._options)
        asked = self._asked(routes)
        rows = Rows(asked, summed[: len(asked)])
        rows.ranks = self._ranks if self._ranks.size > 1 else None
        return rows

    def split(self, whole: Tree) -> Tree:
        """This rank's rows of a whole table, or of every array in its state."""
        arrays = by_row(tree.flatten(whole))
        for x in arrays.values():
            self._check(x, self.size, "the whole table has")
        return tree.rebuild(whole, {k: take(detached(x), self.ids) for k, x in arrays.items()})

    def join(self, local: Tree) -> Tree:
        """The inverse of `split`: the whole table or state, on every rank."""
        arrays = by_row(tree.flatten(local))
        with self._ranks.together():
            for x in arrays.values():
                self._check(x, len(self.ids), "this rank owns")
        counts = np.bincount(self._owners, minlength=self._ranks.size)
        places = np.argsort(np.argsort(self._owners, kind="stable"))
        for name, x in arrays.items():
            arrays[name] = take(self._ranks.gather(detached(x), counts), places)
        return tree.rebuild(local, arrays)

    def _asked(self, routes: Routes) -> Array:
        """The places among this rank's rows of the ids that it was asked for."""
        ids = host(routes.cur_rank_unique_ids)
        if self._ranks.size == 1:
            return ids  # The padding repeats an id with a zero gradient, which changes nothing.
        return np.searchsorted(self.ids, ids[: routes.cur_rank_num_unique])

    @staticmethod
    def _check(x: Array, rows: int, holder: str) -> None:
        if tuple(x.shape[:1]) != (rows,):
            raise ValueError(
                f"The array has shape {tuple(x.shape)}, but {holder} {rows} rows. Pass whole "
                "arrays to split, and what it returns to lookup and join."
            )

    def __repr__(self) -> str:
        ranks = self._ranks
        return f"Shard({len(self.ids)} of {self.size} rows, rank {ranks.rank} of {ranks.size})"

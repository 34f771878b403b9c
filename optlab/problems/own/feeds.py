"""A reader's data as batches, whether it is arrays, a Dataset or a DataLoader."""

import copy
import itertools
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from optlab import random
from optlab.arrays import tree
from optlab.arrays.backend import backend_of
from optlab.arrays.conversion import to_numpy
from optlab.arrays.tree import Tree
from optlab.errors import require
from optlab.problems import data
from optlab.training.inputs import is_float


class Rows:
    """Examples that can be taken in any order. `take` makes a batch of some of the `rows`."""

    def __init__(self, take: Callable[[np.ndarray], Tree], rows: np.ndarray) -> None:
        self.take, self.rows, self.shuffled_count = take, rows, len(rows)
        self.generators: dict[Any, Any] = {}

    def at(self, step: int, size: int | None, seed: int) -> Tree:
        """A step's batch, in the order in which the built-in models draw theirs."""
        if size is None or size >= len(self.rows):
            return self.take(self.rows)
        return self.take(self.rows[data.rows_at(seed, len(self.rows), size, step)])

    def endless(self, size: int | None, seed: int) -> Iterator[Tree]:
        return (self.at(step, size, seed) for step in itertools.count())

    def once(self, size: int | None) -> Iterator[Tree]:
        """Batches that are mixed and about equal, since BatchNorm takes statistics from each."""
        count = len(self.rows)
        order = random.permutation(0, count, name="pass")
        parts = np.array_split(order, math.ceil(count / (size or count)))
        return (self.take(self.rows[np.sort(part)]) for part in parts)

    def split(self, share: float) -> tuple["Rows", "Rows"]:
        """The examples to train on, and those to hold out."""
        train, held_out = data.split(len(self.rows), share)
        return Rows(self.take, self.rows[train]), Rows(self.take, self.rows[held_out])


class Loader:
    """Batches that come as they are, in an order of their own."""

    def __init__(self, loader: Iterable[Tree], called: str) -> None:
        self.loader, self.called = loader, called
        sampler: Any = getattr(getattr(loader, "batch_sampler", None), "sampler", None)
        owners = loader, getattr(loader, "sampler", None), sampler
        found: Any = (getattr(owner, "generator", None) for owner in owners)
        self.generators = {g: g.get_state() for g in found if hasattr(g, "get_state")}
        torch = sys.modules.get("torch")
        is_shuffled = torch and isinstance(sampler, torch.utils.data.RandomSampler)
        self.shuffled_count = len(sampler) if is_shuffled else None

    def at(self, step: int, size: int | None, seed: int) -> Tree:
        return next(itertools.islice(self.endless(size, seed), step, None))

    def endless(self, size: int | None, seed: int) -> Iterator[Tree]:
        loader = self._fresh(size)
        while True:
            yield from self._read(loader)

    def once(self, size: int | None) -> Iterator[Tree]:
        yield from self._read(self._fresh(size))

    def _fresh(self, size: int | None) -> Iterable[Tree]:
        if not getattr(self.loader, "persistent_workers", False):
            return self.loader
        # Workers that have served before would go on from their old random states.
        loader = copy.copy(self.loader)
        vars(loader)["_iterator"] = None
        return loader

    def _read(self, loader: Iterable[Tree]) -> Iterator[Tree]:
        is_empty = True
        for batch in loader:
            is_empty = False
            yield batch
        if is_empty:
            raise ValueError(
                f"{self.called} gives no batches. It must give some each time that it is read, and "
                "with drop_last=True it needs a whole batch of examples."
            )


class Stream(Loader):
    """An IterableDataset, whose examples are put into batches as they come."""

    def _fresh(self, size: int | None) -> Iterable[Tree]:
        if size is None:
            raise ValueError("An IterableDataset may have no end. Give a batch_size.")
        return sys.modules["torch"].utils.data.DataLoader(self.loader, size)


class Arrays:
    """Takes rows from arrays that have the examples on their first axis."""

    def __init__(self, given: Any, called: str) -> None:
        self.parts = _as_arrays(tuple(given) if isinstance(given, list) else given, called)
        shapes = [tuple(x.shape) for x in tree.flatten(self.parts).values()]
        counts = {shape[0] if shape else 0 for shape in shapes}
        if len(counts) != 1 or 0 in counts:
            raise ValueError(
                f"The arrays in {called} have the shapes {shapes}. Give each one row for each "
                "example."
            )
        self.count = counts.pop()

    def __call__(self, rows: np.ndarray) -> Tree:
        return tree.map_named(lambda _, x: x[rows], self.parts)

    def rows_with_gaps(self) -> list[int]:
        """For each array that has one, the first row with a number that is not finite."""
        gaps = (
            ~to_numpy((abs(x) < math.inf).reshape(self.count, -1).all(1))
            for x in tree.flatten(self.parts).values()
            if is_float(x)
        )
        return [int(gap.argmax()) for gap in gaps if gap.any()]


class Collated:
    """Takes examples from a Dataset, and stacks them as a DataLoader would."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __call__(self, rows: np.ndarray) -> Tree:
        collate = require("torch", "torch").utils.data.default_collate
        return collate([self.dataset[i] for i in rows.tolist()])


def feed_of(given: Any, called: str) -> Rows | Loader:
    """The feed for what a reader passed as the option `called`."""
    if isinstance(given, Rows | Loader):
        return given
    if isinstance(given, Iterator):
        raise TypeError(
            f"{called} can be read only once, and every run reads it from the start. Pass arrays, "
            "a Dataset or a DataLoader."
        )
    torch = sys.modules.get("torch")
    if torch and isinstance(given, torch.utils.data.IterableDataset):
        return Stream(given, called)
    if torch and type(given) is torch.utils.data.TensorDataset:
        given = given.tensors  # Whole rows at once are many times faster.
    is_pair = isinstance(given, list) and len(given) == 2 and all(map(_is_array, given))
    if is_pair or _is_array(given) or isinstance(given, tuple | Mapping):
        arrays = Arrays(given, called)
        return Rows(arrays, np.arange(arrays.count))
    if not isinstance(given, str | bytes):
        if hasattr(given, "__getitem__") and hasattr(given, "__len__"):
            if not len(given):
                raise ValueError(f"{called} has no examples. Give it at least one.")
            if isinstance(given, list):
                _refuse_if_ambiguous(given[0], called)
            return Rows(Collated(given), np.arange(len(given)))
        if isinstance(given, Iterable):
            return Loader(given, called)
    raise TypeError(
        f"{called} must be arrays such as (inputs, targets), a Dataset with a length or a "
        f"DataLoader, not {type(given).__name__}."
    )


def examples_in(batch: Tree) -> int:
    """The length of a batch's first axis."""
    shapes: Any = (getattr(x, "shape", ()) for x in tree.flatten(batch).values())
    return next((shape[0] for shape in shapes if len(shape)), 1)


def _refuse_if_ambiguous(item: Tree, called: str) -> None:
    """A model often runs on a stack of batches too, with no error and another meaning."""
    shapes = [np.shape(x) for x in tree.flatten(item).values()]
    if all(shapes) and len({shape[0] for shape in shapes}) == 1 and max(map(len, shapes)) > 1:
        raise ValueError(
            f"{called} is a list whose items could be examples or batches. Join them into arrays, "
            f"or pass DataLoader({called}, batch_size=64) if they are examples, and "
            f"DataLoader({called}, batch_size=None) if they are batches."
        )


def _is_array(x: Any) -> bool:
    return hasattr(x, "__array__")


def _as_arrays(given: Any, called: str) -> Tree:
    """Tensors stay where they are. Lists, pandas' columns and the like become numpy arrays."""
    if isinstance(given, Mapping):
        return {key: _as_arrays(part, called) for key, part in given.items()}
    if isinstance(given, tuple):
        return tuple(_as_arrays(part, called) for part in given)
    if backend_of(given) == "torch":
        return given.detach()
    try:
        array = to_numpy(given)
        data.refuse_missing(called, given, array)
        array = array.astype(float) if array.dtype.kind == "O" else array
    except (TypeError, ValueError) as error:
        raise ValueError(f"{called} must hold arrays of numbers. {error}") from error
    if array.dtype.kind in "SUT":
        raise ValueError(f"{called} holds text. Give each class a whole number, counted from 0.")
    return array

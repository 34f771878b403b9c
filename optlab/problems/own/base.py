"""What a reader's torch module and JAX function share: their data, and their random numbers."""

import contextlib
import functools
import itertools
import math
import numbers
from collections.abc import Callable, Iterator, Set
from typing import Any, Self, TypeAlias

from optlab.arrays import tree
from optlab.arrays.backend import Array
from optlab.arrays.tree import Tree
from optlab.core.hyper import hyper, opaque
from optlab.problems.means import Mean, overall
from optlab.problems.model import Model, number
from optlab.problems.own.feeds import Arrays, Loader, Rows, examples_in, feed_of
from optlab.problems.own.randomness import Randomness

Metrics: TypeAlias = Callable[[Tree, Tree], dict[str, Array]]

_BATCH_SIZE = 64

_LONGEST_STREAM = 1024
"""The batches that stand for a stream of training data, which may have no end."""


class OwnModel(Model):
    """A reader's model with its data. A subclass writes `place`, `trial` and the mathematics."""

    data: Any = opaque()
    validation: Any = opaque(None)
    batch_size: int = hyper(_BATCH_SIZE, "Examples a step; None for all of them.", at_least=1)
    is_steady: bool = opaque(False)
    dtype: Any = opaque(None)

    def __init__(self, **values: Any) -> None:
        values["data"] = feed_of(values["data"], "data")
        if type(values["data"]) is Loader and values.setdefault("batch_size", None) is not None:
            raise TypeError("A DataLoader makes its own batches. Set batch_size there.")
        super().__init__(**values)
        self._feeds  # noqa: B018  A share that cannot be held out is refused here.

    def check_setting(self, name: str, value: Any) -> Any:
        if name in ("dtype", "init_value") and value is not None:
            raise TypeError(f"Your model keeps its own weights. Change them, and leave {name} out.")
        if name == "validation" and not isinstance(value, numbers.Real | None):
            return feed_of(value, name)
        if value is None and name != "seed":
            return None
        return super().check_setting(name, value)

    def __repr__(self) -> str:
        count = sum(math.prod(w.shape) for w in self.weights(self.initial()).values())
        return f"<{self.title} as a problem: {count:,} weights to train, seed {self.seed}>"

    def place(self, batch: Tree) -> Tree:
        """A batch, as the model takes it."""
        raise NotImplementedError

    def trial(self, batch: Tree, training: bool) -> Array:
        """The first loss on a batch. An error says how the model was called."""
        raise NotImplementedError

    def means(self, params: Tree, batch: Tree, metrics: Metrics) -> dict[str, Mean]:
        """`metrics` on a placed batch, with what each is the mean over."""
        return {k: Mean(x, examples_in(batch)) for k, x in metrics(params, batch).items()}

    @property
    def devices(self) -> Set[Any]:
        """Where torch draws the model's random numbers, besides the CPU."""
        return set()

    def init(self, backend: str | None = None) -> Tree:
        self.choose_backend(backend)
        return self.initial()

    def steady(self) -> Self:
        return self if self.is_steady else self.replace(is_steady=True)

    @contextlib.contextmanager
    def running(self, backend: str) -> Iterator[Self]:
        with self.randomness().in_use():
            yield self

    def on_its_threads(self, params: Tree, batch: Tree) -> contextlib.AbstractContextManager[None]:
        """A convolution is much work for few numbers, so the reader's threads are left alone."""
        return contextlib.nullcontext()

    def randomness(self) -> Randomness:
        """The generators as they are at the start of each run."""
        others = {g: x for feed in self._feeds if feed for g, x in feed.generators.items()}
        return Randomness(self.seed, self.devices, others)

    def batch(self, step: int, backend: str | None = None) -> Tree:
        self.choose_backend(backend)
        with self.randomness().in_use():
            return self.place(self._feeds[0].at(step, self.batch_size, self.seed))

    def batches(self, backend: str | None = None) -> Iterator[Tree]:
        return map(self.place, self._feeds[0].endless(self.batch_size, self.seed))

    def one_pass(self, backend: str | None = None) -> Iterator[tuple[Tree, int]]:
        train = self._feeds[0]
        batches = self.randomness().drawing(train.once(self.batch_size))
        if isinstance(train, Loader) and not _has_length(train.loader):
            batches = itertools.islice(batches, _LONGEST_STREAM)
        return ((self.place(batch), examples_in(batch)) for batch in batches)

    @property
    def shuffled_count(self) -> int | None:
        return self._feeds[0].shuffled_count

    def validator(self, backend: str, metrics: Metrics) -> Callable[[Tree], dict[str, float]]:
        held_out = self._feeds[1]
        size = self.batch_size if isinstance(self.data, Rows) else self.batch_size or _BATCH_SIZE

        def validate(params: Tree) -> dict[str, float]:
            if held_out is None:
                return {}
            # Validation draws from generators of its own, or how often it ran would change a run.
            with self.randomness().in_use():
                found = [self.means(params, self.place(x), metrics) for x in held_out.once(size)]
            names = (k for k in dict.fromkeys(["loss", *found[0]]) if all(k in x for x in found))
            return {k: overall([x[k] for x in found]) for k in names}

        return validate

    def tried(self) -> Self:
        """Itself, once it has given a loss on a batch of each kind, so that mistakes show now."""
        held_out = self._feeds[1]
        with self.running(self.backends[0]) as model:
            model.trial(model.batch(0), training=True)
            if held_out is not None:
                batch = next(held_out.once(self.batch_size or _BATCH_SIZE))
                model.trial(model.place(batch), training=False)
            for called in ("data", "validation"):
                model._refuse_gaps(getattr(self, called), called)
        return self

    def _refuse_gaps(self, feed: Any, called: str) -> None:
        """A NaN may be a mask that the loss knows of. If not, a run would seem to diverge at it."""
        arrays = feed.take if isinstance(feed, Rows) else None
        for row in arrays.rows_with_gaps() if isinstance(arrays, Arrays) else ():
            batch = self.place(feed.take(feed.rows[max(row - 1, 0) : row + 2]))
            if not math.isfinite(number(self.trial(batch, training=False))):
                raise ValueError(
                    f"Row {row} of {called} is not finite, and nor is its loss. Drop or fill it."
                )

    @functools.cached_property
    def _feeds(self) -> tuple[Rows | Loader, Rows | Loader | None]:
        """The training data and the validation data."""
        if not (self.validation and isinstance(self.validation, numbers.Real)):
            return self.data, self.validation or None
        if not isinstance(self.data, Rows):
            raise TypeError(
                "A share cannot be held out from a DataLoader or a stream. Pass validation= a "
                "second one."
            )
        return self.data.split(float(self.validation))


def described(batch: Tree) -> str:
    """A batch's structure, dtypes and shapes, for a message."""

    def kind(_: str, x: Any) -> str:
        dtype = str(getattr(x, "dtype", type(x).__name__)).removeprefix("torch.")
        return dtype + str(list(x.shape) if hasattr(x, "shape") else "")

    return str(tree.map_named(kind, batch)).replace("'", "")


def _has_length(loader: Any) -> bool:
    return hasattr(getattr(loader, "dataset", loader), "__len__")

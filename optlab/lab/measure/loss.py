"""The loss that is measured: one fixed function of one long numpy vector."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from optlab.arrays import tree
from optlab.arrays.backend import Array, backend_of
from optlab.arrays.conversion import as_numpy, like
from optlab.arrays.linalg import machine_epsilon
from optlab.arrays.tree import Tree
from optlab.core.hyper import Hyper
from optlab.errors import warn
from optlab.lab.result import Run
from optlab.lab.run.checked import jitted_if_possible
from optlab.problems import catalog
from optlab.problems.base import Problem
from optlab.problems.catalog import ProblemLike
from optlab.problems.means import Mean, shares
from optlab.problems.model import Model, number

Subject: TypeAlias = ProblemLike | Run

_SMALL, _SAMPLE = 2048, 512
"""By default, data of up to `_SMALL` examples is used whole, and more gives about `_SAMPLE`."""

_EXAMPLES = Hyper(None, int, bounds={"at_least": 1})


class Sample(NamedTuple):
    """Batches with their counts of examples, from data that has `total` examples."""

    batches: list[tuple[Tree, int]]
    total: float

    @property
    def examples(self) -> int:
        return sum(count for _, count in self.batches)

    def __str__(self) -> str:
        if self.total == math.inf:
            return f"{len(self.batches)} batches"
        part = "all" if self.examples == self.total else f"{self.examples:,} of"
        return f"{part} {self.total:,} examples"


class Loss:
    """A loss around the weights `self.weights`.

    Vectors hold all the weights end to end, in numpy, and in at least float32. The model's own
    arithmetic keeps its dtype and its device.
    """

    title: str
    over: str = ""
    """The data that the loss is the mean over, in words."""

    def __init__(self, weights: dict[str, Array]) -> None:
        self.weights = weights
        ends = np.cumsum([math.prod(w.shape) for w in weights.values()]).tolist()
        self.places = dict(zip(weights, map(slice, [0, *ends], ends), strict=False))
        self.size = ends[-1]
        self.resolutions = [machine_epsilon(w) for w in weights.values()]
        self.dtype = np.float64 if min(self.resolutions) < 1e-10 else np.float32

    def value(self, w: np.ndarray) -> float:
        """The loss at other weights."""
        raise NotImplementedError

    def hvp(self, v: np.ndarray) -> np.ndarray:
        """The Hessian times v, as a new vector."""
        raise NotImplementedError

    def vector(self, arrays: Mapping[str, Array]) -> np.ndarray:
        """Arrays with the weights' names, as one vector."""
        result = np.zeros(self.size, self.dtype)
        self.add(result, arrays, 1.0)
        return result

    def add(self, total: np.ndarray, arrays: Mapping[str, Array], factor: float) -> None:
        """Add `factor` times the arrays to the vector `total`."""
        for name, place in self.places.items():
            x = arrays[name]
            if hasattr(x, "dense_like"):  # The few rows of a table that a batch has touched.
                x = x.dense_like(self.weights[name])
            x = as_numpy(x).reshape(-1).astype(self.dtype, copy=False)
            total[place] += x if factor == 1 else factor * x

    def arrays(self, v: np.ndarray) -> dict[str, Array]:
        """A vector, as arrays like the weights."""
        return {k: like(v[self.places[k]].reshape(w.shape), w) for k, w in self.weights.items()}


class LandscapeLoss(Loss):
    """A landscape, without its noise."""

    def __init__(self, landscape: Problem, point: Any) -> None:
        if point is not None:
            landscape = landscape.replace(start=as_numpy(point))
        self.landscape, self.title = landscape, landscape.title
        self.point = np.array(landscape.start)
        super().__init__({"": self.point})

    def value(self, w: np.ndarray) -> float:
        return float(self.landscape.loss(w.reshape(self.point.shape)))

    def hvp(self, v: np.ndarray) -> np.ndarray:
        return self.vector({"": self.landscape.hvp(self.point, v.reshape(self.point.shape))})


class ModelLoss(Loss):
    """A model's mean loss over a sample of its training data, taken one batch at a time."""

    def __init__(self, model: Model, params: Tree, sample: Sample, backend: str) -> None:
        super().__init__(model.weights(params))
        self.model, self.params, self.sample = model, params, sample
        self.title, self.over = model.title, str(sample)
        parts = shares([Mean(None, n, model.labels_in(params, x)) for x, n in sample.batches])
        self.batches = [
            (*x, share) for x, share in zip(sample.batches, parts, strict=True) if share
        ]
        """Each batch that has a loss, its count of examples, and its share of the whole loss."""
        functions: Iterable[Callable[..., Any]] = model.loss, model.objective, model.hvp
        if backend == "jax" and model.jit:
            functions = map(jitted_if_possible, functions)
        self._loss, self._objective, self._hvp = functions

    def value(self, w: np.ndarray) -> float:
        params = self.model.with_weights(self.params, self.arrays(w))
        return sum(share * number(self._loss(params, batch)) for batch, _, share in self.batches)

    def hvp(self, v: np.ndarray) -> np.ndarray:
        vectors, total = self.arrays(v), np.zeros_like(v)
        for batch, _, share in self.batches:
            self.add(total, tree.flatten(self._hvp(self.params, batch, vectors)), share)
        return total

    def is_steady(self) -> bool:
        """Whether a batch gives the same loss twice. A GPU may add it up in another order."""
        first, again = (number(self._loss(self.params, self.batches[0][0])) for _ in range(2))
        return not abs(first - again) > 10 * max(self.resolutions) * abs(first)

    def gradient(self, batch: Tree) -> np.ndarray:
        """The gradient on one batch."""
        return self.vector(tree.flatten(self._objective(self.params, batch)[1]))


def problem_and_params(subject: Subject, params: Tree) -> tuple[Problem | Model, Tree]:
    """A run stands for its problem at its last parameters."""
    if isinstance(subject, Run):
        return subject.problem, subject.params if params is None else params
    return catalog.problem(subject), params


def backend_for(problem: Problem | Model, params: Tree) -> str:
    """That of the parameters, if the problem runs on it."""
    if not isinstance(problem, Model):
        return "numpy"
    theirs = (backend_of(w) for w in tree.flatten(params).values())
    return problem.choose_backend(next((x for x in theirs if x in problem.backends), None))


@contextlib.contextmanager
def loss_of(subject: Subject, params: Tree, examples: int | str | None) -> Iterator[Loss]:
    """The loss to measure, which can be used within this block."""
    problem, params = problem_and_params(subject, params)
    wanted = math.inf if examples == "all" else _EXAMPLES.check('examples, unless "all",', examples)
    with np.errstate(all="ignore"):
        if not isinstance(problem, Model):
            yield LandscapeLoss(problem, params)
            return
        backend = backend_for(problem, params)
        with problem.steady().running(backend) as model:
            params, sample = model.copy_params(params, backend), _sample(model, backend, wanted)
            with model.on_its_threads(params, sample.batches[0][0]):
                loss = ModelLoss(model, params, sample, backend)
                if not loss.is_steady():
                    warn(
                        f"The loss of {loss.title} is random even with its dropout off, so this "
                        "measurement is rough. Have it draw nothing in evaluation mode."
                    )
                yield loss


def _sample(model: Model, backend: str, wanted: float | None) -> Sample:
    """Whole batches of the training data, with about `wanted` examples."""
    total = model.shuffled_count
    if total is None or total <= (wanted or _SMALL):
        return _spaced_evenly(model, backend, wanted)
    # The rest is left unread, which for a folder of images could take an hour.
    kept, held = [], 0
    for batch, count in model.one_pass(backend):
        kept.append((batch, count))
        if (held := held + count) + count / 2 > (wanted or _SAMPLE):
            break
    return Sample(kept, total)


def _spaced_evenly(model: Model, backend: str, wanted: float | None) -> Sample:
    # The length of the data is not known ahead. So the spaces double whenever too much is held.
    kept: list[tuple[Tree, int]] = []
    space, held, total = 1, 0, 0
    for place, (batch, count) in enumerate(model.one_pass(backend)):
        total += count
        if place % space == 0:
            kept.append((batch, count))
            held += count
        if held > 4 * (wanted or _SAMPLE) and len(kept) > 2:
            kept, space = kept[::2], 2 * space
            held = sum(count for _, count in kept)
    wanted = wanted or (total if total <= _SMALL else _SAMPLE)
    if wanted < held:
        count = max(round(len(kept) * wanted / held), 1)
        kept = [kept[i * len(kept) // count] for i in range(count)]
    only_draws = type(model).one_pass is Model.one_pass
    return Sample(kept, math.inf if only_draws else total)


dot = functools.partial(np.einsum, "i,i", dtype=np.float64)
"""The dot product, summed in float64 with no float64 copy of either vector."""

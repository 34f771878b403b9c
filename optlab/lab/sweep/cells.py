"""Which runs a sweep's arguments ask for, and which of those can advance together."""

import math
import numbers
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from optlab.arrays.backend import backend_of
from optlab.dialects.catalog import create
from optlab.lab.run.run import keywords_of, optimizer_for, with_start
from optlab.lab.settings import split
from optlab.lab.sweep.cohort import Cohort
from optlab.problems import catalog

MOST_CELLS = 5_000_000
MOST_STEPS = 10_000_000_000
_MOST_AXES = 16
_MOST_HELD = 4096
"""How many optimizers are built before the runs so far are started."""

_OWN = ("optimizer", "problem", "start", "seed", "seeds")


def _is_axis(name: str, value: Any) -> bool:
    is_array = backend_of(value) != "python" and np.ndim(value) > 0
    if not (is_array or isinstance(value, list | range)):
        return False
    if name == "groups":  # One value of this is a list already.
        return bool(value) and all(isinstance(x, list) and _holds_pairs(x) for x in value)
    return True


def _holds_pairs(groups: list[Any]) -> bool:
    return not any(isinstance(x, str) for x in groups)


def _are_real(values: Any) -> bool:
    if isinstance(values, np.ndarray):
        return values.ndim == 1 and values.dtype.kind in "fiu"
    return all(isinstance(x, numbers.Real) and not isinstance(x, bool) for x in values)


def _length(values: Any) -> int:
    if isinstance(values, range):  # len overflows on a long one.
        return max(0, -((values.start - values.stop) // values.step))
    return len(values)


def _check_size(sizes: Mapping[str, int], steps: int) -> None:
    if empty := [name for name, size in sizes.items() if size == 0]:
        raise ValueError(f"{empty[0]} has no values. Give at least one, or leave it out.")
    if len(sizes) > _MOST_AXES:
        raise ValueError(f"This has {len(sizes)} axes, and the limit is {_MOST_AXES}. Fix some.")
    cells, grid = math.prod(sizes.values()), " × ".join(f"{n:,} {k}" for k, n in sizes.items())
    if cells > MOST_CELLS:
        raise ValueError(
            f"{grid} is too many runs: {cells:,}, and the limit is {MOST_CELLS:,}. Use fewer "
            "values, then sweep again around the best."
        )
    if cells * steps > MOST_STEPS:
        raise ValueError(
            f"{grid} of {steps:,} steps is too many steps in all: {cells * steps:,}, and the limit "
            f"is {MOST_STEPS:,}. Use fewer values or fewer steps."
        )


class Cells:
    """A sweep's checked arguments. A cell is an index into the flattened grid."""

    def __init__(
        self, arguments: Mapping[str, Any], steps: int, caller: Callable[..., Any]
    ) -> None:
        self.caller, self.fixed = caller, dict(arguments)
        self.problems: dict[int, Any] = {}
        problems = arguments["problem"]
        problems = problems if isinstance(problems, list) else [problems]
        kinds = {catalog.is_model(problem) for problem in problems}
        if len(kinds) > 1:
            raise ValueError("These problems mix landscapes and models. Sweep each kind by itself.")
        self.of_models = kinds == {True}
        axes = {name: x for name, x in arguments.items() if _is_axis(name, x)}
        if "start" in axes and (self.of_models or not self._are_starts(axes["start"], problems)):
            del axes["start"]
        for name, values in axes.items():
            if name not in _OWN and getattr(values, "ndim", 1) > 1:
                raise ValueError(
                    f"{name} has {values.ndim} dimensions. Give each axis its own values, in one "
                    "dimension: sweep makes the combinations."
                )
        _check_size({name: _length(values) for name, values in axes.items()}, steps)
        self.axes = {name: _copied(values) for name, values in axes.items()}
        self.shape = tuple(map(len, self.axes.values()))
        self.size = math.prod(self.shape)
        self.first = {name: values[0] for name, values in self.axes.items()}
        self.numeric = self._checked()

    def _are_starts(self, start: Any, problems: list[Any]) -> bool:
        """Whether this is several starts, and not one written as a list."""
        rank = np.ndim(catalog.problem(problems[0]).start) if problems else 1
        return len(start) > 0 and np.ndim(start[0]) == rank

    def _checked(self) -> list[str]:
        """Try each value once, and list the axes that only set a real hyperparameter."""
        firsts = self.axes.get("optimizer", [self.fixed["optimizer"]])
        try:
            built = [self.build(self.first | {"optimizer": each}) for each in firsts]
        except ValueError as error:
            for name, x in self.fixed.items():
                if isinstance(x, tuple) and name not in (*_OWN, "groups"):
                    error.add_note(f"{name} is a tuple, which is one value. A list is an axis.")
            raise
        numeric = []
        for name, values in self.axes.items():
            declared = [getattr(opt, "hypers", {}).get(name) for opt, _, _ in built]
            is_real = name not in _OWN and all(d and d.kind is float for d in declared)
            if is_real and self.fixed.get("like") is None and _are_real(values):
                numeric.append(name)
                # Bounds are intervals, and NaN spreads to both ends.
                values = np.min(values), np.max(values)
            if name == "start":
                self.starts = np.array([with_start(built[0][1], x).start for x in values])
            elif len(values) <= _MOST_HELD:
                for value in values:
                    self.build(self.first | {name: value})
        return numeric

    def build(self, chosen: Mapping[str, Any]) -> tuple[Any, Any, Any]:
        """The optimizer, the problem and a model's start, given a value on each axis."""
        given = self.fixed | dict(chosen)
        optimizer, source, start = (given.pop(name) for name in ("optimizer", "problem", "start"))
        seed = given.pop("seeds", None)
        own_start = None if "start" in self.axes or self.of_models else start
        if id(source) not in self.problems:
            made = catalog.problem(source) if self.of_models else with_start(source, own_start)
            self.problems[id(source)] = made
        problem = self.problems[id(source)]
        if "start" in self.axes:
            problem = with_start(problem, start)
        with keywords_of(self.caller, problem):
            try:
                opt = optimizer_for(problem, optimizer, given)
            except TypeError:
                if "seed" not in given:
                    raise
                seed = given.pop("seed")  # If that was the fault, the seed is the problem's.
                opt = optimizer_for(problem, optimizer, given)
        if seed is not None:
            opt, problem = seeded(opt, problem, seed)
        return opt, problem, start if self.of_models else None

    def values_at(self, cell: int) -> dict[str, Any]:
        place = np.unravel_index(cell, self.shape)
        return {name: x[i] for (name, x), i in zip(self.axes.items(), place, strict=True)}

    def cohorts(self) -> Iterator[Cohort]:
        """Every cell once, with those that differ only in real numbers together."""
        inner = [*self.numeric, *(["start"] if "start" in self.axes else [])]
        cells = np.arange(self.size, dtype=np.int32).reshape(self.shape)
        outer = [i for i, name in enumerate(self.axes) if name not in inner]
        cells = np.moveaxis(cells, outer, range(len(outer)))
        groups: dict[Any, list[Any]] = {}
        for count, place in enumerate(np.ndindex(cells.shape[: len(outer)]), 1):
            own = cells[place].ravel()
            opt, problem, _ = self.build(self.values_at(own[0]))
            form, reals = split(opt)
            kind, options = split(problem)
            key = form, kind, *options.items()
            groups.setdefault(key, []).append((opt, problem, own, reals))
            if count % _MOST_HELD == 0:
                yield from map(self._cohort, groups.values())
                groups = {}
        yield from map(self._cohort, groups.values())

    def _cohort(self, members: list[Any]) -> Cohort:
        opts, problems, cells, reals = zip(*members, strict=True)
        all_cells, each = np.concatenate(cells), len(cells[0])
        columns = {path: [own[path] for own in reals] for path in reals[0]}
        varying = {path: np.repeat(x, each) for path, x in columns.items() if len(set(x)) > 1}

        def along(name: str, values: Any) -> np.ndarray:
            after = math.prod(self.shape[list(self.axes).index(name) + 1 :])
            return np.asarray(values, float)[all_cells // after % len(values)]

        varying |= {(name,): along(name, self.axes[name]) for name in self.numeric}
        starts = along("start", self.starts) if "start" in self.axes else None
        return Cohort(opts[0], problems[0], all_cells, varying, starts)


def seeded(opt: Any, problem: Any, seed: int) -> tuple[Any, Any]:
    """Both with this seed, the optimizer only if it draws random numbers."""
    problem = problem.replace(seed=seed)
    return create(opt, seed=seed) if "seed" in getattr(opt, "hypers", ()) else opt, problem


def _copied(values: Any) -> Any:
    """An axis that later changes to the caller's list cannot reach. Numbers become an array."""
    if backend_of(values) != "python":
        return np.array(values.tolist())
    is_alike = len({type(x) for x in values}) == 1 and _are_real(values)
    array = np.array(values) if is_alike else None
    return list(values) if array is None or array.dtype == object else array

"""Hyperparameters as functions of the step, which counts from 0.

This is the protocol. The catalogue is in `optlab.rules.schedules`.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, ClassVar, TypeAlias

import numpy as np

from optlab.arrays import ops
from optlab.arrays.backend import Array, backend_of, call, is_symbolic
from optlab.core.builtin import builtin
from optlab.core.hyper import Record, hyper, opaque
from optlab.errors import log

Memory: TypeAlias = Mapping[str, Array]


class Schedule(Record):
    """A function of the step. One that reacts to a metric has a memory, kept in the state."""

    name: ClassVar[str] = "schedule"

    def __call__(self, step: Array) -> Array:
        """The value at `step`, given that no metric has been observed."""
        if backend_of(step) == "jax" and step.dtype.kind in "iu":
            step = step.astype(int)  # An int32 count would make every quotient float32.
        return self.at(step, self.init())

    def at(self, step: Array, memory: Memory) -> Array:
        raise NotImplementedError

    def init(self) -> dict[str, float]:
        return {}

    def observe(self, memory: Memory, metric: Array) -> Memory:
        return memory

    def peak(self) -> Array:
        return peak(self.settings["value"]) if "value" in self.hypers else highest(self)

    def rate_and_momentum(self) -> "tuple[Schedule, Schedule | None]":
        """As a learning rate: the rate alone, and the momentum if this schedule sets that too."""
        return self, None


def highest(schedule: Schedule) -> Array:
    """The highest value at each early step, and then at steps 5% apart up to a million."""
    top = schedule(0)
    try:
        for step in sorted({round(1.05**n) for n in range(284)}):
            top = ops.maximum(top, schedule(step))
    except (LookupError, ArithmeticError) as error:  # As when a function indexes a list.
        log("schedules", "The search for the peak of %r ends at step %d: %r", schedule, step, error)
    return top


class Wrapper(Schedule):
    """A schedule built on `value`, which is a number or another schedule."""

    value: Any = hyper(doc="A number, or another schedule.")

    nested: ClassVar[tuple[str, ...]] = ("value",)
    """The settings that take a number or a schedule."""

    lists: ClassVar[tuple[str, ...]] = ()
    """The settings that take a list of those."""

    retimes: ClassVar[bool] = False
    """Whether it only changes the step at which `value` is read."""

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        if len(self._watchers()) > 1:
            raise ValueError("A schedule can hold only one plateau schedule. Keep one of them.")

    def check_setting(self, name: str, value: Any) -> Any:
        if name in self.lists:
            label = f"{type(self).__name__}'s {name}"
            parts = listed(label, value)
            if not parts:
                raise ValueError(f"{label} is empty. Give at least one number or schedule.")
            return tuple(as_schedule(x) or hyper().check(f"Each of {label}", x) for x in parts)
        schedule = as_schedule(value) if name in self.nested else None
        return schedule or super().check_setting(name, value)

    def _watchers(self) -> list[Schedule]:
        """The parts that have a memory."""
        return [part for part in self._parts() if part.init()]

    def _parts(self) -> list[Schedule]:
        groups = (x if isinstance(x, tuple) else (x,) for x in self.settings.values())
        return [x for group in groups for x in group if isinstance(x, Schedule)]

    def inner(self, step: Array, memory: Memory) -> Array:
        return read(self.value, step, memory)

    def init(self) -> dict[str, float]:
        return {k: x for part in self._parts() for k, x in part.init().items()}

    def observe(self, memory: Memory, metric: Array) -> Memory:
        for part in self._watchers():
            memory = part.observe(memory, metric)
        return memory

    def rate_and_momentum(self) -> tuple[Schedule, Schedule | None]:
        if self.retimes and isinstance(self.value, Schedule):
            rate, momentum = self.value.rate_and_momentum()
            if momentum is not None:
                return self.replace(value=rate), self.replace(value=momentum)
        return self, None


class Warmup(Wrapper):
    """A straight line from `start` over `steps` steps; then `value`, from its own step 0."""

    name = "warmup"
    steps: int = hyper(doc="Length of the warm-up.", at_least=0)
    start: float = hyper(0.0, "The value at step 0.")

    def at(self, step: Array, memory: Memory) -> Array:
        value = self.inner(ops.maximum(step - self.steps, 0), memory)
        rising = self.start + (value - self.start) * step / ops.maximum(self.steps, 1)
        return ops.where(step < self.steps, rising, value)


class Function(Schedule):
    """A reader's own function of the step."""

    function: Callable[[Array], Array] = opaque()

    def at(self, step: Array, memory: Memory) -> Array:
        return self.function(step)


@builtin
class Table(Schedule):
    """One value for each step. The last holds from then on."""

    name = "table"
    values: tuple[float, ...] = opaque()

    def check_setting(self, name: str, value: Any) -> Any:
        values, check = listed("A per-step list", value), hyper().check
        if not values:
            raise ValueError("A per-step list is empty. Give at least one value.")
        return tuple(check(f"Entry {i} of a per-step list", x) for i, x in enumerate(values))

    def at(self, step: Array, memory: Memory) -> Array:
        index = ops.minimum(step // 1, len(self.values) - 1)
        if not is_symbolic(index) and np.ndim(index) == 0:
            return self.values[int(index)]
        index = index if backend_of(index) == "proxy" else index.astype(int)
        return call("take", np.array(self.values), index)

    def peak(self) -> Array:
        return max(self.values)


def read(part: Any, step: Array, memory: Memory) -> Array:
    """The value of a number or a schedule."""
    return part.at(step, memory) if isinstance(part, Schedule) else part


def listed(label: str, values: Any) -> tuple[Any, ...]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise ValueError(f"{label} must be a list, not {values!r}.")
    return tuple(values)


def as_schedule(value: Any) -> Schedule | None:
    """The schedule that a callable or a per-step list stands for; None for anything else."""
    if isinstance(value, Schedule):
        return value
    if callable(value):
        return Function(function=value)
    if isinstance(value, list) or (backend_of(value) == "numpy" and value.ndim == 1):
        return Table(values=value)
    return None


def peak(value: Any) -> Array:
    """The level that a number or a schedule is set to: what it warms up to, or decays from."""
    return value.peak() if isinstance(value, Schedule) else value


def with_momentum(
    settings: Mapping[str, Any], known: Collection[str], beta: str = "beta1"
) -> dict[str, Any]:
    """The keywords, with the momentum that goes with their `lr`, as under torch's OneCycleLR.

    As there, the cycle replaces a number. A schedule given for the momentum stays. The momentum
    is called `beta` if "momentum" is not among the `known` keywords.
    """
    lr = settings.get("lr")
    rate, momentum = lr.rate_and_momentum() if isinstance(lr, Schedule) else (lr, None)
    if momentum is None:
        return dict(settings)
    key = next((key for key in ("momentum", beta) if key in known), None)
    cycled = {key: as_schedule(settings.get(key)) or momentum} if key else {}
    return {**settings, "lr": rate, **cycled}

"""Schedules made from others, by changing their clocks or combining their values."""

import functools
import math
from typing import Any

from optlab.arrays import ops
from optlab.arrays.backend import Array
from optlab.core.hyper import hyper, opaque
from optlab.core.schedules import Function, Memory, Schedule, Wrapper, highest, peak, read
from optlab.rules.schedules.base import lazy_where, register, step_list


@register("join")
class Join(Wrapper):
    """The schedules in `value`, changing over at `boundaries`. Each starts from its own step 0."""

    lists = ("value",)
    boundaries: tuple[float, ...] = opaque()

    def check_setting(self, name: str, value: Any) -> Any:
        if name != "boundaries":
            return super().check_setting(name, value)
        owner = type(self).__name__
        boundaries = step_list(f"{owner}'s boundaries", value)
        if len(boundaries) != len(self.value) - 1:
            raise ValueError(
                f"{owner} has {len(self.value)} parts and {len(boundaries)} boundaries. "
                "Give one boundary between each part and the next."
            )
        return boundaries

    def at(self, step: Array, memory: Memory) -> Array:
        begins = (0, *self.boundaries)

        def among(first: int, stop: int) -> Array:
            if stop - first == 1:
                return read(self.value[first], ops.maximum(step - begins[first], 0), memory)
            mid = (first + stop) // 2
            is_early = step < begins[mid]
            return lazy_where(is_early, lambda: among(first, mid), lambda: among(mid, stop))

        return among(0, len(self.value))

    def peak(self) -> Array:
        return functools.reduce(ops.maximum, map(peak, self.value))

    def rate_and_momentum(self) -> tuple[Schedule, Schedule | None]:
        pairs = [
            x.rate_and_momentum() if isinstance(x, Schedule) else (x, None) for x in self.value
        ]
        cycles = [cycle for _, cycle in pairs if cycle is not None]
        if not cycles:
            return self, None
        # A part that sets no momentum leaves it where it is: at first, where the cycle will start.
        held, momenta = cycles[0](0), []
        for (_, cycle), begin, end in zip(
            pairs, (0, *self.boundaries), (*self.boundaries, 0), strict=True
        ):
            momenta.append(held if cycle is None else cycle)
            held = held if cycle is None else cycle(max(end - begin - 1, 0))
        return self.replace(value=[rate for rate, _ in pairs]), self.replace(value=momenta)


@register("piecewise")
class Piecewise(Join):
    """The numbers in `value`, each holding until the next of `boundaries`."""


@register("product")
class Product(Wrapper):
    """The product of the schedules in `value`. Put first the one that sets the size."""

    lists = ("value",)

    def at(self, step: Array, memory: Memory) -> Array:
        return math.prod(read(part, step, memory) for part in self.value)

    def peak(self) -> Array:
        return math.prod(map(peak, self.value))


@register("blend")
class Blend(Wrapper):
    """`value` where the schedule `weight` is 1, `end` where it is 0, and a mixture between."""

    nested = ("value", "weight")
    weight: Any = hyper(doc="The share of `value`.", slider=(0, 1))
    end: float = hyper(0.0, "The value at weight 0.")

    def at(self, step: Array, memory: Memory) -> Array:
        return self.end + (self.inner(step, memory) - self.end) * read(self.weight, step, memory)


@register("clip")
class Clip(Wrapper):
    """`value`, kept between `minimum` and `maximum`."""

    minimum: float | None = hyper(None, "The lowest value.")
    maximum: float | None = hyper(None, "The highest value.")

    def at(self, step: Array, memory: Memory) -> Array:
        value = self.inner(step, memory)
        value = value if self.minimum is None else ops.maximum(value, self.minimum)
        return value if self.maximum is None else ops.minimum(value, self.maximum)


@register("shift")
class Shift(Wrapper):
    """`value`, read `by` steps ahead. If `by` is negative, its first value holds for a while."""

    retimes = True
    by: int = hyper(doc="Steps to skip, or if negative, to wait.")

    def at(self, step: Array, memory: Memory) -> Array:
        return self.inner(ops.maximum(step + self.by, 0), memory)

    def peak(self) -> Array:
        # A function that is only ever read from 1 need not be defined at 0.
        return highest(self) if isinstance(self.value, Function) else super().peak()


@register("stretch")
class Stretch(Wrapper):
    """`value`, taking `by` times as long."""

    retimes = True
    by: float = hyper(doc="Steps for each of the inner schedule's.", above=0)

    def at(self, step: Array, memory: Memory) -> Array:
        # A whole quotient must come out whole, though XLA multiplies by the reciprocal.
        quotient = ops.where(step % self.by == 0, step // self.by, step / self.by)
        return self.inner(quotient, memory)


@register("per_epoch")
class PerEpoch(Wrapper):
    """`value`, read at the number of whole epochs of `steps` steps that have passed."""

    retimes = True
    steps: float = hyper(doc="Steps in an epoch.", above=0)

    def at(self, step: Array, memory: Memory) -> Array:
        epoch = step // self.steps
        return self.inner(int(epoch) if isinstance(epoch, float) else epoch, memory)


@register("repeat")
class Repeat(Wrapper):
    """The first `steps` steps of `value`, again and again."""

    retimes = True
    steps: int = hyper(doc="Length of each turn.", at_least=1)

    def at(self, step: Array, memory: Memory) -> Array:
        return self.inner(step % self.steps, memory)

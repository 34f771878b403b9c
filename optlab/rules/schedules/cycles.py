"""Schedules that rise as well as fall."""

import functools
from collections.abc import Sequence
from typing import Any

from optlab.arrays import ops
from optlab.arrays.backend import Array
from optlab.core.hyper import hyper, opaque
from optlab.core.schedules import Memory, Warmup, Wrapper, peak, read
from optlab.rules.schedules.base import SHAPES, register, step_list
from optlab.rules.schedules.decays import Curve

_SLACK = 1e-6
"""A cycle that starts this close to a step starts on it, however its start was rounded."""


def glide(step: Array, begin: Array, finish: Array, old: Array, new: Array, shape: str) -> Array:
    """`old` until `begin`, `new` from `finish`, and a curve between."""
    done = ops.clip(ops.ratio(step - begin, finish - begin, 0.0), 0.0, 1.0)
    return ops.where(step < finish, new + (old - new) * SHAPES[shape](done), new)


def spline(step: Array, knots: Sequence[Array], levels: Sequence[Array], shape: str) -> Array:
    """A curve that has the value `levels[i]` at the step `knots[i]`."""
    value = levels[-1]
    for i in reversed(range(1, len(levels))):
        here = glide(step, knots[i - 1], knots[i], levels[i - 1], levels[i], shape)
        value = ops.where(step < knots[i], here, value)
    return value


register("warmup")(Warmup)


@register("wsd")
class WarmupStableDecay(Wrapper):
    """Up from `start` over `warmup` steps, level at `value`, and down to `end` by step `steps`."""

    steps: int = hyper(doc="Length of the whole run.", at_least=1)
    warmup: int = hyper(0, "Length of the warm-up.", at_least=0)
    decay: int = hyper(doc="Length of the final decay.", at_least=0)
    start: float = hyper(0.0, "The value at step 0.")
    end: float = hyper(0.0, "The last value.")
    shape: str = hyper("linear", "The curve of the decay.", choices=tuple(SHAPES))

    def at(self, step: Array, memory: Memory) -> Array:
        value = self.inner(ops.maximum(step - self.warmup, 0), memory)
        value = glide(step, 0, self.warmup, self.start, value, "linear")
        return glide(step, self.steps - self.decay, self.steps, value, self.end, self.shape)


@register("one_cycle")
class OneCycle(Wrapper):
    """From `start` to `value` over the share `rise` of `steps` steps, and then to `end`."""

    steps: int = hyper(doc="Length of the cycle.", at_least=1)
    rise: float = hyper(0.3, "The share of the cycle spent rising.", at_least=0, at_most=1)
    start: float | None = hyper(None, "The value at step 0; by default value / 25.")
    end: float = hyper(0.0, "The last value.")
    shape: str = hyper("cosine", "The curve of both halves.", choices=tuple(SHAPES))

    def at(self, step: Array, memory: Memory) -> Array:
        value = self.inner(step, memory)
        levels = value / 25 if self.start is None else self.start, value, self.end
        return spline(step, (0, self.rise * self.steps, self.steps), levels, self.shape)


@register("interpolate")
class Interpolate(Wrapper):
    """A curve through the numbers in `value`, which it reaches at the steps in `knots`."""

    lists = ("value",)
    knots: tuple[float, ...] = opaque()
    shape: str = hyper("linear", "The curve between two knots.", choices=tuple(SHAPES))

    def check_setting(self, name: str, value: Any) -> Any:
        if name != "knots":
            return super().check_setting(name, value)
        knots = step_list("Interpolate's knots", value)
        if len(knots) != len(self.value):
            raise ValueError(
                f"Interpolate has {len(self.value)} values and {len(knots)} knots. "
                "Give one knot for each value."
            )
        return knots

    def at(self, step: Array, memory: Memory) -> Array:
        levels = [read(x, step, memory) for x in self.value]
        return spline(step, self.knots, levels, self.shape)

    def peak(self) -> Array:
        return functools.reduce(ops.maximum, map(peak, self.value))


@register("cyclic")
class Cyclic(Wrapper):
    """From `start` to `value` over `up` steps and back over `down` steps, again and again."""

    nested = ("value", "envelope")
    up: float = hyper(doc="Steps on the way up.", above=0)
    down: float | None = hyper(None, "Steps on the way down; by default as many.", at_least=0)
    start: float = hyper(0.0, "The value at the start of each cycle.")
    envelope: Any = hyper(1.0, "What the height is multiplied by.", slider=(0, 1))
    shape: str = hyper("linear", "The curve of both halves.", choices=tuple(SHAPES))

    def at(self, step: Array, memory: Memory) -> Array:
        period = self.up + (self.up if self.down is None else self.down)
        height = spline(step % period, (0, self.up, period), (0.0, 1.0, 0.0), self.shape)
        height = height * read(self.envelope, step, memory)
        return self.start + (self.inner(step, memory) - self.start) * height


@register("restarts")
class Restarts(Wrapper):
    """The decay `value`, again and again: each time `growth` times as long, `factor` as high."""

    growth: float = hyper(1.0, "Each cycle's length over the last's.", above=0, slider=(1, 3))
    factor: float = hyper(1.0, "Each cycle's peak over the last's.", at_least=0, slider=(0.1, 1))
    cycles: int = hyper(None, "How many there are before the decay's `end` holds.", at_least=1)

    def check_setting(self, name: str, value: Any) -> Any:
        if name == "value" and not isinstance(value, Curve):
            raise ValueError(
                f"Restarts takes a linear, polynomial, cosine or tanh schedule, not {value!r}. "
                "To repeat anything else, use 'repeat'."
            )
        return super().check_setting(name, value)

    def position(self, step: Array) -> tuple[Array, Array]:
        """The number of cycles that have finished, and the share of this one that has."""
        first, equal = self.value.steps, self.growth == 1
        growth = ops.where(equal, 2.0, self.growth)

        def begin(i: Array) -> Array:
            return first * (growth**i - 1) / (growth - 1)

        # Shrinking cycles run out, and then the logarithm's argument is negative.
        reach = ops.maximum(1 + step / first * (growth - 1), 1e-12)
        i = ops.floor(ops.log(reach) / ops.log(growth) + 0.5)
        i = ops.where(step < begin(i) - _SLACK, i - 1, i)
        since = ops.where(step < begin(i) + _SLACK, 0.0, step - begin(i))
        done = ops.where(reach > 1e-12, ops.minimum(since / (first * growth**i), 1.0), 1.0)
        return ops.where(equal, step // first, i), ops.where(equal, step % first / first, done)

    def within(self, top: Array, i: Array, done: Array) -> Array:
        return self.value.between(top * self.factor**i, done)

    def at(self, step: Array, memory: Memory) -> Array:
        i, done = self.position(step)
        top = self.value.inner(step, memory)
        if self.cycles is None:
            return self.within(top, i, done)
        value = self.within(top, ops.minimum(i, self.cycles), done)
        return ops.where(i < self.cycles, value, self.value.end)

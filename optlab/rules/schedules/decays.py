"""Schedules that go one way."""

from typing import Any

from optlab.arrays import ops
from optlab.arrays.backend import Array
from optlab.core.hyper import hyper, opaque
from optlab.core.schedules import Memory, Wrapper, peak
from optlab.rules.schedules.base import SHAPES, register, step_list


@register("constant")
class Constant(Wrapper):
    """`value` at every step."""

    def at(self, step: Array, memory: Memory) -> Array:
        return self.inner(step, memory)


@register("step")
class Step(Wrapper):
    """`value`, multiplied by `factor` after every `every` steps."""

    every: int = hyper(doc="Steps between drops.", at_least=1)
    factor: float = hyper(0.1, "What each drop multiplies by.", above=0, slider=(0.01, 1))

    def at(self, step: Array, memory: Memory) -> Array:
        return self.inner(step, memory) * self.factor ** (step // self.every)


@register("multistep")
class Multistep(Wrapper):
    """`value`, multiplied by `factor` at each of the steps in `milestones`."""

    milestones: tuple[float, ...] = opaque()
    factor: float = hyper(0.1, "What each drop multiplies by.", at_least=0, slider=(0.01, 1))

    def check_setting(self, name: str, value: Any) -> Any:
        if name == "milestones":
            return step_list("Multistep's milestones", value, rising=False)
        return super().check_setting(name, value)

    def at(self, step: Array, memory: Memory) -> Array:
        drops = sum(ops.where(step >= milestone, 1.0, 0.0) for milestone in self.milestones)
        return self.inner(step, memory) * self.factor**drops


@register("exponential")
class Exponential(Wrapper):
    """`value`, shrinking smoothly by `factor` over every `every` steps."""

    factor: float = hyper(
        doc="The decay over `every` steps.", above=0, slider=(0.01, 0.9999, "log1m")
    )
    every: int = hyper(1, "Steps over which the value shrinks by `factor`.", at_least=1)

    def at(self, step: Array, memory: Memory) -> Array:
        return self.inner(step, memory) * self.factor ** (step / self.every)


@register("inverse_time")
class InverseTime(Wrapper):
    """`value / (1 + rate * s / every) ** power`."""

    rate: float = hyper(1.0, "What the divisor gains over `every` steps.", at_least=0)
    every: int = hyper(1, "Steps over which the divisor gains `rate`.", at_least=1)
    power: float = hyper(1.0, "The power of the divisor.", above=0, slider=(0.1, 2))

    def at(self, step: Array, memory: Memory) -> Array:
        return self.inner(step, memory) / (1 + self.rate * step / self.every) ** self.power


@register("inverse_sqrt")
class InverseSqrt(InverseTime):
    """`value / sqrt(1 + rate * s / every)`."""

    power = 0.5


class Curve(Wrapper):
    """From `value` to `end` over `steps` steps; then `end`."""

    steps: int = hyper(doc="Length of the decay.", at_least=1)
    end: float = hyper(0.0, "The last value.")

    def left(self, done: Array) -> Array:
        """The share of the way that is left once the share `done` of the time has passed."""
        raise NotImplementedError

    def between(self, value: Array, done: Array) -> Array:
        return self.end + (value - self.end) * self.left(done)

    def at(self, step: Array, memory: Memory) -> Array:
        falling = self.between(self.inner(step, memory), ops.minimum(step / self.steps, 1.0))
        # XLA divides by multiplying with a reciprocal, so steps / steps can fall short of 1.
        return ops.where(step < self.steps, falling, self.end)

    def peak(self) -> Array:
        return ops.maximum(peak(self.value), self.end)


@register("linear")
class Linear(Curve):
    """From `value` to `end` over `steps` steps, in a straight line; then `end`."""

    def left(self, done: Array) -> Array:
        return SHAPES["linear"](done)


@register("polynomial")
class Polynomial(Curve):
    """From `value` to `end` over `steps` steps, as a power of the time left; then `end`."""

    power: float = hyper(1.0, "1 is a straight line.", above=0, slider=(0.25, 4, "log"))

    def left(self, done: Array) -> Array:
        return (1 - done) ** self.power


@register("cosine")
class Cosine(Curve):
    """From `value` to `end` over `steps` steps, along half a cosine wave; then `end`."""

    def left(self, done: Array) -> Array:
        return SHAPES["cosine"](done)


@register("tanh")
class Tanh(Curve):
    """From about `value` to about `end` over `steps` steps, along a tanh; then `end`."""

    low: float = hyper(-7.0, "Where on the tanh the decay starts.", slider=(-10, 0))
    high: float = hyper(3.0, "Where on the tanh it stops.", slider=(0, 10))

    def left(self, done: Array) -> Array:
        return (1 - ops.tanh(self.low + (self.high - self.low) * done)) / 2

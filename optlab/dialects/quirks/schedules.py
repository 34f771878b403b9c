"""Where libraries' schedules depart from ours.

Each has a name, so that it can be saved and printed, but `list_schedules` leaves them out.
"""

from typing import Any

from optlab.arrays import ops
from optlab.arrays.backend import Array, is_symbolic
from optlab.core.hyper import hyper, opaque
from optlab.core.schedules import Memory, Schedule, Table, Wrapper, read
from optlab.rules.schedules.base import SHAPES, lazy_where, register
from optlab.rules.schedules.combine import Product
from optlab.rules.schedules.cycles import Restarts, glide
from optlab.rules.schedules.decays import Cosine, Curve, Polynomial
from optlab.rules.schedules.plateau import Plateau


@register("endless_cosine", is_listed=False)
class EndlessCosine(Cosine):
    """The wave goes on after `steps`, so the value climbs back."""

    def at(self, step: Array, memory: Memory) -> Array:
        return self.between(self.inner(step, memory), step / self.steps)


@register("powered_cosine", is_listed=False)
class PoweredCosine(Cosine):
    """The wave is raised to a power."""

    power: float = hyper(1.0, "1 is the plain cosine.", above=0, slider=(0.25, 4, "log"))

    def left(self, done: Array) -> Array:
        return super().left(done) ** self.power


@register("lengthening_polynomial", is_listed=False)
class LengtheningPolynomial(Polynomial):
    """Each time the decay ends it is made `steps` longer, so the value jumps part of the way up."""

    def at(self, step: Array, memory: Memory) -> Array:
        length = self.steps * ops.maximum(-(-step // self.steps), 1)
        done = ops.where(step < length, step / length, 1.0)
        return self.between(self.inner(step, memory), done)


@register("power_curve", is_listed=False)
class PowerCurve(Curve):
    """The share of the way that has been gone is a power of the time."""

    power: float = hyper(0.5, "1 is a straight line.", above=0, slider=(0.25, 4, "log"))

    def left(self, done: Array) -> Array:
        return 1 - done**self.power


@register("exponential_curve", is_listed=False)
class ExponentialCurve(Curve):
    """An exponential decay by `factor`, rescaled so that it arrives at `end`."""

    factor: float = hyper(0.1, "The decay before rescaling.", above=0, below=1)

    def left(self, done: Array) -> Array:
        return (self.factor**done - self.factor) / (1 - self.factor)


@register("given_curve", is_listed=False)
class GivenCurve(Curve):
    """The share of the way that is left is `curve` of the share of the time that has passed."""

    nested = ("value", "curve")
    curve: Any = hyper(doc="A function on (0, 1].")

    def left(self, done: Array) -> Array:
        return lazy_where(done > 0, lambda: read(self.curve, done, {}), lambda: 1.0)

    def at(self, step: Array, memory: Memory) -> Array:
        done = ops.where(step < self.steps, step / self.steps, 1.0)
        return self.between(self.inner(step, memory), done)


@register("anneal", is_listed=False)
class Anneal(Curve):
    """A decay that, in a sequence, starts from wherever the previous schedule stopped."""

    shape: str = hyper("cosine", "The curve of the decay.", choices=tuple(SHAPES))

    def left(self, done: Array) -> Array:
        return SHAPES[self.shape](done)


@register("warped_restarts", is_listed=False)
class WarpedRestarts(Restarts):
    """The share of each cycle that has passed is raised to the power `k`."""

    k: float = hyper(1.0, "Above 1, the decay comes later.", above=0, slider=(0.25, 4, "log"))

    def within(self, top: Array, i: Array, done: Array) -> Array:
        return super().within(top, i, done**self.k)


@register("fading_restarts", is_listed=False)
class FadingRestarts(Restarts):
    """`factor` shrinks each peak's height above `end`, not above zero."""

    def within(self, top: Array, i: Array, done: Array) -> Array:
        end = self.value.end
        return self.value.between(end + (top - end) * self.factor**i, done)


@register("with_momentum", is_listed=False)
class WithMomentum(Wrapper):
    """The rate `value`. An optimizer that takes it as `lr` also takes `momentum` from it."""

    nested = ("value", "momentum")
    momentum: Any = hyper(doc="The momentum's schedule.")

    def at(self, step: Array, memory: Memory) -> Array:
        return self.inner(step, memory)

    def rate_and_momentum(self) -> tuple[Schedule, Schedule | None]:
        return self.value, self.momentum


@register("phased_cycle", is_listed=False)
class PhasedCycle(Wrapper):
    """One cycle that ends a step early, at `steps` - 1, and overshoots by one step."""

    steps: int = hyper(doc="Length of the cycle.", at_least=1)
    rise: float = hyper(0.3, "The share of the cycle spent rising.", at_least=0, at_most=1)
    start: float = hyper(doc="The value at step 0.")
    end: float = hyper(doc="The last value.")
    shape: str = hyper("cosine", "The curve of each phase.", choices=("cosine", "linear"))
    phases: str = hyper("two", "With three, it first returns to `start`.", choices=("two", "three"))

    def at(self, step: Array, memory: Memory) -> Array:
        top, turn = self.inner(step, memory), self.rise * self.steps - 1
        points = [(0, self.start), (turn, top)]
        if self.phases == "three":
            points.append((2 * turn, self.start))
        begin, old = points[-1]
        done = ops.ratio(step - begin, self.steps - 1 - begin, 1.0)
        # Overshooting along a line would make the rate negative.
        value = ops.maximum(self.end + (old - self.end) * SHAPES[self.shape](done), 0.0)
        for i in reversed(range(1, len(points))):
            (begin, old), (finish, new) = points[i - 1], points[i]
            here = glide(step, begin, finish, old, new, self.shape)
            value = ops.where(step <= finish, here, value)
        return ops.where(step > self.steps, self.end, value)


@register("overwriting_product", is_listed=False)
class OverwritingProduct(Product):
    """A product that, in a chain, discards what the schedules before it did."""


class Recurrence(Wrapper):
    """Each value is worked out from the one before, so a traced step s takes s turns of a loop."""

    def first(self, memory: Memory) -> Array:
        raise NotImplementedError

    def following(self, value: Array, step: Array, memory: Memory) -> Array:
        raise NotImplementedError

    def at(self, step: Array, memory: Memory) -> Array:
        if isinstance(step, int):
            return self._walk(step, memory)

        def turn(s: Array, value: Array) -> tuple[Array, tuple[Array, Array]]:
            value = ops.where(s <= step, self.following(value, s, memory), value)
            return s + 1 > step, (s + 1, value)

        return ops.repeat(turn, (1, self.first(memory)), 2**31 - 1)[1]

    def _walk(self, step: int, memory: Memory) -> Array:
        # Going on from the last answer keeps the cost of a whole run linear in its length.
        reached, value = vars(self).get("_last", (step + 1, None))
        if reached > step:
            reached, value = 0, self.first(memory)
        for s in range(reached + 1, step + 1):
            value = self.following(value, s, memory)
        if isinstance(value, float) and not memory:
            vars(self)["_last"] = step, value
        return value


@register("compound", is_listed=False)
class Compound(Recurrence):
    """At each step after the first, the value is multiplied by `factor` at that step."""

    nested = ("factor",)
    factor: Any = hyper(doc="A number, or a schedule.", slider=(0.5, 1))

    def first(self, memory: Memory) -> Array:
        return self.value

    def following(self, value: Array, step: Array, memory: Memory) -> Array:
        return value * read(self.factor, step, memory)


@register("chain", is_listed=False)
class Chain(Recurrence):
    """At each step, every one of `links` in turn edits the value that the last one left."""

    nested, lists = (), ("links",)
    links: tuple[Schedule, ...] = opaque()

    def first(self, memory: Memory) -> Array:
        value = self.value
        for link in self.links:
            if isinstance(link, OverwritingProduct | Restarts):
                value = link.at(0, memory)
            elif not isinstance(link, EndlessCosine):
                value = value * read(link, 0, memory)
        return value

    def following(self, value: Array, step: Array, memory: Memory) -> Array:
        for link in self.links:
            now, before = read(link, step, memory), read(link, step - 1, memory)
            if isinstance(link, OverwritingProduct | Restarts):
                value = now
            elif isinstance(link, EndlessCosine):
                # Out of a trough there is no height to scale, so the wave's own rise is added.
                trough = (step - 1) % (2 * link.steps) == link.steps
                new, old = (link.left(s / link.steps) for s in (step, step - 1))
                scaled = link.end + (value - link.end) * ops.ratio(new, old, 1.0)
                value = ops.where(trough, value + now - before, scaled)
            else:
                value = value * ops.ratio(now, before, 1.0)
        return value


@register("signed_plateau", is_listed=False)
class SignedPlateau(Plateau):
    """The margin takes the metric's sign, so a flat negative metric always counts as improving."""

    threshold_mode: str = hyper("rel", "A share of the best, or an amount.", choices=("rel", "abs"))
    eps: float = hyper(1e-8, "A cut no larger than this is skipped.", at_least=0)

    def bar(self, best: Array) -> Array:
        if self.threshold_mode == "abs":
            return best - self.threshold
        return best * (1 - self.threshold if self.mode == "min" else 1 + self.threshold)

    def reduced(self, scale: Array) -> Array:
        value = self.inner(0, {})
        new = ops.maximum(value * scale * self.factor, self.minimum)
        return ops.where(value * scale - new > self.eps, ops.ratio(new, value, 1.0), scale)


@register("warm_plateau", is_listed=False)
class WarmPlateau(SignedPlateau):
    """The first `warmup` observations only move the value along a line from `start`."""

    warmup: int = hyper(0, "Observations in the warm-up.", at_least=0)
    start: float = hyper(0.0, "The value before any observation.")

    def init(self) -> dict[str, float]:
        return super().init() | {"seen": 0}

    def at(self, step: Array, memory: Memory) -> Array:
        value = super().at(step, memory)
        return glide(memory["seen"], 0, self.warmup, self.start, value, "linear")

    def observe(self, memory: Memory, metric: Array) -> Memory:
        warm, new = memory["seen"] >= self.warmup, super().observe(memory, metric)
        kept = {k: ops.where(warm, x, memory[k]) for k, x in new.items()}
        return kept | {"seen": memory["seen"] + 1}


@register("averaging_plateau", is_listed=False)
class AveragingPlateau(Plateau):
    """Metrics are judged in averages of `batch`, and a cut comes at `patience` failures exactly."""

    margin: float = hyper(0.0, "An amount that an improvement must also exceed.", at_least=0)
    batch: int = hyper(1, "Observations in each average.", at_least=1)

    def init(self) -> dict[str, float]:
        return super().init() | {"seen": 0, "mean": 0.0}

    def bar(self, best: Array) -> Array:
        return (1 - self.threshold) * best - self.margin

    def due(self, failures: Array, cooling: Array) -> Array:
        return (failures == self.patience) & (cooling == 0)

    def observe(self, memory: Memory, metric: Array) -> Memory:
        seen = memory["seen"] + 1
        mean = (memory["seen"] * memory["mean"] + metric) / seen
        waiting = {**memory, "seen": seen, "mean": mean}
        judged = {**super().observe(memory, mean), "seen": 0, "mean": 0.0}
        return {k: ops.where(seen >= self.batch, x, waiting[k]) for k, x in judged.items()}


@register("finite_table", is_listed=False)
class FiniteTable(Table):
    """One rate for each step, and an error after the last, except in traced code."""

    def at(self, step: Array, memory: Memory) -> Array:
        if not is_symbolic(step) and (last := int(ops.max(step))) >= len(self.values):
            raise ValueError(
                f"learning_rate lists {len(self.values)} rates, and this is step {last + 1}. "
                "Give one for every step."
            )
        return super().at(step, memory)

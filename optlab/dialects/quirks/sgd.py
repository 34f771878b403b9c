"""Quirks of momentum and its relatives.

Those of `Momentum` leave the gradient alone and amend what `update` returns, so they also fit a
subclass that reshapes the gradient before adding it to m.
"""

from typing import Any

from optlab.arrays.backend import Array
from optlab.core.hyper import hyper
from optlab.core.modifiers import Maximize
from optlab.core.quirks import quirk
from optlab.core.rule import Slots, Update
from optlab.ops import where, zeros_like
from optlab.rules.sgd import ASGD, Momentum


@quirk("Momentum.Dampened")
class Dampened(Momentum):
    """Only the share 1 − dampening of each gradient is added to the momentum."""

    dampening: float = hyper(0.0, "The share of a gradient that m leaves out.", slider=(0, 1))
    dampen_first_step: bool = hyper(True, "Dampen the first gradient like the others.")

    def update(self, w: Array, g: Array, t: Array, m: Array, **slots: Array) -> Update:
        step, slots = super().update(w, g, t, m=m, **slots)
        excess = self.dampening * (slots["m"] - self.momentum * m)
        if not self.dampen_first_step:
            excess = where(t == 1, 0.0, excess)
        step = step - self.lr * (self.momentum * excess if self.nesterov else excess)
        return step, slots | {"m": slots["m"] - excess}


@quirk("Momentum.RateInsideMomentum")
class RateInsideMomentum(Momentum):
    """The momentum sums ηg, not g, so a change of rate takes effect only gradually."""

    def update(self, w: Array, g: Array, t: Array, m: Array, **slots: Array) -> Update:
        # The step is linear in m, so the part that is already scaled can be added afterwards.
        step, slots = super().update(w, g, t, m=zeros_like(m), **slots)
        kept = self.momentum * m
        step = step + (self.momentum * kept if self.nesterov else kept)
        return step, slots | {"m": kept + self.lr * slots["m"]}


@quirk("ASGD.BuiltInDecay")
class BuiltInDecay(ASGD):
    """λ also decays the weights, on top of any weight decay."""

    def descend(self, w: Array, g: Array, t: Array, average: Array, eta: Array) -> Update:
        return super().descend(w, g + self.lambd * w, t, average, eta)


@quirk("ASGD.LateRate")
class LateRate(ASGD):
    """Each step's rate is worked out during the step before, so a schedule acts one step late."""

    def init(self, w: Array) -> Slots:
        return super().init(w) | {"eta": self.lr}

    def update(self, w: Array, g: Array, t: Array, average: Array, **slots: Array) -> Update:
        step, slots = self.descend(w, g, t, average, slots["eta"])
        return step, slots | {"eta": self.eta(t + 1)}


@quirk("Maximize.ReversedStep")
class ReversedStep(Maximize):
    """Climbing reverses the finished step, not the gradient, so weight decay grows the weights."""

    acts_on = "step"

    def finish(self, rule: Any, w: Array, g: Array, t: Array, step: Array, slots: Slots) -> Update:
        return -step, slots

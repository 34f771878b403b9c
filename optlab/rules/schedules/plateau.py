"""The schedule that watches a metric."""

import math
from typing import Any

from optlab.arrays import ops
from optlab.arrays.backend import Array
from optlab.core.hyper import hyper
from optlab.core.schedules import Memory, Wrapper
from optlab.rules.schedules.base import register


@register("plateau")
class Plateau(Wrapper):
    """`value`, cut by `factor` whenever more than `patience` observed metrics fail to improve."""

    factor: float = hyper(
        0.1, "What each cut multiplies by.", above=0, below=1, slider=(0.05, 0.95)
    )
    patience: int = hyper(10, "Failures in a row that are tolerated.", at_least=0, slider=(0, 200))
    threshold: float = hyper(
        1e-4,
        "The share of the best metric that counts as improvement.",
        at_least=0,
        slider=(1e-5, 0.5, "log"),
    )
    cooldown: int = hyper(0, "Observations to ignore after a cut.", at_least=0, slider=(0, 200))
    minimum: float = hyper(0.0, "Cuts never take the value below this.", at_least=0)
    mode: str = hyper("min", "Whether a good metric is low or high.", choices=("min", "max"))

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        if super().init():
            raise ValueError("A plateau schedule cannot hold another one. Keep one of the two.")

    def init(self) -> dict[str, float]:
        return {"scale": 1.0, "best": math.inf, "failures": 0, "cooling": 0}

    def at(self, step: Array, memory: Memory) -> Array:
        value = self.inner(step, {})
        return ops.maximum(value * memory["scale"], ops.minimum(value, self.minimum))

    def bar(self, best: Array) -> Array:
        """What a metric must get below. In "max" mode, both are negated."""
        # The margin is a share of |best|, so that negative metrics behave like positive ones.
        return best - self.threshold * ops.where(ops.isfinite(best), ops.abs(best), 0.0)

    def due(self, failures: Array, cooling: Array) -> Array:
        return failures > self.patience

    def reduced(self, scale: Array) -> Array:
        return scale * self.factor

    def observe(self, memory: Memory, metric: Array) -> Memory:
        metric, best = metric if self.mode == "min" else -metric, memory["best"]
        better = metric < self.bar(best)
        failures = ops.where(better | (memory["cooling"] > 0), 0, memory["failures"] + 1)
        cut = self.due(failures, memory["cooling"])
        return {
            "scale": ops.where(cut, self.reduced(memory["scale"]), memory["scale"]),
            "best": ops.where(better, metric, best),
            "failures": ops.where(cut, 0, failures),
            "cooling": ops.where(cut, self.cooldown, ops.maximum(memory["cooling"] - 1, 0)),
        }

"""AXLearn's optimizers, as they run inside a Learner."""

from collections.abc import Mapping
from typing import Any

from optlab.core.optimizer import Optimizer
from optlab.dialects.library import Library, Recipe
from optlab.rules.schedules.combine import Shift


class AXLearn(Library):
    """AXLearn reads a schedule at 1 on the first step. A list still starts at its first entry."""

    def translate(self, name: str, given: Mapping[str, Any]) -> Recipe:
        refused = self.find(self.optimizers, name).refused
        shifted = {
            key: Shift(value=value, by=1)
            for key, value in given.items()
            # A dtype is callable too.
            if callable(value) and not isinstance(value, type) and key not in refused
        }
        return super().translate(name, {**given, **shifted})

    def example(self, name: str, given: Mapping[str, Any]) -> Optimizer:
        ordinary = {"clipping_threshold": 1.0} if name.lower() == "adafactor" else {}
        return super().example(name, {**ordinary, **given})


axlearn = AXLearn("axlearn", "34aed43")

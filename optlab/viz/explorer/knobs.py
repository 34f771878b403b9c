"""The settings of an optimizer or a landscape that a reader can turn."""

import collections
import dataclasses
import math
from collections.abc import Iterator
from typing import Any

from optlab.core.hyper import Hyper, Record, hyper
from optlab.core.optimizer import Optimizer
from optlab.core.schedules import Schedule
from optlab.lab.settings import Path as Path
from optlab.lab.settings import turned as turned
from optlab.rules.schedules.combine import Product

# These settings of a schedule are values of the hyperparameter that it drives.
_LEVELS = ("value", "start", "end", "minimum", "maximum")
_FACTOR = hyper(doc="What the value is multiplied by.", at_least=0, slider=(0, 1))


@dataclasses.dataclass(frozen=True)
class Knob:
    path: Path
    hyper: Hyper
    value: Any
    label: str
    trait: str = ""
    """The name of the widget's attribute."""

    def control(self) -> dict[str, Any]:
        """What the browser needs to draw the slider or the switch."""
        common = {"trait": self.trait, "label": self.label, "doc": self.hyper.doc}
        if self.hyper.kind is bool:
            return common | {"scale": "switch"}
        low, high, scale = self.hyper.slider or self._range_around_value()
        fits = {"log": self.value > 0, "log1m": self.value < 1}.get(scale, True)
        if fits:
            low, high = min(low, self.value), max(high, self.value)
        return common | {
            "low": low,
            "high": high,
            "scale": scale,
            "whole": self.hyper.kind is int,
            "zero": scale == "log" and self.value == 0,
            "bounds": self.hyper.bounds,
            "allowed": self.hyper.allowed,
        }

    def _range_around_value(self) -> tuple[float, float, str]:
        value, bounds, whole = self.value, self.hyper.bounds, self.hyper.kind is int
        low = max(
            bounds.get("at_least", -math.inf), bounds.get("above", -math.inf) + (whole or 1e-3)
        )
        high = min(bounds.get("at_most", math.inf), bounds.get("below", math.inf) - (whole or 1e-3))
        if whole:
            return max(low, min(value, 1)), min(high, max(2 * value, 10)), "linear"
        if math.isfinite(low) and math.isfinite(high):
            return low, high, "linear"
        if 0.5 <= value < 1:
            return max(low, 0), min(high, 0.999), "log1m"  # Most likely a decay rate.
        if value > 0:
            return max(bounds.get("at_least", 0), value / 100), min(high, value * 100), "log"
        reach = max(1, -2 * value)
        return max(low, -reach), min(high, reach), "linear"


def knobs(owner: Optimizer | Record) -> Iterator[Knob]:
    """Every number and switch in the settings, those inside schedules too."""
    seen: collections.Counter[str] = collections.Counter()
    for name, value in owner.settings.items():
        for knob in _within(value, (name,), owner.hypers[name], name, driving=True):
            seen[knob.label] += 1
            repeats = seen[knob.label]
            yield (
                dataclasses.replace(knob, label=f"{knob.label}_{repeats}") if repeats > 1 else knob
            )


def _within(value: Any, path: Path, declared: Hyper, label: str, driving: bool) -> Iterator[Knob]:
    """The knobs of one setting. If `driving`, its values are those of the hyperparameter."""
    if isinstance(value, int | float):
        yield Knob(path, declared, value, label)
    if not isinstance(value, Schedule):
        return
    prefix = "" if path[0] == "lr" else f"{path[0]}_"
    for name, setting in value.settings.items():
        here, own, called = (*path, name), value.hypers[name], f"{prefix}{value.name}_{name}"
        is_level = driving and name in _LEVELS
        if name == "value":
            level = declared, label
        else:
            level = dataclasses.replace(declared, doc=own.doc) if is_level else own, called
        if name not in getattr(value, "lists", ()):
            yield from _within(setting, here, *level, is_level)
            continue
        for i, part in enumerate(setting):
            if name == "value" and not (i and isinstance(value, Product)):
                yield from _within(part, (*here, i), *level, is_level)
            else:
                yield from _within(part, (*here, i), _FACTOR, f"{prefix}{value.name}_factor", False)

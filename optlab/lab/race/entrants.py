"""The optimizers of a race, and each one at another rate."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from optlab import schedules
from optlab.core.optimizer import Optimizer
from optlab.core.schedules import Schedule, as_schedule, peak
from optlab.dialects.catalog import example
from optlab.errors import nearest
from optlab.lab.settings import turned
from optlab.plots.style import distinct

Shape: TypeAlias = Callable[[float], Schedule]
"""Gives the schedule that peaks at a rate."""

SHAPES = ("cosine", "linear", "one_cycle", "tanh")
"""The schedules that need only a peak and a length."""

_RATES = ("lr", "peak_lr", "next_lr")
"""The settings that are measured in the rate's units."""


@dataclasses.dataclass(frozen=True)
class Entrant:
    """An optimizer, with the `shape` that its rate follows unless it has a schedule of its own."""

    optimizer: Optimizer
    shape: Shape | None

    @property
    def own_rate(self) -> float | None:
        """The rate that it came with, or its schedule's peak. None for a rule that has no rate."""
        rate = self.optimizer.settings.get("lr")
        return None if rate is None else float(peak(rate))

    @property
    def first_rate(self) -> float:
        """Where the search starts: the rule's default, as a rate found earlier is extra tuning."""
        default = self.optimizer.hypers["lr"].default
        is_usable = isinstance(default, int | float) and default > 0
        return float(default if is_usable else self.own_rate or 1)

    @property
    def has_set_rate(self) -> bool:
        """Whether it came with a rate that is not its rule's default."""
        return self.own_rate is not None and self.own_rate != self.first_rate

    def allows(self, rate: float) -> bool:
        return bool(self.optimizer.hypers["lr"].within_bounds(rate))

    def at(self, rate: float | None) -> Optimizer:
        """The optimizer with this peak rate. The rates of its groups keep their ratios to it."""
        opt, own = self.optimizer, self.own_rate
        if rate is None or not own:
            return opt
        opt = turned(opt, {(k,): x for k, x in self._scaled(opt.keywords, own, rate).items()})
        groups = [
            dataclasses.replace(g, settings=g.settings | self._scaled(g.settings, own, rate))
            for g in opt.groups
        ]
        return opt.replace(groups=groups) if groups else opt

    def _scaled(self, settings: Mapping[str, Any], own: float, rate: float) -> dict[str, Any]:
        def scaled(key: str) -> Any:
            if schedule := as_schedule(settings[key]):
                return _times(schedule, rate / own)
            value = settings[key] / own * rate
            return self.shape(value) if self.shape and key == "lr" else value

        return {key: scaled(key) for key in _RATES if settings.get(key) is not None}


def _times(schedule: Schedule, factor: float) -> Schedule:
    return schedule if factor == 1 else schedules.create("product", [factor, schedule])


def entrants(given: Any, keywords: Mapping[str, Any], shape: Shape | None) -> dict[str, Entrant]:
    """What a reader entered, built, under labels that all differ."""
    if isinstance(given, Mapping):
        listed = list(given.values())
    else:
        listed = list(given) if isinstance(given, list | tuple) else [given]
    if not listed:
        raise ValueError('A race needs entrants, such as ["sgd", "adamw"].')
    built = [example(each, **keywords) for each in listed]
    names = map(str, given) if isinstance(given, Mapping) else (opt.label for opt in built)
    field = {label: Entrant(opt, shape) for label, opt in zip(distinct(names), built, strict=True)}
    for label, entrant in field.items():
        if entrant.own_rate == 0:
            raise ValueError(f"The rate of {label} is 0, which no tuning can scale. Leave lr out.")
    return field


def shape_of(schedule: Any, steps: int) -> Shape | None:
    """What a race's `schedule` stands for."""
    if schedule is None:
        return None
    if isinstance(schedule, str):
        if schedule not in SHAPES:
            raise ValueError(
                f"A race has no schedule named {schedule!r}. {nearest(schedule, SHAPES)} For any "
                "other shape, pass what optlab.schedules.create returns."
            )
        return functools.partial(schedules.create, schedule, steps=steps)
    shape = as_schedule(schedule)
    if shape is None:
        raise TypeError(
            f'schedule must be a name such as "cosine", a schedule or a function of the step, not '
            f"{schedule!r}."
        )
    if not (top := float(shape.peak())) > 0:
        raise ValueError(f"The schedule peaks at {top:g}. Give it a positive peak, such as 1.")
    return functools.partial(_times, _times(shape, 1 / top))

"""An optimizer for tracing, whose added modifiers the page switches and whose rate it supplies.

One program then serves every choice of schedule and modifiers, where a program for each would
number thousands. The modifiers that are traced are the real ones, with a choice around each hook.
"""

import functools
from collections.abc import Mapping
from typing import Any

from optlab.arrays import ops
from optlab.arrays.backend import Array
from optlab.core.hyper import hyper, opaque
from optlab.core.modifiers import KEYWORDS, Modifier, WeightDecay
from optlab.core.optimizer import Optimizer
from optlab.core.rule import Rule, Slots, Update
from optlab.core.schedules import Memory, Wrapper, peak
from optlab.viz.explorer.addons import OFF

MODES = KEYWORDS["decay_mode"].choices
"""The page gives a mode of decay as its place in this list."""


class PageRate(Wrapper):
    """Stands for whichever schedule the page has chosen. `value` is its peak."""

    now: Any = hyper(doc="The rate of the step that is being taken.")

    def at(self, step: Array, memory: Memory) -> Array:
        return self.now


class _Switch(Modifier):
    """Goes in front of a modifier's class, and keeps what its hooks give only where `on` holds."""

    on: Array = opaque()

    def loss(self, w: Array, loss: Array) -> Array:
        return ops.where(self.on, super().loss(w, loss), loss)

    def gradient(self, w: Array, g: Array, objective: Any) -> Array:
        return ops.where(self.on, super().gradient(w, g, objective), g)

    def before_update(self, rule: Any, w: Array) -> Array:
        return ops.where(self.on, super().before_update(rule, w), w)

    def before_rescale(self, rule: Any, w: Array, g: Array, step: Array) -> Array:
        return ops.where(self.on, super().before_rescale(rule, w, g, step), step)

    def finish(self, rule: Any, w: Array, g: Array, t: Array, step: Array, slots: Slots) -> Update:
        changed, slots = super().finish(rule, w, g, t, step, slots)
        return ops.where(self.on, changed, step), slots


@functools.cache
def _switchable(kind: type[Modifier]) -> type[Modifier]:
    return type(kind.__name__, (_Switch, kind), {})


def _switched(modifier: Modifier, on: Array, **changes: Any) -> Modifier:
    settings = modifier.settings | changes
    return _switchable(type(modifier))(on=on, **settings)  # type: ignore[arg-type]


class Switched(Optimizer):
    """`opt`, which has all its modifiers on, with the page's value of each added keyword."""

    def __init__(self, opt: Optimizer, added: Mapping[str, Array], modes: tuple[str, ...]) -> None:
        self._added, self._modes = added, modes
        numbers = {k: x for k, x in added.items() if KEYWORDS[k].kind in (int, float)}
        keywords = opt.keywords | numbers
        super().__init__(opt.name, opt.base, keywords, opt.quirks, opt.like, opt.arguments)

    def _build(self, values: Mapping[str, Any]) -> tuple[Rule, list[Modifier]]:
        rule, modifiers = super()._build(values)
        return rule, [each for modifier in modifiers for each in self._forms_of(modifier)]

    def _forms_of(self, modifier: Modifier) -> list[Modifier]:
        key = next((key for key in OFF if key in modifier.hypers), "")
        on = self._added[key] != 0 if key in self._added else True
        if not (isinstance(modifier, WeightDecay) and self._modes):
            return [modifier if on is True else _switched(modifier, on)]
        return [
            _switched(
                modifier,
                (self._added["decay_mode"] == MODES.index(mode)) & on,
                decay_mode=mode,
                peak_lr=peak(self.settings["lr"]) if mode == "corrected" else None,
            )
            for mode in self._modes
        ]

"""A figure's knobs as traits of its widget."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from optlab.plots.style import distinct
from optlab.viz.explorer.knobs import Knob
from optlab.viz.widget import Widget


class Traits:
    """Names traits, and checks each against the knob that it now stands for.

    The versions of one run share their traits, so a trait can pass from one knob to another.
    """

    def __init__(self, view: Widget) -> None:
        self._view, self._taken = view, set(dir(view))
        self._names: dict[tuple[str, str], str] = {}
        self._knobs: dict[str, Knob] = {}

    def name(self, owner: str, label: str) -> str:
        """As nearly `<owner>_<label>` as an attribute can be, and the same on every call."""
        if (owner, label) not in self._names:
            name = re.sub(r"\W+", "_", f"{owner}_{label}".lower()).strip("_")
            (name,) = distinct([name if name.isidentifier() else f"run_{name}"], "_", self._taken)
            self._names[owner, label] = name
            self._taken.add(name)
        return self._names[owner, label]

    def add(self, knobs: Iterable[Knob]) -> None:
        """Give the widget those of the knobs' traits that it lacks."""
        given = {knob.trait: knob for knob in knobs}
        new = {k: (x.value, self._check) for k, x in given.items() if k not in self._knobs}
        self._knobs |= given
        self._view.add_controls(new)

    def hand_over(self, old: Iterable[Knob], new: list[Knob]) -> None:
        """Pass traits to other knobs. One that was moved keeps its value, if that is allowed."""
        settings = self._view.settings
        moved = {k.trait: settings[k.trait] for k in old if settings[k.trait] != k.value}
        self.add(new)
        for knob in new:
            setattr(self._view, knob.trait, _allowed_or_start(knob, moved))

    def _check(self, trait: str, value: Any) -> Any:
        return self._knobs[trait].hyper.check(trait, value)


def _allowed_or_start(knob: Knob, values: Mapping[str, Any]) -> Any:
    try:
        return knob.hyper.check(knob.trait, values.get(knob.trait, knob.value))
    except ValueError:
        return knob.value

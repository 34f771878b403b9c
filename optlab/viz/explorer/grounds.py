"""The problems that a figure offers: the one that it was given, the named ones, and a formula."""

import dataclasses
from collections.abc import Callable
from typing import Any

from optlab.core.hyper import Hyper
from optlab.problems.base import Problem
from optlab.problems.catalog import problem
from optlab.problems.formula import LETTER, Formula
from optlab.problems.landscapes import LANDSCAPES, Custom, Landscape, Window
from optlab.viz.explorer.knobs import Knob, knobs, turned_to
from optlab.viz.explorer.track import Settings
from optlab.viz.widget import Check

FORMULA = Formula.name

EXAMPLE = "x^2/4 + y^2 + a sin(3x) cos(y)"
"""The formula until a reader types one."""

_SHARED = ("noise", "seed")


def _own_knobs(ground: Problem) -> list[Knob]:
    """Those that belong to one problem alone. A formula's letters are in the trait `letters`."""
    return (
        [] if isinstance(ground, Formula) else [k for k in knobs(ground) if k.label not in _SHARED]
    )


class _Letters(dict[str, float]):
    """A change in place would reach Python's runs, and not the figure."""

    def _refuse(self, *args: Any, **keywords: Any) -> Any:
        raise TypeError(
            "Assign a new dict to move a letter: view.letters = view.letters | {'a': 2}"
        )

    __setitem__ = __delitem__ = update = pop = popitem = clear = setdefault = _refuse

    def __ior__(self, other: Any) -> Any:  # type: ignore[misc]
        return self | other

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _check_letters(name: str, value: Any) -> dict[str, float]:
    if not isinstance(value, dict):
        raise ValueError(f"{name} must be a dict such as {{'a': 2}}, not {value!r}.")
    return _Letters({k: LETTER.check(f"The letter {k}", x) for k, x in value.items()})


class Grounds:
    """`problems`, their `knobs` and any windows `fitted` to their runs, by name.

    `noise` is the knob that all of them share.
    """

    def __init__(self, first: Problem, takes_formulas: bool) -> None:
        self.first, shared = first, {key: first.settings[key] for key in _SHARED}
        self.name = first.title if type(first) is Custom else first.name
        self.problems: dict[str, Problem] = {}
        # Optimizers are translated for one shape of parameter, so only problems of it are offered.
        if isinstance(first, Landscape):
            self.problems = {name: cls(**shared) for name, cls in LANDSCAPES.items()}
            if takes_formulas and self.name != FORMULA:
                self.problems[FORMULA] = problem(EXAMPLE, **shared)
        if type(first) is Custom and self.name == FORMULA:
            self.name = "my_formula"
        self.problems[self.name] = first
        noise = next(knob for knob in knobs(first) if knob.label == "noise")
        self.noise = dataclasses.replace(noise, trait="noise")
        self.knobs: dict[str, list[Knob]] = {}
        self.fitted: dict[str, Window] = {}

    def controls(self) -> dict[str, tuple[Any, Check]]:
        """The first value and the check of each trait that says which problem it is."""
        found: dict[str, tuple[Any, Check]] = {
            "problem": (self.name, Hyper("", str, choices=tuple(self.problems)).check),
            "start": (self.first.start, lambda _, at: self.first.replace(start=at).start),
            "noise": (self.noise.value, self.noise.hyper.check),
        }
        if isinstance(typed := self.problems.get(FORMULA), Formula):
            text = Hyper("", str).check
            found["f"] = typed.formula, lambda name, f: Formula(text(name, f)).formula
            found["letters"] = _Letters(typed.letters), _check_letters
        return found

    def name_knobs(self, trait_of: Callable[[str, str], str]) -> None:
        """Fill `knobs`. `trait_of` takes a problem's name and a knob's label."""
        self.knobs = {
            name: [dataclasses.replace(k, trait=trait_of(name, k.label)) for k in _own_knobs(x)]
            for name, x in self.problems.items()
        }

    def problem(self, settings: Settings) -> Problem:
        """The problem that the traits describe."""
        name = settings["problem"]
        ground = self._typed(settings) if name == FORMULA else self.problems[name]
        ground = turned_to(ground, [self.noise, *self.knobs[name]], settings)
        return ground.replace(start=settings["start"])

    def following(self, changed: str, settings: Settings) -> dict[str, Any]:
        """What else changes, once the trait `changed` has."""
        if changed == "problem" and settings["problem"] != FORMULA:
            return {"start": self.problems[settings["problem"]].start, "window": None}
        if changed not in ("problem", "f"):
            return {}
        typed = self._typed(settings)
        if changed == "problem":
            return {"start": typed.suitable_start(), "window": None}
        if settings["problem"] != FORMULA:
            return {"letters": typed.letters, "problem": FORMULA}
        if typed.is_undefined(settings["start"]):
            return {"letters": typed.letters, "start": typed.suitable_start()}
        return {"letters": typed.letters}

    def _typed(self, settings: Settings) -> Any:
        typed: Any = self.problems[FORMULA].replace(formula=settings["f"])
        return typed.replace(
            **{k: settings["letters"].get(k, LETTER.default) for k in typed.letters}
        )

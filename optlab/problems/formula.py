"""A landscape from a typed formula, which is read as data and never run as code."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from optlab.arrays import ops
from optlab.arrays.backend import Array
from optlab.core.hyper import hyper, opaque
from optlab.problems.dual import without_slopes
from optlab.problems.formula_language import BINARY, UNARY, Step
from optlab.problems.formula_parser import parse
from optlab.problems.formula_tokens import FormulaError
from optlab.problems.landscapes import Custom, Landscape

LETTER = hyper(1.0, "A letter of the formula.", slider=(-5, 5))


def _apply(name: str, args: list[Array]) -> Array:
    """Where Python's floats would raise or turn complex, this gives an infinity or a NaN."""
    primitive: Callable[..., Array] = UNARY[name] if len(args) == 1 else BINARY[name]
    if all(type(arg) is float for arg in args):
        return float(primitive(*map(np.float64, args)))
    if name == "divide" and type(args[1]) is float and args[1] == 0:
        args = [args[0], args[1] * ops.ones_like(without_slopes(args[0]))]
    return primitive(*args)


def _evaluate(steps: Sequence[Step], letters: Mapping[str, Any], x: Array, y: Array) -> Array:
    known, stack = {**letters, "x": x, "y": y}, list[Array]()
    for step in steps:
        if not isinstance(step, str):
            stack.append(step)
        elif step in known:
            stack.append(float(known[step]) if type(known[step]) is int else known[step])
        else:
            count = 1 if step in UNARY else 2
            stack[-count:] = [_apply(step, stack[-count:])]
    return stack.pop()


class Formula(Custom):
    """A function of (x, y), from text. Each of its other letters is a setting that starts at 1."""

    name = "formula"
    formula: str = opaque()

    def __init__(self, formula: str, **values: Any) -> None:
        vars(self)["hypers"] = self.hypers | dict.fromkeys(parse(formula).letters, LETTER)
        super().__init__(formula=formula, **values)

    @property
    def title(self) -> str:
        return self.formula

    @property
    def letters(self) -> dict[str, Any]:
        """The value of each letter, in alphabetical order."""
        return {letter: vars(self)[letter] for letter in parse(self.formula).letters}

    @property
    def f(self) -> Callable[[Array, Array], Array]:
        """A property, since a letter named f would hide a method."""
        return functools.partial(_evaluate, parse(self.formula).steps, self.letters)

    function = f

    # A formula means the same on every kind of number, so `Custom`'s check of that is spared.
    objective = Landscape.objective

    def replace(self, **changes: Any) -> Self:
        """A copy with some values changed. A new formula keeps the letters that it shares."""
        gone = self.letters.keys() - parse(changes.get("formula", self.formula)).letters
        return type(self)(**{k: x for k, x in self.settings.items() if k not in gone} | changes)


del Formula.hypers["function"]


def is_formula(text: str) -> bool:
    """Whether text is meant as a formula, right or wrong, and not as the name of a problem."""
    if not re.fullmatch(r"([A-Za-z][\w -]*)?", text, re.ASCII):
        return True
    try:
        steps, letters = parse(text)
    except FormulaError:
        return bool(re.search(r"\b[xy]+\d*\b", text))
    is_word = text.isalpha() and len(letters) > 1  # "toy" is not t times o times y.
    return ("x" in steps or "y" in steps) and not is_word

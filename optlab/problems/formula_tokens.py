"""Cut a formula's text into tokens. static/formula_tokens.js does the same, line for line."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from optlab.problems import formula_language as language

_CONTEXT = 40
"""An error shows this many characters on either side of a mistake."""


class Token(NamedTuple):
    kind: str
    text: str
    at: int
    power: float = 1.0
    """The 2 of ² and of sin^2."""


class FormulaError(ValueError):
    """A mistake in the `length` characters from `at`."""

    def __init__(self, message: str, at: int, length: int, formula: str) -> None:
        super().__init__(message, at, length, formula)
        self.message, self.at, self.length, self.formula = message, at, length, formula

    def __str__(self) -> str:
        first, marked = max(self.at - _CONTEXT, 0), min(self.length, _CONTEXT)
        shown = re.sub(r"\s", " ", self.formula[first : self.at + marked + _CONTEXT])
        return f"{self.message}\n    {shown}\n    {' ' * (self.at - first)}{'^' * max(marked, 1)}"


def mistake(formula: str, kind: str, token: Token, hint: str = "") -> FormulaError:
    typed = formula[token.at :][: len(token.text)]
    message = language.MISTAKES[kind].replace("<hint>", hint).replace("<text>", typed)
    return FormulaError(message, token.at, len(token.text), formula)


def _nearest_name(word: str) -> str:
    """The function whose name differs in the fewest letters and pairs of letters."""

    def pieces(name: str) -> set[str]:
        return {*name, *(f" {name}"[i : i + 2] for i in range(len(name)))}

    return min(language.FUNCTIONS, key=lambda name: len(pieces(name) ^ pieces(word.lower())))


def _exponent(text: str) -> float:
    return float(re.sub(r"[^-\d]", "", text.translate(str.maketrans(language.LOWERED))))


def tokens(formula: str) -> Iterator[Token]:
    if len(formula) > (most := language.MOST_CHARACTERS):
        raise mistake(formula, "long", Token("long", formula[most:], most))
    plain, at = formula.translate(str.maketrans(language.PLAIN)), 0

    def match(pattern: str) -> str:
        found = re.compile(pattern, re.IGNORECASE | re.ASCII).match(plain, at)
        return found[0] if found else ""

    while at < len(plain):
        kind = next(kind for kind, pattern in language.TOKENS.items() if match(pattern))
        token = Token(kind, match(language.TOKENS[kind]), at)
        at += len(token.text)
        if kind == "raised":
            token = token._replace(power=_exponent(token.text))
        elif kind == "function" and (power := match(language.FUNCTION_POWER)):
            token = token._replace(power=_exponent(power))
            if token.power < 0:
                raise mistake(formula, "inverse", Token(kind, power, at))
            at += len(power)
        if not math.isfinite(float(token.text) if kind == "number" else token.power):
            raise mistake(formula, "overflow", token)
        if kind in language.MISTAKES:
            raise mistake(formula, kind, token, _nearest_name(token.text))
        if kind != "skip":
            yield token

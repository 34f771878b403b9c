"""A formula's text as steps in postfix order: 2x^3 is (2, "x", 3, "power", "multiply").

This is Dijkstra's shunting yard. An operator waits on a stack until one comes that binds less
tightly, so nothing recurses, however deep the brackets. static/formula_parser.js does the same.
"""

import dataclasses
import functools
import re
from typing import NamedTuple, NoReturn

from optlab.problems import formula_language as language
from optlab.problems.formula_language import BINDING, BRACKETS, FUNCTIONS, Step
from optlab.problems.formula_tokens import Token, mistake, tokens


class Parsed(NamedTuple):
    steps: tuple[Step, ...]
    letters: tuple[str, ...]


@dataclasses.dataclass
class _Waiting:
    """An operator or an open bracket, with the steps that follow its operands."""

    binding: str
    steps: tuple[Step, ...] = ()
    bracket: Token | None = None
    function: Token | None = None
    commas: int = 0


class _Parser:
    def __init__(self, formula: str) -> None:
        self.formula, self.tokens = formula, list(tokens(formula))
        self.steps: list[Step] = []
        self.waiting: list[_Waiting] = []
        self.letters: set[str] = set()
        self.has_value = False

    def parse(self) -> Parsed:
        if not self.tokens:
            self.refuse("empty", Token("empty", "", len(self.formula)))
        last = self.tokens[-1]
        while self.tokens:
            token = self.tokens.pop(0)
            (self.after_value if self.has_value else self.before_value)(token)
        if not self.has_value:
            self.refuse("after", last)
        if bracket := self.open_bracket():
            self.refuse("unclosed", bracket, BRACKETS[bracket.text])
        self.release("sum")
        return Parsed(tuple(self.steps), tuple(filter(self.letters.__contains__, language.SLIDERS)))

    def before_value(self, token: Token) -> None:
        if token.kind in ("number", "letter"):
            self.steps.append(float(token.text) if token.kind == "number" else self.letter(token))
            self.has_value = True
        elif token.kind == "function":
            self.function(token)
        elif token.text in language.PREFIX:
            self.wait(_Waiting("sign", language.PREFIX[token.text]))
        elif token.text in BRACKETS:
            self.wait(_Waiting("bracket", ("absolute",) if token.text == "|" else (), token))
        else:
            self.refuse("before", token)

    def after_value(self, token: Token) -> None:
        bracket = self.open_bracket()
        closer = BRACKETS[bracket.text] if bracket else ""
        if token.kind == "number":
            self.refuse("unjoined", token)
        elif token.kind == "raised":
            self.steps += [token.power, "power"]
        elif token.text in language.INFIX:
            binding, step = language.INFIX[token.text]
            if binding != "power":  # Powers are taken from the right.
                self.release(binding)
            self.wait(_Waiting(binding, (step,)))
        elif token.text == ",":
            self.comma(token)
        elif token.text == closer:
            self.close()
        elif token.text in (")", "]", "}"):
            self.refuse("mismatched" if closer else "unopened", token, closer)
        else:
            self.side_by_side(token)

    def side_by_side(self, token: Token) -> None:
        """A product with no sign. In sin 2x cos y, the x joins the argument and cos ends it."""
        self.release("factor")
        follows_function = self.waiting and self.waiting[-1].binding == "function"
        binding = "factor" if follows_function and token.kind != "function" else "product"
        self.release(binding)
        self.wait(_Waiting(binding, ("multiply",)))
        self.before_value(token)

    def letter(self, token: Token) -> Step:
        name = "pi" if token.text.lower() == "pi" else token.text
        if name in language.SLIDERS:
            self.letters.add(name)
        if len(self.letters) > language.MOST_SLIDERS:
            self.refuse("sliders", token)
        return language.CONSTANTS.get(name, name)

    def function(self, token: Token) -> None:
        steps, takes = FUNCTIONS[token.text.lower()]
        if token.power != 1:
            steps += (token.power, "power")
        if self.tokens and self.tokens[0].text in ("(", "[", "{"):
            self.wait(_Waiting("bracket", steps, self.tokens.pop(0), token))
        elif takes == "one":
            self.wait(_Waiting("function", steps))
        else:
            self.refuse(takes, token)

    def comma(self, token: Token) -> None:
        self.release("sum")
        is_decimal = re.match("[0-9],[0-9]", self.formula[token.at - 1 :])
        if not (self.waiting and (function := self.waiting[-1].function)):
            self.refuse("decimal" if is_decimal else "comma", token)
        call, (steps, takes) = self.waiting[-1], FUNCTIONS[function.text.lower()]
        if takes == "one" or (takes == "two" and call.commas):
            self.refuse(*(("decimal", token) if is_decimal else (takes, function)))
        if call.commas:
            self.steps += steps
        call.commas += 1
        self.has_value = False

    def close(self) -> None:
        self.release("sum")
        call = self.waiting.pop()
        if call.function and not call.commas:
            takes = FUNCTIONS[call.function.text.lower()].takes
            if takes != "one":
                self.refuse(takes, call.function)
        self.steps += call.steps

    def open_bracket(self) -> Token | None:
        return next((each.bracket for each in reversed(self.waiting) if each.bracket), None)

    def wait(self, operator: _Waiting) -> None:
        self.waiting.append(operator)
        self.has_value = False

    def release(self, binding: str) -> None:
        """Take the steps of the waiting operators that bind at least this tightly."""
        while self.waiting and BINDING[self.waiting[-1].binding] >= BINDING[binding]:
            self.steps += self.waiting.pop().steps

    def refuse(self, kind: str, token: Token, hint: str = "") -> NoReturn:
        raise mistake(self.formula, kind, token, hint)


@functools.lru_cache(maxsize=64)
def parse(formula: str) -> Parsed:
    """The steps, and the sliders' letters in alphabetical order. Or else a `FormulaError`."""
    return _Parser(formula).parse()

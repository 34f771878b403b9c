"""The language of formulas, as tables. Python's parser and the browser's both read them."""

import math
import string
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from optlab.arrays.backend import Array
from optlab.problems.elementwise import NUMBERS

Step: TypeAlias = float | str
"""One entry of a formula in postfix order: a number, a letter, or the name of a primitive."""

MOST_CHARACTERS, MOST_SLIDERS = 500, 8

_CIRCULAR = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_PLAIN = (*_CIRCULAR, "exp", "log", "sqrt", "log2", "log10", "log1p", "expm1", "sign", "floor")
_INVERSE = tuple(f"arc{name}" for name in _CIRCULAR)

UNARY: dict[str, Callable[[Array], Array]] = {
    **{name: NUMBERS[name] for name in (*_PLAIN, *_INVERSE, "ceil", "negative", "absolute")},
    "relu": lambda a: NUMBERS["maximum"](0.0, a),  # A tie goes to the first, whose slope is 0.
}
BINARY: dict[str, Callable[[Array, Array], Array]] = {
    name: NUMBERS[name]
    for name in (
        *("add", "subtract", "multiply", "divide", "power"),
        *("minimum", "maximum", "hypot", "arctan2", "logaddexp"),
    )
}


class Function(NamedTuple):
    """`steps` follow the arguments. If there are more than two, they follow each further one."""

    steps: tuple[Step, ...]
    takes: str = "one"


def _spelt(names: str, *steps: Step, takes: str = "one") -> dict[str, Function]:
    return dict.fromkeys(names.split(), Function(steps, takes))


FUNCTIONS = {
    **{name: Function((name,)) for name in (*_PLAIN, "ceil", "relu", *_INVERSE)},
    **{f"a{name}": Function((f"arc{name}",)) for name in _CIRCULAR},
    **_spelt("ln", "log"),
    **_spelt("sgn", "sign"),
    **_spelt("abs fabs absolute", "absolute"),
    **_spelt("square", 2.0, "power"),
    **_spelt("sec", "cos", -1.0, "power"),
    **_spelt("csc", "sin", -1.0, "power"),
    **_spelt("cot", "tan", -1.0, "power"),
    **_spelt("softplus", 0.0, "logaddexp"),
    # exp(-softplus(-a)), in which nothing overflows.
    **_spelt("sigmoid", "negative", 0.0, "logaddexp", "negative", "exp"),
    **_spelt("pow power", "power", takes="two"),
    **_spelt("atan2 arctan2", "arctan2", takes="two"),
    **_spelt("min minimum", "minimum", takes="two or more"),
    **_spelt("max maximum", "maximum", takes="two or more"),
    **_spelt("hypot", "hypot", takes="two or more"),
}
CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}

_GREEK = "αβγδεζηθικλμνξοπρστυφχψω"
SLIDERS = "".join(
    each
    for letter in string.ascii_lowercase + _GREEK
    for each in (letter.upper(), letter)
    if each not in "XxYyeπ"
)
"""The letters that become sliders, in alphabetical order."""

_LOOKALIKES = {
    " ": "\t\n\r\xa0\u2002\u2003\u2009\u200a\u200b\u202f\u205f\u3000",
    "-": "−–—‐",
    "*": "×·⋅∙•∗",
    "/": "÷∕⁄",
    "^": "ˆ",
    "(": "（",
    ")": "）",
    ",": "，",
    "x": "X",
    "y": "Y",
    "μ": "µ",
    "ε": "ϵ",
    "θ": "ϑ",
    "φ": "ϕ",
}
PLAIN = {each: plain for plain, others in _LOOKALIKES.items() for each in others}
"""What a character is read as. One stands for one, so that a mistake keeps its place."""

LOWERED = dict(zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-", strict=True))
BRACKETS = {"(": ")", "[": "]", "{": "}", "|": "|"}

# How tightly each thing binds. A function with no brackets takes the factors that are written
# side by side after it, as in sin 2x, and gives way to * and /.
BINDING = {"bracket": 0, "sum": 1, "product": 2, "function": 3, "factor": 4, "sign": 5, "power": 6}
INFIX = {
    "+": ("sum", "add"),
    "-": ("sum", "subtract"),
    "*": ("product", "multiply"),
    "/": ("product", "divide"),
    "^": ("power", "power"),
    "**": ("power", "power"),
}
PREFIX = {"+": (), "-": ("negative",), "√": ("sqrt",)}

_NAME = "|".join(
    name if name.isalpha() else rf"{name}(?![\w.])"  # log25 is not log2 of 5.
    for name in sorted(FUNCTIONS, key=len, reverse=True)
)
# The runs of letters that are products. Any other is taken for a misspelt name.
_PRODUCTS = (
    rf"(?:{_NAME}|pi|x|y)+(?![a-z]|\d+[ (])",  # xlogx, but not sine or log3(x)
    r"[xy]*[a-z][xy]*(?:e(?=\^|\*\*))?(?![a-z])",  # axy and ae^x
    r"[a-z]{2}[xy]+(?![a-z]| *\()",  # abx, but not cox(y)
)
_RAISED = "⁻?[⁰¹²³⁴-⁹]+"

TOKENS = {
    "skip": (
        r"^ *(?:lambda +x *, *y *:|(?:\w+ *\( *x *(?:, *y *)?\)|[a-wz]|loss) *=)"
        r"| +|(?:np|numpy|jnp|math|torch)\.(?=[a-z])"
    ),
    "number": r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?",
    "raised": _RAISED,
    "unknown": rf"(?<![a-z])(?!{'|'.join(_PRODUCTS)})[a-z][a-z\d]*",
    "function": _NAME,
    "letter": f"pi|[xyeπ{SLIDERS}]",
    "symbol": r"\*\*|[-+*/^√,|()[\]{}]",
    "latex": r"\\[a-z]*|\$",
    "comparison": "[=<>≤≥]+",
    "subscript": "[_₀-₉]",
    "character": r"[\ud800-\udbff][\udc00-\udfff]|[\s\S]",  # A browser holds an emoji in halves.
}
"""The first pattern that matches, whatever the case, gives the kind. Some kinds are mistakes."""

FUNCTION_POWER = rf" *(?:{_RAISED}|(?:\^|\*\*) *(?:-?\d+(?![\d.])|\(-?\d+\)|\{{-?\d+\}}))"
"""What may follow a function's name, as in sin^2 x."""

MISTAKES = {
    "long": f"A formula can have at most {MOST_CHARACTERS} characters. Shorten it.",
    "sliders": f"A formula can have at most {MOST_SLIDERS} sliders. Write a number for <text>.",
    "empty": "The formula is empty. Write a function of x and y, such as x^2 + 3y^2.",
    "unknown": (
        "There is no function named <text>. The nearest is <hint>. "
        "To multiply letters, put spaces between them."
    ),
    "latex": "LaTeX is not read. Write (a)/(b) for \\frac{a}{b}, and sin for \\sin.",
    "comparison": "A formula cannot hold <text>. Write the function alone, with max for cases.",
    "subscript": "Subscripts are not read. Write x and y, one letter for a slider, or log2(x).",
    "character": "A formula cannot hold <text>. Use numbers, letters, brackets and + - * / ^.",
    "overflow": "This number is too large. Write one below 1e308.",
    "unjoined": "Nothing joins <text> to what is before it. Put * before it, or ^ for a power.",
    "before": "Something is missing before <text>. Put a number, a letter or a bracket there.",
    "after": "Something is missing after <text>. Put a number, a letter or a bracket there.",
    "unclosed": "This <text> is never closed. Add <hint>.",
    "unopened": "This <text> closes nothing. Remove it, or open a bracket before it.",
    "mismatched": "This <text> does not match the bracket that is open. Close that with <hint>.",
    "decimal": "A comma is not a decimal point. Write 1.5 for 1,5, and 1000 for 1,000.",
    "comma": "A comma only parts the arguments of a function, as in max(x, y). Remove it.",
    "one": "<text> takes one argument. Write <text>(x).",
    "two": "<text> takes two arguments. Write <text>(x, y).",
    "two or more": "<text> takes two or more arguments. Write <text>(x, y).",
    "inverse": "A negative power of a function is ambiguous. Write asin(x), say, or 1/sin(x).",
}
"""<text> stands for the characters that are pointed at."""

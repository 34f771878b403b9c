"""Formulas as people type them, for the tests of Python's side and of the browser's."""

import math
import random
from math import cos, e, exp, log, pi, sin, sqrt

from optlab.problems.formula_language import FUNCTIONS

x, y = AT = 0.7, 1.3

# Each with its value at AT, when every slider is at 2.
TYPED = {
    "x^2": x**2,
    "x**2": x**2,
    "x²": x**2,
    "x⁻¹": 1 / x,
    "x¹⁰y³": x**10 * y**3,
    "2x": 2 * x,
    "xy": x * y,
    "2xy^2": 2 * x * y**2,
    "2(x+1)": 2 * (x + 1),
    "(x+1)(y-1)": (x + 1) * (y - 1),
    "x(x+1)": x * (x + 1),
    "x - y - 1": x - y - 1,
    "x/y/2": x / y / 2,
    "1/2x": x / 2,
    "-x^2": -(x**2),
    "-x²": -(x**2),
    "+x - -y": x + y,
    "2^-x": 2**-x,
    "2^-x y": 2**-x * y,
    "x^2^3": x**8,
    "e^-x^2": exp(-(x**2)),
    "e^x²": exp(x**2),
    "e^2x": exp(2) * x,
    "x^y": x**y,
    "x^4 + y^-2.5 + x^0.5": x**4 + y**-2.5 + sqrt(x),
    "x log x + y log y": x * log(x) + y * log(y),
    "xlogx": x * log(x),
    "sin x cos y": sin(x) * cos(y),
    "sinxcosy": sin(x) * cos(y),
    "sin 2x": sin(2 * x),
    "sin2x": sin(2 * x),
    "sinx": sin(x),
    "sinhx": math.sinh(x),
    "sin x^2": sin(x**2),
    "sin(x)^2": sin(x) ** 2,
    "sin(x)y": sin(x) * y,
    "sin x * y": sin(x) * y,
    "sin x / x": sin(x) / x,
    "sin -2x + 1": sin(-2 * x) + 1,
    "sin cos 2x": sin(cos(2 * x)),
    "cos 2π(x + y)": cos(2 * pi * (x + y)),
    "sin^2(x)": sin(x) ** 2,
    "sin²x + cos^{2} 2y": sin(x) ** 2 + cos(2 * y) ** 2,
    "max^2(x, 3, y)": 9,
    "|x - y|": y - x,
    "||x|-1|": 1 - x,
    "2|x||y|": 2 * x * y,
    "ln|x - y|": log(y - x),
    "|x (2|y| - 9)|": x * (9 - 2 * y),
    "1e-3": 1e-3,
    "2E+3x": 2000 * x,
    "2e": 2 * e,
    "2e-x": 2 * e - x,
    "e^x": exp(x),
    "ae^x": 2 * exp(x),
    ".5 + 2.": 2.5,
    "pi + PI + π + 2pix": 3 * pi + 2 * pi * x,
    "√x y": sqrt(x) * y,
    "√(x² + y²)": math.hypot(x, y),
    "x × y · 3 ÷ 2": x * y * 1.5,
    "x\u00a0−\u2009y\n": x - y,
    "[x + {y - (1)}]^{2}": (x + y - 1) ** 2,
    "X^2 + Sin(Y)": x**2 + sin(y),
    "f(x, y) = x + y": x + y,
    "f(x)=x": x,
    " z = xy": x * y,
    "lambda x, y: x**2": x**2,
    "np.sin(x) + math.pi * torch.abs(-y) + np.e": sin(x) + pi * y + e,
    "ln(x) + log(y)": log(x * y),
    "log2(x) + log10(y)": math.log2(x) + math.log10(y),
    "log1p(x) + expm1(y)": math.log1p(x) + math.expm1(y),
    "exp(x) sqrt(y)": exp(x) * sqrt(y),
    "min(x, y) + 10 max(x, y)": x + 10 * y,
    "min(3, y, -x, 2) + max(0,5x)": 4 * x,
    "tan(x) + cosh(y) + tanh(x)": math.tan(x) + math.cosh(y) + math.tanh(x),
    "sec x + 2csc x + 3cot x": 1 / cos(x) + 2 / sin(x) + 3 / math.tan(x),
    "asin(x) + 2arccos(x) + 3atan(y)": math.asin(x) + 2 * math.acos(x) + 3 * math.atan(y),
    "arcsinh x + 2acosh y + 3atanh x": math.asinh(x) + 2 * math.acosh(y) + 3 * math.atanh(x),
    "sign(-x) + 10floor(y) + 100ceil(y)": 209,
    "relu(x) + relu(-y)": x,
    "sigmoid(x)": 1 / (1 + exp(-x)),
    "softplus(x)": log(1 + exp(x)),
    "hypot(x, y, 2)": math.hypot(x, y, 2),
    "atan2(y, -x)": math.atan2(y, -x),
    "pow(x, y) + np.square(y)": x**y + y**2,
    "ax^2 + bxy + cy^2": 2 * (x**2 + x * y + y**2),
    "abx + f(y + 1)": 4 * x + 2 * (y + 1),
    "αβx^A + sin θ": 4 * x**2 + sin(2),
    "a + b + c + d + f + g + h + i + a": 18,
}

# Each with what is pointed at, where that is, and a part of the message.
MISTAKES = {
    "sine(x)": ("sine", 0, "The nearest is sin."),
    "1 + sqr x": ("sqr", 4, "The nearest is sqrt."),
    "lg x": ("lg", 0, "no function named lg"),
    "cox(y)": ("cox", 0, "The nearest is cos."),
    "foo(x)": ("foo", 0, "no function named foo"),
    "2erf(x)": ("erf", 1, "The nearest is exp."),
    "log3(x)": ("log3", 0, "The nearest is log."),
    "theta x": ("theta", 0, "put spaces between them"),
    "1,5x": (",", 1, "not a decimal point"),
    "sin(0,5x)": (",", 5, "not a decimal point"),
    "(x, y)": (",", 2, "arguments of a function"),
    "x2": ("2", 1, "^ for a power"),
    "2 3": ("3", 2, "Put * before it"),
    "2(x + (y)": ("(", 1, "never closed. Add )."),
    "|x": ("|", 0, "never closed. Add |."),
    "x + y)": (")", 5, "closes nothing"),
    "[x + y)": (")", 6, "Close that with ]."),
    "x +": ("+", 2, "missing after +"),
    "x × × y": ("×", 4, "missing before ×"),
    "sin": ("sin", 0, "missing after sin"),
    "sin()": (")", 4, "missing before )"),
    "log(x, 2)": ("log", 0, "takes one argument"),
    "pow(x, y, x)": ("pow", 0, "takes two arguments"),
    "max(x)": ("max", 0, "takes two or more"),
    "max x": ("max", 0, "takes two or more"),
    "sin^-1(x)": ("^-1", 3, "asin(x)"),
    r"\frac{x}{y}": (r"\frac", 0, "LaTeX"),
    "x_1": ("_", 1, "Subscripts"),
    "y = x^2": ("=", 2, "the function alone"),
    "x!": ("!", 1, "cannot hold !"),
    "x + 1e999": ("1e999", 4, "too large"),
    "a+b+c+d+f+g+h+i+j": ("j", 16, "at most 8 sliders"),
    "x+" * 250 + "xy": ("xy", 500, "at most 500 characters"),
    "f(x, y) = ": ("", 10, "is empty"),
    "constructor": ("constructor", 0, "no function named"),
    "__proto__": ("_", 0, "Subscripts"),
    "alert(1)": ("alert", 0, "no function named"),
    "<img>": ("<", 0, "cannot hold <"),
    "x$&": ("$", 1, "LaTeX"),
    "__import__('os')": ("_", 0, "Subscripts"),
}

# As deep as the limit allows, each with its value at AT.
DEEPEST = {
    "(" * 249 + "x" + ")" * 249: x,
    "|" * 249 + "x" + "|" * 249: x,
    "-" * 499 + "x": -x,
    "√" * 499 + "x": 1,
    "1^" * 249 + "x": 1,
    "x" * 500: x**500,
}

SHARP = (
    "|x| + |y|",
    "|x - y|",
    "sqrt(x^2 + y^2)",
    "(x^2 + y^2)^0.5",
    "(x^4 + y^4)^0.25",
    "hypot(x, y)",
    "atan2(y, x)",
    "max(x, y) - min(x y, 0)",
    "relu(x)^2 + relu(y)",
    "|x|^1.5 + |y|^3",
    "x^0 + y^1",
    "sqrt|x y|",
    "x log x",
    "x^(y + 2)",
    "1/x + y^-2",
    "x/(a - 2)",
    "(-8)^(1/3) x",
    "1/(1 + exp(-400x))",
    "log((1 + e^(-200x))^-1) / 200",
    "(a - 1)^log(x) + y",
    "sigmoid(900x) + softplus(900y)",
)
"""Formulas with kinks, tips of cones, poles, holes and parts that overflow."""


def scrambles(count):
    """Seeded strings of the language's pieces, most of which hold a mistake."""
    pieces = [*"xxxyyae2210.,  ()()[]{}||+-*/^²⁻√π−×Xθ=_\\", "**", "sin", "max(", "log2", "np."]
    rng = random.Random(0)
    texts = ["".join(rng.choices(pieces, k=rng.randint(1, 7))) for _ in range(count)]
    for text in rng.choices(list(TYPED), k=count):
        at = rng.randrange(len(text))
        texts.append(text[:at] + rng.choice(pieces) + text[at + rng.randint(0, 1) :])
    return texts


def of_every_function():
    """Each name, on arguments that depend on both x and y, and at AT lie in its domain."""
    for name, (_, takes) in FUNCTIONS.items():
        inner = "1 + x y^2" if name in ("acosh", "arccosh") else "x y^2 / 2"
        yield f"{name}({inner})" if takes == "one" else f"{name}({inner}, y - x^2)"

"""The language of formulas for the browser: its tables, and interpreters traced from Python.

An interpreter runs a tape of (opcode, left, right) over registers. Each is fixed, whatever is
typed. A register holds a value, or a value and its gradient, or the four parts of a nested dual.
"""

import functools
from collections.abc import Sequence
from typing import Any

from optlab.arrays.backend import Array
from optlab.codegen import javascript
from optlab.codegen.trace import Node, Traced, entries
from optlab.problems import formula_language as tables
from optlab.problems.dual import Dual, SaturatingDual, without_slopes

_NEGATIVE = -1234.5
"""Stands for any negative exponent, since `Dual` treats those apart only as plain numbers."""

# The powers that the browser picks once it knows the exponent. They spare a logarithm, or more.
_UNARY = tables.UNARY | {"square": lambda a: a**2.0}
_BINARY = tables.BINARY | {
    "constant_power": lambda a, b: a ** without_slopes(b),
    "negative_power": lambda a, b: a**_NEGATIVE,
}


class _Brief(SaturatingDual):
    """Calls the chain rule by name, where printing it each time would double the program."""

    @staticmethod
    def chain(factor: Array, slope: Array) -> Array:
        if isinstance(factor, Traced) and isinstance(slope, Traced):
            return Traced(Node("invoke", (entries(factor).item(), entries(slope).item()), "chain"))
        return SaturatingDual.chain(factor, slope)


def _packed(parts: Sequence[Array]) -> Array:
    """A register's parts as the number that Python would compute with."""
    if len(parts) == 4:
        return _Brief(_packed(parts[:2]), {0: _packed(parts[2:])})
    return _Brief(parts[0], dict(enumerate(parts[1:]))) if parts[1:] else parts[0]


def _unpacked(number: Array, width: int) -> list[Array]:
    value, slopes = (number.value, number.slopes) if isinstance(number, Dual) else (number, {})
    if width == 4:
        return _unpacked(value, 2) + _unpacked(slopes.get(0, 0.0), 2)
    return [value, *(slopes.get(i, 0.0) for i in range(width - 1))]


def _interpreter(width: int) -> str:
    """(tape, registers, o) => ..., which writes its results to the registers from o onwards."""
    left, right, results = "abcd"[:width], "efgh"[:width], "pqrs"[:width]
    inputs = {name: Node("input") for name in left + right}
    a, b = (_packed([Traced(inputs[name]) for name in side]) for side in (left, right))

    def assign(names: str, values: Sequence[Array]) -> str:
        outputs = {name: entries(x).item() for name, x in zip(names, values, strict=True)}
        return javascript.assignments(inputs, outputs).replace(f"({_NEGATIVE})", right[0])

    def each(form: str, names: str) -> str:
        return "".join(form.format(name=name, part=part) for part, name in enumerate(names))

    numbers = [*(f(a) for f in _UNARY.values()), *(f(a, b) for f in _BINARY.values())]
    cases = (assign(results, _unpacked(number, width)) for number in numbers)
    chain = assign("p", [SaturatingDual.chain(Traced(inputs["a"]), Traced(inputs["e"]))])
    return (
        f"(chain=>(tape,R,o)=>{{for(let t=0;t<tape.length;t+=3,o+={width}){{"
        f"const i=tape[t+1]*{width},j=tape[t+2]*{width};let {','.join(results)};"
        f"{each('const {name}=R[i+{part}];', left)}{each('const {name}=R[j+{part}];', right)}"
        f"switch(tape[t]){{{''.join(f'case {i}:{{{x}break}}' for i, x in enumerate(cases))}}}"
        f"{each('R[o+{part}]={name};', results)}}}}})((a,e)=>{{let p;{chain}return p}})"
    )


@functools.cache
def language() -> dict[str, Any]:
    """All that static/formula*.js need, as JSON."""
    return {
        "mostCharacters": tables.MOST_CHARACTERS,
        "mostSliders": tables.MOST_SLIDERS,
        "functions": {name: [list(steps), n] for name, (steps, n) in tables.FUNCTIONS.items()},
        "constants": tables.CONSTANTS,
        "sliders": tables.SLIDERS,
        "plain": tables.PLAIN,
        "lowered": tables.LOWERED,
        "brackets": tables.BRACKETS,
        "binding": tables.BINDING,
        "infix": {symbol: list(x) for symbol, x in tables.INFIX.items()},
        "prefix": {symbol: list(x) for symbol, x in tables.PREFIX.items()},
        "tokens": [list(each) for each in tables.TOKENS.items()],
        "functionPower": tables.FUNCTION_POWER,
        "mistakes": tables.MISTAKES,
        "unary": list(_UNARY),
        "binary": list(_BINARY),
        "interpreters": {width: _interpreter(int(width)) for width in "134"},
    }

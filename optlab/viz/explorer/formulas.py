"""The language of formulas for the browser: its tables, and interpreters traced from Python.

An interpreter runs a tape of (opcode, left, right) over registers. Each is fixed, whatever is
typed. A register holds a value, or a value and its gradient, or the four parts of a nested dual.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from optlab.arrays.backend import Array
from optlab.codegen import javascript
from optlab.codegen.trace import Node, Traced, entries
from optlab.problems import formula_language as tables
from optlab.problems.dual import Dual, SaturatingDual, without_slopes

_NEGATIVE = -1234.5
"""Stands for any negative exponent, since `Dual` treats those apart only as plain numbers."""

_POW = "const pow=(a,b)=>a==1||a==-1&&Math.abs(b)==Infinity?1:Math.pow(a,b);"
"""As numpy's. JavaScript alone makes NaN of 1^Infinity, and every slider starts at 1."""

# The browser picks among the added ones once it knows a power's base or exponent.
_UNARY = tables.UNARY | {"square": lambda a: a**2.0}
_BINARY = tables.BINARY | {
    "constant_power": lambda a, b: a ** without_slopes(b),
    "negative_power": lambda a, b: a**_NEGATIVE,
}


class _Brief(SaturatingDual):
    """Calls the chain rule by name, since printing it at each use would double the program."""

    @staticmethod
    def chain(factor: Array, slope: Array) -> Array:
        if isinstance(factor, float) or isinstance(slope, float):
            return SaturatingDual.chain(factor, slope)
        factors, width = factor if isinstance(factor, tuple) else (factor,), _width(slope)
        args = tuple(entries(x).item() for each in (*factors, slope) for x in _parts(each, width))
        names = (f"k{len(factors)}{width}{part}" for part in range(width))
        return _number([Traced(Node("invoke", args, name)) for name in names])


def _width(number: Array) -> int:
    return 2 if isinstance(number, Dual) else 1


def _number(parts: Sequence[Array]) -> Array:
    """A register's parts as the number that Python would compute with."""
    if len(parts) == 4:
        return _Brief(_number(parts[:2]), {0: _number(parts[2:])})
    return _Brief(parts[0], dict(enumerate(parts[1:]))) if parts[1:] else parts[0]


def _parts(number: Array, width: int) -> list[Array]:
    """The inverse of `_number`."""
    value, slopes = (number.value, number.slopes) if isinstance(number, Dual) else (number, {})
    if width == 4:
        return _parts(value, 2) + _parts(slopes.get(0, 0.0), 2)
    return [value, *(slopes.get(i, 0.0) for i in range(width - 1))]


def _printed(operands: Sequence[str], outputs: str, function: Callable[..., list[Array]]) -> str:
    """Statements that set `outputs` to function(*operands). Each letter is a part's variable."""
    inputs = {name: Node("input") for name in "".join(operands)}
    results = function(*(_number([Traced(inputs[x]) for x in names]) for names in operands))
    nodes = {name: entries(x).item() for name, x in zip(outputs, results, strict=True)}
    return javascript.assignments(inputs, nodes)


def _chain_rule(count: int, width: int, part: int) -> str:
    """What `_Brief` calls: one part of the chain rule, for one factor or for a pair."""

    def chain(*numbers: Array) -> list[Array]:
        factor = numbers[:2] if count == 2 else numbers[0]
        return [_parts(SaturatingDual.chain(factor, numbers[-1]), width)[part]]

    operands = [names[:width] for names in ("ab", "cd", "ef")[: count + 1]]
    body = _printed(operands, "p", chain)
    return f"const k{count}{width}{part}=({','.join(''.join(operands))})=>{{let p;{body}return p}};"


def _interpreter(width: int) -> str:
    """(tape, registers, o) => ..., which writes its results to the registers from o onwards."""
    left, right, results = "abcd"[:width], "efgh"[:width], "pqrs"[:width]

    def case(opcode: int, name: str) -> str:
        function, operands = (_UNARY | _BINARY)[name], [left] if name in _UNARY else [left, right]
        body = _printed(operands, results, lambda *x: _parts(function(*x), width))
        return f"case {opcode}:{{{body.replace(f'({_NEGATIVE})', right[0])}break}}"

    def each(form: str, names: str) -> str:
        return "".join(form.format(name=name, part=part) for part, name in enumerate(names))

    return (
        f"(tape,R,o)=>{{for(let t=0;t<tape.length;t+=3,o+={width}){{"
        f"const i=tape[t+1]*{width},j=tape[t+2]*{width};let {','.join(results)};"
        f"{each('const {name}=R[i+{part}];', left)}{each('const {name}=R[j+{part}];', right)}"
        f"switch(tape[t]){{{''.join(itertools.starmap(case, enumerate(_UNARY | _BINARY)))}}}"
        f"{each('R[o+{part}]={name};', results)}}}}}"
    )


def _interpreters() -> str:
    """An expression for the interpreters, by the width of their registers."""
    forms = [(count, width, part) for count in (1, 2) for width in (1, 2) for part in range(width)]
    chain_rules = "".join(itertools.starmap(_chain_rule, forms))
    interpreters = ",".join(f"{width}:{_interpreter(width)}" for width in (1, 3, 4))
    interpreters = interpreters.replace("Math.pow", "pow")
    return f"(()=>{{{_POW}{chain_rules}return{{{interpreters}}}}})()"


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
        "interpreters": _interpreters(),
    }

"""Print a traced graph as a JavaScript function."""

import itertools
import json
import math
from collections.abc import Sequence
from typing import Any

from optlab.codegen.trace import Node, Untranslatable, outermost

_INFIX = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "less": "<", "less_equal": "<=",
    "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!=", "bitwise_and": "&",
    "bitwise_or": "|",
}  # fmt: skip
_MATH = {
    "absolute": "abs", "fabs": "abs", "maximum": "max", "minimum": "min", "power": "pow",
    "arcsin": "asin", "arccos": "acos", "arctan": "atan", "arctan2": "atan2",
    "arcsinh": "asinh", "arccosh": "acosh", "arctanh": "atanh",
}  # fmt: skip
_SAME = "sign floor ceil sqrt exp expm1 log log1p log2 log10 sin cos tan sinh cosh tanh hypot"
# JavaScript's % takes the sign of the left side, and Python's that of the right.
_REMAINDER = "({0} % {1} != 0 && {0} < 0 != {1} < 0 ? {0} % {1} + {1} : {0} % {1})"
_FORMS = {
    **{op: f"{{0}} {symbol} {{1}}" for op, symbol in _INFIX.items()},
    **{op: f"Math.{_MATH.get(op, op)}({{all}})" for op in [*_MATH, *_SAME.split()]},
    "positive": "{0}",
    "negative": "-{0}",
    "square": "{0} * {0}",
    "invert": "!{0}",
    "logical_not": "{0} == 0",
    "logical_and": "{0} != 0 && {1} != 0",
    "logical_or": "{0} != 0 || {1} != 0",
    "isfinite": "isFinite({0})",
    "isnan": "isNaN({0})",
    "exp2": "Math.pow(2, {0})",
    "deg2rad": "{0} * (Math.PI / 180)",
    "radians": "{0} * (Math.PI / 180)",
    "rint": "Math.round({0}) - (Math.abs({0} % 1) == 0.5 && Math.round({0}) % 2 != 0)",
    "uniform": "runtime.uniform({all})",
    "where": "{0} ? {1} : {2}",
    "remainder": _REMAINDER,
    # 1 // 0.1 is 9, though 1 / 0.1 rounds to 10.
    "floor_divide": f"Math.round(({{0}} - {_REMAINDER}) / {{1}})",
    "logaddexp": "Math.max({0}, {1}) + Math.log1p(Math.exp(-Math.abs({0} - {1})))",
}


def _literal(number: Any) -> str:
    x = float(number)
    text = (
        repr(x)
        if math.isfinite(x)
        else "NaN"
        if math.isnan(x)
        else repr(x).replace("inf", "Infinity")
    )
    return f"({text})" if text.startswith("-") else text


class _Block:
    """The statements of one function body. A repeated expression is computed once."""

    def __init__(self, names: dict[Node, str], counter: "itertools.count[int]") -> None:
        self.names, self.counter = names, counter
        self.known: dict[str, str] = {}

    def print(self, outputs: Sequence[Any]) -> str:
        lines = []
        for node in [node for node in outermost(outputs) if node not in self.names]:
            text = self.expression(node)
            if text not in self.known:
                self.known[text] = f"v{next(self.counter)}"
                lines.append(f"const {self.known[text]} = {text};")
            self.names[node] = self.known[text]
        return "\n".join([*lines, f"return [{', '.join(map(self.name, outputs))}];"])

    def name(self, x: Any) -> str:
        return self.names[x] if isinstance(x, Node) else _literal(x)

    def expression(self, node: Node) -> str:
        args = [self.name(arg) for arg in node.args]
        match node.op:
            case "input":
                return "{}[{}]".format(*node.detail)
            case "item":
                return f"{args[0]}[{node.detail}]"
            case "invoke":
                return f"{node.detail}({', '.join(args)})"
            case "take":
                return f"[{', '.join(map(_literal, node.detail))}][{args[0]}]"
            case "repeat" | "scan":
                carry = {each: f"v{next(self.counter)}" for each in node.detail.carry}
                body = _Block(self.names | carry, self.counter).print(node.detail.results)
                loop = "runtime.repeat" if node.op == "repeat" else "arrays.scan"
                head = f"{loop}({node.detail.limit}, [{', '.join(args)}]"
                return f"{head}, ({', '.join(carry.values())}) => {{\n{body}\n}})"
            case "eigh" | "solve":
                return f"runtime.{node.op}({node.detail}, [{', '.join(args)}])"
            case "pack":
                return f"[{', '.join(args)}]"
            case "map":
                op, size, is_long = node.detail
                each = [f"{x}[i]" if long else x for x, long in zip(args, is_long, strict=True)]
                return f"arrays.fill({size}, (i) => {_formula(op, each)})"
            case "view" | "gather" | "row" | "reduce" | "cumsum" | "join" | "matmul" | "matches":
                args += map(json.dumps, node.detail or ())
                return f"arrays.{node.op}({', '.join(args)})"
        return _formula(node.op, args)


def _formula(op: str, args: Sequence[str]) -> str:
    if op == "power" and args[1] == _literal(2):
        op = "square"
    if op not in _FORMS:
        raise Untranslatable(f"it calls {op}")
    return _FORMS[op].format(*args, all=", ".join(args))


def function(parameters: Sequence[str], outputs: Sequence[Any]) -> str:
    """An arrow function that returns the outputs as an array.

    It needs `runtime` in scope, and `arrays` too if it was traced from vectors.
    """
    return f"({', '.join(parameters)}) => {{\n{_Block({}, itertools.count()).print(outputs)}\n}}"

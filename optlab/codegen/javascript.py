"""Print a traced graph as a JavaScript function."""

import itertools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from optlab.codegen.operators import JAVASCRIPT
from optlab.codegen.trace import Node, Untranslatable, outermost


def _literal(number: Any) -> str:
    text = json.dumps(float(number))  # It writes NaN and Infinity as JavaScript does.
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
    if op == "uniform":
        return f"runtime.uniform({', '.join(args)})"
    if op not in JAVASCRIPT:
        raise Untranslatable(f"it calls {op}")
    return JAVASCRIPT[op].format(*args)


def function(parameters: Sequence[str], outputs: Sequence[Any]) -> str:
    """An arrow function that returns the outputs as an array.

    It needs `runtime` in scope, and `arrays` too if it was traced from vectors.
    """
    return f"({', '.join(parameters)}) => {{\n{_Block({}, itertools.count()).print(outputs)}\n}}"


def assignments(inputs: Mapping[str, Node], outputs: Mapping[str, Any]) -> str:
    """Statements that set the variables `outputs` from the variables `inputs`, in few characters.

    This is for plain arithmetic. What is used only once is written where it is used.
    """
    block = _Block({node: name for name, node in inputs.items()}, itertools.count())
    block.print(list(outputs.values()))
    source = "".join(f"{name}={block.name(x)};" for name, x in outputs.items())
    for text, name in reversed(block.known.items()):
        uses = re.split(rf"\b{name}\b", source)
        if len(uses) > 2:
            source = f"const {name}={text};{source}".replace(";const ", ",", 1)
            continue
        is_call = re.fullmatch(r"[\w.]+\([^()]*\)", text)
        stands_alone = re.search(r"(\w=|[(,]) ?$", uses[0][-3:]) and uses[1][0] in ";,)"
        source = (text if is_call or stands_alone else f"({text})").join(uses)
    return re.sub(r"(?<!const) |\.0\b", "", source)

"""Rewrite a graph in the operations that torch does in one pass, such as a + c * x * y."""

import collections
from collections.abc import Mapping
from typing import NamedTuple

from optlab.codegen.fused.graph import FULL, NUMBER, Node
from optlab.codegen.fused.program import Section, needed

FUSED = {"add_scaled": "add", "add_product": "addcmul", "add_quotient": "addcdiv"}
"""Their `detail` is how many of the arguments are lists, and the text of the factor."""


class Style(NamedTuple):
    """How a step is to be run."""

    is_cpu: bool
    is_traced: bool
    """Under `torch.compile` the scalars are tensors, and the compiler does the fusing."""
    folds: bool
    """Whether the scalars are of such a size that their product may stand for them."""


class _Term(NamedTuple):
    op: str
    lists: tuple[int, ...]
    factors: list[tuple[str, int]]
    """Each scalar, after "*" or "/"."""

    @property
    def passes_saved(self) -> int:
        return len(self.lists) - 1 + len(self.factors)


def rewritten(
    section: Section, choices: Mapping[int, bool], style: Style
) -> tuple[list[Node], dict[str, int]]:
    """The section's nodes, each in its old place, and the places of its results."""
    nodes, results = _chosen(section, choices)
    order = needed(nodes, results.values())
    reads = collections.Counter([*(k for i in order for k in nodes[i].args), *results.values()])
    terms = _Terms(nodes, reads, section.dtype, style.is_cpu)
    for i in reversed(order) if not style.is_traced else ():
        node = nodes[i]
        if node.op in ("add", "subtract") and style.folds and terms.are_lists(*node.args):
            nodes[i] = terms.fused(node)
        elif node.op == "sum" and node.detail is None and not style.is_cpu:
            terms.as_norm(i)  # The CPU's norm adds up a long array much less accurately.
    return nodes, results


def _chosen(section: Section, choices: Mapping[int, bool]) -> tuple[list[Node], dict[str, int]]:
    """The graph in which each `where` on a scalar is the branch that it takes."""
    nodes, same = list[Node](), dict[int, int]()
    for i, node in enumerate(section.nodes):
        node = node._replace(args=tuple(same.get(k, k) for k in node.args))
        if i in choices:
            k = node.args[1 if choices[i] else 2]
            node = node._replace(op="cast" if nodes[k].level == FULL else "fill", args=(k,))
            if nodes[k].level == FULL and nodes[k].dtype == node.dtype:
                same[i] = k
        elif node.op == "power" and node.detail == 2:
            node = node._replace(op="multiply", args=node.args * 2, detail=None)
        elif node.op == "power" and node.detail == 0.5:
            node = node._replace(op="sqrt", detail=None)
        nodes.append(node)
    return nodes, {name: same.get(i, i) for name, i in section.results.items()}


class _Terms:
    def __init__(self, nodes: list[Node], reads: Mapping[int, int], dtype: str, cpu: bool) -> None:
        self._nodes, self._reads, self._dtype, self._is_cpu = nodes, reads, dtype, cpu

    def are_lists(self, *places: int) -> bool:
        return all(
            (self._nodes[i].level, self._nodes[i].dtype) == (FULL, self._dtype) for i in places
        )

    def fused(self, node: Node) -> Node:
        """A sum or a difference, with one of its terms worked out on the way."""
        base, other = node.args
        term = self._term(other)
        if node.op == "add" and self._term(base).passes_saved > term.passes_saved:
            base, term = other, self._term(base)
        if not term.passes_saved:
            return node
        factor = "-1" if node.op == "subtract" else "1"
        factor += "".join(f" {sign} x{k}" for sign, k in term.factors)
        args = base, *term.lists, *(k for _, k in term.factors)
        detail = 1 + len(term.lists), factor.removeprefix("1 * ") if factor != "1" else ""
        return node._replace(op=term.op, args=args, detail=detail)

    def _term(self, i: int) -> _Term:
        i, factors = self._unscaled(i)
        node = self._nodes[i]
        if self._reads[i] == 1 and node.op == "divide" and self.are_lists(*node.args):
            above, more = self._unscaled(node.args[0])
            return _Term("add_quotient", (above, node.args[1]), factors + more)
        # A square can overflow where (c * g) * g does not, so a product keeps its written order.
        # torch's is (c * x) * y on the CPU, and c * (x * y) on a GPU.
        if self._reads[i] == 1 and node.op == "multiply" and self.are_lists(*node.args):
            first, inner = self._unscaled(node.args[0]) if self._is_cpu else (node.args[0], [])
            if not factors:
                return _Term("add_product", (first, node.args[1]), inner)
        return _Term("add_scaled", (i,), factors)

    def _unscaled(self, i: int) -> tuple[int, list[tuple[str, int]]]:
        """What i is a scalar's multiple of, if nothing else reads i."""
        node = self._nodes[i]
        if self._reads[i] == 1 and node.op in ("multiply", "divide"):
            for x, c in (node.args, node.args[::-1])[: 1 + (node.op == "multiply")]:
                if self.are_lists(x) and self._nodes[c].level == NUMBER:
                    return x, [("*" if node.op == "multiply" else "/", c)]
        return i, []

    def as_norm(self, i: int) -> None:
        """A sum of squares, or of absolute values, is one call for all the leaves."""
        nodes = self._nodes
        term = nodes[nodes[i].args[0]]
        power = {"absolute": 1, "multiply": 2}.get(term.op)
        if power and len(set(term.args)) == 1 and self.are_lists(*term.args):
            nodes[i] = nodes[i]._replace(op="norm", args=term.args[:1], detail=power)

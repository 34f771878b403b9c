"""Rewrite a graph in the operations that torch does in one pass, such as a + c * x * y."""

import collections
from collections.abc import Mapping
from typing import NamedTuple

from optlab.codegen.fused.graph import FULL, Node
from optlab.codegen.fused.program import Section, needed


class Style(NamedTuple):
    """How a step is to be run."""

    is_cpu: bool
    is_traced: bool = False
    """Under `torch.compile` the scalars are tensors, and the compiler does the fusing."""
    folds: bool = True
    """Whether the product of some scalars may stand for them. It may be out of range."""
    decays_first: bool = True
    """Whether w - (step + c * w) may shrink w by itself first. Rounding would lose a tiny c."""


class _Term(NamedTuple):
    op: str
    lists: tuple[int, ...]
    factors: list[str]
    """Such as "* values[3]" and "/ values[8]"."""
    passes_saved: int


class Terms:
    """A section's `nodes`, each in its old place, and the places of its `results`.

    There are new operations. "add_scaled", "addcmul" and "addcdiv" are torch's, and "add_number"
    adds a scalar. The `detail` of each is the text of its scalar, which may be one of `products`.
    """

    def __init__(self, section: Section, choices: Mapping[int, bool], style: Style) -> None:
        self._dtype, self._style = section.dtype, style
        self.nodes, self.results = nodes, results = _chosen(section, choices)
        self.products: list[str] = []
        self.decays: list[int] = []
        """The place of each c for which `decays_first` has been used."""
        order = needed(nodes, results.values())
        self._reads = collections.Counter(k for i in order for k in nodes[i].args)
        self._reads.update(results.values())
        for i in reversed(order) if not style.is_traced else ():
            node = nodes[i]
            if node.op in ("add", "subtract") and style.folds and self._are_lists(*node.args):
                if node.op == "subtract" and style.decays_first:
                    self._decay_first(i)
                self._fuse(i)
            elif node.op == "sum" and node.detail is None and not style.is_cpu:
                self._as_norm(i)  # The CPU's norm adds up a long array much less accurately.

    def _are_lists(self, *places: int) -> bool:
        nodes = (self.nodes[i] for i in places)
        return all(node.level == FULL and node.dtype == self._dtype for node in nodes)

    def _is_only_a(self, op: str, i: int) -> bool:
        """Whether i is this operation, and is read just once."""
        return self.nodes[i].op == op and self._reads[i] == 1

    def _decay_first(self, i: int) -> None:
        """Make w - (step + c * w) into (w - c * w) - step, which needs no temporary."""
        nodes, (w, total) = self.nodes, self.nodes[i].args
        if not (self._is_only_a("add", total) and self._are_lists(*nodes[total].args)):
            return
        step, pull = nodes[total].args
        if self._is_only_a("multiply", pull) and nodes[pull].args[1] == w:
            c = nodes[pull].args[0]
            if nodes[c].dtype == "number":
                nodes[total] = nodes[total]._replace(op="subtract", args=(w, pull))
                nodes[i] = nodes[i]._replace(args=(total, step))
                self.decays.append(c)

    def _fuse(self, i: int) -> None:
        """Have a sum or a difference work out one of its terms on the way."""
        node = self.nodes[i]
        base, other = node.args
        term = self._term(other)
        if node.op == "add" and self._term(base).passes_saved > term.passes_saved:
            base, term = other, self._term(base)
        if term.passes_saved:
            factors = term.factors + (self._cleared(term.lists[1]) if term.op == "addcdiv" else [])
            scalar = self._scalar("-1" if node.op == "subtract" else "1", factors)
            self.nodes[i] = node._replace(op=term.op, args=(base, *term.lists), detail=scalar)

    def _term(self, i: int) -> _Term:
        i, factors = self._unscaled(i)
        args = self.nodes[i].args
        if self._is_only_a("divide", i) and self._are_lists(*args):
            above, more = self._unscaled(args[0])
            return _Term("addcdiv", (above, args[1]), factors + more, 1 + len(factors + more))
        # A square can overflow where (c * g) * g does not, so a product keeps its written order.
        # torch's is (c * x) * y on the CPU, and c * (x * y) on a GPU.
        if self._is_only_a("multiply", i) and self._are_lists(*args) and not factors:
            first, inner = self._unscaled(args[0]) if self._style.is_cpu else (args[0], [])
            return _Term("addcmul", (first, args[1]), inner, 1 + len(inner))
        return _Term("add_scaled", (i,), factors, len(factors))

    def _unscaled(self, i: int) -> tuple[int, list[str]]:
        """What i is a scalar's multiple of, if nothing else reads i."""
        for op, sign, places in [("multiply", "*", (0, 1)), ("divide", "/", (0,))]:
            for k in places if self._is_only_a(op, i) else ():
                x, c = self.nodes[i].args[k], self.nodes[i].args[1 - k]
                if self._are_lists(x) and self.nodes[c].dtype == "number":
                    return x, [f"{sign} values[{c}]"]
        return i, []

    def _cleared(self, i: int) -> list[str]:
        """Make a denominator x / c + e into x + e * c, and give the factor that makes up for it."""
        node = self.nodes[i]
        if not (self._is_only_a("add", i) and self.nodes[node.args[1]].dtype == "number"):
            return []
        x, factors = self._unscaled(node.args[0])
        if not (factors and factors[0].startswith("/")):
            return []
        factor = factors[0].replace("/", "*")
        scalar = self._scalar(f"values[{node.args[1]}]", [factor])
        self.nodes[i] = node._replace(op="add_number", args=(x,), detail=scalar)
        return [factor]

    def _scalar(self, first: str, factors: list[str]) -> str:
        text = " ".join([first, *factors]).replace("1 * ", "")
        if "*" not in text and "/" not in text:
            return text
        self.products.append(text)
        return f"products[{len(self.products) - 1}]"

    def _as_norm(self, i: int) -> None:
        """A sum of squares, or of absolute values, is one call for all the leaves."""
        term = self.nodes[self.nodes[i].args[0]]
        power = {"absolute": 1, "multiply": 2}.get(term.op)
        if power and len(set(term.args)) == 1 and self._are_lists(*term.args):
            self.nodes[i] = self.nodes[i]._replace(op="norms", args=term.args[:1], detail=power)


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

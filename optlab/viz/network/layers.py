"""The networks that a figure offers, and their loss and its derivatives as tables for the page."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from optlab.arrays import tree
from optlab.arrays.backend import Array, call
from optlab.arrays.tree import Tree
from optlab.codegen.table import Results, table
from optlab.codegen.tensors import given
from optlab.codegen.trace import translating
from optlab.problems.dual import Dual
from optlab.problems.plane import Points

WIDTHS, DEPTHS = (2, 4, 8, 16, 32), (1, 2, 3, 4)
_WIDEST, _DEEPEST = 64, 6


class Architectures:
    """The hidden layers that a reader can choose, starting from `hidden`.

    If it `is_fixed`, or its layers differ in width, there is no other choice.
    """

    def __init__(self, hidden: Sequence[int], is_fixed: bool = False) -> None:
        if not 1 <= len(hidden) <= _DEEPEST or max(hidden) > _WIDEST:
            raise ValueError(
                f"The page trains 1 to {_DEEPEST} hidden layers of up to {_WIDEST} units, not "
                f"hidden={tuple(hidden)}. Choose such a network, or train yours with optlab.run."
            )
        self.hidden, self.is_fixed = tuple(hidden), is_fixed or len(set(hidden)) > 1
        self.widths = () if self.is_fixed else tuple(sorted({*WIDTHS, hidden[0]}))
        self.depths = (len(hidden),) if self.is_fixed else tuple(sorted({*DEPTHS, len(hidden)}))

    @property
    def names(self) -> list[str]:
        """Those of all the parameters that any of these networks has."""
        return list(tree.flatten(_first_weights((1,) * max(self.depths))))

    @functools.cached_property
    def examples(self) -> Tree:
        """Parameters to trace a step on: the network's own, or else one of each possible shape."""
        if self.is_fixed:
            return _first_weights(self.hidden)
        found = (tree.flatten(_first_weights((width, width))).values() for width in self.widths)
        by_shape = {w.shape: w for w in itertools.chain(*found)}
        return [{"weight" if w.ndim == 2 else "bias": w} for w in by_shape.values()]

    def spec(self) -> dict[str, Any]:
        activations = Points.hypers["activation"].choices
        return {
            "hidden": self.hidden if self.is_fixed else None,
            "leaves": [(name, w.shape) for name, w in tree.flatten(self.examples).items()],
            "networks": {
                f"{depth} {activation}": _network(depth, activation)
                for depth, activation in itertools.product(self.depths, activations)
            },
        }


def _first_weights(hidden: Sequence[int]) -> Tree:
    return Points(hidden=hidden).initial()


class _Along(Dual):
    """An array with its derivative along one direction, through a layer's matrix products."""

    @classmethod
    def apply(cls, name: str, *args: Any, **options: Any) -> Any:
        if name != "matmul":
            return super().apply(name, *args, **options)
        a, b = (x.value if isinstance(x, Dual) else x for x in args)
        terms = [x.slopes[0] @ b for x in args[:1] if isinstance(x, Dual)]
        terms += [a @ x.slopes[0] for x in args[1:] if isinstance(x, Dual)]
        return cls(a @ b, {0: sum(terms[1:], terms[0])})

    @property
    def T(self) -> Array:
        return self.through(np.transpose)

    @property
    def real(self) -> Array:
        return self

    def sum(self, axis: int) -> Array:
        return call("sum", self, axis=axis)


def _named(arrays: Tree) -> Results:
    return {(None, name): x for name, x in tree.flatten(arrays).items()}


@functools.cache
@translating()
def _network(depth: int, activation: str) -> dict[str, Any]:
    """The model's own forward and backward passes. No length is recorded, so any width will do."""
    model = Points(hidden=(3,) * depth, activation=activation)
    w = tree.map_named(lambda name, x: given("w", name, x.shape), model.initial())
    batch = {"x": given("batch", "x", (11, 2)), "y": given("batch", "y", (11, 1))}
    loss, grads = model.objective(w, batch)
    moving = tree.map_named(lambda name, x: _Along(x, {0: given("v", name, x.shape)}), w)
    turning = model.objective(moving, batch)[1]
    return table(
        objective=_named(grads) | {(None, "loss"): loss},
        hvp=_named(tree.map_named(lambda _, g: g.slopes[0], turning)),
        metrics=_named(model.metrics(w, batch)),
        predict={(None, "logits"): model.predict(w, batch["x"])},
    )

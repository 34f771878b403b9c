"""Trees of parameters by name, with T5X's calls. A name is the keys, joined by "/"."""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from optlab.arrays import tree as core
from optlab.arrays.tree import Tree
from optlab.core import patterns

__all__ = ["match_fn", "scale_sharded_grads", "tree_flatten_with_names", "tree_map_with_names"]

_Keys: TypeAlias = tuple[str | int, ...]
_Match: TypeAlias = Callable[[str], bool]


def match_fn(prefix: str | None) -> _Match:
    """A test of whether a name *starts* with a match of this regex. None and "" match nothing.

    Groups and learners differ: their patterns must match the whole name.
    """
    if prefix is None or prefix == "":
        return lambda name: False
    pattern = patterns.compiled(patterns.checked(prefix, "match_fn"))
    return lambda name: pattern.match(name) is not None


@dataclasses.dataclass(frozen=True)
class Structure:
    """A tree without its leaves."""

    skeleton: Tree
    places: tuple[_Keys, ...] = dataclasses.field(repr=False)

    @property
    def num_leaves(self) -> int:
        return len(self.places)

    def unflatten(self, leaves: Iterable[Any]) -> Tree:
        """The tree that has these leaves, in the order of `tree_flatten_with_names`."""
        leaves = list(leaves)
        if len(leaves) != self.num_leaves:
            raise ValueError(
                f"The structure has {self.num_leaves} leaves, not {len(leaves)}. Give one for each."
            )
        values = dict(zip(self.places, leaves, strict=True))
        return _map(lambda keys, _: values[keys], self.skeleton)


def tree_flatten_with_names(tree: Tree) -> tuple[list[tuple[str, Any]], Structure]:
    """(name, leaf) pairs, depth first, and a structure whose `unflatten(leaves)` rebuilds the tree.

    Keys and fields are sorted, and lists keep their order. None is a leaf, an empty container
    gives no pair, and a bare leaf is named "".
    """
    leaves: dict[_Keys, Any] = {}
    skeleton = _map(leaves.__setitem__, tree)
    if not leaves:
        raise ValueError(f"The tree {tree!r:.60} has no leaves. Pass one that holds an array.")
    places = tuple(sorted(leaves))
    pairs = [("/".join(map(str, keys)), leaves[keys]) for keys in places]
    return pairs, Structure(skeleton, places)


def tree_map_with_names(
    f: Callable[[Any], Any], param_tree: Tree, match_name_fn: _Match = lambda name: True
) -> Tree:
    """The tree with `f(leaf)` in place of each leaf whose name passes `match_name_fn`."""
    _check_test("match_name_fn", match_name_fn)
    pairs, structure = tree_flatten_with_names(param_tree)
    return structure.unflatten(f(leaf) if match_name_fn(name) else leaf for name, leaf in pairs)


def scale_sharded_grads(grads: Tree, sharded_match_fn: _Match | None, scale_factor: float) -> Tree:
    """The gradients, with those whose names match multiplied. With no test, `grads` itself."""
    if sharded_match_fn is None:
        return grads
    _check_test("sharded_match_fn", sharded_match_fn)
    # One of numpy's own numbers would widen the gradients to its dtype.
    factor = scale_factor.item() if isinstance(scale_factor, np.generic) else scale_factor
    return tree_map_with_names(lambda g: g if g is None else g * factor, grads, sharded_match_fn)


def _check_test(argument: str, test: Any) -> None:
    if not callable(test):
        raise TypeError(
            f"{argument} must be a function of a name, not {test!r}. Make one with match_fn(regex)."
        )


def _map(visit: Callable[[_Keys, Any], Any], node: Tree, keys: _Keys = ()) -> Tree:
    """Unlike the optimizers' walk, this one escapes no key and visits a dataclass's numbers."""
    if isinstance(node, Mapping):
        if others := [key for key in node if not isinstance(key, str)]:
            raise TypeError(f"The key {others[0]!r} cannot be in a name. Use strings as keys.")
        items = {key: _map(visit, child, (*keys, key)) for key, child in node.items()}
        if not isinstance(node, dict):
            return type(node)(items)  # type: ignore[call-arg]
        same_kind = copy.copy(node)
        same_kind.update(items)
        return same_kind
    if isinstance(node, list | tuple):
        fields = getattr(node, "_fields", None)
        labels = fields or range(len(node))
        values = [_map(visit, x, (*keys, key)) for key, x in zip(labels, node, strict=True)]
        return type(node)(*values) if fields else type(node)(values)
    if dataclasses.is_dataclass(type(node)) and not core.is_leaf(node):
        new = copy.copy(node)
        for field in dataclasses.fields(node):
            # These are JAX's and Flax's marks for a field that is part of the structure.
            if not field.metadata.get("static") and field.metadata.get("pytree_node", True):
                value = _map(visit, getattr(node, field.name), (*keys, field.name))
                object.__setattr__(new, field.name, value)
        return new
    # A leaf, or a class that is registered with JAX.
    return core.map_named(
        lambda name, x: visit((*keys, core.path(name)) if name else keys, x), node
    )

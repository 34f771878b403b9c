"""Checks on what a learner is passed. Unlike an optimizer's, its parameters may be integers."""

import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from optlab.arrays import tree
from optlab.arrays.backend import Array, backend_of, is_symbolic
from optlab.arrays.conversion import dtype_name, like, to_numpy
from optlab.arrays.tree import Tree, where_is
from optlab.core import precision
from optlab.core.layers import checks
from optlab.core.state import Leaves
from optlab.errors import nearest


def is_float(x: Any) -> bool:
    """Whether an array, or the one that a spec describes, can take small steps."""
    return x.dtype is None or dtype_name(x).startswith(("float", "bfloat", "complex"))


def parameters(params: Tree) -> Leaves:
    """The parameters by name."""
    given = tree.present(params).items()
    arrays = {name: np.asarray(w) if isinstance(w, numbers.Number) else w for name, w in given}
    # Any array will do here, so an optimizer's check is left with only what is not one.
    checks.parameters(arrays, frozen=lambda name: backend_of(arrays[name]) != "python")
    return arrays


def gradients(grads: Tree, arrays: Leaves, trained: Leaves) -> Leaves:
    """The gradients by name. Each trained leaf needs one, or a None at or above its place."""
    given = tree.flatten(grads)
    # JAX's gradient of an integer has the empty dtype float0.
    found = {k: g for k, g in given.items() if g is not None and not _is_float0(g)}
    if excluded := (found.keys() & arrays.keys()) - trained.keys():
        name = min(excluded)
        cause, mend = "its dtype keeps", ", or convert the parameter to floating point"
        if is_float(arrays[name]):
            cause, mend = "update_rules keep", ": learner.mask(grads) does so for all they exclude"
        raise ValueError(
            f"There is a gradient at {where_is(name)}, but {cause} that parameter from the "
            f"optimizer. Pass None for it{mend}."
        )
    return checks.matched(dict.fromkeys(given) | found, trained)


def _is_float0(g: Any) -> bool:
    return isinstance(g, np.ndarray) and g.dtype.names == ("float0",)


def overwrites(state_updates: Tree, arrays: Leaves) -> Leaves:
    """A partial tree of new values, by name, as copies with their parameters' types."""
    if state_updates is None:
        return {}
    by_path = {tree.path(name): name for name in arrays}
    given = tree.flatten(_lists_as_arrays(state_updates, "", by_path))
    found = {}
    for place, x in ((k, x) for k, x in given.items() if x is not None):
        # By path, {"layers": {2: ...}} reaches into a list and {"a/b": ...} into nested dicts.
        name = place if place in arrays else by_path.get(tree.path(place))
        if name is None:
            raise ValueError(
                f"The state update at {tree.path(place)!r} has no parameter, so no rule covers "
                f"it. Give an array at a parameter's path. {nearest(tree.path(place), by_path)}"
            )
        w = arrays[name]
        if tuple(np.shape(x)) != tuple(w.shape):
            raise ValueError(
                f"The state update at {where_is(name)} has shape {tuple(np.shape(x))}, but its "
                f"parameter has shape {tuple(w.shape)}. They must be equal."
            )
        found[name] = as_parameter(x, w)
        if not (is_float(w) or is_symbolic(found[name]) or _is_kept(x, found[name])):
            raise ValueError(
                f"The state update at {where_is(name)} has values that its parameter's "
                f"{dtype_name(w)} cannot hold. Round them, or give the parameter another dtype."
            )
    return found


def _lists_as_arrays(node: Tree, path: str, paths: Collection[str]) -> Tree:
    """A list at a parameter's own path is its value, and not more of the tree."""
    if type(node) is dict:
        return {k: _lists_as_arrays(x, tree.join(path, str(k)), paths) for k, x in node.items()}
    if type(node) not in (list, tuple):
        return node
    if path in paths:
        return np.asarray(node)
    return [_lists_as_arrays(x, tree.join(path, str(i)), paths) for i, x in enumerate(node)]


def _is_kept(given: Any, stored: Array) -> bool:
    return np.array_equal(to_numpy(given), to_numpy(stored))


def as_parameter(x: Any, w: Array) -> Array:
    """A copy of x that can take the place of the parameter w."""
    if backend_of(x) not in ("python", backend_of(w)):
        x = to_numpy(x)
        x = x.astype("float32") if precision.is_half(x) else x  # torch cannot read bfloat16.
    x = like(precision.detached(x), w, copy=True)
    return x.requires_grad_(w.requires_grad) if backend_of(w) == "torch" else x

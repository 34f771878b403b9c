"""Nested containers, seen as leaves with names.

Dicts, lists, tuples, dataclasses and whatever is registered with JAX are containers. A class opts
out with the attribute `tree_leaf = True`.
"""

import copy
import dataclasses
import functools
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from optlab.arrays.backend import backend_of

Tree: TypeAlias = Any
_Visit = Callable[[str, Any], Any]

# "/" joins keys, "#" marks a key that is not a string, and "@" starts state that no leaf owns.
_ESCAPES = str.maketrans({c: f"%{ord(c):02X}" for c in "%/#@"})


def plain_key(key: Any) -> Any:
    """The built-in equal of a numpy scalar or a kind of string, whose text varies by release."""
    if isinstance(key, np.number | np.bool_ | np.bytes_):
        return key.item()
    if isinstance(key, str):
        return str.__str__(key)
    return tuple(map(plain_key, key)) if type(key) is tuple else key


def label(key: Any) -> str:
    """A key as part of a name. No two keys of one dict share a label."""
    if type(key) is not str:
        key = plain_key(key)
    if isinstance(key, str):
        return key if key.isidentifier() else key.translate(_ESCAPES) or "%"
    return "#" + repr(key).translate(_ESCAPES)


def join(name: str, last: str) -> str:
    return f"{name}/{last}" if name else last


def where_is(name: str) -> str:
    """A leaf's name, for a message."""
    return repr(name) if name else "the top level"


def path(name: str) -> str:
    """A name as a reader writes it, and as patterns see it: the keys, joined by "/"."""
    return re.sub("%([0-9A-F]{2})|[%#]", lambda m: chr(int(m[1], 16)) if m[1] else "", name)


def map_named(function: _Visit, tree: Tree, name: str = "") -> Tree:
    """The tree with each leaf replaced by `function(name, leaf)`. None counts as a leaf."""
    if type(tree) is dict:
        return {k: map_named(function, v, join(name, label(k))) for k, v in tree.items()}
    if tree is None or backend_of(tree) != "python":
        return function(name, tree)
    return _map_other(function, tree, name)


def _map_other(function: _Visit, tree: Tree, name: str) -> Tree:
    if is_leaf(tree):
        return function(name, tree)
    if isinstance(tree, dict):
        same_kind = copy.copy(tree)  # Keeps an OrderedDict or a defaultdict what it is.
        same_kind.update(map_named(function, dict(tree), name))
        return same_kind
    if isinstance(tree, list | tuple):
        fields = getattr(tree, "_fields", None)
        labels = fields or map(str, range(len(tree)))
        values = [map_named(function, v, join(name, k)) for k, v in zip(labels, tree, strict=True)]
        return type(tree)(*values) if fields is not None else type(tree)(values)
    if sys.modules.get("jax") and not sys.modules["jax"].tree_util.all_leaves([tree]):
        return _map_registered(function, tree, name)
    if isinstance(tree, Mapping):
        return type(tree)(map_named(function, dict(tree), name))  # type: ignore[call-arg]
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        return _map_dataclass(function, tree, name)
    return function(name, tree)


def is_leaf(x: Any) -> bool:
    """Sparse arrays, which JAX sees as containers, are leaves here."""
    cls = type(x)
    return getattr(cls, "tree_leaf", False) or hasattr(cls, "dense_like") or hasattr(cls, "todense")


def _map_registered(function: _Visit, node: Any, name: str) -> Any:
    util = sys.modules["jax"].tree_util
    children, structure = util.tree_flatten_with_path(node, is_leaf=lambda x: x is not node)
    labels = [_label_of_jax_key(keys[0]) for keys, _ in children]
    # A box around one array, such as Flax's Param, adds nothing to that array's name.
    is_box = labels in (["value"], ["raw_value"]) and not isinstance(node, Mapping)
    names = [name] if is_box else [join(name, each) for each in labels]
    visit = functools.partial(map_named, function)
    return structure.unflatten(map(visit, (child for _, child in children), names))


def _label_of_jax_key(key: Any) -> str:
    if isinstance(key, sys.modules["jax"].tree_util.DictKey):
        return label(key.key)
    found = (getattr(key, field) for field in ("name", "idx", "key") if hasattr(key, field))
    return label(str(next(found, key)))


def _map_dataclass(function: _Visit, node: Any, name: str) -> Any:
    """Fields that hold a size, a label or a function are carried over as they are."""
    new = copy.copy(node)  # The constructor may take other arguments, or do work of its own.
    for field in dataclasses.fields(node):
        value = getattr(node, field.name)
        is_function = callable(value) and not dataclasses.is_dataclass(value)
        if not (field.metadata.get("static") or isinstance(value, int | str) or is_function):
            mapped = map_named(function, value, join(name, field.name))
            object.__setattr__(new, field.name, mapped)
    return new


def flatten(tree: Tree) -> dict[str, Any]:
    """The leaves by name. They are sorted, so that sums do not depend on the order of a dict."""
    leaves: dict[str, Any] = {}
    map_named(leaves.setdefault, tree)
    return dict(sorted(leaves.items()))


def present(tree: Tree) -> dict[str, Any]:
    """The leaves by name, without those that are None."""
    return {name: x for name, x in flatten(tree).items() if x is not None}


def rebuild(tree: Tree, leaves: Mapping[str, Any]) -> Tree:
    """The tree with the named leaves replaced."""
    return map_named(leaves.get, tree)


def only(tree: Tree, leaves: Mapping[str, Any]) -> Tree:
    """The tree with the named leaves replaced, and None at every other."""
    return map_named(lambda name, _: leaves.get(name), tree)

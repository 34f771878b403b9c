"""The parameters' containers as JSON, and back. A leaf is the name of its array."""

import collections
import math
import re
from collections.abc import Callable
from typing import Any

from optlab.arrays import tree
from optlab.arrays.backend import backend_of
from optlab.arrays.tree import Tree
from optlab.checkpoint.metadata import field, malformed

_MAPPINGS: dict[str, Any] = {"dict": dict, "ordered_dict": collections.OrderedDict}
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple}
_KINDS = {cls: kind for kind, cls in (_MAPPINGS | _SEQUENCES).items()}

# A key that is not a string is named by its repr, which may hold an address, or a set in any order.
_PASSING_NAME = re.compile(r"#[^/]*( at 0x[0-9a-fA-F]+>|frozenset\(\{[^/]*')")


class OwnType(Exception):
    """A container, or a key, whose class only the caller has. The message names it."""


def array_name(section: str, name: str) -> str:
    """The name in the file of a parameter or of an entry of the state dict."""
    # UTF-8 has no lone surrogates. Names have their own % escaped, so these collide with nothing.
    name = re.sub("[\ud800-\udfff]", lambda found: f"%u{ord(found[0]):X}", name)
    return f"{section}/{name}" if name else section


def state_key(name: str) -> str:
    """The inverse of `array_name`, for an entry of the state dict."""
    key = name.removeprefix("state/")
    return re.sub("%u(D[89A-F][0-9A-F]{2})", lambda found: chr(int(found[1], 16)), key)


def encode(params: Tree) -> Any:
    # `map_named` visits the leaves in the order that `_encoded` does.
    names = iter(listed := _leaf_names(params))
    if name := next(filter(_PASSING_NAME.search, listed), None):
        raise TypeError(
            f"A key in {tree.path(name)!r} would have another name in the next process, so the "
            "file could not be loaded. Use strings, numbers or tuples as keys."
        )
    return _encoded(params, lambda: array_name("params", next(names)))


def _leaf_names(node: Tree) -> list[str]:
    found: dict[str, Any] = {}
    tree.map_named(lambda name, x: found.setdefault(name, x), node)
    return [name for name, x in found.items() if x is not None]


def _encoded(node: Tree, next_name: Callable[[], str]) -> Any:
    if node is None:
        return None
    if backend_of(node) != "python" or isinstance(node, int | float | complex):
        return next_name()
    kind = _KINDS.get(type(node))
    if kind in _SEQUENCES:
        return {kind: [_encoded(x, next_name) for x in node]}
    try:
        if kind not in _MAPPINGS:
            raise OwnType(type(node).__qualname__)
        keys = [_encoded_key(tree.plain_key(key)) for key in node]
    except OwnType as error:
        return {"own": str(error), "leaves": [next_name() for _ in _leaf_names(node)]}
    return {kind: [[k, _encoded(x, next_name)] for k, x in zip(keys, node.values(), strict=True)]}


def _encoded_key(key: Any) -> Any:
    if key is None or type(key) in (str, int, bool):
        return key
    if type(key) is float:
        return key if math.isfinite(key) else {"float": repr(key)}
    if type(key) is tuple:
        return {"tuple": [_encoded_key(part) for part in key]}
    if type(key) is bytes:
        return {"bytes": key.hex()}
    raise OwnType(f"dict with keys of type {type(key).__qualname__}")


def decode(node: Any) -> Tree:
    """The tree, with each leaf the name of its array."""
    if node is None or isinstance(node, str):
        return node
    if isinstance(node, dict) and "own" in node:
        raise OwnType(field(node, "own", str))
    kind = _only_key(node)
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](map(decode, field(node, kind, list)))
    if kind not in _MAPPINGS or any(len(pair) != 2 for pair in field(node, kind, [list])):
        raise malformed(f"{node!r:.80} is not a part of a tree")
    return _MAPPINGS[kind]((_decoded_key(key), decode(x)) for key, x in node[kind])


def _decoded_key(key: Any) -> Any:
    if key is None or isinstance(key, str | int | float):
        return key
    kind = _only_key(key)
    if kind == "tuple":
        return tuple(map(_decoded_key, field(key, kind, list)))
    try:
        if kind == "float":
            return float(field(key, kind, str))
        if kind == "bytes":
            return bytes.fromhex(field(key, kind, str))
    except ValueError as error:
        raise malformed(f"{key!r:.80} is not a key: {error}") from None
    raise malformed(f"{key!r:.80} is not a key")


def _only_key(node: Any) -> str:
    return next(iter(node)) if isinstance(node, dict) and len(node) == 1 else ""

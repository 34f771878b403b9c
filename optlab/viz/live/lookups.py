"""Choosing and matching, in forms that work on a live figure's traced values."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from optlab.arrays.backend import Array
from optlab.codegen.trace import Node, Traced, Untranslatable
from optlab.codegen.vectors import Vector, quote
from optlab.viz.live.parts import numbers


@dataclasses.dataclass(frozen=True)
class TracedPattern:
    """What the function gets for a pattern box."""

    node: Node

    def __format__(self, spec: str) -> str:
        raise Untranslatable("it puts a pattern into text")


def matches(pattern: str | TracedPattern, name: str) -> Array:
    """1 if the regular expression matches the whole of `name`, else 0."""
    if isinstance(pattern, TracedPattern):
        return Vector.of(np.array(Node("matches", (pattern.node,), [name]), dtype=object))
    return float(re.fullmatch(pattern, name) is not None)


def pick(options: Sequence[Any] | Array, index: Any) -> Any:
    """`options[index]`, where the index may come from a slider. They are arrays, or strings.

    The index is rounded, and moved into range.
    """
    if not isinstance(index, Traced):
        return options[int(np.clip(np.floor(index + 0.5), 0, len(options) - 1))]
    if isinstance(options[0], str):
        return quote(Vector.of(index), list(options))
    return Vector.of(numbers("options", options)).row(index)

"""mindspore.nn, as it runs on the CPU."""

from typing import Any

from optlab.dialects.library import Library

mindspore = Library("mindspore", "2.10")


def require(kind: type, **arguments: Any) -> None:
    """MindSpore converts nothing: it refuses 1 where it wants 1.0."""
    for name, value in arguments.items():
        if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
            raise TypeError(f"MindSpore needs {name} to be of type {kind.__name__}, not {value!r}.")

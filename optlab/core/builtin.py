"""Which classes are optlab's own, as declared where they are defined.

The tests hold these to be pure. Any other class is a reader's, and may do anything that Python can.
"""

from typing import TypeVar

_T = TypeVar("_T", bound=type)

_BUILTIN: set[type] = set()


def builtin(cls: _T) -> _T:
    """A class decorator that declares a class ours. Its subclasses do not inherit that."""
    _BUILTIN.add(cls)
    return cls


def is_builtin(cls: type) -> bool:
    return cls in _BUILTIN

"""Quirks: a library's departures from a rule or a modifier, each a small subclass of it."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from optlab.core.builtin import builtin, is_builtin
from optlab.core.hyper import Record

_Q = TypeVar("_Q", bound=type[Record])

QUIRKS: dict[str, type[Record]] = {}
"""The quirks of the dialects that have been imported, by the key that files know them by."""


def quirk(key: str) -> Callable[[_Q], _Q]:
    """A class decorator for one of our quirks. Checkpoints store `key`, so it never changes."""

    def declare(cls: _Q) -> _Q:
        if QUIRKS.setdefault(key, cls) is not cls:
            raise ValueError(f"Two quirks have the key {key!r}. Give the new one another.")
        return builtin(cls)

    return declare


def summary(cls: type) -> str:
    """The first paragraph of a class's docstring, on one line."""
    return " ".join(inspect.cleandoc(cls.__doc__ or "").partition("\n\n")[0].split())


def parent(quirk: type[Record]) -> type:
    """The class that a quirk alters."""
    return quirk.__bases__[0]


def compose(base: Any, quirks: Iterable[Any]) -> Any:
    """`base` with the quirks that alter it or one of its parents. The first is outermost."""
    return _composed(base, tuple(quirk for quirk in quirks if issubclass(base, parent(quirk))))


@functools.cache
def _composed(base: type[Record], quirks: tuple[type[Record], ...]) -> type:
    if not quirks:
        return base
    composed: Any = type(
        base.__name__, (*quirks, base), {"__doc__": base.__doc__, "__module__": base.__module__}
    )
    # A quirk inherits its parent's defaults, which must not hide those of `base`.
    composed.hypers = dict(base.hypers)
    for quirk in reversed(quirks):
        composed.hypers |= {k: h for k, h in quirk.hypers.items() if k in vars(quirk)}
    return builtin(composed) if all(map(is_builtin, (base, *quirks))) else composed

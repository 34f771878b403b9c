"""Reach the settings of an optimizer or a problem by path, those inside schedules too."""

from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

from optlab.core.hyper import Record
from optlab.core.optimizer import Optimizer

Path: TypeAlias = tuple[str | int, ...]
"""Where a setting lives: ("beta1",), or in a schedule ("lr", "steps") or ("lr", "value", 0)."""

_Owner = TypeVar("_Owner", bound=Optimizer | Record)


def setting(owner: Any, path: Path) -> Any:
    """The value at a path."""
    for key in path:
        owner = owner[key] if isinstance(key, int) else owner.settings[key]
    return owner


def turned(owner: _Owner, values: Mapping[Path, Any]) -> _Owner:
    """A copy with the settings at some paths changed."""
    return _turned(owner, values)


def _turned(owner: Any, values: Mapping[Path, Any]) -> Any:
    if () in values:
        return values[()]
    parts = dict(enumerate(owner)) if isinstance(owner, tuple) else owner.settings
    changes: dict[Any, Any] = {
        key: _turned(parts[key], {path[1:]: x for path, x in values.items() if path[0] == key})
        for key in dict.fromkeys(path[0] for path in values)
    }
    if isinstance(owner, tuple):
        return tuple((parts | changes).values())
    if isinstance(owner, Optimizer):  # A cycled momentum stays when the rate is only turned.
        changes = {key: parts[key] for key in owner.before_cycle} | changes
    return owner.replace(**changes)


def split(owner: Optimizer | Record) -> tuple[Any, dict[Path, float]]:
    """A key that is equal for owners that differ only in real numbers, and those numbers."""
    numbers: dict[Path, float] = {}

    def form(value: Any, path: Path) -> Any:
        if isinstance(value, Optimizer):
            kept = {k: x for k, x in value.keywords.items() if k not in value.hypers}
            own = [form(x, (k,)) for k, x in value.settings.items()]
            return value.base, value.quirks, *value.settings, *own, repr(kept)
        if isinstance(value, Record):
            lists, parts = getattr(value, "lists", ()), []
            for name, x in value.settings.items():
                if name in lists:
                    parts.append(tuple(form(y, (*path, name, i)) for i, y in enumerate(x)))
                elif value.hypers[name].kind is object:
                    parts.append(_identity(x))
                else:
                    parts.append(form(x, (*path, name)))
            return type(value), *parts
        if isinstance(value, float):
            numbers[path] = value
            return float
        return _identity(value)

    return form(owner, ()), numbers


def _identity(value: Any) -> Any:
    """The value if it is plain data, and otherwise what tells it from every other living object."""
    if isinstance(value, tuple):
        return tuple(map(_identity, value))
    return value if isinstance(value, int | float | str | None) else ("object", id(value))

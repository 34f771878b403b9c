"""How two optimizers' configurations differ, and how to undo each difference alone."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from optlab.core.modifiers import MODIFIERS
from optlab.core.optimizer import Optimizer
from optlab.core.quirks import compose, summary
from optlab.core.rule import Rule

Undo = Callable[[Optimizer], Optimizer]


@dataclasses.dataclass(frozen=True)
class Difference:
    name: str
    values: tuple[Any, Any]
    meaning: str
    undo: dict[int, Undo]
    """For either optimizer, 0 or 1, the change that makes it like the other in this one respect."""


def same_maths(a: Optimizer, b: Optimizer) -> bool:
    """Whether the rules have one code. AdamW's is Adam's, as it changes only a default."""
    unshared = set(a.base.__mro__) ^ set(b.base.__mro__)
    return not any(inspect.isfunction(x) for cls in unshared for x in vars(cls).values())


def _rebuilt(opt: Optimizer, base: type[Rule], quirks: tuple[Any, ...]) -> Optimizer:
    """`opt` on another rule or with other quirks, keeping the settings that still apply."""
    known = {key for cls in (base, *MODIFIERS) for key in compose(cls, quirks).hypers} | {"groups"}
    settings = opt.keywords
    if base is not opt.base:
        settings = {"weight_decay": None} | settings  # Or that rule's own default would start.
    return Optimizer(opt.name, base, {k: v for k, v in settings.items() if k in known}, quirks)


def _on_rule(base: type[Rule]) -> Undo:
    return lambda opt: _rebuilt(opt, base, opt.quirks)


def _without(quirk: type) -> Undo:
    return lambda opt: _rebuilt(opt, opt.base, tuple(q for q in opt.quirks if q is not quirk))


def _with_value(key: str, value: Any) -> Undo:
    return lambda opt: opt.replace(**{key: value})


def differences(a: Optimizer, b: Optimizer) -> Iterator[Difference]:
    if not same_maths(a, b):
        meaning = " ".join(f"{opt.base.__name__}: {summary(opt.base)}" for opt in (a, b))
        undo = {0: _on_rule(b.base), 1: _on_rule(a.base)}
        yield Difference("rule", (a.base.__name__, b.base.__name__), meaning, undo)

    for side, opt, other in ((0, a, b), (1, b, a)):
        for quirk in (quirk for quirk in opt.quirks if quirk not in other.quirks):
            own = {k: opt.settings[k] for k in vars(quirk) if k in opt.settings}
            shown = ", ".join(f"{k}={v!r}" for k, v in own.items()) or True
            values: tuple[Any, Any] = (False, shown) if side else (shown, False)
            yield Difference(quirk.__name__, values, summary(quirk), {side: _without(quirk)})
        for key in (next(iter(modifier.hypers)) for modifier in opt.modifiers):
            if key not in other.settings and (key, opt.settings[key]) != ("weight_decay", 0):
                values = a.settings.get(key), b.settings.get(key)
                yield Difference(key, values, opt.hypers[key].doc, {side: _with_value(key, None)})

    if a.groups != b.groups:
        values = list(a.groups), list(b.groups)
        undo = {side: _with_value("groups", values[1 - side]) for side in (0, 1)}
        yield Difference("groups", values, "Settings for the parameters that match.", undo)

    for key in (key for key in a.settings if key in b.settings):
        values = a.settings[key], b.settings[key]
        if values[0] != values[1]:
            undo = {side: _with_value(key, values[1 - side]) for side in (0, 1)}
            yield Difference(key, values, a.hypers[key].doc, undo)

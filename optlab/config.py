"""An optimizer as JSON data, and back. Reading the data imports and runs nothing that it names.

Checkpoints hold this form, so it names a rule and its quirks, and spells out every default.
"""

import functools
import importlib
import math
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from optlab import dialects
from optlab.arrays.backend import backend_of, is_symbolic
from optlab.core import limits
from optlab.core.builtin import is_builtin
from optlab.core.groups import OWN_KEYS, Group, lists_paths
from optlab.core.optimizer import Optimizer
from optlab.core.quirks import QUIRKS
from optlab.core.registry import RULES
from optlab.core.schedules import Function, Schedule, Table
from optlab.errors import log, nearest
from optlab.schedules import SCHEDULES

OnCode = Callable[[Any], Any]

_SCHEDULES = SCHEDULES | {Table.name: Table}


def _refuse(code: Any) -> Any:
    raise ValueError(
        f"A config holds only data, and this optimizer runs the Python code {code!r}. Use a "
        "built-in rule with named schedules or lists of values, or pickle the optimizer."
    )


def to_config(opt: Optimizer, on_code: OnCode = _refuse) -> dict[str, Any]:
    """The optimizer as JSON data. `on_code` gives what stands for a reader's class or function.

    `fused` is left out: it says how to compute the step, not what the step is.
    """
    settings = {k: x for k, x in opt.keywords.items() if k not in ("groups", "fused")}
    return {
        "name": opt.name,
        "like": opt.like,
        **_write_maths(opt.base, opt.quirks, settings, opt.arguments, on_code),
        "groups": [
            {
                "pattern": group.pattern,
                "listed": group.is_listed,
                **{key: encode(getattr(group, key)) for key in OWN_KEYS},
                **_write_maths(group.rule, group.quirks, group.settings, group.arguments, on_code),
            }
            for group in opt.groups
        ],
    }


def from_config(config: Mapping[str, Any]) -> Optimizer:
    """The optimizer that `to_config` described. Data that does not fit raises a ValueError."""
    limits.check_config(config)
    return build(config)


def build(config: Mapping[str, Any]) -> Optimizer:
    """`from_config`, for a caller that has checked the limits."""
    try:
        groups = [_read_group(data) for data in config["groups"]]
        maths, name, like = _read_maths(config), config["name"], config["like"]
        if not isinstance(name, str) or like not in (None, *dialects.LIBRARIES):
            raise ValueError(f"A config cannot have the name {name!r} and like={like!r}.")
        settings = maths["settings"] | {"groups": groups}
        return Optimizer(name, maths["rule"], settings, maths["quirks"], like, maths["arguments"])
    except (KeyError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"This is not an optimizer's config: {cause}") from None


def _write_maths(rule: Any, quirks: Any, settings: Any, arguments: Any, on_code: OnCode) -> Any:
    def named(cls: type, table: Mapping[str, type]) -> Any:
        found = next((k for k, x in table.items() if x is cls and is_builtin(x)), None)
        return found or {"code": on_code(cls)}

    return {
        "rule": rule and named(rule, RULES),
        "quirks": None if quirks is None else [named(quirk, _quirks()) for quirk in quirks],
        "settings": {key: encode(x, on_code) for key, x in settings.items()},
        # They are kept only to show the call, so any that is not data is left out.
        "arguments": {key: encode(x) for key, x in arguments.items() if _is_data(x)},
    }


def _read_group(data: Mapping[str, Any]) -> Group:
    pattern, own = data["pattern"], {key: data[key] for key in OWN_KEYS}
    # A file that does not say is judged by the pattern's form.
    is_listed = bool(data.get("listed", lists_paths(pattern)))
    return Group(pattern, is_listed=is_listed, **own, **_read_maths(data))


def _read_maths(data: Mapping[str, Any]) -> dict[str, Any]:
    rule, quirks = data["rule"], data["quirks"]
    if rule is not None:
        rule = _look_up("rule", rule, RULES)
    if quirks is not None:
        quirks = tuple(_look_up("quirk", key, _quirks()) for key in quirks)
    settings = {key: decode(x) for key, x in data["settings"].items()}
    arguments = {key: decode(x) for key, x in data["arguments"].items()}
    return {"rule": rule, "quirks": quirks, "settings": settings, "arguments": arguments}


def _look_up(noun: str, name: Any, table: Mapping[str, Any]) -> Any:
    if isinstance(name, Mapping):
        decode(name)
    if name not in table:
        raise ValueError(
            f"There is no {noun} named {name!r}; a newer optlab may have it. {nearest(name, table)}"
        )
    return table[name]


@functools.cache
def _quirks() -> dict[str, type]:
    """Every built-in quirk, as "Adam.NameOfQuirk". A dialect may also use a rule as one."""
    for module in pkgutil.walk_packages(dialects.__path__, f"{dialects.__name__}."):
        importlib.import_module(module.name)
    return {k: x for k, x in RULES.items() if is_builtin(x)} | QUIRKS


def encode(x: Any, on_code: OnCode = _refuse) -> Any:
    """A setting as strict JSON. What JSON lacks is a dict whose one key says what it is."""
    if is_symbolic(x):
        raise ValueError("A traced hyperparameter has no value to save. Save outside jit and grad.")
    if backend_of(x) != "python":
        x = np.asarray(x).tolist()
    if isinstance(x, float) and not math.isfinite(x):
        return {"float": repr(x)}
    if isinstance(x, int | float | str | None):
        return x
    if isinstance(x, list | tuple):
        entries = [encode(each, on_code) for each in x]
        return entries if isinstance(x, list) else {"tuple": entries}
    if isinstance(x, Schedule) and is_builtin(type(x)):
        settings = {k: encode(v, on_code) for k, v in x.settings.items()}
        return {"schedule": {"name": x.name} | settings}
    code = x.function if isinstance(x, Function) else type(x) if isinstance(x, Schedule) else x
    return {"code": on_code(code)}


def decode(data: Any) -> Any:
    """The inverse of `encode`."""
    match data:
        case list():
            return [decode(each) for each in data]
        case None | int() | float() | str():
            return data
        case {"float": "inf" | "-inf" | "nan" as text}:
            return float(text)
        case {"tuple": list(entries)}:
            return tuple(map(decode, entries))
        case {"schedule": {"name": str(name), **settings}}:
            schedule = _look_up("schedule", name, _SCHEDULES)
            return schedule(**{str(key): decode(x) for key, x in settings.items()})
        case {"code": code}:
            raise ValueError(
                f"This config stands for Python code, {code!r:.80}, which data cannot rebuild. "
                "Create the optimizer yourself."
            )
    raise ValueError(f"A config cannot hold {data!r:.80}.")


def _is_data(x: Any) -> bool:
    try:
        encode(x)
    except ValueError as error:
        log("config", "An argument is left out of the config: %s", error)
        return False
    return True

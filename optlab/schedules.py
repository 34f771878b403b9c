"""Schedules: pass one to `optlab.create` in place of any real hyperparameter."""

from collections.abc import Mapping
from typing import Any

from optlab.core import limits
from optlab.core.schedules import Function, Schedule, Table, as_schedule
from optlab.dialects import dialect
from optlab.dialects.quirks import schedules as _quirks  # noqa: F401  A config may name these.
from optlab.errors import nearest
from optlab.rules.schedules.base import LISTED, SCHEDULES

__all__ = ["create", "from_config", "list_schedules", "to_config"]


def create(
    name: Any = ..., /, value: Any = ..., *, like: str | None = None, **options: Any
) -> Schedule:
    """Build a schedule by name: `create("cosine", 0.1, steps=1000)`. Call it with a step.

    With `like`, such as "torch", the name, the keywords and the maths are that library's, and
    `value` is its first argument. A scheduler that would read the base rate from its optimizer
    takes it as `lr`, or as `value`.
    """
    if name is ...:  # It is positional so that Keras's own `name` argument can be passed.
        name = options.pop("name", None)
    if not isinstance(name, str):
        raise TypeError(f"Expected a schedule's name, such as 'cosine', not {name!r}.")
    if like is None:
        return _named(name)(value=value, **options)
    library = dialect(like)
    parameters = library.find(library.schedules, name).parameters
    first, owner = next(iter(parameters)), f"{library.name}'s {name}"
    if value is not ...:
        if first in options:
            raise TypeError(f"{owner} got {first} twice: {value!r} and {options[first]!r}.")
        options = {first: value, **options}
    if first == "lr" and "lr" not in options and parameters["lr"].default != 1.0:
        raise TypeError(
            f"{owner} reads the base rate from its optimizer, and here there is none. "
            f"Give it as lr: create({name!r}, like={like!r}, lr=0.1, ...)."
        )
    try:
        return library.create_schedule(name, options)
    except ValueError as error:
        # The message may have our name for the argument, so the library's are given beside it.
        call = ", ".join(f"{key}={x!r:.40}" for key, x in options.items())
        raise ValueError(f"{error} This comes from {owner}({call}).") from None


def _named(name: str) -> type[Schedule]:
    if name.lower() not in SCHEDULES:
        raise ValueError(f"There is no schedule named {name!r}. {nearest(name, list_schedules())}")
    return SCHEDULES[name.lower()]


def list_schedules(like: str | None = None) -> list[str]:
    """The names that `create` takes, sorted and in lower case."""
    if like is not None:
        return sorted(dialect(like).schedules)
    return sorted(LISTED)


def to_config(schedule: Schedule) -> dict[str, Any]:
    """A schedule as plain JSON data: its name and its settings. `from_config` reverses this."""
    found = as_schedule(schedule)
    if found is None:
        raise TypeError(f"Expected a schedule, not {schedule!r}.")
    if type(found) is Table:
        return {"name": "table", "values": list(found.values)}
    if SCHEDULES.get(found.name) is not type(found):
        code = found.function if isinstance(found, Function) else type(found)
        raise ValueError(
            f"A config holds only data, and this schedule runs the Python code {code!r}. "
            "Use a named schedule or a list of values in its place, or pickle the schedule."
        )
    return {"name": found.name} | {key: _to_data(x) for key, x in found.settings.items()}


def _to_data(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_to_data(x) for x in value]
    return to_config(value) if isinstance(value, Schedule) else value


def from_config(config: Mapping[str, Any]) -> Schedule:
    """The schedule that `to_config` described. Nothing in the data is imported or run."""
    limits.check_config(config)
    return _from_config(config)


def _from_config(config: Mapping[str, Any]) -> Schedule:
    if not (isinstance(config, Mapping) and isinstance(config.get("name"), str)):
        raise ValueError(f"A schedule's config is a dict with a 'name', not {config!r:.80}.")
    settings = {key: _from_data(x) for key, x in config.items() if key != "name"}
    if config["name"] != "table":
        return _named(config["name"])(**settings)
    table = as_schedule(settings["values"]) if settings.keys() == {"values"} else None
    if not isinstance(table, Table):
        raise ValueError(f"A table's config has one list, 'values', not {config!r:.80}.")
    return table


def _from_data(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_from_data(x) for x in value]
    if isinstance(value, Mapping):
        return _from_config(value)
    if not isinstance(value, int | float | str | None):
        raise ValueError(f"A schedule's config holds only JSON data, not {value!r:.80}.")
    return value

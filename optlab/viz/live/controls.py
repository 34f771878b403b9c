"""The inputs of a live figure, one for each argument of its function."""

import dataclasses
import inspect
import math
import numbers
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from optlab.core.hyper import Hyper, hyper
from optlab.errors import nearest
from optlab.viz import controls
from optlab.viz.live.habits import PANEL_KEYWORDS

_SCALES: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "linear": (np.positive, np.positive),
    "log": (np.log, np.exp),
    "log1m": (lambda x: np.log1p(-x), lambda u: -np.expm1(u)),
}

_UNSHARED = (
    r"(?<!\\)(?:\\\\)*(\\(?![bBdDsSwWfnrtvxu])[A-Za-z]|\(\?(?![:=!]|<[=!])|\{,|[*+?}]\+|\[\^?\])"
)
"""Finds what only one of Python and JavaScript has in its patterns. The page uses it too."""


@dataclasses.dataclass(frozen=True)
class Control:
    """A "slider" or a "pattern" is traced. A "choice" has a scene for each of its `values`."""

    kind: str
    label: str | None = None
    value: Any = None
    values: tuple[Any, ...] = ()
    range: tuple[Any, ...] = ()
    whole: bool | None = None

    def check(self, name: str, value: Any) -> Any:
        """The value if the control can take it, or else a ValueError."""
        if self.kind == "slider":
            return self._hyper().check(name, value)
        if self.kind == "pattern":
            try:
                text = re.compile(value).pattern
            except (re.error, TypeError) as error:
                raise ValueError(f"{name} must be a regular expression: {error}.") from None
            if found := re.search(_UNSHARED, text):
                raise ValueError(
                    f"{name} has {found[1]}, which a browser reads otherwise than Python. "
                    "Write the pattern without it."
                )
            return text
        if value not in self.values:
            raise ValueError(f"{name} must be one of {list(self.values)}, not {value!r}.")
        return self.values[self.values.index(value)]

    def _hyper(self) -> Hyper:
        bounds = {"at_least": self.range[0], "at_most": self.range[1]}
        return Hyper(self.value, int if self.whole else float, bounds=bounds, slider=self.range)

    def positions(self, count: int) -> list[Any]:
        """About `count` values of a slider, evenly along it."""
        forward, back = _SCALES[self.range[2]]
        grid = back(np.linspace(forward(self.range[0]), forward(self.range[1]), count))
        rounded = [round(x) if self.whole else float(f"{x:.4g}") for x in grid.tolist()]
        return sorted({min(max(x, self.range[0]), self.range[1]) for x in rounded})

    def describe(self, name: str) -> dict[str, Any]:
        """What the browser needs to draw it."""
        label = self.label or name
        if self.kind == "slider":
            return controls.slider(name, label, self._hyper())
        if self.kind == "pattern":
            return controls.describe("pattern", name, label, unshared=_UNSHARED)
        kind = "menu" if any(isinstance(x, str | bool) for x in self.values) else "stepped"
        if [type(x) for x in self.values] == [bool, bool]:
            kind = "switch"
        return controls.describe(kind, name, label, values=list(self.values))


def slider(
    low: float,
    high: float,
    scale: str = "linear",
    *,
    value: float | None = None,
    label: str | None = None,
    whole: bool | None = None,
) -> Control:
    """A slider. `scale` is "linear", "log", or "log1m" for a decay rate near 1.

    It takes whole numbers if its ends and its first value are all ints, unless `whole` says not.
    """
    if not all(isinstance(x, numbers.Real) and math.isfinite(x) for x in (low, high)):
        raise ValueError(f"A slider's ends must be finite numbers, not {low!r} and {high!r}.")
    hyper(slider=(low, high, scale))
    return Control("slider", label, value, range=(_plain(low), _plain(high), scale), whole=whole)


def choice(values: Iterable[Any], *, value: Any = None, label: str | None = None) -> Control:
    """One of some numbers (a stepped slider), strings (a menu), or False and True (a switch)."""
    values = tuple(map(_plain, values))
    fit = [isinstance(x, str) or (isinstance(x, int | float) and math.isfinite(x)) for x in values]
    if not (values and all(fit)):
        raise ValueError(
            f"A choice needs some finite numbers or strings, not {list(values)}. For other "
            "objects, choose among their names and look them up in the function."
        )
    return Control("choice", label, value, tuple(dict.fromkeys(values)))


def pattern(value: str | None = None, *, label: str | None = None) -> Control:
    """A box for a regular expression, which the function can pass to `matches`."""
    return Control("pattern", label, value)


def _plain(x: Any) -> Any:
    return x.item() if isinstance(x, np.generic) else x


def controls_of(function: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Control]:
    """The controls, each with its first value: its own, the argument's default, or the middle."""
    parameters = inspect.signature(function).parameters
    named = {k: p for k, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    if not takes_any and (name := min(given.keys() - named.keys(), default=None)):
        mend = nearest(name, named)
        if name in PANEL_KEYWORDS:
            mend = f"To style the axes, return draw.panel(marks, {PANEL_KEYWORDS[name]}=...)."
        raise TypeError(f"The function has no argument {name!r}. {mend}")
    defaults = {k: p.default for k, p in named.items() if p.default is not p.empty}
    if name := min(named.keys() - defaults.keys() - given.keys(), default=None):
        raise TypeError(f"{name} needs a control, such as {name}=(0, 1), or a default value.")
    return {name: _as_control(name, spec, defaults.get(name)) for name, spec in given.items()}


def _as_control(name: str, spec: Any, default: Any) -> Control:
    if isinstance(spec, bool):
        spec = choice([False, True], value=spec)
    elif isinstance(spec, tuple) and len(spec) in (2, 3) and not isinstance(spec[0], str):
        if len(spec) == 3 and not isinstance(spec[2], str):
            raise ValueError(f"{name}'s third entry is its scale. For set values, use a list.")
        spec = slider(*spec)
    elif isinstance(spec, list | tuple | range | np.ndarray):
        spec = choice(spec)
    elif not isinstance(spec, Control):
        raise TypeError(
            f"{name}={spec!r} is not a control. Give (low, high), (low, high, 'log'), a list of "
            "values, True or False, or one from optlab.draw."
        )
    value = _plain(default if spec.value is None else spec.value)
    if spec.kind == "slider":
        if spec.whole is None:
            whole = all(isinstance(x, int) for x in (*spec.range[:2], value))
            spec = dataclasses.replace(spec, whole=whole)
        middle = spec.positions(3)
        value = middle[len(middle) // 2] if value is None else value
    elif value is None:
        value = spec.values[0] if spec.values else ""
    try:
        return dataclasses.replace(spec, value=spec.check(name, value))
    except ValueError as error:
        if spec.kind == "pattern":
            raise
        raise ValueError(f"{error} {_mend_of_first_value(name, spec, value)}") from None


def _mend_of_first_value(name: str, spec: Control, value: Any) -> str:
    source = "the argument's default" if spec.value is None else "value="
    head = f"The control starts at {source}: change that"
    if spec.kind == "choice":
        ends = spec.values
        if len(ends) == 2 and not any(isinstance(x, str | bool) for x in (*ends, value)):
            return f"A list gives only its own values. For a slider, write {name}={ends}."
        return f"{head}, or add {value!r} to the list."
    low, high, _ = spec.range
    if isinstance(value, numbers.Real) and not low <= value <= high:
        return f"{head}, or widen the slider to reach {value!r}."
    return f"{head}."

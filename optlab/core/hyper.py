"""Hyperparameters, and the immutable records that hold them."""

import copy
import dataclasses
import functools
import inspect
import math
import numbers
import operator
from collections.abc import Container, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from optlab.arrays.backend import as_number, backend_of, is_symbolic
from optlab.errors import nearest

_BOUNDS = {
    "at_least": operator.ge,
    "above": operator.gt,
    "at_most": operator.le,
    "below": operator.lt,
}
_SCALES = ("linear", "log", "log1m")


@dataclasses.dataclass(frozen=True)
class Hyper:
    """One hyperparameter's declaration. `hyper` describes the fields."""

    default: Any
    kind: type
    doc: str = ""
    bounds: dict[str, float] = dataclasses.field(default_factory=dict)
    choices: tuple[str, ...] = ()
    slider: tuple[Any, ...] | None = None
    explore: Any = None
    divisor: bool = False
    """Whether this is all that a rule divides by at a zero gradient, as Adam's ε is."""
    formerly: Any = ...

    def check(self, name: str, value: Any) -> Any:
        """The value as a plain Python one, or a ValueError that starts with `name`."""
        if self.admits(value):
            return value
        if is_symbolic(value) and self.kind is float:
            return as_number(value, float)
        if is_symbolic(value) or self.kind is object or (value is None and self.default is None):
            return value
        if backend_of(value) != "python" and np.shape(value) == ():
            value = value.item()
        if self.kind is str:
            if not isinstance(value, str) or (self.choices and value not in self.choices):
                raise ValueError(f"{name} cannot be {value!r}. {nearest(value, self.choices)}")
            return value
        if self.kind is bool:
            if not isinstance(value, bool):
                raise ValueError(f"{name} must be True or False, not {value!r}.")
            return value
        fits = isinstance(value, numbers.Real) and not isinstance(value, bool)
        fits = fits and -math.inf < value < math.inf and self.kind(value) == value
        if not (fits and self.within_bounds(value)):
            raise ValueError(f"{name} must be {self.allowed}, not {value!r}.")
        return self.kind(value)

    def admits(self, value: Any) -> bool:
        """Whether this is a float in range, which is all that a schedule's step has time to ask."""
        return type(value) is float and self._outside[0] < value < self._outside[1]

    @functools.cached_property
    def _outside(self) -> tuple[float, float]:
        """The nearest floats below and above those that are allowed."""
        if self.kind is not float:
            return 0.0, 0.0
        edge, inf = self.bounds.get, math.inf
        low = max(edge("above", -inf), math.nextafter(edge("at_least", -inf), -inf))
        return low, min(edge("below", inf), math.nextafter(edge("at_most", inf), inf))

    def within_bounds(self, value: Any) -> Any:
        """Whether a number, which may be traced, is in range."""
        inside = True
        for word, edge in self.bounds.items():
            inside = inside & _BOUNDS[word](value, edge)
        return inside

    @property
    def allowed(self) -> str:
        """A numeric hyperparameter's range, in words."""
        edges = " and ".join(f"{word.replace('_', ' ')} {x:g}" for word, x in self.bounds.items())
        noun = "a whole number" if self.kind is int else "a finite number"
        return f"{noun} that is {edges}" if edges else noun


def hyper(
    default: Any = ...,
    doc: str = "",
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    choices: tuple[str, ...] = (),
    slider: tuple[Any, ...] | None = None,
    explore: Any = None,
    formerly: Any = ...,
) -> Any:
    """Declare a hyperparameter. This one line gives its validation, its slider and its docs.

    A hyperparameter is real, and so can be scheduled, unless it is annotated `int` or its default
    is a bool or a string. A default of None makes it optional, and no default makes it required.

    `slider` is (low, high) or (low, high, scale), where scale is "linear", "log", or "log1m"
    (logarithmic in 1 - value, for decay rates near 1). Without it a range is chosen around the
    value. `explore` is where the slider starts when the explorer is given only the rule's name.
    `formerly` is the value for a saved run that lacks this setting, if that is not the default.
    """
    if slider is not None:
        slider = (*slider, "linear")[:3]
        low, high, scale = slider
        fits = low < high and (scale != "log" or low > 0) and (scale != "log1m" or high < 1)
        if scale not in _SCALES or not fits:
            raise ValueError(
                f"slider={slider!r} must be (low, high, scale) with low < high and a scale of "
                "'linear', 'log' (low above 0) or 'log1m' (high below 1)."
            )
    edges = dict(zip(_BOUNDS, (at_least, above, at_most, below), strict=True))
    kind = type(default) if isinstance(default, bool | str) else str if choices else float
    bounds = {word: edge for word, edge in edges.items() if edge is not None}
    return Hyper(default, kind, doc, bounds, tuple(choices), slider, explore, formerly=formerly)


def opaque(default: Any = ...) -> Any:
    """Declare a setting that is not a hyperparameter: it has no slider, and its owner checks it."""
    return Hyper(default, object)


def _is_plain_hyper(name: str, value: Any, annotation: Any) -> bool:
    """Whether a class attribute such as `lr = 0.01` or `k: int = 5` declares a hyperparameter."""
    if annotation is None:
        return isinstance(value, float) and name.islower() and not name.startswith("_")
    return annotation in ("float", "int", "bool") and isinstance(value, int | float)


class Record:
    """Immutable, validated settings, declared in the class body with `hyper`.

    A subclass changes an inherited default by assigning a plain value to its name.
    """

    hypers: ClassVar[dict[str, Hyper]] = {}

    def __init_subclass__(cls) -> None:
        cls.hypers = {
            k: h for b in reversed(cls.__mro__[1:]) for k, h in vars(b).get("hypers", {}).items()
        }
        annotations = {
            k: getattr(a, "__name__", a) for k, a in inspect.get_annotations(cls).items()
        }
        for name, value in vars(cls).items():
            annotation = annotations.get(name)
            if name in cls.hypers and not isinstance(value, Hyper):
                value = dataclasses.replace(cls.hypers[name], default=value)
            elif _is_plain_hyper(name, value, annotation):
                value = hyper(value)
            if isinstance(value, Hyper):
                cls.hypers[name] = (
                    dataclasses.replace(value, kind=int) if annotation == "int" else value
                )

    def __init__(self, **values: Any) -> None:
        owner = type(self).__name__
        if extra := sorted(values.keys() - self.hypers.keys()):
            raise TypeError(
                f"{owner} has no setting {extra[0]!r}. {nearest(extra[0], self.hypers)}"
            )
        for name, declared in self.hypers.items():
            value = values.get(name, declared.default)
            if value is ...:
                raise TypeError(f"{owner} needs a value for {name!r}.")
            vars(self)[name] = self.check_setting(name, value)

    def check_setting(self, name: str, value: Any) -> Any:
        """The value to keep for a setting. A subclass overrides this for its opaque ones."""
        return self.hypers[name].check(f"{type(self).__name__}'s {name}", value)

    @classmethod
    def former_settings(cls, saved: Container[str]) -> dict[str, Any]:
        """What a run had in effect, for the settings that did not exist when it was saved."""
        added = {k: h.formerly for k, h in cls.hypers.items() if h.formerly is not ...}
        return {k: x for k, x in added.items() if k not in saved}

    @property
    def settings(self) -> dict[str, Any]:
        """Every hyperparameter's value, by name."""
        own = self.__dict__
        return {name: own[name] for name in self.hypers}

    def replace(self, **changes: Any) -> Self:
        """A copy with some values changed."""
        return type(self)(**(self.settings | changes))

    def with_values(self, values: Mapping[str, Any]) -> Self:
        """`replace`, quick enough for each step. Values that are not its own are passed over."""
        cls, hypers = type(self), self.hypers
        if hypers.keys().isdisjoint(values):
            return self
        # A class with checks of its own may hold one setting against another.
        is_sound = cls.__init__ is Record.__init__ and cls.check_setting is Record.check_setting
        own = self.__dict__
        settings = own.copy() if len(own) == len(hypers) else self.settings
        for name, value in values.items():
            if name in hypers:
                settings[name] = value
                is_sound = is_sound and hypers[name].admits(value)
        if not is_sound:
            return cls(**settings)
        new = object.__new__(cls)
        object.__setattr__(new, "__dict__", settings)
        return new

    def __setattr__(self, name: str, value: Any) -> None:
        mend = f"Use .replace({name}=...)."
        if name not in self.hypers:
            mend = f"Declare {name} = optlab.hyper(...) in the class, or keep it as a slot."
        raise AttributeError(f"{type(self).__name__} is immutable. {mend}")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.settings == self.settings

    def __hash__(self) -> int:
        return hash((type(self), *self.settings.values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.settings.items())})"


def unchecked(record: Any, **changes: Any) -> Any:
    """`replace`, for values that are arrays. Checking one would wait for its device."""
    record = copy.copy(record)
    vars(record).update(changes)
    return record

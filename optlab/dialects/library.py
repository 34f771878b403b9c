"""What a dialect is: a library's names and arguments, mapped onto rules and schedules."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from optlab.arrays.backend import is_symbolic
from optlab.core import groups as grouping
from optlab.core.hyper import Record, hyper
from optlab.core.modifiers import KEYWORDS
from optlab.core.optimizer import Optimizer
from optlab.core.registry import as_group
from optlab.core.rule import Rule
from optlab.core.schedules import Schedule
from optlab.errors import nearest, warn
from optlab.rules.schedules.decays import Constant

_F = TypeVar("_F", bound=Callable[..., Any])
_OURS = {"learning_rate": "lr", "global_clipnorm": "clip_norm"}
_ORDINARY = {"lr": 1e-3, "learning_rate": 1e-3, "b1": 0.9, "b2": 0.999, "eps": 1e-8}


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A rule, the quirks that a library adds to it, and our keywords for it."""

    rule: type[Rule]
    quirks: tuple[type[Record], ...]
    settings: dict[str, Any]

    def plus(self, *quirks: Any, **settings: Any) -> "Recipe":
        return recipe(self.rule, *self.quirks, *quirks, **(self.settings | settings))


def recipe(rule: type[Rule], /, *quirks: Any, **settings: Any) -> Recipe:
    """A false value among the quirks is left out, so one can write `amsgrad and Quirk`."""
    return Recipe(rule, tuple(quirk for quirk in quirks if quirk), settings)


def warn_ignored(library: str, argument: str, when: str = "") -> None:
    """Say that an argument has no effect, because it has none in the library."""
    warn(f"{library} ignores {argument}{when and ' ' + when}, and so does optlab.")


def number(name: str, value: Any, **bounds: Any) -> Any:
    """An argument that the dialect does arithmetic on, checked under the library's name for it."""
    return hyper(**bounds).check(name, value)


def count(name: str, value: Any, at_least: int = 1) -> int:
    return dataclasses.replace(hyper(at_least=at_least), kind=int).check(name, value)


def choice(name: str, value: Any, *choices: str | None) -> Any:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} cannot be {value!r}. {nearest(value, map(str, choices))}")
    return value


def unpack(name: str, value: Any, size: int) -> tuple[Any, ...]:
    """The entries of an argument such as `betas`."""
    if not isinstance(value, tuple | list) or len(value) != size:
        raise ValueError(f"{name} must be a tuple of {size} numbers, not {value!r}.")
    return tuple(value)


def like_adam(rule: type[Rule], lr: Any, beta1: Any, beta2: Any, eps: Any) -> Recipe:
    """The recipe for a relative of Adam, in a library that gives its betas one by one."""
    return recipe(rule, lr=lr, beta1=beta1, beta2=beta2, eps=eps)


def moments(lr: Any, betas: Any, eps: Any, weight_decay: Any, size: int = 2) -> dict[str, Any]:
    """Our keywords for the arguments that every relative of Adam takes."""
    rates = {f"beta{i}": beta for i, beta in enumerate(unpack("betas", betas, size), 1)}
    return {"lr": lr, **rates, "eps": eps, "weight_decay": weight_decay or None}


def _traced_as_schedule(key: str, value: Any) -> Any:
    """Dialects choose quirks by whether a value is 0. A traced one may not be, like a schedule."""
    is_rate = key in ("lr", "learning_rate")
    return Constant(value=value) if is_symbolic(value) and not is_rate else value


@dataclasses.dataclass(frozen=True)
class Entry:
    """One of a library's names. `build` has the library's own signature and defaults."""

    build: Callable[..., Any]
    presets: Mapping[str, Any]
    refused: Mapping[str, Any]
    """Options that we do not implement, with the defaults at which they do nothing."""

    @functools.cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.build).parameters


def _registrar(table: dict[str, Entry], names: Any, refused: Any) -> Callable[[_F], _F]:
    def add(build: _F) -> _F:
        for name, presets in names.items():
            table[name.lower()] = Entry(build, presets, refused)
        return build

    return add


class Library:
    """A library's optimizers and schedules. The modules of its package register them."""

    refused: Mapping[str, Any] = {}
    """As in `Entry`, for every optimizer."""

    def __init__(self, name: str, version: str) -> None:
        self.name, self.version = name, version
        self.optimizers: dict[str, Entry] = {}
        self.schedules: dict[str, Entry] = {}

    def optimizer(
        self, *names: str, refused: Mapping[str, Any] | None = None, **presets: Mapping[str, Any]
    ) -> Callable[[_F], _F]:
        """Register a function that returns a `Recipe`. A keyword is a name with presets."""
        listed: dict[str, Any] = {name: {} for name in names} | presets
        return _registrar(self.optimizers, listed, {**self.refused, **(refused or {})})

    def schedule(self, *names: str, refused: Mapping[str, Any] | None = None) -> Callable[[_F], _F]:
        """Register a function that returns a `Schedule`."""
        return _registrar(self.schedules, {name: {} for name in names}, refused or {})

    def find(self, table: Mapping[str, Entry], name: str) -> Entry:
        if name.lower() not in table:
            noun = "schedule" if table is self.schedules else "optimizer"
            raise ValueError(
                f"There is no {noun} named {name!r} for {self.name}. {nearest(name, table)}"
            )
        return table[name.lower()]

    def checked(
        self, name: str, entry: Entry, given: Mapping[str, Any], common: tuple[str, ...] = ()
    ) -> dict[str, Any]:
        """The arguments for `entry.build`, once none is unknown, missing or unimplemented."""
        arguments, known = {**entry.presets, **given}, {*entry.parameters, *common}
        for key in sorted(arguments.keys() - known):
            if key not in entry.refused:
                mend = nearest(key, known)
                if key in KEYWORDS and mend.startswith("Choose"):
                    mend = f"To add optlab's own modifier, call .replace({key}=...) on the result."
                raise TypeError(f"{self.name}'s {name} has no argument {key!r}. {mend}")
            value, default = arguments.pop(key), entry.refused[key]
            if value is False and key in ("foreach", "fused"):
                continue  # One array at a time is what we do.
            if value is not default and not (
                isinstance(value, int | float | str | tuple) and value == default
            ):
                more = " For settings by parameter, use groups=." if key.endswith("mask") else ""
                raise ValueError(
                    f"optlab does not implement {key}={value!r} for {self.name}'s {name}. "
                    f"Leave {key} out, or at {default!r}.{more}"
                )
        for key, parameter in entry.parameters.items():
            if parameter.default is parameter.empty and key not in arguments:
                raise TypeError(f"{self.name}'s {name} needs a value for {key!r}.")
        return arguments

    def translate(self, name: str, given: Mapping[str, Any]) -> Recipe:
        """The recipe for a name. A library overrides this for what all its optimizers share."""
        entry = self.find(self.optimizers, name)
        return entry.build(**self.checked(name, entry, given))

    def create(self, name: str, given: Mapping[str, Any]) -> Optimizer:
        given = dict(given)
        groups, fused = grouping.parse(given.pop("groups", None)), given.pop("fused", None)
        opt = self._ungrouped(name, given)
        if not groups and fused is None:
            return opt
        return opt.replace(groups=[self._group(name, opt, group) for group in groups], fused=fused)

    def _group(self, name: str, opt: Optimizer, group: grouping.Group) -> grouping.Group:
        """A group in the library's spellings, as the keywords of ours that it changes."""
        if not group.settings or group.arguments or "rule" in group.settings:
            return group
        try:
            own = self._ungrouped(name, opt.arguments | group.settings)
        except (TypeError, ValueError) as error:
            error.args = (f"In the group {group.pattern!r}: {error}",)
            raise
        named = {_OURS.get(key, key) for key in group.settings}
        return as_group(dataclasses.replace(group, arguments=group.settings), opt, own, named)

    def _ungrouped(self, name: str, given: Mapping[str, Any]) -> Optimizer:
        made = self.translate(name, {key: _traced_as_schedule(key, x) for key, x in given.items()})
        try:
            opt = Optimizer(name.lower(), made.rule, made.settings, made.quirks, self.name)
            opt.arguments = dict(given)
            return opt
        except ValueError as error:
            # The message has our name for the argument, so the library's are given beside it.
            call = ", ".join(f"{key}={value!r:.40}" for key, value in given.items())
            raise ValueError(f"{error} This comes from {self.name}'s {name}({call}).") from None

    def bare(self, name: str) -> str:
        """The name under which an optimizer is listed."""
        return name.lower()

    def example(self, name: str, given: Mapping[str, Any]) -> Optimizer:
        """As `create`, with ordinary values for the arguments that have no default."""
        entry = self.optimizers.get(self.bare(name))
        needed = [k for k, p in entry.parameters.items() if p.default is p.empty] if entry else []
        return self.create(name, {k: _ORDINARY.get(k, False) for k in needed} | dict(given))

    def create_schedule(self, name: str, given: Mapping[str, Any]) -> Schedule:
        entry = self.find(self.schedules, name)
        return entry.build(**self.checked(name, entry, given))

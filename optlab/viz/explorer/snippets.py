"""Python source for a figure's settings, as a template that the page or the kernel fills in."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from optlab.core.groups import Group
from optlab.core.optimizer import Optimizer
from optlab.core.registry import RULES
from optlab.core.schedules import Function, Schedule, Table
from optlab.dialects.catalog import create
from optlab.problems.base import Problem
from optlab.problems.formula import Formula
from optlab.problems.landscapes import Custom
from optlab.rules.schedules.base import SCHEDULES
from optlab.viz.explorer.knobs import Knob, Path

Template: TypeAlias = list[Any]
"""Strings of source, and {"trait": name} wherever the current value of a trait goes."""


def hole(trait: str, at_most: str | None = None) -> dict[str, str]:
    """A place for a trait's value, or for that of the trait `at_most` if it is lower."""
    return {"trait": trait} | ({"at_most": at_most} if at_most else {})


def view_source(starts: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    """The last lines: they set those of the traits that are not at their start, and show it."""
    moved = (name for name, start in starts.items() if settings[name] != start)
    return "".join(f"view.{name} = {settings[name]!r}\n" for name in moved) + "view\n"


def fill(
    template: Template, value_of: Callable[[str], Any], written: Mapping[str, str] | None = None
) -> str:
    """The source. What is `written` goes into its hole as it is."""

    def filled(part: dict[str, str]) -> str:
        if written and part["trait"] in written:
            return written[part["trait"]]
        value = value_of(part["trait"])
        if part["trait"] == "letters":
            used = Formula(value_of("f")).letters
            return "".join(f", {letter}={x!r}" for letter, x in value.items() if letter in used)
        return repr(min(value, value_of(part["at_most"])) if "at_most" in part else value)

    return "".join(part if isinstance(part, str) else filled(part) for part in template)


def _name(function: Any, otherwise: str) -> str:
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() else otherwise


def _keywords(
    settings: Iterable[tuple[str, Any]], knobs: Sequence[Knob], path: Path = ()
) -> Template:
    parts: Template = []
    for name, value in settings:
        parts += [f", {name}=", *_value(value, knobs, (*path, name))]
    return parts


def _value(value: Any, knobs: Sequence[Knob], path: Path) -> Template:
    for knob in knobs:
        if knob.path == path:
            return [hole(knob.trait)]
    if isinstance(value, Function):
        return [_name(value.function, "my_schedule")]
    if isinstance(value, Table):
        return [repr(list(value.values))]
    if isinstance(value, Schedule):
        inside = _keywords(value.settings.items(), knobs, path)
        if SCHEDULES.get(value.name) is type(value):
            return [f"optlab.schedules.create({value.name!r}", *inside, ")"]
        first = "".join(inside[:1]).removeprefix(", ")
        return [f"{type(value).__name__}({first}", *inside[1:], ")"]
    if isinstance(value, tuple) and len(path) > 1:
        parts = [p for i, x in enumerate(value) for p in (", ", *_value(x, knobs, (*path, i)))]
        return ["[", *parts[1:], "]"]
    return [repr(value)]


def _groups(groups: Sequence[Group]) -> Template:
    """The `groups=` keyword, in the spellings that it was given in."""
    parts: Template = []
    for group in groups:
        given = replace(group, settings=group.arguments or group.settings).keywords
        pairs = [p for k, x in given.items() for p in (", ", f"{k!r}: ", *_value(x, (), (k,)))]
        parts += [", ", f"({group.pattern!r}, {{", *pairs[1:], "})"]
    return [", groups=[", *parts[1:], "]"] if groups else []


def optimizer_source(
    opt: Optimizer, knobs: Sequence[Knob] = (), left_out: Container[str] = ()
) -> Template:
    """The call that makes an optimizer. Its last part is the bracket that closes it."""
    groups = _groups(opt.groups)
    settings = {k: x for k, x in opt.settings.items() if k not in left_out}
    if opt.like:
        # The library's call, then whatever has been changed since or has a slider, in our names.
        original = create(opt.name, like=opt.like, **opt.arguments).settings
        turnable = {knob.path[0] for knob in knobs}
        current = {k: None for k in original if k not in left_out} | settings
        changed = [(k, v) for k, v in current.items() if k in turnable or v != original.get(k)]
        theirs, ours = (groups, []) if any(g.arguments for g in opt.groups) else ([], groups)
        call = [
            f"optlab.create({opt.name!r}, like={opt.like!r}",
            *_keywords(opt.arguments.items(), ()),
            *theirs,
            ")",
        ]
        return ["optlab.create(", *call, *_keywords(changed, knobs), *ours, ")"]
    head = repr(opt.name) if opt.base in RULES.values() else opt.base.__name__
    off = [(k, v) for k, v in opt.keywords.items() if k not in opt.settings and v is None]
    return [f"optlab.create({head}", *_keywords([*settings.items(), *off], knobs), *groups, ")"]


def by_label(optimizers: Mapping[str, Optimizer]) -> Template:
    """The lines of a dict of these optimizers."""
    made = {label: optimizer_source(opt) for label, opt in optimizers.items()}
    return [part for label, code in made.items() for part in (f"    {label!r}: ", *code, ",\n")]


def landscape_source(landscape: Problem, knobs: Sequence[Knob]) -> Template:
    head: Template = [repr(landscape.name)]
    note, written = "", {"function", "start"}
    if isinstance(landscape, Formula):
        head, written = [hole("f"), hole("letters")], {"formula", "start", *landscape.letters}
    elif isinstance(landscape, Custom):
        head, note = [landscape.title], f"# First define {landscape.title}(x, y).\n"
    shown = {knob.path[0] for knob in knobs}
    shown |= {"window"} if getattr(landscape, "has_given_window", False) else set()
    settings = [
        (name, value)
        for name, value in landscape.settings.items()
        if name not in written and (name in shown or value != landscape.hypers[name].default)
    ]
    return [f"{note}problem = optlab.problem(", *head, *_keywords(settings, knobs), ")"]

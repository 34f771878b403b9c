"""An optimizer's equations, with the code that runs, its cost and its versions in libraries."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from optlab.console import printable
from optlab.core.modifiers import Modifier
from optlab.core.optimizer import Optimizer
from optlab.core.registry import RULES, OptimizerLike
from optlab.core.rule import Rule
from optlab.dialects.catalog import create, example
from optlab.lab.departures import departures, notes

_SIDE = 256
_PLACES = {
    "loss": "gradient",
    "gradient": "gradient",
    "before_update": "weights",
    "before_rescale": "direction",
    "finish": "step",
}
"""Where each of a modifier's hooks acts."""


@dataclasses.dataclass(frozen=True, repr=False)
class Description:
    """Shows as typeset maths and highlighted code in a notebook, and as text elsewhere.

    `libraries` maps a heading, such as "keras adam", to the ways in which that version differs.
    """

    name: str
    doc: str
    source: str
    state: str
    libraries: dict[str, list[str]]

    def _departures(self) -> list[tuple[str, str]]:
        return [(k, " ".join(found) or "The same.") for k, found in self.libraries.items()]

    def _repr_markdown_(self) -> str:
        code = f"```python\n{self.source}\n```"
        text = f"**{self.name}.** {_without_markup(self.doc)}\n\n{code}\n\n{self.state}"
        if not self.libraries:
            return text
        listed = "\n".join(f"- **{k}.** {_without_markup(v)}" for k, v in self._departures())
        return (
            f"{text}\n\n<details><summary>How libraries differ</summary>\n\n{listed}\n\n</details>"
        )

    def __repr__(self) -> str:
        listed = "\n".join(f"{k}: {v}" for k, v in self._departures())
        text = f"{self.name}. {self.doc}\n\n{self.source}\n\n{self.state}\n\n{listed}"
        return printable(text.strip())


def _without_markup(text: str) -> str:
    """A docstring in which no HTML tag opens. Maths keeps its `a < b`."""
    return re.sub(r"<(?=[A-Za-z/!?])", "< ", text)


def describe(optimizer: OptimizerLike, /, **keywords: Any) -> Description:
    """An optimizer's equations, paper, running source and state, and how libraries depart from it.

    Keywords, `like` among them, go to `create`.
    """
    opt = example(optimizer, **keywords).replace(groups=None)
    if opt.like:
        ours = create(RULES.get(opt.name, opt.base))
        libraries = {f"{opt.label}, against our {ours.name}": notes(ours, opt)}
    elif opt.base in RULES.values():
        libraries = {f"{d.library} {d.name}": d.notes for d in departures(create(opt.name))}
    else:
        libraries = {}
    doc = inspect.cleandoc(opt.base.__doc__ or "")
    return Description(opt.base.__name__, doc, _source(opt), _state_cost(opt), libraries)


def _source(opt: Optimizer) -> str:
    # A modifier that is set to zero changes nothing, so it is left out.
    acting = [m for m in opt.modifiers if next(iter(m.settings.values())) != 0]
    blocks, functions = [], []
    for record in (opt.rule, *acting):
        for cls in reversed(type(record).__mro__):
            if methods := _methods(cls, _idle_hooks(record, opt.rule)):
                blocks.append(f"# {cls.__name__}\n" + "\n".join(map(_source_of, methods)))
                functions += methods
    return "\n".join([*blocks, *map(_source_of, _helpers(functions, set()))]).strip()


def _idle_hooks(record: Any, rule: Rule) -> set[str]:
    """What a step never runs. A modifier runs only the hooks of its own place."""
    if isinstance(record, Rule):
        return {"preconditioner"}
    others = {hook for hook, place in _PLACES.items() if place != record.acts_on}
    return others if rule.whole_tree else others | {"times_rate"}


def _methods(cls: type, unused: set[str]) -> list[FunctionType]:
    own = {} if cls in (*Rule.__mro__, Modifier) else vars(cls)
    shown = (x for name, x in own.items() if not (name.startswith("__") or name in unused))
    return [x for x in shown if isinstance(x, FunctionType)]


def _helpers(functions: Iterable[FunctionType], seen: set[Any]) -> Iterator[FunctionType]:
    """The plain functions that these call, and those that they call, short of array operations."""
    for function in functions:
        for name in sorted(_names(function.__code__)):  # Their order depends on Python's version.
            found = function.__globals__.get(name)
            if isinstance(found, FunctionType) and found not in seen and _is_beside_a_rule(found):
                seen.add(found)
                yield found
                yield from _helpers([found], seen)


def _is_beside_a_rule(function: FunctionType) -> bool:
    classes = (x for x in function.__globals__.values() if isinstance(x, type))
    return any(Rule in cls.__mro__[1:] for cls in classes)


def _names(code: CodeType) -> list[str]:
    inner = (const for const in code.co_consts if isinstance(const, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]


def _source_of(function: FunctionType) -> str:
    try:
        return textwrap.dedent(inspect.getsource(function))
    except OSError as error:
        return f"# Python has kept no source for {function.__name__}: {error}.\n"


def _state_cost(opt: Optimizer) -> str:
    saved = opt.state_dict(opt.init(np.ones((_SIDE, _SIDE), "float32")))
    slots = {key: x for key, x in saved.items() if x.ndim}
    if not slots:
        return "State: no arrays."
    names = ", ".join(f"`{k}`" for k in slots)
    count = sum(x.size for x in slots.values()) / _SIDE**2
    size = sum(x.nbytes for x in slots.values()) / _SIDE**2
    cost = f"{count:.3g}× the weights, or {size:.3g} bytes a weight in float32"
    return f"State: {names}. For a {_SIDE}×{_SIDE} matrix that is {cost}."

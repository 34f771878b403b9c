"""Optimizers by name: ours, or with `like=` a library's."""

import dataclasses
import fnmatch
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from optlab import rules as rules
from optlab.arrays.random import KEY
from optlab.core import registry
from optlab.core.hyper import Hyper
from optlab.core.optimizer import Optimizer
from optlab.core.quirks import summary
from optlab.core.registry import RULES, OptimizerLike
from optlab.dialects import LIBRARIES, dialect
from optlab.errors import nearest


def create(
    optimizer: OptimizerLike, /, *, like: str | None = None, **hyperparameters: Any
) -> Optimizer:
    """Build an optimizer from a name, a `Rule` (class or instance), or another optimizer.

    Keywords set the rule's hyperparameters and switch modifiers on. Any real one can be a
    schedule, a function of the step, or a list with a value for each step.

    `groups` is a list of (pattern, keywords). A parameter takes the keywords of the first pattern
    that matches its whole path, such as "encoder/weight"; `optlab.groups` makes the usual lists.
    `fused` chooses compiled kernels (True) or the rule as written (False); None decides by size.

    With `like`, such as "optax", the name, the keywords and the maths are that library's.
    """
    if like is None:
        if isinstance(optimizer, str) and optimizer.lower().split("_")[-1] not in RULES:
            _refuse_if_a_librarys(optimizer.lower())
        return registry.create(optimizer, **hyperparameters)
    if not isinstance(optimizer, str):
        raise TypeError(
            f"like={like!r} needs that library's name for an optimizer, not {optimizer!r}."
        )
    return dialect(like).create(optimizer, hyperparameters)


def _refuse_if_a_librarys(name: str) -> None:
    if name not in RULES and (owners := [k for k in LIBRARIES if name in dialect(k).optimizers]):
        raise ValueError(
            f"{name!r} is {owners[0]}'s name. Pass like={owners[0]!r}, or use one of ours. "
            f"{nearest(name, RULES)}"
        )


def example(optimizer: OptimizerLike, /, *, like: str | None = None, **keywords: Any) -> Optimizer:
    """As `create`, for tools that should not need a rate just because the library does."""
    if like is not None and isinstance(optimizer, str):
        return dialect(like).example(optimizer, keywords)
    return create(optimizer, like=like, **keywords)


def list_optimizers(
    filter: str | Sequence[str] = "",
    exclude_filters: str | Sequence[str] | None = None,
    like: str | None = None,
) -> list[str]:
    """The sorted names that match a wildcard in `filter` and none in `exclude_filters`."""

    def matches(name: str, patterns: str | Sequence[str]) -> bool:
        patterns = [patterns] if isinstance(patterns, str) else patterns
        return any(fnmatch.fnmatchcase(name, pattern.lower()) for pattern in patterns)

    names = RULES if like is None else dialect(like).optimizers
    return [
        n
        for n in sorted(names)
        if matches(n, filter or "*") and not matches(n, exclude_filters or ())
    ]


@dataclasses.dataclass(frozen=True)
class OptimizerInfo:
    """Facts about an optimizer. `slots` are those of a matrix, at the default settings."""

    name: str
    summary: str
    paper: str
    slots: tuple[str, ...]
    hyperparameters: Mapping[str, Hyper]
    second_order: bool
    needs_objective: bool
    needs_loss: bool


def get_optimizer_info(optimizer: OptimizerLike, /, **keywords: Any) -> OptimizerInfo:
    """An optimizer's summary, paper, slots and hyperparameters. Keywords go to `create`."""
    opt = example(optimizer, **keywords)
    doc = inspect.cleandoc(type(opt.rule).__doc__ or "")
    return OptimizerInfo(
        name=opt.name,
        summary=summary(type(opt.rule)),
        paper=" ".join(doc.partition("\nPaper:")[2].split()),
        slots=tuple(
            k
            for k in opt.replace(groups=None).init(np.ones((2, 2)))["leaves"][""]
            if k not in ("t", KEY)
        ),
        hyperparameters={
            k: dataclasses.replace(h, default=opt.settings[k]) for k, h in opt.hypers.items()
        },
        second_order=opt.rule.second_order,
        needs_objective=opt.needs_objective,
        needs_loss=opt.rule.needs_loss,
    )

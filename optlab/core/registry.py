"""Optimizers by name."""

import dataclasses
import reprlib
from collections.abc import Callable, Container, Mapping
from typing import Any, TypeAlias, TypeVar

from optlab.core import groups as grouping
from optlab.core.groups import Group
from optlab.core.modifiers import KEYWORDS
from optlab.core.optimizer import Optimizer
from optlab.core.plan import same
from optlab.core.rule import Rule
from optlab.errors import UnknownKeyword, nearest

OptimizerLike: TypeAlias = str | type[Rule] | Rule | Optimizer
_R = TypeVar("_R", bound=type[Rule])

RULES: dict[str, type[Rule]] = {}


def register(name: str) -> Callable[[_R], _R]:
    """A class decorator that lists a rule under `name`."""

    def add(rule: _R) -> _R:
        RULES[name] = rule
        return rule

    return add


def _look_up(name: str) -> tuple[type[Rule], dict[str, Any]]:
    """The rule behind a name, and the keywords that a prefix such as `lookahead_` adds."""
    if name in RULES:
        return RULES[name], {}
    prefix, _, rest = name.partition("_")
    if prefix in ("lookahead", "sam"):
        rule, keywords = _look_up(rest)
        return rule, RULES[prefix].modifiers | keywords
    raise ValueError(f"There is no optimizer named {name!r}. {nearest(name, RULES)}")


def create(optimizer: OptimizerLike, /, **hyperparameters: Any) -> Optimizer:
    """`optlab.create`, for our own names."""
    if hyperparameters.get("groups") is not None:
        groups = grouping.parse(hyperparameters["groups"])
        hyperparameters["groups"] = [_with_rule(g, optimizer, hyperparameters) for g in groups]
    if isinstance(optimizer, Optimizer):
        return optimizer.replace(**hyperparameters)
    if isinstance(optimizer, Rule):
        return create(type(optimizer), **(optimizer.settings | hyperparameters))
    if isinstance(optimizer, str):
        name = optimizer.lower()
        rule, keywords = _look_up(name)
    elif isinstance(optimizer, type) and issubclass(optimizer, Rule):
        rule, keywords = optimizer, {}
        name = next((k for k, known in RULES.items() if known is rule), rule.__name__)
    else:
        raise TypeError(
            "Expected an optimizer's name, a subclass of optlab.Rule or the result of "
            f"optlab.create, not {reprlib.repr(optimizer)}. For another library's optimizer, pass "
            'its name, as in "adam" with like="torch".'
        )
    for key in sorted(hyperparameters.keys() - rule.hypers.keys() - {*KEYWORDS, "groups", "fused"}):
        if owners := sorted(
            (k for k in RULES if key in RULES[k].hypers), key=lambda k: (k != key, k)
        ):
            raise UnknownKeyword(
                f"{name} has no hyperparameter {key!r}, which belongs to {', '.join(owners[:4])}. "
                f"It takes {', '.join(Optimizer(name, rule, keywords).settings) or 'none'}.",
                key,
            )
    return Optimizer(name, rule, keywords | hyperparameters)


def inherited(rule: OptimizerLike, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of an optimizer's keywords that a group with its own rule takes too."""
    takes = create(rule).rule.hypers.keys()
    own_decay = {"decay_mode", "peak_lr"} if "weight_decay" in takes else set()
    return {k: x for k, x in given.items() if k in takes | (KEYWORDS.keys() - own_decay)}


def _with_rule(group: Group, optimizer: OptimizerLike, given: Mapping[str, Any]) -> Group:
    """A group that names a "rule" starts from that rule's defaults, and not the optimizer's."""
    if "rule" not in group.settings:
        return group
    settings = dict(group.settings)
    rule = settings.pop("rule")
    usual = create(optimizer, **{k: x for k, x in given.items() if k != "groups"})
    taken = inherited(rule, chosen(optimizer, usual, given))
    own = create(rule, **taken | settings)
    # What it inherits is left out, so that it shares the optimizer's schedules and clipping.
    named = settings.keys() | (own.keywords.keys() - taken.keys())
    settings = _overrides(usual.keywords | own.keywords, own.keywords, named)
    return dataclasses.replace(group, settings=settings, rule=own.base, quirks=own.quirks)


def as_group(group: Group, usual: Optimizer, own: Optimizer, named: Container[str] = ()) -> Group:
    """`group`, made to turn `usual` into `own`. It sets `named` even where the two agree."""
    before, after = (each.keywords | dict(each.settings) for each in (usual, own))
    return dataclasses.replace(
        group,
        settings=_overrides(before, after, named),
        rule=None if own.base is usual.base else own.base,
        quirks=None if own.quirks == usual.quirks else own.quirks,
    )


def _overrides(usual: dict[str, Any], own: dict[str, Any], named: Container[str]) -> dict[str, Any]:
    """The keywords that differ or are `named`, and None for each modifier that is switched off."""
    kept = {k: x for k, x in own.items() if k in named or k not in usual or not same(x, usual[k])}
    return kept | dict.fromkeys(sorted((usual.keys() & KEYWORDS.keys()) - own.keys()))


def chosen(optimizer: OptimizerLike, made: Optimizer, given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `made` that were asked for. In a ready-made optimizer, those are its rate
    and whatever is not the default.
    """
    keys = set(given)
    if not isinstance(optimizer, str | type):
        usual = made.base.modifiers | {k: h.default for k, h in made.base.hypers.items()}
        keys |= {k for k, x in made.keywords.items() if k == "lr" or not same(x, usual.get(k))}
    return {k: x for k, x in made.keywords.items() if k in keys - {"groups", "fused"}}

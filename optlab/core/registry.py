"""Optimizers by name."""

import dataclasses
from collections.abc import Callable, Mapping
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
            f"Expected an optimizer's name, a subclass of optlab.Rule or the result of "
            f"optlab.create, not {optimizer!r}."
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
    switched_off = dict.fromkeys(usual.keywords.keys() & KEYWORDS.keys() - own.keywords.keys())
    # What it inherits is left out, so that it shares the optimizer's schedules and clipping.
    changed = {k: x for k, x in own.keywords.items() if k in settings or k not in taken}
    return dataclasses.replace(
        group, settings=switched_off | changed, rule=own.base, quirks=own.quirks
    )


def chosen(optimizer: OptimizerLike, made: Optimizer, given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `made` that were asked for. In a ready-made optimizer, those are its rate
    and whatever is not the default.
    """
    keys = set(given)
    if not isinstance(optimizer, str | type):
        usual = made.base.modifiers | {k: h.default for k, h in made.base.hypers.items()}
        keys |= {k for k, x in made.keywords.items() if k == "lr" or not same(x, usual.get(k))}
    return {k: x for k, x in made.keywords.items() if k in keys - {"groups", "fused"}}

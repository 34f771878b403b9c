"""A parameter group's plan, kept up to date at little cost as its values change."""

import operator
from typing import Any

import torch

from optlab.core.plan import Plan
from optlab.dialects.library import Recipe
from optlab.torch import rates
from optlab.torch.spelling import Group, Spelling

WRAPPED = "lookahead_step"
"""timm's own Lookahead counts under this key. Its other keys are then for it to act on."""


class Planner:
    """Watches one group. `layout` is a new object whenever the state may need other slots."""

    plan: Plan

    def __init__(self, spelling: Spelling, index: int) -> None:
        self._spelling, self._index = spelling, index
        self._keys: set[Any] = set()
        self._seen: list[Any] = []
        self._lr: Any = None
        self._made: Recipe | None = None
        self.layout = object()

    def follow(self, group: Group) -> Plan:
        """The plan for the values that the group holds now."""
        is_same = len(group) == len(self._seen) and all(
            map(operator.is_, group.values(), self._seen)
        )
        try:
            lr = rates.next_rate(group)
            if not (is_same and lr == self._lr):
                self._rebuild(group, lr)
        except (ValueError, TypeError) as error:
            raise in_group(error, self._index) from None
        return self.plan

    def _rebuild(self, group: Group, lr: Any) -> None:
        spelling = self._spelling.of_group(group)
        if group.keys() != self._keys:
            spelling.check_keys({k: x for k, x in group.items() if k not in self._keys})
            spelling.respell(group, group)
            self._keys = set(group)
        spelling.pin(group, lr)
        given = {k: lr if k == "lr" else x for k, x in group.items() if k in spelling.known}
        for key, x in given.items():
            if callable(x) and key in ("lr", "weight_decay", "momentum"):
                raise TypeError(
                    f"{key} is a schedule. Give that to create or add_param_group, not later."
                )
        if WRAPPED in group:
            given = {k: x for k, x in given.items() if not k.startswith("lookahead_")}
        made = spelling.recipe({k: plain(x) for k, x in given.items()})
        changes = self._real_changes(made)
        if changes is None:
            self.plan, self.layout = spelling.optimizer(made).plan(), object()
        elif changes:
            records = self.plan.rule, *self.plan.modifiers
            rule, *modifiers = (_with_changes(record, changes) for record in records)
            self.plan = Plan(rule, modifiers)
        self._made, self._lr = made, lr
        # A tensor or a list can change while it stays the same object.
        self._seen = [] if any(map(_is_mutable, given.values())) else list(group.values())

    def _real_changes(self, made: Recipe) -> dict[str, Any] | None:
        """What differs from the last recipe, if that is only numbers that a scheduler may set."""
        last = self._made
        if last is None or (last.rule, last.quirks) != (made.rule, made.quirks):
            return None
        if last.settings.keys() != made.settings.keys():
            return None
        changes = {k: x for k, x in made.settings.items() if x != last.settings[k]}
        records = (self.plan.rule, *self.plan.modifiers)
        for key, x in changes.items():
            # At 0 a rule may need other slots, and an ε needs its floor.
            if key != "lr" and _is_zero(x) != _is_zero(last.settings[key]):
                return None
            if not isinstance(x, float) or not any(
                isinstance(vars(record).get(key), float) for record in records
            ):
                return None
        return changes


def in_group(error: Exception, index: int) -> Exception:
    """The error, saying which group it is about."""
    error.args = (f"In parameter group {index}: {error}",)
    return error


def _is_zero(x: Any) -> bool:
    return isinstance(x, int | float) and abs(x) < torch.finfo(torch.float32).tiny


def _with_changes(record: Any, changes: dict[str, Any]) -> Any:
    own = {k: x for k, x in changes.items() if k in record.hypers}
    return record.replace(**own) if own else record


def plain(x: Any) -> Any:
    if isinstance(x, tuple | list):
        return tuple(map(plain, x))
    return x.item() if isinstance(x, torch.Tensor) and x.numel() == 1 else x


def _is_mutable(x: Any) -> bool:
    return any(map(_is_mutable, x)) if isinstance(x, tuple) else isinstance(x, torch.Tensor | list)

"""A parameter group's plan, kept up to date at little cost as its values change."""

from itertools import compress
from operator import is_, is_not
from typing import Any

import numpy as np
import torch

from optlab.core.plan import Plan
from optlab.dialects.library import Recipe
from optlab.torch import rates
from optlab.torch.spelling import CHOOSING, Group, Spelling, differences

WRAPPED = "lookahead_step"
"""timm's own Lookahead counts under this key. Its other keys are then for it to act on."""

_TINY = torch.finfo(torch.float32).tiny
_UNSEEN = object()


class Planner:
    """Watches one group. `layout` is a new object whenever the state may need other slots."""

    plan: Plan
    _own: Spelling
    """That of the group's rule."""
    _made: Recipe
    """What the plan is made from. Its settings move with the plan's."""

    def __init__(self, spelling: Spelling, index: int) -> None:
        self._spelling, self._index = spelling, index
        self.layout = object()
        self._keys: list[Any] = []
        self._seen: list[Any] = []
        """The group's values, but for those that can change and stay the same object."""
        self._lr: Any = None
        self._given: Group = {}
        """The values that have a meaning, as plain Python ones, with the whole rate as `lr`."""
        self._reals: set[str] = set()
        """The keywords that the plan holds as floats."""

    def follow(self, group: Group) -> Plan:
        """The plan for the values that the group holds now."""
        values = [*group.values()]
        try:
            lr = rates.next_rate(group)
            is_same = len(values) == len(self._seen) and all(map(is_, values, self._seen))
            if not (is_same and lr == self._lr):
                lr = plain(lr)
                if not self._move_numbers(group, values, lr):
                    self._rebuild(group, lr)
                self._lr = lr
        except (ValueError, TypeError) as error:
            raise in_group(error, self._index) from None
        return self.plan

    def _move_numbers(self, group: Group, values: list[Any], lr: Any) -> bool:
        """A scheduler's step: put the new numbers in the plan, if no more than that is needed."""
        keys, given = self._keys, self._given
        if [*group] != keys:
            return False
        moved = {"lr": lr} if "lr" in given and lr != given["lr"] else {}
        for i in compress(range(len(keys)), map(is_not, values, self._seen)):
            key, x = keys[i], values[i]
            if key not in given:
                if key in CHOOSING:
                    return False
                continue
            if _is_mutable(x):
                values[i] = _UNSEEN
            if key != "lr" and (x := plain(x)) != given[key]:
                moved[key] = x
        if moved:
            for x in moved.values():
                if type(x) is not float and type(x) is not tuple:
                    return False
            given = given | moved
            if not self._take(self._own.changes(moved, given, self._made)):
                return False
        self._given, self._seen = given, values
        return True

    def _take(self, changes: dict[str, Any] | None) -> bool:
        """Change these settings of the plan, unless the state might need other slots for it."""
        if changes is None:
            return False
        for key, x in changes.items():
            if key not in self._reals or type(x) is not float:
                return False
            # At 0 a rule may need other slots, and an ε needs its floor.
            if key != "lr" and _is_zero(x) != _is_zero(self._made.settings[key]):
                return False
        if changes:
            self.plan = self.plan.with_values(changes)
            self._made.settings.update(changes)
        return True

    def _rebuild(self, group: Group, lr: Any) -> None:
        spelling = self._spelling.of_group(group)
        if group.keys() != set(self._keys):
            spelling.check_keys({k: x for k, x in group.items() if k not in self._keys})
            spelling.respell(group, group)
        spelling.pin(group, lr)
        given = {k: lr if k == "lr" else x for k, x in group.items() if k in spelling.known}
        for key, x in given.items():
            if callable(x) and key in ("lr", "weight_decay", "momentum"):
                raise TypeError(
                    f"{key} is a schedule. Give that to create or add_param_group, not later."
                )
        if WRAPPED in group:
            given = {k: x for k, x in given.items() if not k.startswith("lookahead_")}
        given = {k: plain(x) for k, x in given.items()}
        made = spelling.recipe(given)
        if not (self._keys and self._take(differences(made, self._made))):
            self.plan, self.layout = spelling.optimizer(made).plan(), object()
            records = self.plan.rule, *self.plan.modifiers
            self._reals = {k for x in records for k, v in x.settings.items() if type(v) is float}
        self._own, self._made = spelling, made
        self._keys, self._given = [*group], given
        self._seen = [_UNSEEN if k in given and _is_mutable(x) else x for k, x in group.items()]


def in_group(error: Exception, index: int) -> Exception:
    """The error, saying which group it is about."""
    error.args = (f"In parameter group {index}: {error}",)
    return error


def _is_zero(x: Any) -> bool:
    return isinstance(x, (int, float)) and -_TINY < x < _TINY


def plain(x: Any) -> Any:
    if type(x) is float:
        return x
    if isinstance(x, (tuple, list)):
        return tuple(map(plain, x))
    is_number = isinstance(x, np.floating) or (isinstance(x, torch.Tensor) and x.numel() == 1)
    return x.item() if is_number else x


def _is_mutable(x: Any) -> bool:
    if isinstance(x, tuple):
        return any(map(_is_mutable, x))
    return type(x) is not float and isinstance(x, (list, torch.Tensor))

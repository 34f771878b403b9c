"""Lists of (regex, target) rules over parameters' paths, and the table of what they caught."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from optlab import tables
from optlab.arrays import tree
from optlab.core import patterns
from optlab.errors import nearest, warn

UPDATE_TYPES = ("all_updates", "optimizers", "state_updates", "no_update")
OPTIMIZED, OVERWRITTEN = ("all_updates", "optimizers"), ("all_updates", "state_updates")


class Router:
    """The regex must match a whole path, and the first that does wins."""

    def __init__(self, argument: str, rules: Any, targets: Collection[str], noun: str) -> None:
        self.argument = argument
        pairs = list(rules.items() if isinstance(rules, Mapping) else _listed(argument, rules))
        for pair in pairs:
            if not (isinstance(pair, tuple | list) and len(pair) == 2):
                raise ValueError(f"{argument} must hold (regex, {noun}) pairs, not {pair!r}.")
            if not isinstance(pair[1], str) or pair[1] not in targets:
                raise ValueError(
                    f"{argument} names the unknown {noun} {pair[1]!r}. {nearest(pair[1], targets)}"
                )
        self.rules = tuple((patterns.checked(text, argument), target) for text, target in pairs)
        self._patterns = [patterns.compiled(text) for text, _ in self.rules]
        self._seen: dict[str, int | None] = {}

    def first(self, name: str) -> int | None:
        """The index of the rule that catches a leaf."""
        if name not in self._seen:
            path = tree.path(name)
            hits = (i for i, pattern in enumerate(self._patterns) if pattern.fullmatch(path))
            self._seen[name] = next(hits, None)
        return self._seen[name]

    def rule(self, name: str) -> tuple[str | None, str | None]:
        """The regex and the target of that rule, if there is one."""
        index = self.first(name)
        return (None, None) if index is None else self.rules[index]

    def idle(self, names: Collection[str], where: str = "") -> tuple[list[str], ...]:
        """Sentences on idle patterns: harmless ones, those that come too late, and mistakes."""
        paths, used = [tree.path(name) for name in names], set(map(self.first, names))
        unmatched: list[str] = []
        shadowed: list[str] = []
        missed: list[str] = []
        for i, pattern in enumerate(self._patterns):
            subject = f"The pattern '{pattern.pattern}' in {where}{self.argument}"
            if not any(map(pattern.fullmatch, paths)):
                # Rules that several models share may name statistics that this one lacks.
                is_harmless = self.rules[i][1] == "state_updates" and not any(
                    map(pattern.search, paths)
                )
                message = (
                    f"{subject} matches no parameter. {patterns.why_unmatched(pattern, paths)}"
                )
                (unmatched if is_harmless else missed).append(message)
            elif i not in used:
                shadowed.append(f"{subject} catches nothing: earlier rules take all it matches.")
        return unmatched, shadowed, missed

    def hint(self, name: str) -> str:
        """Why no rule matches a leaf, if one nearly does."""
        path = tree.path(name)
        near = (pattern for pattern in self._patterns if pattern.search(path))
        return next((f" {patterns.why_unmatched(p, [path])}" for p in near), "")


def _listed(argument: str, rules: Any) -> Iterable[Any]:
    if isinstance(rules, str) or not isinstance(rules, Iterable | None):
        raise ValueError(f"{argument} must be a list of pairs, not {rules!r}.")
    return () if rules is None else rules


class Route(NamedTuple):
    """What happens to one parameter. A rule is its regex, or None if no rule matched."""

    path: str
    shape: tuple[int, ...] | None
    rule: str | None
    learner: str | None
    update_rule: str | None
    update_type: str
    optimizer: str | None


@dataclasses.dataclass(frozen=True, repr=False)
class Routing:
    """Which rule caught each parameter: a table, and a `Route` for each path."""

    routes: tuple[Route, ...]
    unmatched: tuple[str, ...] = ()
    shadowed: tuple[str, ...] = ()
    missed: tuple[str, ...] = ()

    def check(self) -> None:
        """Refuse a pattern that matches nothing, since what it meant would be trained otherwise."""
        if self.missed:
            raise ValueError(" ".join([*self.missed, "Correct the rule, or leave it out."]))
        for message in self.unmatched:
            warn(message)

    def __iter__(self) -> Any:
        return iter(self.routes)

    def __len__(self) -> int:
        return len(self.routes)

    def __getitem__(self, path: str) -> Route:
        found = {route.path: route for route in self.routes}
        if path not in found:
            raise KeyError(f"There is no parameter at {path!r}. {nearest(path, found)}")
        return found[path]

    def _rows(self) -> list[list[str]]:
        composite = any(route.learner is not None for route in self.routes)
        fields = [k for k in Route._fields if composite or k not in ("rule", "learner")]
        cells = ([getattr(route, k) for k in fields] for route in self.routes)
        body = [["-" if x is None else str(x) for x in row] for row in cells]
        return [[k.replace("_", " ") for k in fields], *body]

    def __repr__(self) -> str:
        return "\n".join(
            [tables.as_text(self._rows()), *self.missed, *self.unmatched, *self.shadowed]
        )

    def _repr_html_(self) -> str:
        notes = self.missed + self.unmatched + self.shadowed
        return tables.as_html("Which rule caught each parameter", self._rows(), notes)

"""Parameters that have settings of their own, chosen by their paths."""

import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from optlab.core import patterns
from optlab.core.hyper import Record, hyper
from optlab.core.rule import Rule
from optlab.errors import warn

OWN_KEYS = {"frozen": hyper(False), "lr_scale": hyper(1.0, at_least=0)}
"""What a group takes beside the optimizer's keywords."""


class Listed(str):
    """A pattern that a helper wrote, from the names of the parameters that it was shown."""

    __slots__ = ()


def lists_paths(pattern: str) -> bool:
    """Whether a pattern has the form of a `Listed` one: escaped paths, with bars between."""
    paths = (re.sub(r"\\(.)", r"\1", part) for part in pattern.split("|"))
    return pattern == "|".join(map(re.escape, paths))


@dataclasses.dataclass(frozen=True)
class Group:
    """The keywords that replace the optimizer's wherever `pattern` matches a whole path.

    A library's `arguments` can also choose another rule or other quirks. None is the optimizer's.
    """

    pattern: str
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    frozen: bool = False
    lr_scale: Any = 1.0
    rule: type[Rule] | None = None
    quirks: tuple[type[Record], ...] | None = None
    arguments: dict[str, Any] = dataclasses.field(default_factory=dict, compare=False)
    is_listed: bool = dataclasses.field(default=False, compare=False)

    @property
    def regex(self) -> re.Pattern[str]:
        return patterns.compiled(self.pattern)

    @property
    def keywords(self) -> dict[str, Any]:
        """The dict that stands for this group in `groups=`."""
        own = {k: getattr(self, k) for k in OWN_KEYS}
        usual = {
            k for k, x in own.items() if isinstance(x, int | float) and x == OWN_KEYS[k].default
        }
        return self.settings | {k: x for k, x in own.items() if k not in usual}

    def __hash__(self) -> int:
        return hash((self.pattern, self.frozen))

    def __repr__(self) -> str:
        return repr((self.pattern, self.keywords))


def parse(groups: Any) -> tuple[Group, ...]:
    """Groups from (pattern, keywords) pairs, or from a dict of them. Keywords are checked later."""
    if groups is None:
        return ()
    if isinstance(groups, str) or not isinstance(groups, Iterable):
        raise TypeError(f"groups must be a list of (pattern, dict) pairs, not {groups!r}.")
    return tuple(map(_parsed, groups.items() if isinstance(groups, Mapping) else groups))


def _parsed(entry: Any) -> Group:
    if isinstance(entry, Group):
        own = {k: declared.check(k, getattr(entry, k)) for k, declared in OWN_KEYS.items()}
        return dataclasses.replace(entry, pattern=patterns.checked(entry.pattern, "groups"), **own)
    is_pair = isinstance(entry, tuple | list) and len(entry) == 2
    if not (is_pair and isinstance(entry[0], str | re.Pattern) and isinstance(entry[1], Mapping)):
        raise TypeError(
            "Each group is a pair of a pattern and a dict, as in groups=[('.*bias', "
            f"{{'weight_decay': 0}})], not {entry!r:.80}."
        )
    pattern, settings = patterns.checked(entry[0], "groups"), dict(entry[1])
    if key := min(settings.keys() & {"groups", "fused", "like"}, default=None):
        raise TypeError(f"In the group {pattern!r}: {key} is for the whole optimizer. Move it out.")
    own = {
        key: declared.check(f"In the group {pattern!r}: {key}", settings.pop(key, declared.default))
        for key, declared in OWN_KEYS.items()
    }
    return Group(pattern, settings, is_listed=isinstance(entry[0], Listed), **own)


def assign(groups: Sequence[Group], names: Sequence[Sequence[str]]) -> list[int | None]:
    """Each parameter's group, given all its names. A pattern that matches none is refused."""
    index = patterns.Patterns([group.regex for group in groups])
    places = [index.first(own) for own in names]
    used, paths = set(places), [name for own in names for name in own]
    unused = (group for i, group in enumerate(groups) if i not in used)
    unmatched = [group for group in unused if not any(map(group.regex.fullmatch, paths))]
    # A helper may have been shown more parameters than are trained, but not others altogether.
    fits = sum(group.is_listed for group in unmatched) < sum(group.is_listed for group in groups)
    for group in unmatched:
        if not (group.is_listed and fits):
            _report(group, paths)
    return places


def _report(group: Group, paths: list[str]) -> None:
    """Refuse a pattern that matches nothing, unless it would only have spared that from decay."""
    message = f"The group pattern {group.pattern!r:.200} matches no parameter. "
    message += patterns.why_unmatched(group.regex, paths)
    if patterns.near_misses(group.regex, paths) or not _only_spares(group):
        raise ValueError(f"{message} Correct it, or leave the group out.")
    warn(f"{message} If these parameters have nothing for it to spare, leave the group out.")


def _only_spares(group: Group) -> bool:
    """Whether the group only turns decay off, perhaps for a kind of layer that the model lacks."""
    given = group.arguments or group.settings
    decay = given.get("weight_decay", ...)
    is_off = decay is None or (isinstance(decay, int | float) and decay == 0)
    return is_off and len(given) == 1 and group.keywords.keys().isdisjoint(OWN_KEYS)

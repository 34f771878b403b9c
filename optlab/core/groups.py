"""Parameters that have settings of their own, chosen by their paths."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from optlab.core.hyper import Record, hyper
from optlab.core.patterns import Patterns
from optlab.core.rule import Rule
from optlab.errors import warn

OWN_KEYS = {"frozen": hyper(False), "lr_scale": hyper(1.0, at_least=0)}
"""What a group takes beside the optimizer's keywords."""

_compiled = functools.lru_cache(2**15)(re.compile)
"""Python's own cache holds 512 patterns, fewer than a large model may have groups."""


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
        return _compiled(self.pattern)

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
        return dataclasses.replace(entry, pattern=_text(entry.pattern), **own)
    is_pair = isinstance(entry, tuple | list) and len(entry) == 2
    if not (is_pair and isinstance(entry[0], str | re.Pattern) and isinstance(entry[1], Mapping)):
        raise TypeError(
            "Each group is a pair of a pattern and a dict, as in groups=[('.*bias', "
            f"{{'weight_decay': 0}})], not {entry!r:.80}."
        )
    pattern, settings = _text(entry[0]), dict(entry[1])
    for key in sorted(settings.keys() & {"groups", "fused", "like"}):
        raise TypeError(f"In the group {pattern!r}: {key} is for the whole optimizer. Move it out.")
    own = {
        key: declared.check(f"In the group {pattern!r}: {key}", settings.pop(key, declared.default))
        for key, declared in OWN_KEYS.items()
    }
    return Group(pattern, settings, is_listed=isinstance(entry[0], Listed), **own)


def _text(pattern: str | re.Pattern[str]) -> str:
    """A checked pattern as a string, with a compiled one's flags written into it."""
    if isinstance(pattern, re.Pattern):
        extra = pattern.flags & ~re.compile(pattern.pattern).flags
        flags = "".join(c for c in "aimsx" if extra & re.RegexFlag[c.upper()])
        return f"(?{flags}){pattern.pattern}" if flags else pattern.pattern
    try:
        _compiled(pattern)
    except re.error as error:
        raise ValueError(
            f"The group pattern {pattern!r} is not a regular expression: {error}. "
            "For any text write .*, as in '.*bias'."
        ) from None
    return str(pattern)


def assign(groups: Sequence[Group], names: Sequence[Sequence[str]]) -> list[int | None]:
    """Each parameter's group, given all its names. A pattern that matches none is refused."""
    patterns = Patterns([group.regex for group in groups])
    places = [patterns.first(own) for own in names]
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
    loosely = re.compile(group.pattern, re.IGNORECASE).search
    close = [p for p in paths if any(map(loosely, (p, p.replace(".", "/"), p.replace("/", "."))))]
    message = (
        f"The group pattern {group.pattern!r:.200} matches no parameter. It must match a whole "
        f"path, such as {', '.join(map(repr, (close or paths)[:4]))}. "
    )
    if any(map(group.regex.search, close)):
        raise ValueError(message + "Put .* before or after it.")
    if close or not _only_spares(group):
        raise ValueError(message + "Correct it, or leave the group out.")
    warn(message + "If these parameters have nothing for it to spare, leave the group out.")


def _only_spares(group: Group) -> bool:
    """Whether the group only turns decay off, perhaps for a kind of layer that the model lacks."""
    given = group.arguments or group.settings
    decay = given.get("weight_decay", ...)
    is_off = decay is None or (isinstance(decay, int | float) and decay == 0)
    return is_off and len(given) == 1 and group.keywords.keys().isdisjoint(OWN_KEYS)

"""Regular expressions that choose parameters by their whole paths, for groups and learners."""

import collections
import functools
import re
from collections.abc import Sequence
from re import _parser  # type: ignore[attr-defined]
from typing import Any

compiled = functools.lru_cache(2**15)(re.compile)
"""Python's own cache holds 512 patterns, fewer than a large model may have groups."""


def checked(pattern: Any, where: str) -> str:
    """A pattern as a string, with a compiled one's flags written into it."""
    if isinstance(pattern, re.Pattern):
        extra = pattern.flags & ~re.compile(pattern.pattern).flags
        flags = "".join(c for c in "aimsx" if extra & re.RegexFlag[c.upper()])
        return f"(?{flags}){pattern.pattern}" if flags else pattern.pattern
    try:
        compiled(pattern)
    except (re.error, TypeError) as error:
        raise ValueError(
            f"In {where}, {pattern!r} is not a regular expression: {error}. "
            "For any text write .*, as in '.*bias'."
        ) from error
    return str(pattern)


def near_misses(regex: re.Pattern[str], paths: Sequence[str]) -> list[str]:
    """The paths that it matches a part of, or would with other capitals or separators."""
    search = re.compile(regex.pattern, re.IGNORECASE).search
    return [p for p in paths if any(map(search, (p, p.replace(".", "/"), p.replace("/", "."))))]


def why_unmatched(regex: re.Pattern[str], paths: Sequence[str]) -> str:
    """Sentences that show how to mend a pattern which matches none of these paths."""
    if path := next(filter(regex.search, paths), None):
        return (
            f"A pattern must match the whole path, and '{regex.pattern:.200}' is only part of "
            f"{path!r}. Put .* before or after it."
        )
    examples = ", ".join(map(repr, (near_misses(regex, paths) or paths)[:4]))
    return f"A pattern must match a whole path, such as {examples}."


class Patterns:
    """Finds the first of many patterns that matches a path, without trying them all.

    Each pattern is filed under text that a path must hold, and tried only if it does.
    """

    def __init__(self, patterns: Sequence[re.Pattern[str]]) -> None:
        self._patterns = patterns
        needs = [_needs(pattern.pattern) for pattern in patterns]
        uses = collections.Counter(text for each in needs for texts in each for text in texts)
        self._filed = collections.defaultdict(list)
        for i, alternatives in enumerate(needs):
            for texts in alternatives:
                self._filed[min(texts, key=uses.__getitem__, default="")].append(i)
        self._lengths = {len(text) for text in self._filed}

    def first(self, paths: Sequence[str]) -> int | None:
        """The index of the first pattern that matches the whole of any of these paths."""
        held = {p[i : i + n] for p in paths for n in self._lengths for i in range(len(p) - n + 1)}
        likely = sorted({i for text in self._filed.keys() & held for i in self._filed[text]})
        return next((i for i in likely if any(map(self._patterns[i].fullmatch, paths))), None)


def _needs(pattern: str) -> list[list[str]]:
    parsed = _parser.parse(pattern)
    return [[]] if parsed.state.flags & re.IGNORECASE else _texts(parsed)


def _texts(parts: Any) -> list[list[str]]:
    """Lists of texts, such that whatever these parts match holds every text of some list."""
    runs, choices = [""], []
    for kind, value in parts:
        if kind is _parser.LITERAL:
            runs[-1] += chr(value)
            continue
        runs.append("")
        if kind is _parser.BRANCH:
            choices.append([texts for branch in value[1] for texts in _texts(branch)])
        elif kind is _parser.SUBPATTERN and not value[1] & re.IGNORECASE:
            choices.append(_texts(value[3]))
    # Only the widest choice is followed, since all their combinations could be very many.
    return [[*filter(None, runs), *texts] for texts in max(choices, key=len, default=[[]])]

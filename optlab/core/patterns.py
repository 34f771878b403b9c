"""Find the first of many regular expressions that matches a path, without trying them all."""

import collections
import re
from collections.abc import Sequence

_TOKEN = re.compile(r"\.[*+]?|\||\\\W|[^\\()\[\]{}?*+^$]")
"""What a simple pattern is made of: wildcards, bars and characters that stand for themselves."""


class Patterns:
    """Each simple pattern is filed under text that a path must hold, and tried only if it does."""

    def __init__(self, patterns: Sequence[re.Pattern[str]]) -> None:
        self._patterns = patterns
        needs = [_texts(pattern.pattern) for pattern in patterns]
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


def _texts(pattern: str) -> list[list[str]]:
    """For each alternative, the runs of text in it. A pattern that is not simple has none."""
    tokens = _TOKEN.findall(pattern)
    if "".join(tokens) != pattern:
        return [[]]
    alternatives = [[""]]
    for token in tokens:
        if token == "|":
            alternatives.append([""])
        elif token[0] == ".":
            alternatives[-1].append("")
        else:
            alternatives[-1][-1] += token[-1]
    return [[text for text in texts if text] for texts in alternatives]

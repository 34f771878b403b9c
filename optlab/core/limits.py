"""What a config or a checkpoint may ask for. A few bytes of either could ask for years of work."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from optlab.core.backtracking import Pattern

MAX_DEPTH = 128
MAX_COUNT = 100_000
MAX_STEPS = 30_000_000
"""Of matching, in all, which is about a second."""

_COUNTS = ("history_size", "samples", "ns_steps")
"""The settings that are the length of a loop with no early end."""

_MOST_CHAINS = 4
"""A chain of schedules reads each of its `links` twice, so nesting them doubles the work."""

_FEW_WAYS = 100_000
"""A pattern with no more ways than this to match a path is not worth counting."""

_STEPS_A_PATH = 1_000_000
_MOST_WORK, _WORK_A_CHARACTER = 10_000, 300
"""Limits on the counting itself. These, and that on the steps, grow with the file."""

_HARD_LENGTH = 36


def check_config(config: Any) -> None:
    """`check`, for data that comes with no parameters."""
    try:
        check(config)
    except ValueError as error:
        raise ValueError(f"This config cannot be used. {error}") from error


def check(data: Any, paths: Sequence[str] | None = None, longest_axis: int = 0) -> None:
    """Raise a ValueError if the JSON `data` is too deep, or would take too long to use.

    A file gives its parameters' `paths` to try the patterns on, and the `longest_axis` of its
    arrays, since a history that it really holds may have any length.
    """
    patterns: dict[str, bool] = {}
    for key, value in _nested_items(data):
        if (
            key in _COUNTS
            and isinstance(value, int | float)
            and value > max(MAX_COUNT, longest_axis)
        ):
            raise ValueError(f"Its {key} is {value!r:.20}, past the limit of {MAX_COUNT:,}.")
        found = [value] if key == "pattern" else []
        if key in ("rules", "update_rules") and isinstance(value, list):
            # A pair is a list, or {"tuple": [...]}.
            pairs = (pair.get("tuple") if isinstance(pair, Mapping) else pair for pair in value)
            found = [pair[0] for pair in pairs if isinstance(pair, list) and pair]
        for text in found:
            if isinstance(text, str):
                patterns[text] = patterns.get(text, False) or key == "rules"
    _check_patterns(patterns, paths)


def _nested_items(data: Any) -> Iterator[tuple[Any, Any]]:
    pending = [(data, 0, 0)]
    while pending:
        node, depth, chains = pending.pop()
        if isinstance(node, Mapping | list | tuple):
            if depth > MAX_DEPTH or chains > _MOST_CHAINS:
                raise ValueError(
                    f"It is nested past the depth limit: {MAX_DEPTH} levels, or {_MOST_CHAINS} "
                    "chains of schedules."
                )
            for key, value in node.items() if isinstance(node, Mapping) else enumerate(node):
                yield key, value
                pending.append((value, depth + 1, chains + (key == "links")))


def _check_patterns(patterns: Mapping[str, bool], paths: Sequence[str] | None) -> None:
    """`patterns` says of each whether it is always searched for too, as a composite's rules are."""
    steps_left, work_left = float(MAX_STEPS), _MOST_WORK
    for text, is_searched in patterns.items():
        if not re.search(r"[*+?{(]", text):
            continue  # A list of names.
        pattern = _parsed(text)
        texts = list(dict.fromkeys(pattern.hard_texts(_HARD_LENGTH))) if paths is None else paths
        for search in (False, True):
            # The message about a pattern that matches nothing searches for it.
            if search and not is_searched and any(re.fullmatch(text, path) for path in texts):
                break
            for path in texts:
                tries = len(path) + 1 if search else 1
                if tries * pattern.most_ways(len(path)) <= _FEW_WAYS + 100 * tries * len(text):
                    continue
                work_left += _WORK_A_CHARACTER * len(path) + min(len(path) * len(text), 50_000)
                steps_left += _STEPS_A_PATH - pattern.steps(path, work_left, search)
                if steps_left < 0:
                    raise ValueError(
                        f"Its pattern {text!r:.80} backtracks for too long on a path such as "
                        f"{path.rstrip(chr(0) + chr(10))!r:.80}. Write it with fewer repeats, and "
                        "none inside another."
                    )
        work_left -= pattern.work


def _parsed(text: str) -> Pattern:
    try:
        re.compile(text)
        pattern = Pattern(text)
        pattern.most_ways(0)
    except (re.error, OverflowError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise ValueError(
            f"Its pattern {text!r:.80} is not a regular expression: {cause}."
        ) from error
    return pattern

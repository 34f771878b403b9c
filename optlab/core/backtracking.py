"""How long a regular expression would take on a text, found without taking that long.

`re` cannot be given a limit, and a pattern such as (a*)*c tries every way to split its text. This
follows the same choices in the same order, but remembers what each dead end cost.
"""

import functools
import math
import re
from collections.abc import Iterator

# re's own parser, so that a pattern means here just what it means there.
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

_REPEATS = ("MAX_REPEAT", "MIN_REPEAT", "POSSESSIVE_REPEAT")
_CHARACTERS = ("LITERAL", "NOT_LITERAL", "ANY", "IN")
_FOLLOWED = {*_CHARACTERS, "AT", "BRANCH", "SUBPATTERN", "MAX_REPEAT", "MIN_REPEAT"}


class _Place(NamedTuple):
    """Item `index` of a sequence, and what follows the sequence. A repeat also keeps its score."""

    items: Any
    index: int  # type: ignore[assignment]
    then: "_Place | None"
    turns: int = 0
    turn_began: int = -1


_State = tuple[_Place | None, int]
_DEAD_END = _Place((), -1, None)


def _inside(op: str, argument: Any) -> list[Any]:
    """The sequences that an item holds."""
    if op == "BRANCH":
        return argument[1]
    if op == "GROUPREF_EXISTS":
        return [argument[1], argument[2] or ()]
    if op in (*_REPEATS, "SUBPATTERN", "ASSERT", "ASSERT_NOT"):
        return [argument[-1]]
    return [argument] if op == "ATOMIC_GROUP" else []


def _every_item(items: Any) -> Iterator[tuple[Any, Any]]:
    for op, argument in items:
        yield op, argument
        for part in _inside(op.name, argument):
            yield from _every_item(part)


class Pattern:
    """A parsed pattern. `work` counts what has been done here, for a caller to limit."""

    def __init__(self, text: str) -> None:
        self.items, self.work = _parser.parse(text), 0
        parts = [(op.name, argument) for op, argument in _every_item(self.items)]
        self._has_local_flags = any(op == "SUBPATTERN" and any(x[1:3]) for op, x in parts)
        # With those, lookarounds or backreferences, a match is in doubt, so every way is counted.
        self._is_exact = not self._has_local_flags and all(op in _FOLLOWED for op, _ in parts)
        self._kinds: dict[str, int] = {}
        self._counted: dict[tuple[tuple[int, ...], bool], float] = {}
        self._tests: dict[str, re.Pattern[str]] = {}
        self.most_ways = functools.cache(functools.partial(_most_ways_of_one, self.items))
        """At most how many ways one alternative has to match the start of a text of some length."""

    def steps(self, text: str, most_work: int, search: bool = False) -> float:
        """The steps of `fullmatch`, or of `search`. Infinite if `work` would pass `most_work`."""
        # A model's paths differ mostly in digits, which few patterns tell apart.
        key = tuple(map(self._kind, text)), search
        if key not in self._counted:
            self._counted[key] = self._count(text, most_work, search)
        return self._counted[key]

    def _kind(self, character: str) -> int:
        """The same number for all characters that this pattern treats alike."""
        if character not in self._kinds:
            tests = (bool(test.match(character)) for test in self._character_tests)
            self._kinds[character] = hash(tuple(tests))
        return self._kinds[character]

    @functools.cached_property
    def _character_tests(self) -> list[re.Pattern[str]]:
        items = (item for item in _every_item(self.items) if item[0].name in _CHARACTERS)
        for_anchors = map(re.compile, (r"\w", r"(?a)\w", "\n"))
        return [*dict.fromkeys(map(self._test, items)), *for_anchors]

    def _count(self, text: str, most_work: int, search: bool) -> float:
        starts = range(len(text) + 1 if search else 1)
        first = iter([(_Place(self.items, 0, None), at) for at in starts])
        pending: list[tuple[Any, Iterator[_State], int]] = [(None, first, 0)]
        costs: dict[_State, int] = {}
        total = 0
        while pending:
            self.work += 1
            if self.work > most_work:
                return math.inf
            state = next(pending[-1][1], None)
            if state is None:
                state, _, before = pending.pop()
                costs[state] = total - before
            elif state in costs:
                total += costs[state]
            elif state[0] is not None:
                pending.append((state, self._choices(state[0], state[1], text), total))
                total += 1
            elif self._is_exact and (search or state[1] == len(text)):
                break
        return total

    def _choices(self, place: _Place, at: int, text: str) -> Iterator[_State]:
        """Where the matcher can go from here, in the order that it tries them."""
        if not 0 <= place.index < len(place.items):
            yield from [] if place is _DEAD_END else [(place.then, at)]
            return
        item = place.items[place.index]
        op, argument = item[0].name, item[1]
        after = _Place(place.items, place.index + 1, place.then)
        if op in _CHARACTERS or op == "AT":
            end = at + (op != "AT")
            if end <= len(text) and (self._has_local_flags or self._test(item).match(text, at)):
                yield after, end
        elif op in _REPEATS:
            low, high, body = argument
            # Past `low`, the number of turns matters only if there is a most.
            turns = place.turns + (place.turns < low or high != _parser.MAXREPEAT)
            again = [(_Place(body, 0, place._replace(turns=turns, turn_began=at)), at)]
            if place.turns >= low:
                again = again if place.turns < high and at != place.turn_began else []
                again.insert(0 if op == "MIN_REPEAT" else 1, (after, at))
            yield from again
        elif op in ("ASSERT", "ASSERT_NOT"):
            back = argument[1].getwidth()[0] if argument[0] < 0 else 0
            yield from [(_Place(argument[1], 0, _DEAD_END), max(at - back, 0)), (after, at)]
        elif op == "GROUPREF":
            yield from ((after, end) for end in range(at, len(text) + 1))
        else:
            yield from ((_Place(part, 0, after), at) for part in _inside(op, argument))

    def _test(self, item: Any) -> re.Pattern[str]:
        if (key := repr(item)) not in self._tests:
            self.work += 10
            self._tests[key] = _compiler.compile(_parser.SubPattern(self.items.state, [item]))
        return self._tests[key]

    def hard_texts(self, length: int) -> Iterator[str]:
        """For each outermost repeat, texts that reach it, fill it, and then fail to match."""

        def within(items: Any, before: str) -> Iterator[str]:
            for item in items:
                parts = _inside(item[0].name, item[1])
                if item[0].name in _REPEATS and item[1][1] > 1:
                    turn = self._example(parts[0])
                    yield from (f"{before}{(x * length)[:length]}\0\n" for x in (turn, turn[:1]))
                else:
                    for part in parts:
                        yield from within(part, before)
                before = (before + self._example([item]))[:1000]

        return within(self.items, "")

    def _example(self, items: Any) -> str:
        """A short text that matches, with each repeat taken once."""
        pieces = []
        for op, argument in items:
            if op.name == "LITERAL":
                pieces.append(chr(argument))
            elif op.name in _CHARACTERS:
                test = self._test((op, argument)).match
                pieces.append(next(filter(test, map(chr, range(32, 127))), ""))
            elif not op.name.startswith("ASSERT"):
                pieces.append(
                    next(filter(None, map(self._example, _inside(op.name, argument))), "")
                )
        return "".join(pieces)


def _most_ways_of_one(items: Any, length: int) -> float:
    """The outermost alternatives add up, and so cost only in proportion to the pattern."""
    if len(items) == 1 and items[0][0].name in ("BRANCH", "SUBPATTERN"):
        parts = _inside(items[0][0].name, items[0][1])
        return max(_most_ways_of_one(part, length) for part in parts)
    return _most_ways(items, length)


def _most_ways(items: Any, length: int) -> float:
    ways, stars = 1.0, 0
    for op, argument in items:
        inner = [_most_ways(part, length) for part in _inside(op.name, argument)]
        if op.name not in _REPEATS:
            ways *= sum(inner) or 1
        elif argument[1] <= 1:
            ways *= inner[0] + 1
        elif inner[0] > 1 or not argument[2].getwidth()[0]:
            return math.inf
        else:
            stars += 1
            ways *= (length + stars) / stars  # The repeats of one sequence share the text.
    return ways

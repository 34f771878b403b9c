"""Which rate to try next: stride outwards until the best is hemmed in, then close in on it."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping

_CLOSE = 1.5
"""Between rates that differ by less than this factor, a trial would mostly measure luck."""

_WIDEST = 1e20
"""The span of rates at which the search gives up striding, long before a float would."""


def best_rate(tried: Mapping[float, float]) -> float:
    """The first rate with the lowest score, or the lowest rate if all diverged."""
    best = min(tried, key=tried.__getitem__)
    return best if tried[best] < math.inf else min(tried)


def next_rate(tried: Mapping[float, float], start: float, allows: Callable[[float], bool]) -> float:
    """`tried` has the score of each rate so far, and `start` is the score before any step."""
    candidates = itertools.chain(_outwards(tried, start), _inwards(tried))
    return next(x for x in candidates if x not in tried and allows(x))


def _outwards(tried: Mapping[float, float], start: float) -> list[float]:
    """The rates beyond those tried that may be better still."""
    rates, first = sorted(tried), next(iter(tried))
    lowest, highest, scores = rates[0], rates[-1], [tried[rate] for rate in rates]
    best = min(scores)
    if highest > _WIDEST * lowest:
        return []
    stride = 100 if best == math.inf or max(highest / first, first / lowest) > 2000 else 10
    above, below = _rounded(highest * stride), _rounded(lowest / stride)
    if best == max(scores):
        # No slope shows the way. A rate that did harm was too high, and otherwise we take turns.
        did_harm = best == math.inf or (len(rates) == 1 and best > start)
        return [below, above] if did_harm or highest / first > first / lowest else [above, below]
    if scores[-1] == best < scores[-2]:
        return [above]
    return [below] if scores[0] == best < scores[1] else []


def _inwards(tried: Mapping[float, float]) -> Iterator[float]:
    """The rates between those tried, the most promising first."""
    rates = sorted(tried)
    gaps = sorted(itertools.pairwise(rates), key=lambda gap: gap[0] / gap[1])
    for low, high in sorted(gaps, key=lambda gap: _promise(tried, *gap)):
        if high > _CLOSE * low:
            yield _rounded(math.sqrt(low * high))
    yield from (math.sqrt(low * high) for low, high in gaps)
    # Only a rule whose rate has narrow bounds gets this far.
    yield from (rates[0] * (1 + sign / 2**n) for n in range(1, 50) for sign in (-1, 1))


def _promise(tried: Mapping[float, float], low: float, high: float) -> tuple[float, ...]:
    """Lowest for a gap beside the best rate: the wider one, and else the one that rises less."""
    better, worse = sorted((tried[low], tried[high]))
    return better, round(math.log(low / high), 1), worse


def _rounded(rate: float) -> float:
    """To two digits, so that the rate in the table is the one that ran."""
    return float(f"{rate:.1e}")

"""Who leads a race, and whether the lead is more than the noise."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

RISK = 0.05
"""The chance that a race shows even one lead that is not there."""


def student_t(chance: float, freedom: int) -> float:
    """The size that Student's t exceeds with this chance."""

    # Put t = √freedom · tan(angle), and the angle's density is a power of its cosine.
    def area_up_to(angle: float) -> float:
        area = angle if freedom % 2 else math.sin(angle)
        for n in range(3 - freedom % 2, freedom, 2):  # By parts, two powers at a time.
            area = (math.cos(angle) ** (n - 1) * math.sin(angle) + (n - 1) * area) / n
        return area

    low, high = 0.0, math.pi / 2
    wanted = (1 - chance) * area_up_to(high)
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if area_up_to(middle) < wanted else (low, middle)
    return math.sqrt(freedom) * math.tan(high)


def margin(gaps: np.ndarray, pairs: int) -> float:
    """How far the mean of these gaps may be from the true one."""
    t = student_t(RISK / pairs, len(gaps) - 1)
    return t * float(np.std(gaps, ddof=1)) / math.sqrt(len(gaps))


class Standing(NamedTuple):
    """An entrant's mean gap to the leader, and its margin: NaN if no noise could be measured."""

    gap: float
    margin: float

    @property
    def is_beaten(self) -> bool:
        return self.gap > self.margin


def standings(
    scores: Mapping[str, np.ndarray], start: np.ndarray, rounding: float, fixed: Collection[str]
) -> dict[str, Standing]:
    """Each entrant's place, the leader first, from its score and the `start`'s on each seed.

    `rounding` is the share of a score that means nothing. The seeds do not reach those `fixed`.
    """
    # A run that blew up has learned nothing. By how much it did so would only swamp the margin.
    capped = {label: np.minimum(x, start) for label, x in scores.items()}
    order = sorted(scores, key=lambda label: (capped[label].mean(), np.median(scores[label])))
    leader, pairs = order[0], math.comb(len(order), 2)

    def standing(label: str) -> Standing:
        gaps = capped[label] - capped[leader]
        # Seeds that change nothing are one seed, which cannot show how much of a gap is luck.
        if len(gaps) == 1 or (label in fixed and leader in fixed):
            return Standing(float(gaps.mean()), math.nan)
        # A loss that has fallen to zero is all rounding, so the start's size counts too.
        least = rounding * (np.abs(capped[leader]) + rounding * np.abs(start)).max()
        return Standing(float(gaps.mean()), max(margin(gaps, pairs), float(least)))

    return {leader: Standing(0.0, 0.0)} | {label: standing(label) for label in order[1:]}

"""A mean over all the data, from the means of its batches."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from optlab.problems.model import number


class Mean(NamedTuple):
    """A batch's mean. `labels` is what that was divided by, if it is known."""

    value: Any
    examples: int
    labels: float | None = None


def shares(means: Sequence[Mean]) -> list[float]:
    """Each batch's share of the whole: by its labels if all are known, or else by its examples."""
    counts = [x.labels for x in means if x.labels is not None]
    if len(counts) < len(means):
        counts = [x.examples for x in means]
    if not (total := sum(counts)):
        raise ValueError("Every label is masked, so there is no loss. Leave some labels unmasked.")
    return [count / total for count in counts]


def overall(means: Sequence[Mean]) -> float:
    """A batch whose labels are all masked has no share, and its mean is NaN."""
    return sum(
        share * number(x.value) for x, share in zip(means, shares(means), strict=True) if share
    )

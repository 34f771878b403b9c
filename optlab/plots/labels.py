"""Short names for the values on an axis of a sweep."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from optlab.core.hyper import Record
from optlab.core.optimizer import Optimizer
from optlab.core.plan import same


def label(value: Any) -> str:
    """A value on an axis, in a few characters."""
    if isinstance(value, float | np.floating):
        return f"{value:.12g}" if 0.9999 < value < 1 else f"{value:.4g}"
    if isinstance(value, tuple | list | np.ndarray):
        return f"({', '.join(map(label, value))})"
    text = getattr(value, "label", None) or getattr(value, "__name__", None) or str(value)
    return _short(text)


def labels(axis: Sequence[Any], places: Sequence[int]) -> list[str]:
    """Labels that tell these values apart: a schedule or a problem by what differs in it."""
    values = [axis[i] for i in places]
    kinds = collections.defaultdict(list)
    for x in values:
        kinds[_kind(x)].append(x)
    differing = {kind: _differing(alike) for kind, alike in kinds.items() if kind}

    def name(x: Any) -> str:
        if not (kind := _kind(x)):
            return label(x)
        own = ", ".join(f"{k}={label(x.settings.get(k))}" for k in differing[kind])
        return _short(own if own and len(kinds) == 1 else f"{kind} {own}".strip())

    texts = list(map(name, values))
    if len(set(texts)) < len(texts) and all(isinstance(x, float) for x in values):
        return [f"{x:.9g}" for x in values]
    counts = collections.Counter(texts)
    return [f"{x} [{i}]" if counts[x] > 1 else x for i, x in zip(places, texts, strict=True)]


def label_at(values: Any, i: int) -> str:
    if not _kind(values[i]):
        return label(values[i])
    return f"({labels(values, range(len(values)))[i]})"


def _kind(value: Any) -> str | None:
    if not isinstance(value, Optimizer | Record):
        return None
    return getattr(value, "label", None) or getattr(value, "title", type(value).__name__)


def _differing(alike: list[Any]) -> list[str]:
    settings = [x.settings for x in alike]
    return [k for k, x in settings[0].items() if not all(same(x, own.get(k)) for own in settings)]


def _short(text: str) -> str:
    return text if len(text) <= 40 else text[:39] + "…"

"""The result of a sweep."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from optlab.core.hyper import Record
from optlab.core.optimizer import Optimizer
from optlab.core.plan import same

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SEEDS = ("seed", "seeds")
"""The axes that repeat an experiment, and do not change it."""


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Grid:
    """The outcome of each run of a sweep, in arrays with one dimension for each of `axes`.

    `final_loss` and `final_point` are NaN where a run diverged or was not `finished`, and
    `diverged_at` is the step at which it diverged, or else -1. Only a function of a small array has
    a `final_point`, and only a model with held-out data has a `final_validation_loss`.
    """

    title: str
    steps: int
    axes: Mapping[str, Any]
    final_loss: np.ndarray
    diverged_at: np.ndarray
    finished: np.ndarray
    final_point: np.ndarray | None = None
    final_validation_loss: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.final_loss.shape

    @property
    def diverged(self) -> np.ndarray:
        return self.diverged_at >= 0

    @property
    def best(self) -> dict[str, Any]:
        """The settings with the lowest mean over seeds: of the validation loss, or else the loss.

        Settings at which any seed diverged are passed over.
        """
        values = {name: self.axes[name][i] for name, i in self._best_place().items()}
        return {k: x.item() if isinstance(x, np.generic) else x for k, x in values.items()}

    def _best_place(self) -> dict[str, Any]:
        loss = self._score()
        if np.isnan(loss).all():
            mend = "Try smaller learning rates." if self.diverged.any() else "Run the sweep again."
            raise ValueError(f"No setting of {self.title} reached the last step. {mend}")
        place = np.unravel_index(np.nanargmin(loss), loss.shape)
        names = (name for name in self.axes if name not in SEEDS)
        return dict(zip(names, place, strict=True))

    def _score(self) -> np.ndarray:
        held_out = self.final_validation_loss
        values = self.final_loss if held_out is None else held_out
        with np.errstate(over="ignore"):
            return values.mean(tuple(i for i, name in enumerate(self.axes) if name in SEEDS))

    def plot(self, ax: "Axes | None" = None, kind: str | None = None, **fixed: Any) -> "Axes":
        """Draw a heat map of two axes, or a curve of one, and return matplotlib's axes.

        `kind` is "loss", or "validation", the default where there is one. It is averaged over
        seeds. A keyword fixes an axis at one of its values. Of any axes beyond the first two, each
        cell shows the best.
        """
        from optlab.viz.heatmap import plot_grid

        return plot_grid(self, ax, kind, fixed)

    def __repr__(self) -> str:
        sizes = " × ".join(f"{len(values)} {name}" for name, values in self.axes.items())
        parts = [f"{self.title}, {self.steps} steps: {sizes or 'one run'}"]
        loss = self._score()
        if not np.isnan(loss).all():
            place = ", ".join(
                f"{k}={_label_at(self.axes[k], i)}" for k, i in self._best_place().items()
            )
            kind = "loss" if self.final_validation_loss is None else "validation loss"
            parts.append(f"best {kind} {np.nanmin(loss):.4g}{place and ' at ' + place}")
        counts = {"diverged": self.diverged.sum(), "not finished": (~self.finished).sum()}
        return "; ".join(parts + [f"{count} {what}" for what, count in counts.items() if count])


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


def _label_at(values: Any, i: int) -> str:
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

"""The loss on the plane that some runs span."""

import dataclasses
import itertools
import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from optlab.arrays import tree
from optlab.arrays.backend import Array
from optlab.core.hyper import Hyper
from optlab.lab.measure.loss import loss_of
from optlab.lab.measure.plane import Snapshots
from optlab.lab.measure.rates import ceiling
from optlab.lab.measure.showing import figures, heading
from optlab.lab.progress import Bar
from optlab.lab.result import ModelRun, Run, labelled
from optlab.lab.run.train import replay
from optlab.plots.style import distinct

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_AT_LEAST_3 = Hyper(3, int, bounds={"at_least": 3})


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Surface:
    """`loss[j, i]` is the loss at `(x[i], y[j])` on a plane through the weights.

    The dicts are by each run's label, and have a row for each of its snapshots: their `steps`, the
    `paths` of their (x, y), their `distances` from the plane, and their true `losses`. `shares` is
    the share of the snapshots' variance along x and along y. `blown_up` lists the runs whose paths
    end early, at their last step before the loss blew up.
    """

    x: np.ndarray
    y: np.ndarray
    loss: np.ndarray
    shares: np.ndarray
    steps: dict[str, np.ndarray]
    paths: dict[str, np.ndarray]
    distances: dict[str, np.ndarray]
    losses: dict[str, np.ndarray]
    blown_up: list[str]
    title: str
    over: str

    @property
    def share(self) -> float:
        """How much of the runs' motion the plane holds, from 0 to 1."""
        return min(float(self.shares.sum()), 1.0)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the paths over the contours of the loss, and return the axes."""
        paths = {
            f"{k} (blew up after step {self.steps[k][-1]})" if k in self.blown_up else k: path
            for k, path in self.paths.items()
        }
        window = (self.x[0], self.x[-1]), (self.y[0], self.y[-1])
        return figures().surface(self.loss, window, paths, self.shares, heading(self), ax)

    def __repr__(self) -> str:
        names = ", ".join(self.paths)
        return f"{heading(self)}: a plane that holds {self.share:.0%} of the motion of {names}"


def surface(
    runs: Run | Sequence[Run] | Mapping[str, Run],
    *,
    size: int = 21,
    snapshots: int = 25,
    examples: int | str | None = None,
    progress: bool | None = None,
) -> Surface:
    """The training loss on the plane that best fits the runs' paths, on size × size points.

    A dict's keys are the labels. A model's run keeps no path, so it is run again, and up to
    `snapshots` copies of its weights go to a temporary file. They are closer together early on,
    when a run is fastest. `examples` is as in `sharpness`.
    """
    size, snapshots = _AT_LEAST_3.check("size", size), _AT_LEAST_3.check("snapshots", snapshots)
    labels, listed = labelled(runs)
    named = dict(zip(distinct(labels), listed, strict=True))
    first = next(iter(named.values()))
    _check_one_problem(named, examples)
    steps = {name: _snapshot_steps(run, snapshots) for name, run in named.items()}
    counts = [len(each) for each in steps.values()]
    with (
        loss_of(first.problem, first.params, examples) as loss,
        Bar(f"Surface of {loss.title}", sum(counts) + size**2, "point", progress) as bar,
        tempfile.TemporaryFile() as file,
    ):
        if loss.size < 2:
            raise ValueError(f"{loss.title} has one weight, and a plane needs two.")
        taken, losses = Snapshots(file, loss.size, loss.dtype), []
        for name, run in named.items():
            for weights in _weights_at(run, steps[name]):
                taken.append(w := loss.vector(weights))
                losses.append(loss.value(w))
                bar.show(len(losses))
        plane, heights = taken.plane(), []
        xs, ys = _axes_around(plane.coordinates, size)
        for y, x in itertools.product(ys, xs):
            heights.append(loss.value(plane.point(x, y)))
            bar.show(len(losses) + len(heights))

    def by_run(rows: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(named, np.split(rows, np.cumsum(counts)[:-1]), strict=True))

    return Surface(
        x=xs,
        y=ys,
        loss=np.where(np.isfinite(heights), heights, np.nan).reshape(size, size),
        shares=plane.shares,
        steps=steps,
        paths=by_run(plane.coordinates),
        distances=by_run(plane.distances),
        losses=by_run(np.array(losses)),
        blown_up=[name for name, run in named.items() if steps[name][-1] < len(run.lr)],
        title=loss.title,
        over=loss.over,
    )


def _check_one_problem(runs: dict[str, Run], examples: int | str | None) -> None:
    """Problems may differ in their seed or their start, but not in the loss that they give."""
    (first_name, first), *others = runs.items()

    def loss_at_the_end(run: Run) -> float:
        with loss_of(run.problem, first.params, examples) as loss:
            return loss.value(loss.vector(loss.weights))

    for name, run in others:
        if run.problem != first.problem and not (
            type(run.problem) is type(first.problem)
            and _shapes(run) == _shapes(first)
            and math.isclose(loss_at_the_end(run), loss_at_the_end(first), rel_tol=1e-4)
        ):
            raise ValueError(
                f"{first_name} and {name} were run on different problems, so they share no "
                "surface. Measure them separately."
            )


def _shapes(run: Run) -> dict[str, tuple[int, ...]]:
    return {name: tuple(np.shape(w)) for name, w in tree.flatten(run.params).items()}


def _snapshot_steps(run: Run, count: int) -> np.ndarray:
    """They stop before a blow-up, whose few huge steps would be all that the plane showed."""
    first = np.nanmedian(run.loss[:5]) if isinstance(run, ModelRun) else run.loss[0]
    is_sound = run.loss <= ceiling(first, np.nanmin(run.loss))
    # One hard batch at the end is no blow-up.
    has_blown_up = run.diverged or not is_sound[-3:].any()
    last = np.flatnonzero(is_sound)[-1] if has_blown_up else len(run.lr)
    return np.unique(np.rint(last * np.linspace(0, 1, count) ** 2).astype(int))


def _weights_at(run: Run, steps: np.ndarray) -> Iterator[dict[str, Array]]:
    if not isinstance(run, ModelRun):
        return ({"": point} for point in run.path[steps])
    return (run.problem.weights(params) for step, params in replay(run) if step in steps)


def _axes_around(points: np.ndarray, size: int) -> np.ndarray:
    """The grid's x and y, with a margin, and at least half as high as it is wide."""
    low, high = points.min(axis=0), points.max(axis=0)
    half = 0.65 * np.maximum(high - low, (high - low).max() / 2)
    return np.linspace((low + high) / 2 - half, (low + high) / 2 + half, size).T

"""The gradient noise scale: how many examples it takes for their mean to outweigh their spread."""

import math
from typing import TYPE_CHECKING

import numpy as np

from optlab.arrays import tree
from optlab.arrays.tree import Tree
from optlab.errors import log, warn
from optlab.lab.measure.loss import LandscapeLoss, ModelLoss, Subject, dot, loss_of
from optlab.lab.measure.showing import figures, heading
from optlab.lab.progress import Bar

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class NoiseScale(float):
    """A float, `noise / signal`, that also records how it was found.

    `noise` is the trace of the covariance of the examples' gradients, and `signal` the squared
    length of their mean. `per_example` says whether each example's own gradient was taken, or only
    each batch's. `over` names the data that was used.
    """

    noise: float
    signal: float
    per_example: bool
    batch_size: int | None
    title: str
    over: str

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw what each batch size would cost in steps and in examples, and return the axes."""
        if not 0 < self < math.inf:
            raise ValueError(f"A noise scale of {self:g} favours no batch size, so it has no plot.")
        return figures().noise_scale(float(self), self.batch_size, heading(self), ax)


def noise_scale(
    model: Subject,
    params: Tree = None,
    *,
    examples: int | str | None = None,
    progress: bool | None = None,
) -> NoiseScale:
    """The trace of the covariance of the examples' gradients, over their squared mean.

    At this batch size, the noise in a batch's gradient is as long as the true gradient. If a
    batch's gradient is not the mean of its examples', as with BatchNorm, the value is estimated
    from the spread between batches. The arguments are those of `sharpness`.
    """
    with loss_of(model, params, examples) as loss:
        if isinstance(loss, LandscapeLoss):
            gradient = loss.landscape.gradient(loss.point)
            noise, signal = loss.size * loss.landscape.noise**2, float(np.sum(gradient**2))
            per_example, batch_size = True, None
        else:
            assert isinstance(loss, ModelLoss)
            noise, signal, per_example = _moments(loss, progress)
            batch_size = getattr(loss.model, "batch_size", None)
    if not math.isfinite(noise + signal):
        raise ValueError(
            "The gradient is not finite at these parameters. Measure a run before it diverges."
        )
    result = NoiseScale(noise and (noise / signal if signal > 0 else math.inf))
    result.noise, result.signal, result.per_example = noise, signal, per_example
    result.batch_size, result.title, result.over = batch_size, loss.title, loss.over
    if isinstance(loss, ModelLoss) and loss.sample.examples < min(result, loss.sample.total):
        mend = " Raise examples." if loss.sample.total < math.inf else ""
        warn(f"The noise scale is too large to measure well over {loss.over}.{mend}")
    return result


def _moments(loss: ModelLoss, progress: bool | None) -> tuple[float, float, bool]:
    """The noise, the signal, and whether they come from each example's own gradient."""
    sample, done = loss.sample, 0
    total, of_batches, of_examples = np.zeros(loss.size), 0.0, 0.0
    per_example = True
    with Bar(f"Noise scale of {loss.title}", sample.examples, "example", progress) as bar:
        for batch, count, share in loss.batches:
            # The weight is the count, unless labels are masked or classes have weights.
            gradient, weight = loss.gradient(batch), share * sample.examples
            of_batches += weight * dot(gradient, gradient)
            total += weight * gradient
            squares = _squares_of_examples(loss, batch, count, gradient) if per_example else None
            per_example = squares is not None
            of_examples += (squares or 0.0) * weight / count
            bar.show(done := done + count)
    n = sample.examples
    parts, squares = (n, of_examples) if per_example else (len(loss.batches), of_batches)
    if parts < 2 <= sample.total:
        raise ValueError(
            f"The noise of {loss.title} is measured between batches, and there is only one. Lower "
            "batch_size, or raise examples."
        )
    signal = float(dot(total, total)) / n**2
    # The variance of one example. The mean of `count` of them has a count-th of it.
    variance = max(float(squares) - n * signal, 0.0) / max(parts - 1, 1)
    # The mean of a sample is itself noisy, which lengthens it. That of all the data is exact.
    signal = max(signal - variance * (1 / n - 1 / sample.total), 0.0)
    return variance * (1 - 1 / sample.total), signal, per_example and sample.total < math.inf


def _squares_of_examples(
    loss: ModelLoss, batch: Tree, count: int, gradient: np.ndarray
) -> float | None:
    """The sum of the squares of the examples' gradients, or None unless `gradient` is their mean.

    `gradient` is overwritten.
    """
    if count == 1:
        return dot(gradient, gradient)
    squares = 0.0
    for i in range(count):
        try:
            own = loss.gradient(_example(batch, i, count))
        except (ArithmeticError, AssertionError, RuntimeError, TypeError, ValueError) as error:
            log("measure", "The noise is measured between batches. One example raised %r", error)
            return None
        squares += dot(own, own)
        gradient -= np.divide(own, count, out=own)
    rounding = min(max(loss.resolutions) ** 0.4, 0.03)
    if dot(gradient, gradient) <= rounding**2 * squares / count:
        return squares
    log("measure", "The noise is measured between batches, as each is not its examples' mean.")
    return None


def _example(batch: Tree, i: int, count: int) -> Tree:
    """A batch of one."""
    return tree.map_named(
        lambda _, x: x[i : i + 1] if getattr(x, "shape", ())[:1] == (count,) else x, batch
    )

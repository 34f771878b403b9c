"""The Hessian's top eigenvalue and its spectrum, from its products with vectors."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from optlab.arrays.tree import Tree
from optlab.core.hyper import Hyper
from optlab.errors import warn
from optlab.lab.measure.lanczos import Ritz, lanczos
from optlab.lab.measure.loss import Loss, Subject, loss_of
from optlab.lab.measure.preconditioner import optimizer_and_state, scales
from optlab.lab.measure.showing import COUNT, figures, heading
from optlab.lab.progress import Bar

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TOLERANCE = Hyper(1e-3, float, bounds={"above": 0, "below": 1})


class Sharpness(float):
    """A float that also records how it was found.

    `estimates` has the value after each product of the Hessian with a vector, and `errors` how far
    that can be from an eigenvalue. `converged` says whether the last met the tolerance, and `over`
    names the data that was used.
    """

    estimates: np.ndarray
    errors: np.ndarray
    converged: bool
    preconditioned: bool
    title: str
    over: str

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the estimate closing in, product by product, and return the axes."""
        name = "preconditioned sharpness" if self.preconditioned else "sharpness"
        return figures().sharpness(self.estimates, self.errors, name, heading(self), ax)


def sharpness(
    model: Subject,
    params: Tree = None,
    *,
    optimizer: Any = None,
    state: Any = None,
    examples: int | str | None = None,
    tolerance: float = 1e-3,
    products: int = 100,
    progress: bool | None = None,
) -> Sharpness:
    """The top eigenvalue of the Hessian H of the training loss: the most positive one.

    `model` is a model, a landscape or the name of one, and `params` are by default its first. A run
    stands for its problem at its last parameters. The loss is the mean over about `examples`
    examples, or "all". By default that is all of up to 2,048, and otherwise 512.

    With `optimizer` and its `state`, it is the top eigenvalue of P⁻¹H, where P is what the rule
    divides the gradient by. The search takes at most `products` products of H with a vector, and
    warns if the error is then over `tolerance` times the value.
    """
    tolerance, products = (
        _TOLERANCE.check("tolerance", tolerance),
        COUNT.check("products", products),
    )
    optimizer, state = optimizer_and_state(optimizer, state, model, params)
    estimates, errors, met, settled = [], [], [False], [False]
    with (
        loss_of(model, params, examples) as loss,
        Bar(f"Sharpness of {loss.title}", products, "product", progress) as bar,
    ):
        scale = None if optimizer is None else scales(optimizer, state, loss)
        for ritz in itertools.islice(_search(loss, 0, scale), products):
            estimates.append(ritz.values[-1])
            errors.append(ritz.errors[-1])
            met.append(errors[-1] <= ritz.margins(_attainable(tolerance, loss))[-1])
            # A value can rest on the second eigenvalue, while a close first one hardly shows.
            settled.append(errors[-1] <= ritz.margins(_attainable(tolerance / 100, loss))[-1])
            bar.show(len(estimates), f"{estimates[-1]:.4g}")
            # Once is not enough: one steep direction among millions hardly shows in a product.
            converged = bool(ritz.is_complete or all(met[-2:]))
            if ritz.is_complete or all(settled[-2:]):
                break
    if not converged:
        warn(
            f"The sharpness has not converged after {products} products. It is at least "
            f"{estimates[-1]:.4g}. Raise products, or tolerance."
        )
    result = Sharpness(estimates[-1])
    result.estimates, result.errors = np.array(estimates), np.array(errors)
    result.converged, result.preconditioned = converged, scale is not None
    result.title, result.over = loss.title, loss.over
    return result


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Spectrum:
    """The eigenvalues of a Hessian with `size` rows.

    `largest` runs down from the top, and `smallest` up from the bottom, as far as they converged.
    Each lists a repeated eigenvalue once. `values` and `weights` stand for all the eigenvalues: the
    mean of any smooth function f of them is about `weights @ f(values)`.
    """

    largest: np.ndarray
    smallest: np.ndarray
    values: np.ndarray
    weights: np.ndarray
    size: int
    title: str
    over: str

    def density(self, at: Any, width: float | None = None) -> np.ndarray:
        """The share of eigenvalues per unit, blurred by `width`: by default 1% of their range."""
        width = width or 0.01 * (np.ptp(self.values) or abs(self.values[0]) or 1.0)
        gaps = (np.asarray(at)[..., None] - self.values) / width
        return np.exp(-(gaps**2) / 2) @ self.weights / (width * np.sqrt(2 * np.pi))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the density, with a tick at each eigenvalue that converged, and return the axes."""
        ends, found = self.values[[0, -1]], np.concatenate([self.largest, self.smallest])
        return figures().spectrum(self.density, ends, found, self.size, heading(self), ax)

    def __repr__(self) -> str:
        top = ", ".join(f"{x:.4g}" for x in self.largest[:3]) or f"at least {self.values[-1]:.4g}"
        bottom = (
            f"{self.smallest[0]:.4g}" if len(self.smallest) else f"at most {self.values[0]:.4g}"
        )
        return f"{heading(self)}: {self.size:,} eigenvalues; largest {top}; smallest {bottom}"


def spectrum(
    model: Subject,
    params: Tree = None,
    *,
    examples: int | str | None = None,
    products: int = 60,
    probes: int = 3,
    progress: bool | None = None,
) -> Spectrum:
    """The extreme eigenvalues of the Hessian of the training loss, and the density of them all.

    It takes `products` products of the Hessian with a vector, from each of `probes` random starts.
    More products find more eigenvalues, and more probes steady the density. The other arguments are
    those of `sharpness`.
    """
    products, probes = COUNT.check("products", products), COUNT.check("probes", probes)
    ends = []
    with (
        loss_of(model, params, examples) as loss,
        Bar(f"Spectrum of {loss.title}", probes * products, "product", progress) as bar,
    ):
        for probe in range(probes):
            for ritz in itertools.islice(_search(loss, probe, None), products):
                bar.show(probe * products + len(ritz.values))
            ends.append(ritz)
    tolerance = _attainable(_TOLERANCE.default, loss)
    largest, smallest = (
        max((ritz.from_the_end(tolerance, loss.size, end) for ritz in ends), key=len)
        for end in (-1, 0)
    )
    if not len(largest):
        warn(f"The top eigenvalue has not converged after {products} products. Raise products.")
    values = np.concatenate([ritz.values for ritz in ends])
    weights, order = np.concatenate([ritz.weights for ritz in ends]) / probes, np.argsort(values)
    return Spectrum(
        largest, smallest, values[order], weights[order], loss.size, loss.title, loss.over
    )


def _attainable(tolerance: float, loss: Loss) -> float:
    """No product is more precise than the weights' dtype."""
    return max(tolerance, *loss.resolutions)


def _search(loss: Loss, probe: int, scale: np.ndarray | None) -> Iterator[Ritz]:
    """Lanczos's method on the Hessian H, or on diag(scale) H diag(scale)."""

    def product(v: np.ndarray) -> np.ndarray:
        return loss.hvp(v) if scale is None else scale * loss.hvp(scale * v)

    start = np.random.default_rng(probe).standard_normal(loss.size, np.float32)
    return lanczos(product, start.astype(loss.dtype, copy=False))

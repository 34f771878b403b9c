"""How the embeddings of one example meet: through their dot products."""

from collections.abc import Sequence

import numpy as np

from optlab.arrays.backend import Array, backend_of
from optlab.arrays.conversion import cast, like
from optlab.core.hyper import Hyper
from optlab.core.precision import is_half
from optlab.sparse.indexing import floats, library

_POOLING = Hyper("none", str, choices=("none", "sum"))
_PADDING = Hyper(0, int, bounds={"at_least": 0})


def dot_feature_interaction(
    features: Sequence[Array],
    output_concat: Array = None,
    self_interaction: bool = False,
    output_padding: int = 0,
    pooling: str = "none",
) -> Array:
    """The dot products of each example's vectors, in pairs. torch and JAX can differentiate it.

    `features` are arrays of shape [batch, n, E], joined into N vectors x an example. The result
    has the columns of `output_concat`, then xᵢ·xⱼ for j < i (j ≤ i with `self_interaction`) by i
    and then j, then `output_padding` zeros.

    `pooling="sum"` gives one column instead, the sum over j < i, as a factorization machine does.
    """
    pooling = _POOLING.check("pooling", pooling)
    padding = _PADDING.check("output_padding", output_padding)
    x = _joined(features)
    batch, count, _ = x.shape
    # In half precision a square can overflow, or swallow the products, where the result would not.
    wide = cast(x, "float32") if is_half(x) else x
    if pooling == "sum":
        if padding or output_concat is not None:
            raise ValueError("pooling='sum' gives one column. Leave out output_concat and padding.")
        # The square of the sum holds every pair twice, so the cost is linear in N.
        return like((wide.sum(1) ** 2 - (wide**2).sum(1)).sum(1)[:, None] / 2, x)
    i, j = pair_indices(count, self_interaction)
    columns = [like((wide @ wide.mT)[:, i, j], x), like(np.zeros((batch, padding)), x)]
    if output_concat is not None:
        first = floats(output_concat, "output_concat")
        if first.ndim != 2 or len(first) != batch:
            raise ValueError(
                f"output_concat needs shape [{batch}, columns], not {tuple(first.shape)}."
            )
        columns.insert(0, first)
    return _side_by_side(columns, "the features and output_concat")


def pair_indices(count: int, self_interaction: bool) -> tuple[np.ndarray, ...]:
    """The i and j of each product, in the order of the columns."""
    return np.tril_indices(count, 0 if self_interaction else -1)


def _joined(features: Sequence[Array]) -> Array:
    if not isinstance(features, list | tuple):
        raise TypeError("features must be a list of arrays. Pass one array x as [x].")
    arrays = [floats(x, "Each feature") for x in features]
    shapes = [tuple(x.shape) for x in arrays]
    if any(len(s) != 3 for s in shapes) or len({s[::2] for s in shapes}) != 1:
        raise ValueError(
            f"The features have shapes {shapes}. Pass at least one, each [batch, n, E] with the "
            "same batch and E."
        )
    return _side_by_side(arrays, "the features")


def _side_by_side(arrays: list[Array], what: str) -> Array:
    if len({backend_of(x) == "torch" for x in arrays}) > 1:
        raise TypeError(f"Only some of {what} are torch tensors. Use one library for all.")
    lead = max(arrays, key=lambda x: backend_of(x) != "numpy")
    return library(lead).concatenate(arrays, 1)

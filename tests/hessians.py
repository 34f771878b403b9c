"""A small model's Hessian as a matrix, to hold measurements against."""

import numpy as np

from optlab.arrays import tree


def whole_hessian(model, params, batch):
    """For numpy parameters. Its rows are in the order of the sorted names."""
    weights = tree.flatten(params)
    ends = np.cumsum([w.size for w in weights.values()])

    def column(v):
        parts = zip(weights.items(), np.split(v, ends[:-1]), strict=True)
        vectors = {name: part.reshape(w.shape) for (name, w), part in parts}
        product = tree.flatten(model.hvp(params, batch, vectors))
        return np.concatenate([x.ravel() for x in product.values()])

    return np.array([column(v) for v in np.eye(ends[-1])])

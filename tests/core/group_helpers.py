"""Steps of an optimizer with groups."""

import numpy as np


def moves(opt, params, grads=None, **extras):
    """How far one step takes each leaf down, from parameters and gradients given as lists."""
    params = {k: np.array(x, float) for k, x in params.items()}
    grads = params if grads is None else {k: np.array(x, float) for k, x in grads.items()}
    new = opt.step(params, grads, opt.init(params), **extras)[0]
    return {k: np.round(params[k] - new[k], 12).tolist() for k in params}

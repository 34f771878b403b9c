"""A descent into the wells, for the rules that choose their own rate."""

from inputs.curvature import wells


def descend(opt, params, steps):
    state = opt.init(params)
    for _ in range(steps):
        loss, grads = wells(params)
        params, state = opt.step(params, grads, state, loss=loss)
    return params, state

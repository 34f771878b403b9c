"""Small objectives with known curvature, and a rule's path over one."""

import jax
import numpy as np
import optax
from helpers import on, random_tree

from optlab import ops


def wells(params):
    """A loss whose Hessian is diagonal, so that random signs measure it exactly, and indefinite."""
    loss = sum(ops.sum(w**4 / 4 - w**2 / 2 + w / 3) for w in params.values())
    return loss, {name: w**3 - w + 1 / 3 for name, w in params.items()}


def pair(seed):
    return random_tree(seed, {"x": (2,), "y": (2,)})


def path(opt, objective, params, steps, wrap=lambda step: step):
    step = wrap(lambda p, state: opt.step(p, objective(p)[1], state, objective=objective))
    state, history = opt.init(params), []
    for _ in range(steps):
        params, state = step(params, state)
        history.append(params)
    return history


def quadratic(H, backend="numpy"):
    H = on(backend, np.array(H, float))
    return lambda w: (w @ H @ w / 2, H @ w)


def optax_paths(oracle, objective, starts, steps, **extras):
    @jax.jit
    def step(params, state):
        loss, grads = objective(params)
        given = extras or {"value": loss, "grad": grads, "value_fn": lambda p: objective(p)[0]}
        updates, state = oracle.update(grads, state, params, **given)
        return optax.apply_updates(params, updates), state

    for start in starts:
        params, history = on("jax", start), []
        state = jax.tree.map(lambda x: jax.numpy.array(x, x.dtype), oracle.init(params))
        for _ in range(steps):
            params, state = step(params, state)
            history.append(params)
        yield start, history

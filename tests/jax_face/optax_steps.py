"""Short runs in optax, for the tests of `from_optax` and `to_optax`."""

import optax
from helpers import objective, on, random_tree

# One shape, since JAX compiles each operation once for each.
SHAPES = {"a": (4, 3), "b": (4, 3)}


def step(tx, params, state, steps):
    for _ in range(steps):
        grads = on("jax", objective(on("numpy", params))[1])
        updates, state = tx.update(grads, state, params)
        params = optax.apply_updates(params, updates)
    return params, state


def started(tx, shapes=SHAPES, steps=3):
    params = on("jax", random_tree(0, shapes))
    return step(tx, params, tx.init(params), steps)

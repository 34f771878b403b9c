"""JAX can trace every rule through `as_optax`, and differentiate it by its hyperparameters."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from inputs.hard import EVERY_RULE, SHAPES, is_finite

import optlab
from optlab import create
from optlab.jax import as_optax

QUICK = {"xla_backend_optimization_level": 0}


@EVERY_RULE
def test_every_rule_traces_through_optax_with_odd_shapes_and_mixed_dtypes(name):
    kinds = {"matrix": "bfloat16", "scalar": "float16", "none": "float32", "kernel": "complex64"}
    params = {k: jax.ShapeDtypeStruct(SHAPES[k], dtype) for k, dtype in kinds.items()}
    tx = as_optax(name, **({"history_size": 1} if name == "lbfgs" else {}))

    def loss(params):
        return sum(jnp.abs(w).sum(dtype="float32") for w in params.values())

    def step(params):
        state = tx.init(params)
        return (params, state), tx.update(params, state, params, value_fn=loss)

    before, after = jax.eval_shape(step, params)
    assert after == before


# One rule for each way to meet 0 / 0: roots, powers, norms, ratios, eigenvectors and a tiny ε.
DELICATE = ["adafactor", "adahessian", "lamb", "laprop", "madgrad", "shampoo"]


@pytest.mark.parametrize("name", optlab.list_optimizers() if os.getenv("OPTLAB_SLOW") else DELICATE)
def test_every_hyperparameter_has_a_finite_derivative_at_a_zero_gradient(name):
    opt = create(name)
    start = np.array([[1.0, 2.0], [0.0, 1.0]], "float32")  # Two entries are at the optimum.

    def final(values):
        tx = as_optax(opt.replace(**values))

        def turn(now, scale):
            def loss(w):
                return scale * ((w - 1) ** 2).sum()

            update, state = tx.update(jax.grad(loss)(now[0]), now[1], now[0], value_fn=loss)
            return (now[0] + update, state), None

        scales = jnp.array([0, 1, 0] + [1] * 9, "float32")
        return jax.lax.scan(turn, (start, tx.init(start)), scales)[0][0].sum()

    reals = {k: np.float32(x) for k, x in opt.settings.items() if type(x) is float}
    assert is_finite(jax.jit(jax.grad(final), compiler_options=QUICK)(reals))

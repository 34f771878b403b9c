"""Arrays of any dtype, and steps through each face, for the tests of hard input."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import optax
import pytest
import torch

import optlab
from optlab.arrays import tree
from optlab.arrays.conversion import dtype_name
from optlab.jax import as_optax

EVERY_RULE = pytest.mark.parametrize("name", optlab.list_optimizers())
EVERY_FACE = pytest.mark.parametrize("face", ["numpy", "torch", "jit", "optax"])


SHAPES = {"matrix": (3, 2), "scalar": (), "none": (0,), "no_rows": (0, 2), "kernel": (2, 1, 2)}


def array(face, values, dtype="float32"):
    if face == "torch":
        return torch.tensor(np.array(values)).to(getattr(torch, dtype))
    x = np.array(values).astype(getattr(ml_dtypes, dtype, dtype))
    return x if face == "numpy" else jnp.array(x)


def plain(x):
    """Any array as numpy's widest kind."""
    if torch.is_tensor(x):
        x = x.resolve_conj().to(torch.complex128 if x.is_complex() else torch.float64)
    return np.asarray(x).astype(complex if "complex" in dtype_name(x) else float)


def stepper(face, opt):
    if face != "optax":
        return jax.jit(opt.step) if face == "jit" else opt.step

    def step(params, grads, state):
        updates, state = as_optax(opt).update(grads, state, params)
        assert jax.tree.map(jnp.result_type, updates) == jax.tree.map(jnp.result_type, params)
        return optax.apply_updates(params, updates), state

    return jax.jit(step)


def run(face, opt, w, grads, dtype="float32", state=None):
    w, step = array(face, w, dtype), stepper(face, opt)
    state = state or opt.init(w)
    for g in grads:
        w, state = step(w, array(face, g, dtype), state)
    assert dtype_name(w) == dtype
    return w, state


def is_finite(values):
    return all(np.isfinite(np.asarray(x)).all() for x in tree.flatten(values).values())

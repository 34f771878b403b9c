"""Each library's sparse array, and `Rows`, is taken as a gradient."""

import jax.numpy as jnp
import numpy as np
import scipy.sparse
import torch
from helpers import assert_close
from inputs.hard import array, plain
from jax.experimental import sparse as jax_sparse

from optlab import create, sparse
from optlab.jax import as_optax


def test_a_row_listed_twice_adds_up_and_no_rows_change_nothing():
    def kinds(ids, values):
        ids, values, shape = np.array(ids, int), np.array(values, float), (3, 1)
        at = np.stack([ids, 0 * ids])
        yield "numpy", scipy.sparse.coo_array((values, tuple(at)), shape)
        yield "torch", torch.sparse_coo_tensor(at, values, shape, check_invariants=True)
        for face in ("numpy", "torch", "optax"):
            yield (
                face,
                sparse.Rows(array(face, ids, "int64"), array(face, values[:, None], "float64")),
            )
        yield "optax", jax_sparse.BCOO((jnp.array(values), jnp.array(at.T)), shape=shape)

    opt = create("adagrad", initial_accumulator_value=16, lr=1, eps=0)
    for listed, wanted in ((([1, 1], [1, 2]), -0.6), (([], []), 0)):
        for face, g in kinds(*listed):
            w = array(face, np.zeros((3, 1)), "float64")
            step = opt.step if face != "optax" else as_optax(opt).update
            moved = step(g, opt.init(w), w) if face == "optax" else step(w, g, opt.init(w))
            assert_close(plain(moved[0]).ravel(), np.array([0, wanted, 0]))

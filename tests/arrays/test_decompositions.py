"""The operations that Shampoo, SOAP and Kron need of each backend."""

import numpy as np
import pytest
import torch
from helpers import BACKENDS, assert_close, assert_identical, on
from inputs.matrix import scattered

from optlab import ops


@pytest.mark.parametrize("scale", [1e-17, 1, 1e12])
@pytest.mark.parametrize("touched", [1, 4, 32])
def test_torch_decomposes_a_matrix_with_many_rows_of_zeros(scale, touched):
    rng, g = np.random.default_rng(0), np.zeros((300, 64))
    g[rng.choice(300, touched, replace=False)] = rng.standard_normal((touched, 64))
    values, vectors = ops.eigh(torch.tensor(scale**2 * g @ g.T, dtype=torch.float32))
    rebuilt = (vectors * (values.double() / scale**2)) @ vectors.T.double()
    np.testing.assert_allclose(rebuilt, g @ g.T, atol=1e-3)


@pytest.mark.parametrize("rank", [0, 1, 3, 6])
@pytest.mark.parametrize("backend", BACKENDS)
def test_eigenbasis_is_the_same_on_every_backend_whatever_the_rank(backend, rank):
    a = scattered((6, rank), 0) @ scattered((6, rank), 0).T
    q = np.asarray(ops.eigenbasis(on(backend, a)))
    assert_close(q, ops.eigenbasis(a * 3))
    assert_close(q.T @ q, np.eye(6))
    assert_close(q.T @ a @ q, np.diag(np.linalg.eigvalsh(a)))


def test_when_spares_the_work():
    assert_identical(ops.when(False, pytest.fail, {"x": 1}), {"x": 1})

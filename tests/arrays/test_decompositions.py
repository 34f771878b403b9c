"""The operations that Shampoo, SOAP and Kron need of each backend."""

import numpy as np
import pytest
import torch
from helpers import BACKENDS, assert_close, assert_identical, on
from inputs.matrix import scattered
from torch.utils._python_dispatch import TorchDispatchMode

from optlab import ops
from optlab.arrays import linalg, triangles


@pytest.mark.parametrize("scale", [1e-17, 1, 1e12])
@pytest.mark.parametrize("touched", [1, 4, 32])
def test_torch_decomposes_a_matrix_with_many_rows_of_zeros(scale, touched):
    rng, g = np.random.default_rng(0), np.zeros((300, 64))
    g[rng.choice(300, touched, replace=False)] = rng.standard_normal((touched, 64))
    values, vectors = ops.eigh(torch.tensor(scale**2 * g @ g.T, dtype=torch.float32))
    rebuilt = (vectors * (values.double() / scale**2)) @ vectors.T.double()
    np.testing.assert_allclose(rebuilt, g @ g.T, atol=1e-3)
    top = linalg.top_eigenvalue(torch.tensor(scale**2 * g @ g.T, dtype=torch.float32))
    np.testing.assert_allclose(top, values[-1], rtol=1e-5)


@pytest.mark.parametrize("rank", [0, 1, 3, 6])
@pytest.mark.parametrize("backend", BACKENDS)
def test_eigenbasis_is_the_same_on_every_backend_whatever_the_rank(backend, rank):
    a = scattered((6, rank), 0) @ scattered((6, rank), 0).T
    q = np.asarray(ops.eigenbasis(on(backend, a)))
    assert_close(q, ops.eigenbasis(a * 3))
    assert_close(q.T @ q, np.eye(6))
    assert_close(q.T @ a @ q, np.diag(np.linalg.eigvalsh(a)))


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_top_eigenvalue_and_the_diagonal(backend):
    a = np.array([[1.0, 3], [3, -7]])
    assert_close(np.asarray(linalg.top_eigenvalue(on(backend, a))), 2.0)
    assert_close(np.asarray(linalg.diagonal(on(backend, a))), np.array([1.0, -7]))
    assert linalg.top_eigenvalue(on(backend, 0 * a)) == 0
    assert np.isnan(float(linalg.top_eigenvalue(on(backend, np.inf * a))))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_power_iteration_takes_the_columns_by_their_eigenvalues(backend):
    a, q = np.array([[1.0, 1, 0], [1, 9, 2], [0, 2, 4]]), np.eye(3)
    found = np.asarray(linalg.power_iteration(*on(backend, (a, q))))
    assert_close(found.T @ found, q)
    assert_close(np.tril(found.T @ a[:, [1, 2, 0]], -1), 0 * q)


@pytest.mark.parametrize("n", [4, 200])
@pytest.mark.parametrize("backend", BACKENDS)
def test_multiplying_and_dividing_by_a_triangle(backend, n, monkeypatch):
    monkeypatch.setattr(triangles, "_BLOCK", 96)
    x, full = scattered((20, n), 0), np.triu(scattered((n, n), 1)) / n + 2 * np.eye(n)
    for q, matrix in [(full, full), (full[0], np.diag(full[0]))]:
        arrays = on(backend, (x, q))
        assert_close(np.asarray(triangles.times_triangle(*arrays)), x @ matrix)
        assert_close(np.asarray(triangles.times_transposed_triangle(*arrays)), x @ matrix.T)
        assert_close(np.asarray(triangles.times_gram(*arrays)), x @ matrix.T @ matrix)
        assert_close(np.asarray(triangles.over_triangle(*arrays)) @ matrix, x)


class HostTensors(TorchDispatchMode):
    """Collects the operations that read or make a tensor on the CPU."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        if any(torch.is_tensor(x) and x.is_cpu for x in (*args, result)):
            self.found.append(op)
        return result


def test_nothing_is_copied_to_a_device():
    a = torch.empty(5, 5, device="meta")
    with HostTensors() as seen:
        made = [ops.eye(5, a), ops.ones((5,), a), ops.eigenbasis(a), ops.solve(a, a)]
        made += [linalg.top_eigenvalue(a), triangles.over_triangle(a, a)]
        made += [linalg.power_iteration(a, a)]
    assert seen.found == []
    assert all(x.is_meta for x in made)


def test_when_spares_the_work():
    assert_identical(ops.when(False, pytest.fail, {"x": 1}), {"x": 1})

"""Shampoo, SOAP and Kron."""

import functools
import json
import pathlib

import jax
import numpy as np
import pytest
import torch
from helpers import BACKENDS, assert_close, on
from inputs.matrix import (
    digest,
    moved,
    ours,
    polar,
    scattered,
    some,
    walk,
)

import optlab
import optlab.torch
from optlab import ops
from optlab.arrays.linalg import power_iteration
from optlab.arrays.random import Random
from optlab.dialects.quirks.kron import EstimatedNorm


def test_shampoo_is_pytorch_optimizers():
    (case,) = json.loads((pathlib.Path(__file__).parent / "data/shampoo.json").read_text())["cases"]
    assert_close(digest(ours(case)), case["digest"])


def test_shampoos_first_step_is_the_polar_factor():
    g = scattered((4, 4), 0)
    assert_close(moved("shampoo", [g], eps=0), polar(g), 1e-10)


def test_shampoo_takes_the_sixth_root_on_three_axes():
    g = np.einsum("i,j,k", *(scattered((n,), n) for n in (2, 3, 4)))
    assert_close(moved("shampoo", [g], eps=0.5), g / np.sqrt(np.sum(g**2) + 0.5))


@pytest.mark.parametrize("shape", [(), (4,)])
def test_diagonal_shampoo_is_adagrad(shape):
    grads = some(shape)
    assert_close(moved("shampoo", grads, eps=0, max_size=3), moved("adagrad", grads, eps=0))


def test_shampoo_keeps_a_full_matrix_up_to_max_size():
    opt = optlab.create("shampoo", max_size=3)
    slots = opt.state_dict(opt.init(np.zeros((3, 4))))
    assert (slots["L0"].shape, slots["L1"].shape) == ((3, 3), (4,))


def root(a, p):
    values, vectors = np.linalg.eigh(a)
    return vectors * values ** (-1 / p) @ vectors.T


def test_shampoo_refreshes_its_roots_on_the_first_step_and_then_at_its_frequency():
    grads = some((3, 4), 7)
    fresh, kept = (
        np.diff(
            [moved("shampoo", grads[:n], precondition_frequency=f) for n in range(1, 8)],
            axis=0,
            prepend=0,
        )
        for f in (1, 3)
    )
    assert [t for t in range(1, 8) if np.allclose(fresh[t - 1], kept[t - 1], 0, 1e-10)] == [1, 4, 7]


def test_shampoos_kept_roots_shrink_with_the_diagonal():
    g, h = some((3, 4), 2)
    P = []
    for a, b in [(g, h), (g.T, h.T)]:
        old = a @ a.T + 5 * np.eye(len(a))
        shrink = np.diag((np.diag(old) / np.diag(old + b @ b.T)) ** (1 / 8))
        P.append(shrink @ root(old, 4) @ shrink)
    one, two = (moved("shampoo", x, eps=5, precondition_frequency=9) for x in ([g], [g, h]))
    assert_close(two - one, P[0] @ h @ P[1])


@pytest.mark.parametrize("max_size", [0, 3, 4])
def test_a_row_that_shampoos_kept_roots_have_not_seen_takes_the_papers_step(max_size):
    grads = [np.zeros((4, 3)) for _ in range(3)]
    grads[0][0, 0], grads[1][1, 0], grads[2][2, 1] = 1, 1e3, 1e6
    kept = moved("shampoo", grads, max_size=max_size, precondition_frequency=9)
    assert_close(kept, moved("shampoo", grads, max_size=max_size))


@pytest.mark.parametrize(
    ("shape", "max_size", "longest"),
    [((5,), 9, 1), ((9, 4), 9, 2), ((9, 4), 4, 6**0.5), ((2, 2, 9), 9, 4 ** (1 / 3))],
)
def test_shampoos_kept_roots_step_no_further_than_fresh_ones_could(shape, max_size, longest):
    grads, options = [np.ones(shape), scattered(shape, 0)], {"max_size": max_size, "eps": 1e-9}
    one, two = (moved("shampoo", grads[:n], precondition_frequency=9, **options) for n in (1, 2))
    assert_close(np.linalg.norm(two - one), longest)
    assert np.linalg.norm(moved("shampoo", grads[1:], **options)) <= longest + 1e-9


@pytest.mark.parametrize("backend", ["torch", "jax"])
@pytest.mark.parametrize(
    ("name", "options"),
    [("shampoo", {}), ("soap", {"eigensolver": "power"})],
    ids=["kept", "power"],
)
def test_the_faster_forms_are_the_same_on_every_backend(backend, name, options):
    opt, grads = optlab.create(name, precondition_frequency=2, **options), some((3, 4))
    step, w = jax.jit(opt.step) if backend == "jax" else opt.step, on(backend, 0 * grads[0])
    state = opt.init(w)
    for g in grads:
        w, state = step(w, on(backend, g), state)
    assert_close(np.asarray(w), walk(opt, 0 * grads[0], grads)[0])


def test_shampoo_is_diagonal_until_it_first_has_roots_to_keep():
    (g, h), w = some((3,), 2), torch.nn.Parameter(torch.zeros(3, dtype=torch.float64))
    optimizer = optlab.torch.create([w], "shampoo", lr=1)
    for grad, frequency in [(g, 1), (0.1 * h, 10)]:
        w.grad, optimizer.param_groups[0]["precondition_frequency"] = torch.tensor(grad), frequency
        optimizer.step()
    second = 0.1 * h / np.sqrt(g**2 + (0.1 * h) ** 2 + 1e-4)
    assert_close(-w.detach().numpy(), moved("shampoo", [g]) + second)


def test_soap_rotates_a_vector_only_if_asked():
    grads = some((3,))
    assert_close(moved("soap", grads), moved("adam", grads, beta1=0.95, beta2=0.95))
    column = moved("soap", [g[:, None] for g in grads])
    assert_close(moved("soap", grads, precondition_1d=True), column[:, 0])


def test_a_refresh_carries_soaps_v_by_squared_cosines():
    opt, grads = optlab.create("soap", precondition_frequency=2), some((3, 3), 2)
    before, after = (opt.state_dict(walk(opt, np.zeros((3, 3)), grads[:n])[1]) for n in (1, 2))
    old, new = (np.kron(slots["Q0"], slots["Q1"]) for slots in (before, after))
    least = (old.T @ before["m"].ravel()) ** 2
    v = 0.95 * np.maximum(before["v"].ravel(), least) + 0.05 * (old.T @ grads[1].ravel()) ** 2
    assert_close(after["v"].ravel(), np.diag(new.T @ old @ np.diag(v) @ old.T @ new))
    statistic = 0.05 * (0.95 * grads[0] @ grads[0].T + grads[1] @ grads[1].T)
    assert_close(after["Q0"], ops.eigenbasis(statistic))


def test_soaps_rotated_copy_of_m_changes_no_step():
    grads = some((3, 4), 6)
    assert_close(moved("soap", grads, eigensolver="power"), moved("soap", grads))


def test_soap_refreshes_by_a_power_iteration_if_asked():
    opt = optlab.create("soap", precondition_frequency=3, eigensolver="power")
    before, after = (
        opt.state_dict(walk(opt, np.zeros((3, 4)), some((3, 4), n))[1]) for n in (2, 3)
    )
    for i in "01":
        assert_close(after[f"Q{i}"], power_iteration(after[f"L{i}"], before[f"Q{i}"]))
    assert_close(after["n"], after["Q0"].T @ after["m"] @ after["Q1"])


def largest_step(opt, w, gradient, steps):
    """The furthest that any weight moves in one step, as a multiple of the rate."""
    state, largest = opt.init(w), 0
    for _ in range(steps):
        old, (w, state) = w, opt.step(w, gradient(w), state)
        largest = np.maximum(largest, np.abs(w - old).max() / opt.settings["lr"])
    return largest


@pytest.mark.parametrize(
    ("rows", "width", "batch", "options"),
    [
        (12_000, 64, 256, {}),
        (100, 32, 8, {}),
        (100, 32, 8, {"beta1": 0.9, "beta2": 0.999}),
        (100, 32, 8, {"eigensolver": "power"}),
    ],
)
def test_soap_steps_an_embedding_by_a_few_times_the_rate(rows, width, batch, options):
    rng = np.random.default_rng(0)
    w, target = rng.standard_normal((2, rows, width), "float32")

    def gradient(w):
        ids, g = rng.integers(rows, size=batch), np.zeros_like(w)
        np.add.at(g, ids, (w[ids] - target[ids]) / batch)
        return g

    assert 0.9 < largest_step(optlab.create("soap", **options), 0.02 * w, gradient, 30) < 4


@pytest.mark.parametrize("name", ["soap", "shampoo"])
@pytest.mark.parametrize("seed", range(4))
def test_torch_steps_a_table_with_few_touched_rows_as_numpy_does(name, seed):
    rng, g = np.random.default_rng(seed), np.zeros((500, 64), "float32")
    g[rng.choice(500, 32, replace=False)] = 1e-3 * rng.standard_normal((32, 64))
    opt = optlab.create(name)
    right, found = (opt.step(0 * x, x, opt.init(0 * x))[0] for x in (g, torch.tensor(g)))
    np.testing.assert_allclose(found, right, atol=1e-3 * np.abs(right).max())


@pytest.mark.parametrize("beta2", [0.95, 0.9])
def test_soap_does_not_magnify_the_rounding_of_a_steady_gradient(beta2):
    g = 1e3 * np.outer(scattered((16,), 0), scattered((8,), 1)).astype("float32")
    assert largest_step(optlab.create("soap", beta2=beta2), 0 * g, lambda _: g, 900) < 10


@pytest.mark.parametrize(("shape", "size"), [((64, 32), 1e4), ((50,), 1e12), ((4, 5, 6), 1e8)])
@pytest.mark.parametrize("backend", BACKENDS)
def test_shampoo_steps_along_a_gradient_of_rank_one_in_float32(backend, shape, size):
    g = size * functools.reduce(np.multiply.outer, [scattered((n,), n) for n in shape])
    w, grad = on(backend, (np.zeros(shape, "float32"), g.astype("float32")))
    opt = optlab.create("shampoo", lr=1)
    step = -np.asarray(
        (jax.jit(opt.step) if backend == "jax" else opt.step)(w, grad, opt.init(w))[0]
    )
    assert np.linalg.norm(step - g / np.linalg.norm(g)) < 0.02


def test_shampoo_keeps_a_small_eigenvalue_that_float32_resolves():
    assert_close(moved("shampoo", [np.diag([1e5, 1]).astype("float32")]), np.eye(2), 1e-4)


def test_kron_caps_the_entries_of_a_sparse_step():
    g = np.zeros(400)
    g[0] = 1e3
    assert_close(moved("kron", [g], max_size=0), g / 100)


def test_krons_factors_fit_a_gradient_whose_square_overflows():
    opt, g = optlab.create("kron"), 3e19 * scattered((3, 4), 0)
    with np.errstate(over="ignore"):
        single = walk(opt, np.zeros((3, 4), "float32"), [g.astype("float32")])[1]
    assert_close(opt.state_dict(single)["Q0"], opt.state_dict(walk(opt, 0 * g, [g])[1])["Q0"], 1e-6)


def test_kron_whitens():
    rng = np.random.default_rng(0)
    left, right = np.array([[3, 1], [0, 0.5]]), np.array([[1, 0, 0], [2, 1, 0], [0, -1, 0.4]])
    opt = optlab.create("kron", momentum=0, precond_lr=lambda step: 0.3 / (1 + step / 30))
    grads = [left @ rng.normal(size=(2, 3)) @ right.T for _ in range(1200)]
    slots = opt.state_dict(walk(opt, np.zeros((2, 3)), grads)[1])
    white = np.kron(*(slots[k].T @ slots[k] @ mix for k, mix in [("Q0", left), ("Q1", right)]))
    assert_close(white @ white.T, np.eye(6), 0.3)
    assert_close(np.abs(slots["Q0"]).max(), np.abs(slots["Q1"]).max())


def test_krons_first_update_follows_its_equation():
    opt, g = optlab.create("kron", eps=0.5), scattered((3,), 0)
    state = opt.init(g)
    v = Random(opt.state_dict(state)["random.key"], 1).normal(g)
    w, state = opt.step(0 * g, 10 * g, state)
    aa, bb = np.outer(10 * g + 0.5 * v, 10 * g + 0.5 * v), np.outer(v, v)
    q = np.eye(3) - 0.1 * np.triu(aa - bb) / np.linalg.norm(aa + bb, 2)
    assert_close(opt.state_dict(state)["Q0"], q)
    assert_close(w, -1e-3 * 1.1 * (q.T @ q @ g) / ops.rms(q.T @ q @ g))


def test_krons_power_iteration_is_timms_estimate():
    grads, options = some((3, 4)), {"eps": 0, "max_rms": 1e3}
    estimated = moved("kron", grads, eigensolver="power", **options)
    assert_close(estimated, moved(EstimatedNorm, grads, **options))
    assert np.abs(estimated - moved("kron", grads, **options)).max() > 1e-4


def test_kron_fits_on_the_first_step_and_then_at_its_frequency():
    opt, grads = optlab.create("kron", precondition_frequency=3), some((3,))
    q = [opt.state_dict(walk(opt, np.zeros(3), grads[:n])[1])["Q0"] for n in range(6)]
    assert [n for n in range(1, 6) if (q[n] != q[n - 1]).any()] == [1, 4]


def test_kron_survives_a_long_run_of_zero_gradients():
    grads = [np.zeros(2, "float32")] * 400 + [np.full(2, 1e3, "float32")]
    assert_close(ops.rms(moved("kron", grads, precond_lr=0.9)), 1.1, 1e-6)


@pytest.mark.parametrize("name", ["shampoo", "soap", "kron"])
def test_the_factors_of_a_stand_in_take_no_memory(name):
    learner = optlab.Learner(optlab.create(name, max_size=10**6))
    slots = learner.state_partition_specs({"w": optlab.ParameterSpec((10**6, 2))})
    assert (10**6, 10**6) in [spec.shape for spec in slots["optimizer"]["leaves"]["w"].values()]

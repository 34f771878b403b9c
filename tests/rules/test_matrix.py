"""Muon, AdaMuon, Shampoo, SOAP and Kron, with their dialects and the linear algebra they need."""

import functools
import json
import pathlib

import jax
import numpy as np
import optax
import pytest
import torch
from helpers import BACKENDS, assert_close, assert_identical, on
from matrix_inputs import digest, gradients, ours, parameters, rates, scattered

import optlab
from optlab import ops
from optlab.arrays.random import Random

RULES = ["muon", "adamuon", "shampoo", "soap", "kron"]
CASES = json.loads((pathlib.Path(__file__).parent / "data/matrix.json").read_text())["cases"]


def walk(opt, w, grads):
    state = opt.init(w)
    for g in grads:
        w, state = opt.step(w, g, state)
    return w, state


def moved(name, grads, **options):
    """How far some gradients take an array from zero, against their direction."""
    opt = optlab.create(name, **{"lr": 1, "weight_decay": None} | options)
    return -walk(opt, np.zeros_like(grads[0]), grads)[0]


def some(shape, count=5):
    return [scattered(shape, t) for t in range(count)]


def polar(x):
    u, _, vt = np.linalg.svd(x, full_matrices=False)
    return u @ vt


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['like']}-{case['name']}")
def test_as_recorded(case):
    # Keras holds its rate and its betas' complements in float32.
    assert_close(digest(ours(case)), case["digest"], 1e-5 if case["like"] == "keras" else 1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {"eps": 0.3, "adam_eps_root": 0.1, "adam_b1": 0.7, "adam_b2": 0.8, "weight_decay": 0.2},
        {"eps": 0.3, "preconditioning": "spectral", "nesterov": False, "adaptive": True},
        {"preconditioning": "aol", "ns_coeffs": "dion", "adam_weight_decay": 0.2},
        {"preconditioning": "schatten", "weight_decay": 0.2, "adam_weight_decay": 0.2},
        {"ns_coeffs": [[2, -1.5, 0.5], [1.5, -0.5, 0]], "consistent_rms": 0.3, "adaptive": True},
        {
            "ns_coeffs": [[1.5, -0.5, 0]],
            "adam_learning_rate": lambda step: 0.1 / (1 + step),
            "weight_decay": 0.2,
            "adam_weight_decay": 0.2,
        },
    ],
)
def test_like_optax(options):
    case = {"like": "optax", "name": "muon", "options": options, "leaves": ["tall", "wide", "cube"]}
    oracle = optax.contrib.muon(lambda step: jax.numpy.array(rates(case))[step], **options)
    params = on("jax", parameters(case))
    state, update = oracle.init(params), jax.jit(oracle.update)
    for grads in gradients(case):
        updates, state = update(grads, state, params)
        params = optax.apply_updates(params, updates)
    assert_close(ours(case), params, 1e-8 if "adam_learning_rate" in options else 1e-12)


@pytest.mark.parametrize(
    ("like", "options"),
    [
        (None, {}),
        ("torch", {}),
        ("torch", {"eps": 2.0, "nesterov": False, "adjust_lr_fn": "match_rms_adamw"}),
    ],
)
def test_muon_is_torchs_but_for_bfloat16(monkeypatch, like, options):
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    for shape in [(7, 4), (3, 5)]:
        w = torch.tensor(scattered(shape, -1))
        oracle = torch.optim.Muon([w], **options)
        for g in some(shape):
            w.grad = torch.tensor(g)
            oracle.step()
        opt = optlab.create("muon", like=like, **options)
        assert_close(walk(opt, scattered(shape, -1), some(shape))[0], w)


def test_muon_flattens_a_kernel():
    grads = some((3, 2, 2, 2))
    assert_close(
        moved("muon", grads).reshape(3, 8), moved("muon", [g.reshape(3, 8) for g in grads])
    )


@pytest.mark.parametrize(("name", "beta2", "eps"), [("muon", 0.999, 1e-7), ("adamuon", 0.95, 1e-8)])
@pytest.mark.parametrize("shape", [(), (3,)])
def test_what_is_not_a_matrix_gets_adamw(name, beta2, eps, shape):
    muon = optlab.create(name, lr=0.2, adam_lr_ratio=0.5)
    adamw = optlab.create("adamw", lr=0.1, beta2=beta2, eps=eps, weight_decay=0.1)
    assert_close(*(walk(opt, np.ones(shape), some(shape))[0] for opt in (muon, adamw)))


def test_adamuon_orthogonalizes_signs_and_keeps_its_rms():
    convergent = {"ns_a": 1.5, "ns_b": -0.5, "ns_c": 0, "ns_steps": 30, "eps": 0}
    g1, g2 = some((3, 7), 2)
    first = moved("adamuon", [g1], **convergent)
    second = moved("adamuon", [g1, g2], **convergent) - first
    o1, o2 = polar(np.sign(g1)), polar(np.sign(0.95 * (0.95 * g1 + g2) + g2))
    expected = o2 / np.sqrt(0.95 * o1**2 + o2**2)
    assert_close(second, 0.2 * expected / ops.rms(expected))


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


def largest_step(opt, w, gradient, steps):
    """The furthest that any weight moves in one step, as a multiple of the rate."""
    state, largest = opt.init(w), 0
    for _ in range(steps):
        old, (w, state) = w, opt.step(w, gradient(w), state)
        largest = np.maximum(largest, np.abs(w - old).max() / opt.settings["lr"])
    return largest


@pytest.mark.parametrize(
    ("rows", "width", "batch", "options"),
    [(12_000, 64, 256, {}), (100, 32, 8, {}), (100, 32, 8, {"beta1": 0.9, "beta2": 0.999})],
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


@pytest.mark.parametrize("scale", [1e-17, 1, 1e12])
@pytest.mark.parametrize("touched", [1, 4, 32])
def test_torch_decomposes_a_matrix_with_many_rows_of_zeros(scale, touched):
    rng, g = np.random.default_rng(0), np.zeros((300, 64))
    g[rng.choice(300, touched, replace=False)] = rng.standard_normal((touched, 64))
    values, vectors = ops.eigh(torch.tensor(scale**2 * g @ g.T, dtype=torch.float32))
    rebuilt = (vectors * (values.double() / scale**2)) @ vectors.T.double()
    np.testing.assert_allclose(rebuilt, g @ g.T, atol=1e-3)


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


def test_kron_fits_on_the_first_step_and_then_at_its_frequency():
    opt, grads = optlab.create("kron", precondition_frequency=3), some((3,))
    q = [opt.state_dict(walk(opt, np.zeros(3), grads[:n])[1])["Q0"] for n in range(6)]
    assert [n for n in range(1, 6) if (q[n] != q[n - 1]).any()] == [1, 4]


def test_kron_survives_a_long_run_of_zero_gradients():
    grads = [np.zeros(2, "float32")] * 400 + [np.full(2, 1e3, "float32")]
    assert_close(ops.rms(moved("kron", grads, precond_lr=0.9)), 1.1, 1e-6)


def test_timms_kron_updates_ever_less_often():
    probability = optlab.create("kron", like="timm").rule.probability
    assert_close([probability(n) for n in (1, 501, 1501, 9000)], [1, 1, np.exp(-1), 0.03])


@pytest.mark.parametrize(
    ("name", "options"),
    [("nadamuon", {"conv_mode": "batched"}), ("kron", {"preconditioner_update_probability": 0.5})],
)
def test_timms_quirks_run_under_jit_and_on_torch(name, options):
    opt, grads = optlab.create(name, like="timm", **options), some((4, 4, 2), 3)
    expected = walk(opt, grads[0], grads)[0]
    assert_close(walk(opt, *on("torch", (grads[0], grads)))[0], expected)
    w, step = on("jax", grads[0]), jax.jit(opt.step)
    state = opt.init(w)
    for g in on("jax", grads):
        w, state = step(w, g, state)
    assert_close(w, expected)


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_low_rank_gradients_stay_finite_in_float32(name, backend):
    g = 100 * np.outer(scattered((6,), 0), [1, 0, -2]).astype("float32")
    w, grads = on(backend, (0 * g, [0 * g, *[g] * 25, 0 * g]))
    assert np.isfinite(np.asarray(walk(optlab.create(name), w, grads)[0])).all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_an_infinite_gradient_gives_nan_and_no_crash(name, backend):
    w, g = on(backend, (np.ones((3, 3)), np.array([[np.inf, 1, np.nan]] * 3)))
    assert np.isnan(np.asarray(walk(optlab.create(name), w, [g, g])[0])).any()


@pytest.mark.parametrize("rank", [0, 1, 3, 6])
@pytest.mark.parametrize("backend", BACKENDS)
def test_eigenbasis_is_the_same_on_every_backend_whatever_the_rank(backend, rank):
    a = scattered((6, rank), 0) @ scattered((6, rank), 0).T
    q = np.asarray(ops.eigenbasis(on(backend, a)))
    assert_close(q, ops.eigenbasis(a * 3))
    assert_close(q.T @ q, np.eye(6))
    assert_close(q.T @ a @ q, np.diag(np.linalg.eigvalsh(a)))


@pytest.mark.parametrize("name", ["shampoo", "soap", "kron"])
def test_the_factors_of_a_stand_in_take_no_memory(name):
    learner = optlab.Learner(optlab.create(name, max_size=10**6))
    slots = learner.state_partition_specs({"w": optlab.ParameterSpec((10**6, 2))})
    assert (10**6, 10**6) in [spec.shape for spec in slots["optimizer"]["leaves"]["w"].values()]


def test_when_spares_the_work():
    assert_identical(ops.when(False, pytest.fail, {"x": 1}), {"x": 1})


@pytest.mark.parametrize(
    ("like", "name", "options"),
    [
        ("torch", "muon", {"adjust_lr_fn": "rms_to_rms"}),
        ("torch", "muon", {"ns_coefficients": (1, 2)}),
        ("timm", "muon", {"ns_coefficients": "cubic"}),
        ("timm", "muon", {"ns_coefficients": [(1, 2, 3), (1, 2)]}),
        ("timm", "muon", {"ns_coefficients": []}),
        ("timm", "muon", {"conv_mode": "sliced"}),
        ("timm", "muon", {"algo": "adam"}),
        ("timm", "muon", {"adamw_lr": 0.1, "lr": 0}),
        ("timm", "adamuon", {"adjust_lr_fn": "original"}),
        ("timm", "kron", {"memory_save_mode": "two_diag"}),
        ("timm", "kron", {"stochastic_weight_decay": True}),
        ("optax", "muon", {"preconditioning": "nuclear", "learning_rate": 1}),
        ("optax", "muon", {"ns_coeffs": "dion", "ns_steps": 4, "learning_rate": 1}),
        ("keras", "muon", {"exclude_layers": ["head"]}),
    ],
)
def test_a_bad_option_is_named(like, name, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        optlab.create(name, like=like, **options)


def test_timm_corrects_only_decoupled_decay():
    with pytest.warns(UserWarning, match="corrected_weight_decay"):
        opt = optlab.create("kron", like="timm", weight_decay=0.1, corrected_weight_decay=True)
    assert opt.settings["decay_mode"] == "decoupled"

"""The libraries' versions of Muon, AdaMuon and Kron."""

import jax
import numpy as np
import optax
import pytest
import torch
from helpers import assert_close, on
from inputs.matrix import digest, gradients, ours, parameters, rates, scattered, some, walk
from libraries import recorded

import optlab
from optlab import config

CASES = recorded("matrix")["cases"]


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
        opt = optlab.create("muon", like=like, **options).replace(ns_dtype=None)
        assert_close(walk(opt, scattered(shape, -1), some(shape))[0], w)


@pytest.mark.parametrize("backend", ["numpy", "torch", "jax"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("options", [{"like": "torch"}, {"ns_dtype": "bfloat16"}])
def test_muon_rounds_where_torchs_does(backend, dtype, options):
    for shape in [(7, 4), (3, 5)]:
        start, *grads = (x.astype(dtype) for x in some(shape, 4))
        w = torch.tensor(start)
        oracle = torch.optim.Muon([w], lr=1)
        for g in grads:
            w.grad = torch.tensor(g)
            oracle.step()
        opt = optlab.create("muon", lr=1, **options)
        # Without the rounding, the gap is about 0.01.
        assert_close(walk(opt, *on(backend, (start, grads)))[0], w, 1e-6)


def test_a_run_saved_before_muon_could_round_goes_on(tmp_path, monkeypatch):
    def older(opt, *args):
        described = to_config(opt, *args)
        del described["settings"]["ns_dtype"]
        return described

    opt, to_config = optlab.create("muon", like="torch"), config.to_config
    w, state = walk(opt, scattered((7, 4), -1), some((7, 4)))
    with monkeypatch.context() as patch:
        patch.setattr(config, "to_config", older)
        optlab.save(tmp_path / "run", opt, w, state)
    assert optlab.load(tmp_path / "run")[0].rule.ns_dtype is None
    assert_close(optlab.load(tmp_path / "run", opt=opt)[2], state)


@pytest.mark.parametrize("backend", ["numpy", "torch", "jax"])
@pytest.mark.parametrize("waited", [1.0, np.float32(1)], ids=["a number", "an array"])
def test_timms_kron_resumes_its_wait_on_any_backend(backend, waited):
    opt = optlab.create("kron", like="timm", preconditioner_update_probability=0.5)
    g = some((3, 2), 1)[0].astype("float32")
    flat = opt.state_dict(walk(opt, g, [g])[1])
    assert flat["waited"] == 1
    with jax.enable_x64(False):
        g = on(backend, g)
        state = opt.step(g, g, opt.load_state_dict(flat | {"waited": waited}, g))[1]
    assert opt.state_dict(state)["waited"] == 0
    assert opt.state_dict(state)["Q0"][0, 1] != 0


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

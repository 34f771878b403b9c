"""Our own names, without `like=`, against live torch.optim and optax."""

import jax
import numpy as np
import optax
import pytest
import torch
from helpers import assert_close, objective, on, random_tree, turn

import optlab

STEPS = 14
BETAS = {"beta1": 0.8, "beta2": 0.95, "eps": 1e-3}
TORCH_BETAS = {"betas": (0.8, 0.95), "eps": 1e-3}
OPTAX_BETAS = {"b1": 0.8, "b2": 0.95, "eps": 1e-3}
DECAY = {"lr": 0.03, "weight_decay": 0.1}
RMSPROP = {"alpha": 0.9, "eps": 1e-3, "momentum": 0.7, "centered": True}


def ours(opt):
    """The parameters after each step."""
    params = random_tree(0)
    state = opt.init(params)
    for _ in range(STEPS):
        params, state = turn(opt, params, state)
        yield opt.eval_params(params, state)


def gradient(params):
    return objective(params)[1]


TORCH_CASES = [
    # With no arguments, the defaults are compared too.
    ("sgd", {}, "SGD", {}),
    ("adagrad", {}, "Adagrad", {}),
    ("rmsprop", {}, "RMSprop", {}),
    ("adam", {}, "Adam", {}),
    ("adamw", {}, "AdamW", {}),
    ("adafactor", {}, "Adafactor", {}),
    ("momentum", {}, "SGD", {"momentum": 0.9}),
    ("nesterov", DECAY | {"momentum": 0.7}, "SGD", DECAY | {"momentum": 0.7, "nesterov": True}),
    ("adagrad", same := DECAY | {"eps": 0.01, "initial_accumulator_value": 0.3}, "Adagrad", same),
    ("rmsprop", DECAY | RMSPROP, "RMSprop", DECAY | RMSPROP),
    ("adam", DECAY | BETAS | {"maximize": True}, "Adam", DECAY | TORCH_BETAS | {"maximize": True}),
    ("adamw", DECAY | BETAS, "AdamW", DECAY | TORCH_BETAS),
    (
        "adafactor",
        {"lr": 0.4, "weight_decay": 0.1, "decay_rate": 0.6, "eps2": 1.5, "clip_threshold": 1.1},
        "Adafactor",
        {"lr": 0.4, "weight_decay": 0.1, "beta2_decay": -0.6, "eps": (None, 1.5), "d": 1.1},
    ),
    (
        "lbfgs",
        {"line_search": False, "lr": 0.5, "history_size": 4},
        "LBFGS",
        {"lr": 0.5, "history_size": 4, "max_iter": 1},
    ),
]


@pytest.mark.parametrize(("name", "settings", "their_name", "theirs"), TORCH_CASES)
def test_torch(name, settings, their_name, theirs):
    params = on("torch", random_tree(0))
    oracle = getattr(torch.optim, their_name)(params.values(), **theirs)

    def closure():
        loss, grads = objective(params)
        for key, w in params.items():
            w.grad = grads[key]
        return loss

    for mine in ours(optlab.create(name, **settings)):
        oracle.step(closure)
        assert_close(mine, params)


OPTAX_CASES = [
    (
        "sgd",
        {"lr": 0.03, "clip_norm": 2.0},
        optax.chain(optax.clip_by_global_norm(2.0), optax.sgd(0.03)),
    ),
    ("sgd", {"lr": 0.03, "clip_value": 0.5}, optax.chain(optax.clip(0.5), optax.sgd(0.03))),
    ("momentum", {"lr": 0.03}, optax.sgd(0.03, 0.9)),
    ("nesterov", {"lr": 0.03}, optax.sgd(0.03, 0.9, nesterov=True)),
    ("adagrad", {"eps": 0, "initial_accumulator_value": 0.1}, optax.adagrad(0.01, eps=0.0)),
    ("rmsprop", {}, optax.rmsprop(0.01, decay=0.99, eps_in_sqrt=False)),
    ("adam", {"lr": 0.03} | BETAS, optax.adam(0.03, **OPTAX_BETAS)),
    ("adamw", DECAY | BETAS, optax.adamw(0.03, weight_decay=0.1, **OPTAX_BETAS)),
    ("lamb", {}, optax.lamb(1e-3)),
    ("lamb", DECAY | BETAS, optax.lamb(0.03, weight_decay=0.1, **OPTAX_BETAS)),
    # optax weights the difference by 1 - b2 where we use beta2, so only 0.5 can be compared.
    (
        "adan",
        DECAY | {"beta2": 0.5, "decay_mode": "decoupled"},
        optax.adan(0.03, b2=0.5, eps_root=0.0, weight_decay=0.1),
    ),
    (
        "adam",
        {"lr": 0.03, "accumulate": 3},
        optax.MultiSteps(optax.adam(0.03), 3, accumulator_dtype=float),
    ),
]


@pytest.mark.parametrize(("name", "settings", "oracle"), OPTAX_CASES)
def test_optax(name, settings, oracle):
    params = on("jax", random_tree(0))
    state = oracle.init(params)
    for mine in ours(optlab.create(name, **settings)):
        updates, state = oracle.update(gradient(params), state, params)
        params = optax.apply_updates(params, updates)
        assert_close(mine, params)


def test_optax_adafactor_with_its_floor_under_the_root():
    # optax computes 1 - t^-c in float32. At c = 0 that is exact, and eps1 is what is left to check.
    shapes = {"weight": (4, 3), "bias": (3,)}
    oracle = optax.adafactor(0.03, min_dim_size_to_factor=2, decay_rate=0.0, eps=0.01)
    opt = optlab.create("adafactor", lr=0.03, decay_rate=0, eps1=0.01)
    mine = theirs = on("jax", random_tree(0, shapes))
    my_state, state = opt.init(mine), oracle.init(theirs)
    for _ in range(STEPS):
        mine, my_state = turn(opt, mine, my_state)
        updates, state = oracle.update(gradient(theirs), state, theirs)
        theirs = optax.apply_updates(theirs, updates)
        assert_close(mine, theirs)


@pytest.mark.parametrize(
    ("name", "inner"), [("lookahead", optax.sgd), ("lookahead_adam", optax.adam)]
)
def test_optax_lookahead(name, inner):
    oracle = optax.lookahead(inner(0.03), sync_period=3, slow_step_size=0.4)
    params = optax.LookaheadParams.init_synced(on("jax", random_tree(0)))
    state = oracle.init(params)
    for mine in ours(optlab.create(name, lr=0.03, lookahead_k=3, lookahead_alpha=0.4)):
        updates, state = oracle.update(gradient(params.fast), state, params)
        params = optax.apply_updates(params, updates)
        assert_close(mine, params.fast)


@pytest.mark.parametrize(("name", "inner"), [("sam", optax.sgd), ("sam_adam", optax.adam)])
def test_optax_sam(name, inner):
    uphill = optax.chain(optax.contrib.normalize(), optax.sgd(0.3))
    oracle = optax.contrib.sam(inner(0.03), uphill, opaque_mode=True)
    params = on("jax", random_tree(0))
    state = oracle.init(params)
    for mine in ours(optlab.create(name, lr=0.03, sam_rho=0.3)):
        updates, state = oracle.update(
            gradient(params), state, params, grad_fn=lambda p, _: gradient(p)
        )
        params = optax.apply_updates(params, updates)
        assert_close(mine, params)


def test_schedule_free_follows_its_three_sequences():
    rates, beta = np.linspace(0.01, 0.1, STEPS), 0.8
    z = x = random_tree(0)
    for t, mine in enumerate(ours(optlab.create("schedule_free_sgd", lr=rates, beta=beta))):
        g = gradient(jax.tree.map(lambda x, z: beta * x + (1 - beta) * z, x, z))
        c = rates[t] ** 2 / np.sum(rates[: t + 1] ** 2)
        z = {k: z[k] - rates[t] * g[k] for k in z}
        x = {k: (1 - c) * x[k] + c * z[k] for k in z}
        assert_close(mine, x)

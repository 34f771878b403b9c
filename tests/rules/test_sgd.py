"""The SGD, sign, AdaGrad and dual-averaging rules."""

import numpy as np
import pytest
import torch
from helpers import assert_close
from inputs.sgd import GRADS, RATES, START, in_optax, in_torch, like, walk

import optlab


@pytest.mark.parametrize("name", ["ASGD", "Rprop", "Adagrad", "RMSprop", "Adadelta"])
def test_defaults_are_torchs(name):
    rate = getattr(torch.optim, name)([torch.zeros(1)]).defaults["lr"]
    theirs = in_torch(name, [rate] * len(GRADS))[0]
    assert_close(walk(optlab.create(name))[0], theirs)
    assert_close(walk(optlab.create(name, like="torch"))[0], theirs)


@pytest.mark.parametrize("name", ["sign_sgd", "signum", "lion", "optimistic_gradient_descent"])
def test_defaults_are_optaxs(name):
    theirs = in_optax(name, 0.1, **({"weight_decay": 0.0} if name == "lion" else {}))
    assert_close(walk(optlab.create(name, lr=0.1))[0], theirs)


def test_asgd_evaluates_its_average():
    kwargs = {"lambd": 0.5, "t0": 3}
    opt = like("torch", "asgd", RATES, **kwargs)
    assert_close(opt.eval_params(*walk(opt)), in_torch("ASGD", RATES, **kwargs)[1]["ax"])
    opt = optlab.create("asgd", lr=1, lambd=0, t0=0, weight_decay=0)
    assert_close(opt.eval_params(START, opt.init(START)), START)
    assert_close(opt.eval_params(*walk(opt)), (START - GRADS.cumsum(0))[1:].mean(0))


def test_a_rate_of_zero_pauses_rprop_but_not_torchs():
    paused = optlab.create("rprop", lr=[0.1] + [0.0] * len(GRADS), min_step=0.1)
    assert_close(walk(paused)[0], START - 0.1 * np.sign(GRADS[0]))
    kwargs = {"step_sizes": (0.1, 1)}
    theirs = in_torch("Rprop", [0.0] * len(GRADS), **kwargs)[0]
    assert_close(walk(like("torch", "rprop", 0.0, **kwargs))[0], theirs)


def test_optimism_settles_a_game_that_gradient_descent_spirals_out_of():
    def distance(name):
        opt, w = optlab.create(name, lr=0.3), np.ones(2)
        state = opt.init(w)
        for _ in range(200):
            w, state = opt.step(w, np.array([w[1], -w[0]]), state)
        return np.linalg.norm(w)

    assert distance("optimistic_gradient_descent") < 1e-3 < 1e3 < distance("sgd")


def test_ftrl_without_penalties_is_adagrad():
    common = {"lr": RATES, "initial_accumulator_value": 0.3}
    adagrad = walk(optlab.create("adagrad", eps=0.5, **common))[0]
    assert_close(walk(optlab.create("ftrl", beta=0.5, **common))[0], adagrad)


def test_ftrl_minimises_its_regularized_sum():
    rate, beta, l1, l2 = 0.4, 0.5, 5.0, 0.3
    opt = optlab.create("ftrl", lr=rate, beta=beta, lambda1=l1, lambda2=l2)
    path = np.array([walk(opt, grads=GRADS[:t])[0] for t in range(len(GRADS) + 1)])
    w, sigma = path[-1], np.diff(beta + np.sqrt((GRADS**2).cumsum(0)), axis=0, prepend=0) / rate
    slope = GRADS.sum(0) + (sigma * (w - path[:-1])).sum(0) + l2 * w
    assert 0 < np.count_nonzero(w) < w.size
    assert_close(slope[w != 0], -l1 * np.sign(w[w != 0]))
    assert np.all(np.abs(slope[w == 0]) <= l1)


def test_madgrad_is_optaxs():
    ours = walk(optlab.create("madgrad", lr=0.1, eps=0.01))[0]
    assert_close(ours, in_optax("madgrad", 0.1, eps=0.01), 1e-7)

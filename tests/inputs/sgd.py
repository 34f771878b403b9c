"""One array's gradients and changing rates, and their replay in optlab, torch and optax."""

import jax
import numpy as np
import optax
import torch
from helpers import on
from libraries import recorded

import optlab

DATA = recorded("sgd")
START, GRADS, RATES = np.array(DATA["w"]), np.array(DATA["grads"]), DATA["rates"]
RATE_KEYWORD = {"optax": "learning_rate", "keras": "learning_rate"}


def walk(opt, backend="numpy", start=START, grads=GRADS, jit=False):
    w = on(backend, start)
    state, step = opt.init(w), jax.jit(opt.step) if jit else opt.step
    for g in grads:
        w, state = step(w, on(backend, g), state)
    return w, state


def like(library, name, rate, **kwargs):
    return optlab.create(name, like=library, **{RATE_KEYWORD.get(library, "lr"): rate}, **kwargs)


def in_torch(name, rates, **kwargs):
    w = torch.tensor(START)
    # torch keeps ASGD's rate in the default dtype.
    torch.set_default_dtype(torch.float64)
    try:
        oracle = getattr(torch.optim, name)([w], **kwargs | {"lr": rates[0]})
        for rate, g in zip(rates, GRADS, strict=True):
            oracle.param_groups[0]["lr"], w.grad = rate, torch.tensor(g)
            oracle.step()
    finally:
        torch.set_default_dtype(torch.float32)
    return w, oracle.state[w]


def in_optax(name, rate, **kwargs):
    schedule = jax.numpy.array(rate).__getitem__ if isinstance(rate, list) else rate
    oracle = (getattr(optax, name, None) or getattr(optax.contrib, name))(schedule, **kwargs)
    w = on("jax", START)
    state = oracle.init(w)
    for g in GRADS:
        update, state = oracle.update(on("jax", g), state, w)
        w = w + update
    return w

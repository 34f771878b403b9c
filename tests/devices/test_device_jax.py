"""A step under `jax.jit` on a GPU equals numpy's. With no GPU, one rule runs on the CPU."""

import os

import numpy as np
import pytest
from device_runs import SAMPLE, drawn, ordinary

import optlab

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # torch needs the same card.
jax = pytest.importorskip("jax")


def trained(opt, step, array):
    """How far four steps move each parameter."""
    start = params = {name: array(x.numpy() / 8) for name, x in drawn(0).items()}
    state = opt.init(params)
    for t in range(4):
        params, state = step(params, {k: array(g.numpy()) for k, g in ordinary(t).items()}, state)
    return {name: params[name] - w for name, w in start.items()}


@pytest.mark.parametrize("rule", SAMPLE)
def test_under_jit(rule):
    if jax.default_backend() == "cpu" and rule != "noisy_sgd":
        pytest.skip("JAX sees no GPU.")
    opt = optlab.create(rule, fused=False, **({"d0": 0.01} if rule == "prodigy" else {"lr": 0.01}))
    with jax.default_matmul_precision("highest"):  # Its default on a GPU keeps only 10 bits.
        found = trained(opt, jax.jit(opt.step), jax.numpy.asarray)
    for name, x in trained(opt, opt.step, np.asarray).items():
        assert found[name].devices() == {jax.devices()[0]}
        # Under jit, 1 - β₂ᵗ is worked out in float32, where it has only four digits.
        np.testing.assert_allclose(found[name], x, rtol=0, atol=2e-4 * np.abs(x).max() + 1e-7)

"""A small table, batches of its rows, and OneFlow's recorded cases."""

import json
import pathlib

import numpy as np
import pytest
from helpers import BACKENDS, on

from optlab import sparse
from optlab.sparse import Rows

RECORDING = json.loads((pathlib.Path(__file__).parent / "data/update_operators.json").read_text())
CASES = pytest.mark.parametrize(
    "case",
    RECORDING["cases"],
    ids=[f"{c['optimizer']}{i}" for i, c in enumerate(RECORDING["cases"])],
)
ON_EACH = pytest.mark.parametrize("backend", BACKENDS)
TABLE = np.random.default_rng(0).normal(size=(9, 3))


def recorded_optimizer(case):
    given = dict(case["kwargs"])
    scale, given["lr"] = given.pop("scale"), given.pop("learning_rate")
    if "epsilon" in given:
        given["eps"] = given.pop("epsilon")
    if "beta1" in given:
        given["betas"] = given.pop("beta1"), given.pop("beta2")
    return sparse.create(case["optimizer"], like="oneflow", **given), scale


def batch(step, backend="numpy"):
    """Eight ids, with repeats, that never include the last two rows."""
    rng = np.random.default_rng(step)
    ids, values = rng.integers(7, size=(4, 2)), rng.normal(size=(4, 2, 3))
    return Rows(BACKENDS[backend](ids), BACKENDS[backend](values))


def train(opt, backend="numpy", steps=range(4), start=None, **options):
    w, state = start or (on(backend, TABLE), opt.init(on(backend, TABLE)))
    for step in steps:
        w, state = opt.step(w, batch(step, backend), state, **options)
    return w, state

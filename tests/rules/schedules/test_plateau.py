"""The schedule that watches a metric."""

import jax
import numpy as np
import pytest
import torch
from helpers import assert_close
from inputs.schedules import METRICS, close, rates
from schedule_cases import SCHEDULES

import optlab
from optlab.schedules import create


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize(("patience", "cooldown"), [(0, 0), (2, 0), (1, 3)])
def test_plateau_matches_torch(mode, patience, cooldown):
    settings = {
        "mode": mode,
        "patience": patience,
        "cooldown": cooldown,
        "factor": 0.7,
        "threshold": 0.05,
    }
    metrics = np.exp(np.random.default_rng(0).normal(0, 0.1, 80).cumsum())
    metrics[5] = np.nan
    sgd = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    oracle = torch.optim.lr_scheduler.ReduceLROnPlateau(sgd, min_lr=0.01, eps=0, **settings)
    for metric, lr in zip(
        metrics, rates(create("plateau", 1.0, minimum=0.01, **settings), metrics), strict=True
    ):
        oracle.step(metric)
        assert_close(lr, sgd.param_groups[0]["lr"])
    assert lr < 0.1


@pytest.mark.parametrize("metric", [2.0, -2.0])
def test_plateau_cuts_on_a_flat_metric_of_either_sign(metric):
    plateau = create("plateau", 1.0, factor=0.5, patience=1)
    for schedule in (plateau, create("warmup", plateau, steps=0)):
        assert list(rates(schedule, [metric] * 5)) == [1, 1, 0.5, 0.5, 0.25]


@pytest.mark.parametrize("name", [name for name in SCHEDULES if "plateau" in name])
def test_plateaus_observe_under_jit(name):
    opt = optlab.create("sgd", lr=SCHEDULES[name])

    def observe(state, metric):
        state = opt.observe(state, metric)
        return state, opt.hyperparameters(state)["lr"]

    seen = jax.lax.scan(observe, opt.init(jax.numpy.zeros(1)), METRICS)[1]
    close(seen, list(rates(SCHEDULES[name], METRICS)))
    assert seen[-1] < 0.1

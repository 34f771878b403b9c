"""A schedule's values over steps, or over a list of metrics."""

import itertools

import numpy as np

import optlab

METRICS = np.exp(np.random.default_rng(0).normal(0, 0.1, 60).cumsum())


def values(schedule, steps=30):
    return np.array([schedule(step) for step in range(steps)])


def close(actual, expected, tolerance=1e-12, note=""):
    np.testing.assert_allclose(actual, expected, tolerance, tolerance, False, str(note))


def grid(**lists):
    return [dict(zip(lists, each, strict=True)) for each in itertools.product(*lists.values())]


def rates(schedule, metrics):
    opt = optlab.create("sgd", lr=schedule)
    state = opt.init(np.zeros(1))
    for metric in metrics:
        state = opt.observe(state, metric)
        yield opt.hyperparameters(state)["lr"]

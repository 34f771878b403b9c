"""A small model, and a learner for each of its halves."""

from helpers import random_tree

import optlab
from optlab import CompositeLearner

SGD = optlab.create("sgd", lr=0.5)


def model(seed=0):
    return {
        "encoder": random_tree(seed, {"weight": (3, 4), "bias": (4,), "mean": (2,)}),
        "decoder": random_tree(seed + 100, {"head": (2, 3), "scalar": ()}),
    }


def halves(encoder=SGD, decoder=SGD, **keywords):
    rules = [("encoder/.*", "encoder"), (".*", "decoder")]
    return CompositeLearner({"encoder": encoder, "decoder": decoder}, rules, **keywords)


def run(learner, params, steps, state=None, specs=None):
    state = state or learner.init(params, specs)
    for t in steps:
        params, state = learner.step(params, model(t + 1), state)
    return params, state


def update(learner, grads=None, state_updates=None, state=None):
    return learner.update(model(), grads or model(), state or learner.init(model()), state_updates)


def axlearn_adafactor(**keywords):
    settings = {"learning_rate": 0.25, "b1": None, "b2": 0.75, "clipping_threshold": None}
    return optlab.create(
        "adafactor", like="axlearn", multiply_by_parameter_scale=False, **settings | keywords
    )

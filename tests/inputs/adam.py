"""Gradients and settings for Adam's relatives."""

import numpy as np
from helpers import random_tree
from libraries import replay

import optlab

SHAPES = {"matrix": (3, 2), "scalar": ()}
# Rare large gradients make v fall as well as rise, and a few entries are exactly zero.
RUN = {
    "params": random_tree(0, SHAPES),
    "grads": [
        {k: g * (abs(g) > 0.3) * (0.2 if i % 4 else 3) for k, g in random_tree(i, SHAPES).items()}
        for i in range(1, 13)
    ],
}
OURS = {"lr": 0.03, "beta1": 0.7, "beta2": 0.8, "eps": 0.01}
TORCH = {"lr": 0.03, "betas": (0.7, 0.8), "eps": 0.01}
OPTAX = {"learning_rate": 0.03, "b1": 0.7, "b2": 0.8, "eps": 0.01}


def path(name, run=RUN, **arguments):
    return list(replay(optlab.create(name, **arguments), run))


def steps(name, gradients, **arguments):
    """The steps that one number takes."""
    run = {"params": {"w": 0.0}, "grads": [{"w": g} for g in gradients]}
    return -np.diff([0.0] + [params["w"] for params in path(name, run, **arguments)])

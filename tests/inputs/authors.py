"""The loss and the rates on which rules are compared with their authors' code."""

import json
import math
import pathlib

from helpers import on

from optlab import ops

RECORDING = json.loads((pathlib.Path(__file__).parents[1] / "rules/data/authors.json").read_text())
START, FALLING = RECORDING["start"], RECORDING["factors"]
STEPS = len(FALLING)
CONSTANT = [1] * STEPS


def objective(params, t):
    """A loss that changes with the step, as a batch's does. Its Hessian is diagonal."""
    a, b = 1 + math.sin(2 * t) / 2, math.cos(t) / 10
    loss = 1 + sum(ops.sum(a * w**4 / 8 + w**2 / 20 + b * w) for w in params.values())
    return loss, {name: a * w**3 / 2 + w / 10 + b for name, w in params.items()}


def drive(optimizer, params, *factors):
    """Step a torch optimizer, with a list of factors for each group's rate."""
    rates = [group["lr"] for group in optimizer.param_groups]
    for t in range(STEPS):
        for group, rate, own in zip(optimizer.param_groups, rates, factors, strict=True):
            group["lr"] = rate * own[t]
        for name, g in objective(params, t)[1].items():
            params[name].grad = g
        optimizer.step()
    return on("numpy", params)

"""The first compiled step and sweep of a new process, with the kernels' cache empty and full."""

import os
import statistics
import tempfile
from unittest import mock

from measure import Result, Timing, row
from rows_lab import in_new_process

STEP = """
import numpy as np
import optlab

opt, w = optlab.create("adamw", fused=True), np.ones(75_000, "float32")

def work():
    return opt.step(w, w, opt.init(w))[0][0]
"""
TORCH_STEP = """
import torch
import optlab.torch

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(282, 256), torch.nn.Linear(256, 10))
model(torch.ones(282)).sum().backward()
optimizer = optlab.torch.create(model, "adamw", fused=True)

def work():
    optimizer.step()
    return model[0].weight[0, 0].item()
"""
SWEEP = """
import numpy as np
import optlab

def work():
    axes = {"lr": np.geomspace(1e-4, 1, 64), "beta1": np.linspace(0, 0.99, 64)}
    return optlab.sweep("adam", "rosenbrock", 2000, progress=False, **axes).final_loss[0, 0]
"""


def cold_and_cached(source):
    """The seconds of the first `work()` in two processes that share a new cache."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, OPTLAB_CACHE=folder):
        (cold, result), (cached, again) = (in_new_process(source, 1)[:, 0] for _ in range(2))
    assert result == again
    return cold, cached


@row
def start():
    for work, source in {
        "AdamW's first compiled step in torch": TORCH_STEP,
        "AdamW's first compiled step in numpy": STEP,
        "The first `sweep` of 64 × 64 settings": SWEEP,
    }.items():
        rounds = [cold_and_cached(source) for _ in range(3)]
        cold, cached = (statistics.median(times) for times in zip(*rounds, strict=True))
        yield Result(
            f"{work}, in a second process",
            Timing(cached, cached),
            "the first process, which compiles",
            Timing(cold, cold),
            statistics.median(b / a for a, b in rounds),
            at_most=0.25,
            is_detail=source is not TORCH_STEP,
        )

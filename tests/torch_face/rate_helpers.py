"""Optimizers whose weights show the rate that they took, and schedulers to drive them."""

import numpy as np
import torch
from face_inputs import parameter
from torch.optim import lr_scheduler as torchs

import optlab
from optlab.torch import create

WARMUP = optlab.schedules.create("warmup", 1.0, steps=4)
SHAPE = np.array([0, 0.25, 0.5, 0.75, 1, 1, 1, 1])
SCALES = [0.01, 0.1, 1]


def layered(**options):
    groups = [{"params": [parameter([0.0])], "lr_scale": scale} for scale in SCALES]
    return create(groups, "sgd", **{"lr": 1.0} | options)


def single(**options):
    return create([parameter([0.0])], "sgd", **{"lr": 1.0} | options)


def stock():
    return torch.optim.SGD([parameter([0.0])], lr=1.0)


def taken(optimizer, steps, scheduler=None):
    """The rate of each step, in a row for each group."""
    params, rates = [group["params"][0] for group in optimizer.param_groups], []
    for _ in range(steps):
        for p in params:
            p.data.zero_()
            p.grad = torch.ones_like(p)
        optimizer.step()
        rates.append([-p.item() for p in params])
        if isinstance(scheduler, torchs.ReduceLROnPlateau):
            scheduler.step(1.0)
        elif scheduler:
            scheduler.step()
    return np.array(rates).T


class LikeTimms:
    """A scheduler that is not torch's, and multiplies `lr_scale` in itself."""

    def __init__(self, optimizer):
        self.groups, self.count = optimizer.param_groups, -1
        self.bases = [group.setdefault("initial_lr", group["lr"]) for group in self.groups]
        self.step()

    def step(self):
        self.count += 1
        for group, base in zip(self.groups, self.bases, strict=True):
            rate = base / (2 + self.count)
            group["lr"] = rate * group["lr_scale"] if "lr_scale" in group else rate


class ByHand:
    def __init__(self, optimizer):
        self.groups, self.count = optimizer.param_groups, -1
        for group in self.groups:
            group["initial_lr"] = group["lr"]
        self.step()

    def step(self):
        self.count += 1
        for group in self.groups:
            group["lr"] = group["initial_lr"] / (2 + self.count)


def after_the_rate_is_made_the_base(optimizer):
    for group in optimizer.param_groups:
        group["initial_lr"] = group["lr"]
    return torchs.LambdaLR(optimizer, lambda t: 0.5**t)


TORCHS = {
    "lambda": lambda o: torchs.LambdaLR(o, lambda t: t / 8),
    "linear": lambda o: torchs.LinearLR(o, 0.25, total_iters=6),
    "constant": lambda o: torchs.ConstantLR(o, 0.5, total_iters=4),
    "cosine": lambda o: torchs.CosineAnnealingLR(o, 5, eta_min=0.1),
    "restarts": lambda o: torchs.CosineAnnealingWarmRestarts(o, 3),
    "one cycle": lambda o: torchs.OneCycleLR(o, 2.0, total_steps=10, cycle_momentum=False),
    "cyclic": lambda o: torchs.CyclicLR(o, 0.1, 2.0, 3, cycle_momentum=False),
    "sequential": lambda o: torchs.SequentialLR(
        o, [torchs.LinearLR(o, 0.25, total_iters=4), torchs.ExponentialLR(o, 0.5)], [4]
    ),
    "chained": lambda o: torchs.ChainedScheduler([torchs.LinearLR(o), torchs.StepLR(o, 2)]),
    "plateau": lambda o: torchs.ReduceLROnPlateau(o, factor=0.5, patience=1),
    "swa": lambda o: torch.optim.swa_utils.SWALR(o, 0.1, anneal_epochs=4),
}
OTHERS = {
    "none": lambda o: None,
    "timm's": LikeTimms,
    "by hand": ByHand,
    "rebased": after_the_rate_is_made_the_base,
}

"""The runs in the two .pt files here, which optlab 0.1.0 (b3c37e9) saved after three steps."""

import torch
from torch.optim import lr_scheduler

import optlab
import optlab.torch

WARMUP = optlab.schedules.create("warmup", 0.1, steps=5)
SCALED = [("0.*", {"lr_scale": 0.25})]


def rebased(optimizer):
    for group in optimizer.param_groups:
        group["initial_lr"] = group["lr"]
    return lr_scheduler.LambdaLR(optimizer, lambda t: 0.5**t)


def by_hand(optimizer):
    optimizer.param_groups[0]["lr"] = 0.03


RUNS = {
    "schedule": ("adamw", {"lr": WARMUP, "beta1": [0.5, 0.6, 0.7, 0.8, 0.9]}, None),
    "scaled schedule": ("sgd", {"lr": WARMUP, "groups": SCALED}, None),
    "ended schedule": ("sgd", {"lr": WARMUP}, by_hand),
    "scheduler": ("adam", {"groups": SCALED}, lambda o: lr_scheduler.LinearLR(o, total_iters=5)),
    "rebased": ("sgd", {"lr": 0.1, "groups": SCALED}, rebased),
    "timm's plateau": ("lamb", {"like": "timm", "groups": SCALED}, optlab.torch.PlateauLRScheduler),
    "average": ("schedule_free_adamw", {"lr": 0.1}, None),
    "accumulating": ("adam", {"accumulate": 2, "ema_decay": 0.5}, None),
    "another rule": (
        "sgd",
        {"like": "optax", "learning_rate": 0.1, "groups": [("1.*", {"momentum": 0.9})]},
        None,
    ),
    "no_decay, which spared nothing": ("adamw", {"weight_decay": 0.5}, None),
    "a key that was ignored": ("muon", {}, lambda o: o.param_groups[0].update(use_muon=False)),
}


def start(name):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 1)).double()
    rule, options, drive = RUNS[name]
    if name == "no_decay, which spared nothing":
        options = options | {"groups": optlab.groups.no_decay(model)}
    optimizer = optlab.torch.create(model, rule, **options)
    return model, optimizer, drive and drive(optimizer)


def train(model, optimizer, scheduler, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.eye(2).double()).square().sum().backward()
        optimizer.step()
        if isinstance(scheduler, lr_scheduler.LRScheduler):
            scheduler.step()

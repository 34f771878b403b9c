"""AdamW on a small MLP, where a step's time is all Python, beside torch's default."""

import torch
from measure import clock, compare, detail, row
from peers import MLP, parameters

import optlab.torch

PEER = "torch AdamW, default"
LASTED = 1200
"""A step by which ours has changed to its compiled loops."""
HORIZON = 100_000
"""The schedules' length. The rate is a new one at every step that is timed."""


def scheduled(optimizer):
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, HORIZON)

    def step():
        optimizer.step()
        scheduler.step()

    return step


def early_and_late(work, ours, theirs):
    peers = {PEER: theirs}
    early = compare(f"{work}, first 100 steps", ours, peers, at_most=1.0, rounds=99, warm_up=0)
    yield early
    pause = max(clock(ours) for _ in range(LASTED - 100))
    for _ in range(LASTED - 100):
        theirs()
    note = f"The longest step before these took {pause:.3f} s."
    late = compare(
        f"{work}, after {LASTED:,} steps", ours, peers, at_most=0.5, rounds=501, note=note
    )
    late.ours.first = late.theirs.first = None
    yield late


@row
def small():
    ours, theirs = optlab.torch.create(parameters(MLP), "adamw"), torch.optim.AdamW(parameters(MLP))
    yield from early_and_late("AdamW, an MLP of 75,000", ours.step, theirs.step)


@row
def small_scheduler():
    ours, theirs = optlab.torch.create(parameters(MLP), "adamw"), torch.optim.AdamW(parameters(MLP))
    work = "The MLP under torch's scheduler"
    results = early_and_late(work, scheduled(ours), scheduled(theirs))
    yield detail(next(results))
    yield from results


@row
def small_schedule():
    """Ours takes a schedule as its rate, and torch's needs a scheduler."""
    rate = optlab.schedules.create("cosine", 1e-3, steps=HORIZON)
    ours = optlab.torch.create(parameters(MLP), "adamw", lr=rate)
    theirs = scheduled(torch.optim.AdamW(parameters(MLP)))
    yield from map(detail, early_and_late("The MLP with a schedule as `lr`", ours.step, theirs))

"""Muon on the matrices of a small transformer, beside torch's and timm's."""

import sys

import torch
from measure import detail, row
from peers import DEVICE, GPT2, SHAPES, parameters, timm_optim
from trials import Trial, against, our_trial

MATRICES = [shape for shape in (SHAPES if DEVICE == "cpu" else GPT2) if len(shape) == 2]


def race(work, library, make, keywords, **options):
    ours = our_trial("muon", parameters(MATRICES), **keywords)
    theirs = {f"{library} Muon": Trial(make, parameters(MATRICES))}
    return against(work, ours, theirs, rounds=15, warm_up=0, **options)


@row(on="any")
def muon():
    work = f'Muon, `like="torch"`, {len(MATRICES)} matrices'
    yield race(work, "torch", torch.optim.Muon, {"like": "torch"}, at_most=1.0)
    work = 'Muon, `like="timm"`'
    yield detail(race(work, "timm", timm_optim().Muon, {"like": "timm"}, at_most=1.0))
    note = 'The peer iterates in bfloat16, as ours does with `ns_dtype="bfloat16"`.'
    yield detail(race("Our own Muon, in float32", "torch", torch.optim.Muon, {}, note=note))


@row
def muon_without_numba():
    sys.modules["numba"] = None
    work = 'Muon, `like="torch"`, without numba'
    yield detail(race(work, "torch", torch.optim.Muon, {"like": "torch"}, at_most=1.0))

"""Data-parallel training with the torch face. With a world of 1 it is the single-process run."""

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

import optlab
import optlab.torch

# Kron draws random numbers in its step, so its ranks would part if they drew different ones.
NAMES = ("adamw", "lamb", "adafactor", "kron")
SETTINGS = {"lr": 0.05, "clip_norm": 0.5}
ROWS = 8
SHAPES = {"0.weight": (4, 3), "0.bias": (4,), "2.weight": (2, 4), "2.bias": (2,)}


def build(name):
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 2))
    model.double().load_state_dict(optlab.random.initial_values(0, SHAPES, backend="torch"))
    return model, optlab.torch.create(model, name, **SETTINGS)


def batch(t, rank, world):
    """This rank's rows of a shuffled batch, with some inputs dropped by coin flips."""
    mine = slice(rank * ROWS // world, (rank + 1) * ROWS // world)
    data = optlab.random.normal(1, (4 * ROWS, 3), backend="torch")
    rows = optlab.random.permutation(2, len(data), step=t, backend="torch")[:ROWS][mine]
    keep = optlab.random.coin_flip(3, (ROWS, 3), 0.8, step=t, region=mine, backend="torch")
    return data[rows] * keep, data[rows, :2].sin()


def descend(forward, optimizer, steps, rank, world):
    for t in steps:
        x, y = batch(t, rank, world)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(forward(x), y).backward()
        optimizer.step()


def train(model, optimizer, steps, rank=0, world=1):
    descend(DistributedDataParallel(model) if world > 1 else model, optimizer, steps, rank, world)
    return {name: w.detach().numpy().copy() for name, w in model.named_parameters()}


def save(path, model, optimizer):
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, path)


def load(path, name):
    (model, optimizer), saved = build(name), torch.load(path, weights_only=True)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    return model, optimizer


def train_in_pieces(name, rank, world):
    """With each parameter, and so its state, split among the ranks."""
    model = fully_shard(build(name)[0], mesh=init_device_mesh("cpu", (world,)))
    optimizer = optlab.torch.create(model, name, **SETTINGS)
    descend(model, optimizer, range(6), rank, world)
    return {name: w.detach().full_tensor().numpy() for name, w in model.named_parameters()}


def refusal_of_a_learner(rank, world):
    parallel, learner = DistributedDataParallel(build("sgd")[0]), optlab.Learner("sgd")
    params, x = parallel.state_dict(), batch(0, rank, world)[0]

    def fn(params, x):
        return torch.func.functional_call(parallel, params, x).sum()

    try:
        learner.forward_and_backward(fn, x, params, learner.init(params))
    except TypeError as error:
        return str(error)


def work(rank, world, folder):
    seen = {
        "inputs": batch(0, rank, world)[0].numpy(),
        "learner": refusal_of_a_learner(rank, world),
    }
    for name in NAMES:
        model, optimizer = build(name)
        train(model, optimizer, range(3), rank, world)
        if rank == 0:
            save(folder / f"{name}-two.pt", model, optimizer)
        seen[name] = train(model, optimizer, range(3, 6), rank, world)
        resumed = load(folder / f"{name}-one.pt", name)
        seen[f"{name} resumed"] = train(*resumed, range(3, 6), rank, world)
    return seen | {"pieces": {name: train_in_pieces(name, rank, world) for name in NAMES[:3]}}

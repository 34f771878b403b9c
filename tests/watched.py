"""Small real networks, and a plain training loop, for the tests of `optlab.watch`."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn

import optlab


class Task(NamedTuple):
    module: nn.Module
    x: torch.Tensor
    y: torch.Tensor
    loss: Callable


@functools.cache
def _digits():
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    return torch.tensor(x / 16, dtype=torch.float32), torch.tensor(y)


def _cross_entropy(module, x, y):
    return nn.functional.cross_entropy(module(x.to(next(module.parameters()).dtype)).float(), y)


def mlp(seed=0, examples=1797):
    torch.manual_seed(seed)
    module = nn.Sequential(
        nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 10)
    )
    return Task(module, *(x[:examples] for x in _digits()), _cross_entropy)


def convnet(seed=0, examples=1797):
    """The biases of its convolutions have a true gradient of zero."""
    torch.manual_seed(seed)
    module = nn.Sequential(
        nn.Unflatten(1, (1, 8, 8)),
        *(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU()),
        *(nn.Conv2d(4, 8, 3), nn.BatchNorm2d(8), nn.ReLU()),
        *(nn.Flatten(), nn.Dropout(0.1), nn.Linear(128, 10)),
    )
    return Task(module, *(x[:examples] for x in _digits()), _cross_entropy)


def regression(seed=0, examples=64):
    """Its loss can reach zero."""
    torch.manual_seed(seed)
    module = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1))
    x = torch.randn(examples, 4)
    return Task(module, x, x[:, :1].sin() + x[:, 1:2], lambda m, x, y: (m(x) - y).square().mean())


def gpt2(seed=0, examples=512, layers=2):
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(seed)
    sizes = {"vocab_size": 16, "n_positions": 8, "n_embd": 16, "n_layer": layers, "n_head": 2}
    module = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    module.loss_type = "ForCausalLM"
    ids = (
        torch.randint(16, (examples, 1)) + torch.randint(1, 4, (examples, 1)) * torch.arange(8)
    ) % 16
    return Task(module, ids, ids, lambda m, x, y: m(input_ids=x, labels=y).loss)


def warm_cosine(optimizer, steps, warm_up):
    """From a rate of 0, and back to 0."""

    def factor(t):
        return min(
            t / warm_up,
            (1 + math.cos(math.pi * (t - warm_up) / (steps - warm_up))) / 2 if t > warm_up else 1,
        )

    return torch.optim.lr_scheduler.LambdaLR(optimizer, factor)


def train(task, optimizer, steps, watch=None, batch=32, scheduler=None, tamper=None):
    """The losses. `tamper(step, x)` may change the model or the rate, and may return another x."""
    losses = []
    for step in range(1, steps + 1):
        rows = torch.randint(len(task.x), (batch,)) if batch else slice(None)
        x = tamper(step, task.x[rows]) if tamper else None
        optimizer.zero_grad()
        loss = task.loss(task.module, task.x[rows] if x is None else x, task.y[rows])
        loss.backward()
        optimizer.step()
        if watch:
            watch.log(loss)
        if scheduler:
            scheduler.step()
        losses.append(loss.item())
    return losses


def watched(task, optimizer, steps, every=10, **options):
    with optlab.watch(optimizer, task.module, every) as watch:
        train(task, optimizer, steps, watch, **options)
    return watch


def found(watch):
    return [(finding.kind, finding.step, finding.layers) for finding in watch.findings]

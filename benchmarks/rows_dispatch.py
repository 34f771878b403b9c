"""What AdamW's step asks of torch: its operations, and its graphs under `torch.compile`."""

import torch
from measure import counted, detail, row
from peers import FEW, MLP, SHAPES, parameters
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from trials import Trial, against, our_trial

import optlab.torch

FOREACH = "torch AdamW, foreach"


class Tally(TorchDispatchMode):
    """Counts all operations, and those that touch the `meta` device."""

    all = on_device = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        leaves = tree_leaves((args, kwargs, result))
        self.all += 1
        self.on_device += any(getattr(leaf, "is_meta", False) for leaf in leaves)
        return result


def tally(make, shapes):
    """The operations of a warm step."""
    params = [torch.nn.Parameter(torch.empty(shape, device="meta")) for shape in shapes]
    for p in params:
        p.grad = torch.empty_like(p)
    optimizer = make(params)
    for _ in range(3):
        optimizer.step()
    with Tally() as counts:
        optimizer.step()
    return counts


def our_adamw(params):
    return optlab.torch.create(params, "adamw")


@row
def operations():
    shapes = SHAPES[:29]
    ours = tally(our_adamw, shapes)
    theirs = tally(lambda params: torch.optim.AdamW(params, foreach=True), shapes)
    work = "Operations in AdamW's step, 29 tensors on a device"
    yield counted(work, ours.all, FOREACH, theirs.all, at_most=1.5)
    # Most of torch's operations read its step counts, which are tensors on the host.
    yield counted("Those that reach the device", ours.on_device, FOREACH, theirs.on_device)
    many = tally(our_adamw, [(first // 10, *rest) for first, *rest in shapes] * 10)
    work = "Operations with the parameters cut into 290 tensors"
    yield detail(counted(work, many.all, "ours with 29", ours.all, at_most=1.0))


def graph_counts(make):
    """The graphs of the first steps, and how many there are once a scheduler has set new rates."""
    torch.compiler.reset()
    optimizer, seen = make(parameters(MLP)), []

    def backend(graph, inputs):
        seen.append(graph)
        return graph.forward

    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    step = torch.compile(optimizer.step, backend=backend)
    for _ in range(4):
        step()
    first = len(seen)
    assert first, "torch.compile found nothing to compile in the step."
    for _ in range(4):
        scheduler.step()
        step()
    return first, len(seen)


@row(on="any")
def graphs():
    first, later = graph_counts(our_adamw)
    # torch compiles again for each new rate, unless the rate is a tensor.
    _, theirs = graph_counts(lambda params: torch.optim.AdamW(params, torch.tensor(1e-3)))
    work = "Graphs in `torch.compile(optimizer.step)` as the rate changes"
    yield counted(work, later, "torch AdamW, with a tensor as its rate", theirs, at_most=2)
    yield detail(counted("The same", later, "ours before the rate changed", first, at_most=1.0))


@row
def compiled():
    ours = our_trial("adamw", parameters(FEW), compiled=True)
    theirs = Trial(torch.optim.AdamW, parameters(FEW), compiled=True)
    peers = {"torch AdamW, `torch.compile`": theirs}
    yield against("AdamW under `torch.compile`", ours, peers, rounds=41)

"""One optimizer step on the parameters of a small transformer, beside torch.optim and timm."""

import dataclasses
import inspect
import statistics

import torch
from measure import Timing, compare, resident, row
from peers import SHAPES, parameters, timm_optim

import optlab.torch

# Our name, with its counterparts in torch.optim and in timm. All take their default arguments.
ELEMENTWISE = {
    "adabelief": (None, "AdaBelief"),
    "adadelta": ("Adadelta", None),
    "adagrad": ("Adagrad", None),
    "adam": ("Adam", None),
    "adamax": ("Adamax", None),
    "adan": (None, "Adan"),
    "adopt": (None, "Adopt"),
    "amsgrad": ("Adam", None),
    "asgd": ("ASGD", None),
    "laprop": (None, "LaProp"),
    "lion": (None, "Lion"),
    "madgrad": (None, "MADGRAD"),
    "momentum": ("SGD", "SGDW"),
    "nadam": ("NAdam", "NAdamLegacy"),
    "nadamw": (None, "NAdamW"),
    "nesterov": ("SGD", "SGDW"),
    "radam": ("RAdam", "RAdamLegacy"),
    "rmsprop": ("RMSprop", "RMSpropTF"),
    "rprop": ("Rprop", None),
    "sgd": ("SGD", "SGDW"),
}
WITH_NORMS = {
    "lamb": (None, "Lamb"),
    "lars": (None, "Lars"),
    "adafactor": ("Adafactor", "Adafactor"),
    "novograd": (None, "NvNovoGrad"),
}
# What the peers need to be the same algorithm. timm's LARS adapts only arrays that decay.
PEER_ARGUMENTS = {
    "amsgrad": {"amsgrad": True},
    "momentum": {"momentum": 0.9},
    "nesterov": {"momentum": 0.9, "nesterov": True},
    "lamb": {"max_grad_norm": None, "always_adapt": True},
    "lars": {"momentum": 0.9, "always_adapt": True},
}


def peers_of(name, classes):
    calls = {}
    for label, library, title in zip(
        ("torch", "timm"), (torch.optim, timm_optim()), classes, strict=True
    ):
        if title is None:
            continue
        cls, arguments = getattr(library, title), PEER_ARGUMENTS.get(name, {})
        forms = {"": {}}
        if "foreach" in inspect.signature(cls).parameters:
            forms = {"": {"foreach": False}, ", foreach": {"foreach": True}}
        for suffix, form in forms.items():
            calls[f"{label} {title}{suffix}"] = cls(parameters(), **arguments, **form).step
    return calls


def against_peers(name, classes, **target):
    ours = optlab.torch.create(parameters(), name)
    return compare(name, ours.step, peers_of(name, classes), **target)


@row
def adamw():
    # The first memory that a process gets can be much slower than the rest, so neither side has it.
    _first_memory = torch.ones(2**27)
    ours = optlab.torch.create(parameters(), "adamw").step
    fused = torch.optim.AdamW(parameters(), fused=True).step
    work = "AdamW, 13.8M parameters in 61 tensors"
    yield compare(work, ours, {"torch AdamW, fused": fused}, at_most=1.0, rounds=101)
    plain = optlab.torch.create(parameters(), "adamw", fused=False).step
    yield compare("The same", ours, {"our fused=False": plain}, rounds=7)


class OwnAdam(optlab.Rule):
    """As a reader would write it. Code that is not optlab's is recorded afresh on every step."""

    lr = 1e-3

    def init(self, w):
        return {"m": optlab.ops.zeros_like(w), "v": optlab.ops.zeros_like(w)}

    def update(self, w, g, t, m, v):
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        m_hat, v_hat = m / (1 - 0.9**t), v / (1 - 0.999**t)
        return self.lr * m_hat / (optlab.ops.sqrt(v_hat) + 1e-8), {"m": m, "v": v}


@row
def own():
    _first_memory = torch.ones(2**27)
    ours = optlab.torch.create(parameters(), OwnAdam).step
    fused = torch.optim.Adam(parameters(), fused=True).step
    yield compare("Adam as a reader's own rule", ours, {"torch Adam, fused": fused}, rounds=101)


@row
def elementwise():
    results = [
        # Plain SGD is a single pass for the peers too, so it takes many rounds to tell them apart.
        # RAdam's first five steps are cheaper than the rest.
        against_peers(
            name,
            classes,
            at_most=1.0,
            rounds=101 if name == "sgd" else 7,
            warm_up=4 if name == "radam" else 1,
        )
        for name, classes in ELEMENTWISE.items()
    ]
    yield from results
    middle = {
        side: Timing(statistics.median(getattr(r, side).seconds for r in results))
        for side in ("ours", "theirs")
    }
    yield dataclasses.replace(
        results[0],
        work=f"The median of these {len(results)}",
        peer="the fastest of each",
        ratio=statistics.median(r.ratio for r in results),
        at_most=None,
        faster=3,
        **middle,
    )


@row
def norms():
    for name, classes in WITH_NORMS.items():
        yield against_peers(name, classes, faster=1.5, rounds=11)
    ours = optlab.torch.create(parameters(), "lamb", clip_norm=1.0).step
    theirs = timm_optim().Lamb(parameters(), always_adapt=True).step
    yield compare("lamb, clip_norm=1", ours, {"timm Lamb": theirs}, faster=1.5, rounds=11)


@row
def tiny():
    ours = optlab.torch.create(parameters([(64,)] * 1000), "adamw").step
    theirs = torch.optim.AdamW(parameters([(64,)] * 1000)).step
    yield compare("AdamW, 1,000 tensors of 64", ours, {"torch AdamW": theirs}, at_most=1.5)


@row
def bandwidth():
    """AdamW reads four arrays and writes three. The copy reads and writes as many bytes in all."""
    params = parameters()
    moved = 7 * sum(p.nbytes for p in params)
    source, target = torch.randn(2, moved // 8)
    ours = optlab.torch.create(params, "adamw").step
    result = compare("AdamW's memory traffic", ours, {"copy_": lambda: target.copy_(source)})
    rates = [f"{moved / each.seconds / 1e9:.0f} GB/s" for each in (result.ours, result.theirs)]
    result.note = f"{moved / 1e6:.0f} MB a step, at {rates[0]}. The copy runs at {rates[1]}."
    yield result


@row
def scaling():
    optlab.torch.create(
        parameters(), "adamw"
    ).step()  # So that the compiler's memory is not counted.
    steps, held = [], []
    for times in (1, 10):
        params = parameters([(times * first, *rest) for first, *rest in SHAPES])
        before = resident()
        steps.append(optlab.torch.create(params, "adamw").step)
        steps[-1]()
        held.append(before and resident() - before)
    result = compare("AdamW, 138M parameters", steps[1], {"itself on 13.8M": steps[0]}, rounds=11)
    result.ours.first = result.theirs.first = None
    if held[0]:
        result.note = f"the optimizer holds {held[1] / 1e6:.0f} MB, against {held[0] / 1e6:.0f} MB."
    yield result

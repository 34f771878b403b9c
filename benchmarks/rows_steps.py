"""One step on the parameters of a small transformer, beside the fastest form of other libraries."""

import statistics
import sys

import torch
from counterparts import ELEMENTWISE, MORE_ELEMENTWISE, WITH_NORMS
from forms import against_fastest, peers_of
from measure import Result, Timing, compare, detail, resident, row
from peers import FEW, SHAPES, parameters, timm_optim
from trials import Trial, against, our_trial

import optlab.torch

DEFAULT = "torch AdamW, default"


def first_memory():
    """The first memory that a process gets can be much slower than the rest. Keep it from both."""
    return torch.ones(2**27)


@row
def adamw():
    _aside = first_memory()
    work = "AdamW, 13.8M parameters in 61 tensors"
    peers = peers_of("adamw", parameters, compiling=False)
    ours = our_trial("adamw", parameters())
    yield against(work, ours, peers, at_most=1.0, rounds=101)
    plain = {"our `fused=False`": our_trial("adamw", parameters(), fused=False)}
    yield detail(against("The same", ours, plain, rounds=7))


@row
def without_numba():
    sys.modules["numba"] = None
    _aside = first_memory()
    shapes = SHAPES[:41]
    ours = our_trial("adamw", parameters(shapes))
    theirs = Trial(torch.optim.AdamW, parameters(shapes))
    yield against("AdamW without numba, 10M parameters", ours, {DEFAULT: theirs}, at_most=1.0)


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
    _aside = first_memory()
    peers = peers_of("adam", parameters, compiling=False)
    yield against("Adam as your own rule", our_trial(OwnAdam, parameters()), peers, rounds=41)


def family(title, rules):
    """A detail for each rule. The short table gets their median, and the one that fares worst."""
    _aside, results = first_memory(), []
    for rule in rules:
        results.append(against_fastest(rule, at_most=1.0, rounds=11, warm_up=0))
        yield detail(results[-1])
    ours, theirs = (
        Timing(statistics.median(getattr(each, side).seconds for each in results))
        for side in ("ours", "theirs")
    )
    ratio = statistics.median(each.ratio for each in results)
    work = f"{len(rules)} {title}, the median"
    yield Result(work, ours, "the fastest form of each", theirs, ratio, at_most=1.0)
    worst = max(results, key=lambda each: each.ratio)
    work = f"The worst of them, `{worst.work}`"
    yield Result(work, worst.ours, worst.peer, worst.theirs, worst.ratio, at_most=1.0)


@row
def elementwise():
    yield from family("elementwise rules", ELEMENTWISE)


@row(on="request")
def more_elementwise():
    yield from family("more elementwise rules", MORE_ELEMENTWISE)


@row
def norms():
    yield from family("rules with norms", WITH_NORMS)
    ours = our_trial("lamb", parameters(FEW), clip_norm=1.0)

    def lamb(params):
        return timm_optim().Lamb(params, weight_decay=0.0, always_adapt=True)

    torch.compiler.reset()
    forms = {"default": False, "`torch.compile`": True}
    peers = {f"timm Lamb, {k}": Trial(lamb, parameters(FEW), v) for k, v in forms.items()}
    yield detail(against("lamb, `clip_norm=1`", ours, peers, at_most=1.0, rounds=11))


@row
def prodigy():
    _aside = first_memory()
    ours, theirs = our_trial("prodigy", parameters()), Trial(torch.optim.AdamW, parameters())
    yield compare("Prodigy", ours, {DEFAULT: theirs}, at_most=1.0)
    yield detail(against_fastest("prodigy", rounds=11))


@row
def tiny():
    shapes = [(64,)] * 1000
    peers = peers_of("adamw", lambda: parameters(shapes), compiling=False)
    ours = our_trial("adamw", parameters(shapes))
    yield detail(against("AdamW, 1,000 tensors of 64", ours, peers, at_most=1.5))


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
    yield detail(result)


@row
def scaling():
    # So that the compiler's memory is not counted.
    optlab.torch.create(parameters(), "adamw").step()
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
    yield detail(result)

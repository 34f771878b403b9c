"""SOAP, Shampoo and Kron beside other libraries' versions, over a whole period of refreshes.

Both axes of every matrix are preconditioned, in float32.
"""

import dataclasses
import itertools

import torch
from measure import attempt, compare, detail, row
from peers import DEVICE, library, parameters, timm_optim

import optlab.torch

# A transformer block's matrices. A CPU would take minutes over a wide model's.
WIDTH = 192 if DEVICE == "cpu" else 768
SHAPES = [*[(WIDTH, WIDTH)] * 4, (4 * WIDTH, WIDTH), (WIDTH, 4 * WIDTH)]
MAX_SIZE = 4 * WIDTH
PERIOD = 10


def period(create, steps):
    """A call that takes so many steps of the optimizer `create(params)`.

    The gradients change, or else the statistics would keep the rank of one of them.
    """
    params = parameters(SHAPES)
    optimizer = create(params)
    torch.manual_seed(1)
    draws = itertools.cycle([[0.01 * torch.randn_like(p) for p in params] for _ in range(PERIOD)])
    queue = []

    def prepare():  # Some peers overwrite their gradients.
        queue[:] = [[g.clone() for g in next(draws)] for _ in range(steps)]

    def call():
        if not queue:
            prepare()
        while queue:
            for p, g in zip(params, queue.pop(), strict=True):
                p.grad = g
            optimizer.step()

    call.prepare = prepare
    return call


def race(work, steps, ours, peers, **options):
    """The mean step of a period. `ours` and each of `peers` make an optimizer from parameters."""
    calls = {name: attempt(lambda f=f: period(f, steps)) for name, f in peers.items()}
    rounds = 5 if steps > 1 else 15
    result = compare(work, period(ours, steps), calls, rounds=rounds, warm_up=1, **options)
    mine, theirs = (
        dataclasses.replace(x, seconds=x.seconds / steps) for x in (result.ours, result.theirs)
    )
    slower = {name: seconds / steps for name, seconds in result.slower.items()}
    return dataclasses.replace(result, ours=mine, theirs=theirs, slower=slower)


def own(name, **settings):
    return lambda params: optlab.torch.create(params, name, **settings)


def peer(package, title, **settings):
    def create(params):
        if package == "timm.optim.kron":
            timm_optim()
        module = library(package)
        if package == "heavyball":
            # Its default mode tunes for minutes. On a CPU, compiling gained nothing.
            module.utils.compile_mode = None if DEVICE == "cpu" else "default"
        return getattr(module, title)(params, **settings)

    return create


def exact_and_power(title, steps, peers, note):
    """Our default, and then the form that approximates as the peers do."""
    same = {"precondition_frequency": steps, "max_size": MAX_SIZE}
    for suffix, form in [("", {}), (', `eigensolver="power"`', {"eigensolver": "power"})]:
        work, ours = f"{title}{suffix}, {refreshed(steps)}", own(title.lower(), **same, **form)
        yield race(work, steps, ours, peers, at_most=1.0, note="" if form else note)


def refreshed(steps):
    return "refreshed " + ("on every step" if steps == 1 else f"every {steps} steps")


@row(on="any")
def soap():
    same = {"precondition_frequency": PERIOD}
    peers = {
        "pytorch_optimizer SOAP": peer("pytorch_optimizer", "SOAP", **same),
        "HeavyBall SOAP": peer(
            "heavyball", "SOAP", merge_dims=False, max_precond_dim=MAX_SIZE, **same
        ),
    }
    note = "The peers refresh by one power iteration, where ours finds the exact eigenvectors."
    yield from exact_and_power("SOAP", PERIOD, peers, note)


def shampoo_every(steps):
    same = {"preconditioning_compute_steps": steps}
    # No blocks, merged axes, grafting or warm-up.
    scalable = same | {"block_size": MAX_SIZE, "shape_interpretation": False, "graft_type": 0}
    scalable |= {"betas": (0.0, 0.999), "nesterov": False, "start_preconditioning_step": 1}
    peers = {
        f"pytorch_optimizer {title}": peer("pytorch_optimizer", title, **settings)
        for title, settings in [("Shampoo", same), ("ScalableShampoo", scalable)]
    }
    ours = own("shampoo", precondition_frequency=steps, max_size=MAX_SIZE)
    note = "The peers take roots by an SVD or by Newton's iteration, and do not guard kept ones."
    return race(f"Shampoo, {refreshed(steps)}", steps, ours, peers, at_most=1.0, note=note)


@row(on="any")
def shampoo():
    yield shampoo_every(PERIOD)
    yield detail(shampoo_every(1))


def kron_every(steps):
    same = {"preconditioner_update_probability": 1 / steps, "max_size_triangular": MAX_SIZE}
    peers = {
        "timm Kron": peer("timm.optim.kron", "Kron", **same),
        "HeavyBall PSGDKron": peer(
            "heavyball", "PSGDKron", cached=steps > 1, store_triu_as_line=False, **same
        ),
    }
    note = "The peers estimate a spectral norm that is exact in ours."
    return exact_and_power("Kron", steps, peers, note)


@row(on="any")
def kron():
    yield from kron_every(1)
    yield from map(detail, kron_every(PERIOD))

"""The memory of `optlab.measure`, as a multiple of the parameters' own."""

import torch
from measure import Result, Timing, clock, peak_memory, row

import optlab

MOST, MOST_WITH_TRAINING = 16, 30
"""The bounds that the manual states."""


def instruments(size):
    """A float32 MLP in torch, with few examples, so that its activations hardly count."""
    torch.manual_seed(0)
    width = round((size / 4) ** 0.5)
    layers = [x for _ in range(4) for x in (torch.nn.Linear(width, width), torch.nn.Tanh())]
    module, data = torch.nn.Sequential(*layers), (torch.randn(16, width), torch.ones(16, width) / 2)
    model = optlab.problem(module, data=data, loss=torch.nn.functional.mse_loss, batch_size=8)
    weights = sum(p.nbytes for p in module.parameters())
    options = {"fused": False, "progress": False}
    runs = [optlab.run("adamw", model, 20, lr=lr, **options) for lr in (1e-4, 3e-4)]
    run, measure, quiet = runs[0], optlab.measure, {"progress": False}
    calls = {
        "sharpness": lambda: measure.sharpness(run, **quiet),
        "sharpness, preconditioned": lambda: measure.sharpness(
            run, optimizer=run.optimizer, **quiet
        ),
        "spectrum": lambda: measure.spectrum(run, probes=1, **quiet),
        "noise_scale": lambda: measure.noise_scale(run, **quiet),
        "range_test": lambda: measure.range_test("adamw", model, high=1, steps=40, **options),
        "surface": lambda: measure.surface(runs, size=5, **quiet),
    }
    peer = timing(lambda: optlab.run("adamw", model, 20, **options))
    for name, call in calls.items():
        ours = timing(call)
        multiple = ours.peak and ours.peak / weights
        most = MOST_WITH_TRAINING if name in ("range_test", "surface") else MOST
        assert not multiple or multiple <= most, f"{name} held {multiple:.1f} times the parameters."
        note = f"{multiple:.1f} times the parameters, of at most {most}." if multiple else ""
        work = f"measure.{name}, {size / 1e6:.0f}M parameters"
        yield Result(work, ours, "20 steps of AdamW", peer, ours.seconds / peer.seconds, note=note)


def timing(call):
    """The second call, since the first also loads code."""
    first, seconds = clock(call), []
    peak = peak_memory(lambda: seconds.append(clock(call)))
    return Timing(seconds[0] if seconds else clock(call), first, peak)


@row
def measure_1m():
    yield from instruments(1e6)


@row
def measure_10m():
    yield from instruments(1e7)

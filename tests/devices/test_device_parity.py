"""A step on a GPU equals the plain path's on the CPU.

With no GPU, the CPU's default path stands in for it, and most tests take only a sample of rules.
"""

import functools
import io
import math

import numpy as np
import pytest
import torch
from device_runs import DEVICE, MODIFIERS, RULES, SAMPLE, STEPS, Run, assert_agree, label, ordinary

import optlab
from optlab.arrays.backend import on_device
from optlab.arrays.random import draw


def cases(rules=RULES, plain=SAMPLE):
    """The default path of these rules, and the plain path of some."""
    if DEVICE == "cpu":
        rules, plain = (rules if plain is RULES else [x for x in SAMPLE if x in rules]), []
    found = [pytest.param(rule, None, id=rule) for rule in rules]
    found += [pytest.param(rule, False, id=f"{rule}-plain") for rule in plain]
    return pytest.mark.parametrize(("rule", "fused"), found)


@functools.cache
def reference(rule, dtype=torch.float32, steps=STEPS):
    return Run(rule, dtype=dtype, fused=False).train(range(steps))


@cases(plain=RULES)
def test_every_rule(rule, fused):
    assert_agree(Run(rule, DEVICE, fused=fused).train(), reference(rule))


@cases(["adamw", "lamb", "prodigy"] if DEVICE != "cpu" else ["lamb"], plain=["lamb"])
@pytest.mark.parametrize("modifiers", MODIFIERS, ids=label)
def test_modifiers(rule, fused, modifiers):
    run = Run(rule, DEVICE, fused=fused, **modifiers).train(range(6))
    assert_agree(run, Run(rule, fused=False, **modifiers).train(range(6)))


@pytest.mark.skipif(DEVICE == "mps", reason="Apple's GPUs have no float64.")
@cases()
def test_float64(rule, fused):
    run = Run(rule, DEVICE, torch.float64, fused=fused).train(range(4))
    assert_agree(run, reference(rule, torch.float64, 4))


# The others evaluate the loss at rounded weights, where the last bit decides a coarse rounding.
@cases([rule for rule in RULES if not optlab.create(rule).needs_objective])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision(rule, fused, dtype):
    run = Run(rule, DEVICE, dtype, fused=fused).train(range(4))
    assert {p.dtype for p in run.params.values()} == {dtype}
    assert_agree(run, reference(rule, dtype, 4))


@cases()
def test_channels_last(rule, fused):
    run = Run(rule, DEVICE, channels_last=True, fused=fused).train(range(4))
    assert run.params["kernel"].is_contiguous(memory_format=torch.channels_last)
    assert_agree(run, reference(rule, steps=4))


@cases()
@pytest.mark.parametrize("scale", [1e19, 1e-21, 0.0], ids=["huge", "tiny", "zero"])
def test_gradients_whose_squares_are_out_of_range(rule, fused, scale):
    run, plain = Run(rule, DEVICE, fused=fused), Run(rule, fused=False)
    for each in run, plain:
        each.train(range(3), scale=scale)
    # Beside these gradients Shampoo's ε is nothing, so it takes the root of a singular matrix.
    assert_agree(run, plain, 2**16 if (rule, scale) == ("shampoo", 1e19) else None)


def spoiled(step):
    grads = ordinary(step)
    if step == 1:
        grads["first"][0, 0], grads["bias"][1], grads["bias"][2] = math.nan, math.inf, -math.inf
    return grads


@cases([rule for rule in RULES if rule != "newton"])  # It would try 100 products for each step.
def test_gradients_that_are_not_finite_spoil_the_same_entries(rule, fused):
    run = Run(rule, DEVICE, fused=fused).train(range(3), spoiled)
    assert_agree(run, Run(rule, fused=False).train(range(3), spoiled))


@cases(SAMPLE)
def test_a_step_that_is_not_finite_is_skipped(rule, fused):
    run = Run(rule, DEVICE, fused=fused, skip_nonfinite=True).train(range(3), spoiled)
    assert_agree(run, Run(rule, fused=False).train([0, 2]))


@pytest.mark.parametrize("size", [3, 1_000_000])
def test_random_numbers_are_the_same_to_the_last_bit(size):
    found = draw(2**31 - 1, 7, 2, torch.zeros(size, device=DEVICE))
    assert found.device.type == DEVICE
    assert torch.equal(found.cpu(), torch.from_numpy(draw(2**31 - 1, 7, 2, np.zeros(size, "f"))))


@pytest.mark.parametrize("x", [0.1, np.float64(0.1), 3, True, -1e300, 1e-300, math.nan])
def test_a_number_is_filled_in_as_it_would_be_copied(x):
    found, expected = on_device(x, torch.float32, DEVICE), torch.tensor(x, dtype=torch.float32)
    torch.testing.assert_close(found.cpu(), expected, rtol=0, atol=0, equal_nan=True)


def moved(run, device, fused):
    """The run, saved to a file and loaded on another device."""
    file = io.BytesIO()
    torch.save([run.params, run.optimizer.state_dict()], file)
    params, state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    resumed = Run(run.rule, device, fused=fused)
    for name, p in resumed.params.items():
        p.detach().copy_(params[name].detach())
    resumed.optimizer.load_state_dict(state)
    return resumed


@cases()
def test_a_run_resumes_on_the_device_and_back(rule, fused):
    there = moved(Run(rule, fused=False).train([0]), DEVICE, fused).train([1, 2])
    assert_agree(moved(there, "cpu", False).train([3]), reference(rule, steps=4))


@cases(SAMPLE)
def test_a_run_resumes_on_its_device_bit_for_bit(rule, fused):
    run = Run(rule, DEVICE, fused=fused).train(range(3))
    resumed = moved(run, DEVICE, fused)
    found, expected = (each.train(range(3, 6)).results() for each in (resumed, run))
    torch.testing.assert_close(found, expected, rtol=0, atol=0)

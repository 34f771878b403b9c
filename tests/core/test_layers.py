"""A step enters the layers that it asks for, and no others."""

import pathlib
import sys

import numpy as np
import pytest
import torch

import optlab
import optlab.torch
from optlab.core import layers

PACKAGE = pathlib.Path(optlab.__file__).parent
LAYERS = pathlib.Path(layers.__file__).parent


def entered(opt, w, g, **extras):
    """The package's functions that a first step calls, as (file, name)."""
    params, grads = {"w": w, "b": w}, {"w": w, "b": g}
    state, seen = opt.init(params), set()

    def note(frame, event, _):
        if event == "call" and not frame.f_code.co_name.startswith("<"):
            seen.add((pathlib.Path(frame.f_code.co_filename), frame.f_code.co_qualname))

    before = sys.getprofile()
    sys.setprofile(note)
    try:
        opt.step(params, grads, state, **extras)
    finally:
        sys.setprofile(before)
    return {(file, name) for file, name in seen if file.is_relative_to(PACKAGE)}


def layers_in(functions):
    files = {file.stem for file, name in functions if file.parent == LAYERS and name != "is_needed"}
    return files - {"checks", "stack"}


ONES = np.ones(3)


def test_a_plain_adamw_step_enters_few_functions_and_no_layer():
    functions = entered(optlab.create("adamw"), ONES, ONES)
    assert "Adam.update" in {name for _, name in functions}
    assert len(functions) <= 37
    assert not layers_in(functions)


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({"maximize": True, "clip_value": 1.0, "cautious": True, "ema_decay": 0.9}, set()),
        ({"clip_norm": 1.0}, {"gradients"}),
        ({"skip_nonfinite": True}, {"gates", "gradients"}),
        ({"accumulate": 2}, {"gates", "gradients"}),
        ({"sam_rho": 0.1}, {"objective", "gradients"}),
        ({"eps": 0.0}, {"specs", "precision"}),
    ],
    ids=lambda x: "+".join(sorted(x)),
)
def test_a_keyword_adds_only_its_own_layers(keywords, expected):
    opt = optlab.create("adamw", **keywords)
    assert layers_in(entered(opt, ONES, ONES, objective=lambda p: (1.0, p))) == expected


def test_the_arrays_add_the_layers_that_they_need():
    opt, half = optlab.create("adamw"), ONES.astype("float16")
    assert layers_in(entered(opt, half, half)) == {"precision"}
    assert layers_in(entered(opt, ONES, None)) == {"precision", "idle"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64], ids=str)
@pytest.mark.parametrize("fused", [False, True])
def test_a_step_in_place_inside_other_layers_reaches_the_parameters(dtype, fused):
    """There the rule works on a view of the parameter, or on a wider copy."""
    keywords = {"lr": 0.1, "accumulate": 2, "clip_norm": 0.5, "ema_decay": 0.5}
    start = torch.linspace(1, 2, 6).to(dtype)
    p = torch.nn.Parameter(start.clone())
    face = optlab.torch.create([p], "adamw", fused=fused, **keywords)
    opt = optlab.create("adamw", fused=False, **keywords)
    w, state = start, opt.init(start)
    for t in range(6):
        p.grad = start * (t - 1.5)
        w, state = opt.step(w, p.grad, state)
        face.step()
    assert not torch.equal(w, start)
    torch.testing.assert_close(p.detach(), w, rtol=1e-6, atol=0)

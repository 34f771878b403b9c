"""Runs of the matrix rules that b3c37e9 saved go on with their own routing and settings."""

import json
import pathlib

import numpy as np
import pytest
import torch
from helpers import assert_close

import optlab
import optlab.torch
from optlab import config

FOLDER = pathlib.Path(__file__).parents[1] / "data" / "released_matrix"
AFTER = json.loads((FOLDER / "after.json").read_text())


def values(shape, t):
    return np.sin((np.arange(np.prod(shape)) + 7 * t + 1.0) ** 2).reshape(shape)


def assert_went_on(name, start, end, released):
    for key, w in end.items():
        if name == "soap" and w.ndim > 1:
            # The saved v is from the wrong basis. Two steps from it stay within 3 times the rate.
            assert 0 < np.abs(w - start[key]).max() < 2 * 3 * 3e-3
        else:
            assert_close(w, np.array(released[key]))


@pytest.mark.parametrize("name", AFTER["pure"])
def test_a_checkpoint_goes_on(name):
    opt, start, state = optlab.load(FOLDER / f"{name}.safetensors")[:3]
    assert not any("spec." in key for key in opt.state_dict(state))
    params, state = start, opt.load_state_dict(opt.state_dict(state), start)
    for t in (4, 5):
        params, state = opt.step(params, {k: values(w.shape, t) for k, w in params.items()}, state)
    assert_went_on(name, start, params, AFTER["pure"][name])


@pytest.mark.parametrize("name", AFTER["torch"])
def test_a_torch_state_dict_goes_on(name):
    saved = torch.load(FOLDER / "torch.pt", weights_only=True)[name]
    model = torch.nn.Sequential(torch.nn.Embedding(4, 3), torch.nn.Linear(3, 2)).double()
    model.load_state_dict(saved["model"])
    optimizer = optlab.torch.create(model, name)
    optimizer.load_state_dict(saved["optimizer"])
    for t in (4, 5):
        for w in model.parameters():
            w.grad = torch.tensor(values(w.shape, t))
        optimizer.step()
    start, end = (
        {k: w.numpy() for k, w in x.items()} for x in (saved["model"], model.state_dict())
    )
    assert_went_on(name, start, end, AFTER["torch"][name])


@pytest.mark.parametrize("name", ["muon", "adamuon", "adamp", "sgdp"])
def test_a_config_treats_every_matrix_alike(name):
    saved = config.to_config(optlab.create(name))
    saved["settings"] = {
        k: x for k, x in saved["settings"].items() if k not in ("use_muon", "layout")
    }
    opt = config.from_config(saved)
    w, g = values((5, 3), 0), values((5, 3), 1)
    g -= w * (w * g).sum(1, keepdims=True) / (w * w).sum(1, keepdims=True)  # AdamP projects this.
    params = dict.fromkeys(["weight", "kernel", "embedding"], w)
    params, _ = opt.step(params, dict.fromkeys(params, g + 0.02 * w), opt.init(params))
    assert_close(params, dict.fromkeys(params, params["weight"]))


def test_a_checkpoint_loads_with_an_optimizer_that_leaves_routing_to_the_roles():
    opt, _, state = optlab.load(FOLDER / "muon.safetensors")[:3]
    given = opt.replace(use_muon=None, layout=None)
    assert_close(optlab.load(FOLDER / "muon.safetensors", opt=given)[2], state)


def test_a_released_muon_run_still_goes_to_torch():
    opt = optlab.create("muon")
    opt = opt.replace(**opt.base.former_settings(()))
    model, params = torch.nn.Linear(3, 2, bias=False).double(), {"weight": values((2, 3), 0)}
    params, state = opt.step(params, params, opt.init(params))
    assert isinstance(optlab.torch.to_torch(opt, params, state, model), torch.optim.Muon)

"""Runs that optlab 0.1.0 saved go on as they would have, though their rules' defaults differ.

Never write the files in data/released_rules again. 0.1.0 made each of `CASES` and took the steps
`BEFORE`. A checkpoint was saved there, and in torch.pt a state dict and its parameters. `after` has
the parameters that 0.1.0 reached by the steps `AFTER`, through either face. optimizers.pickle has
the optimizers, as 0.1.0 pickled them.
"""

import pathlib
import pickle

import numpy as np
import pytest
import torch
from helpers import assert_close

import optlab
import optlab.torch

FOLDER = pathlib.Path(__file__).parents[1] / "data" / "released_rules"
START = {"matrix": np.array([[0.9, -1.3], [0.4, -0.7]]), "vector": np.array([0.8, -1.6])}
BEFORE, AFTER = range(3), range(3, 8)
# With decay in one group only, a file does not say what its mode is.
DECAYED = {"groups": [("matrix", {"weight_decay": 0.3})]}
PRODIGY = {"d0": 0.02, "eps": 0.05}
FALLING = optlab.schedules.create("linear", 0.1, steps=10)
CASES = {
    "prodigy": ("prodigy", PRODIGY | DECAYED),
    "prodigy-decoupled": ("prodigy", PRODIGY | {"weight_decay": 0.1, "decay_mode": "decoupled"}),
    "adabelief": ("adabelief", DECAYED),
    "mars": ("mars", {"weight_decay": 0.1}),
    "mars_lion": ("mars_lion", {}),
    "ademamix": ("ademamix", {}),
    "simplified_ademamix": ("simplified_ademamix", {}),
    "larc": ("larc", {}),
    "novograd": ("novograd", {}),
    "sophia": ("sophia", {}),
    "schedule_free_sgd": ("schedule_free_sgd", {}),
    "schedule_free_adamw": ("schedule_free_adamw", {"lr": FALLING, "weight_decay": 0.3}),
    "laprop": ("laprop", {"lr": FALLING}),
    "madgrad": ("madgrad", {}),
    "yogi": ("yogi", {}),
    "optax-schedule_free_sgd": ("schedule_free_sgd", {"like": "optax", "learning_rate": FALLING}),
    "timm-laprop": ("laprop", {"like": "timm", "lr": FALLING}),
    "torch-lbfgs": ("lbfgs", {"like": "torch", "lr": 0.5, "history_size": 2}),
    "optax-prodigy": ("prodigy", {"like": "optax", "estim_lr0": 0.02, "weight_decay": 0.3}),
    "timm-mars": ("mars", {"like": "timm"}),
    "timm-radabelief": ("radabelief", {"like": "timm", "weight_decay": 0.3}),
}


def objective(params, t):
    """The vector's first gradients are zero, which is where NovoGrad's forms differ."""
    scales = {"matrix": 1.0, "vector": float(t > 3)}
    loss = sum(scales[k] * (w**4 / 4 + w / 3).sum() for k, w in params.items())
    return loss, {k: scales[k] * (w**3 + 1 / 3) for k, w in params.items()}


def advance(opt, params, state, steps):
    for t in steps:
        grads = objective(params, t)[1]
        params, state = opt.step(params, grads, state, objective=lambda p, t=t: objective(p, t))
    return params, state


def advance_in_torch(optimizer, params, steps):
    for t in steps:

        def closure(t=t):
            loss, grads = objective(params, t)
            for name, w in params.items():
                w.grad = grads[name]
            return loss

        optimizer.step(closure)


@pytest.fixture(scope="module")
def saved():
    return torch.load(FOLDER / "torch.pt", weights_only=True)


@pytest.mark.parametrize("case", CASES)
def test_a_checkpoint_goes_on(case, saved):
    params, _ = advance(*optlab.load(FOLDER / f"{case}.safetensors"), AFTER)
    assert_close(params, saved[case]["after"])


@pytest.mark.parametrize("case", CASES)
def test_a_pickled_optimizer_goes_on(case, saved):
    opt = pickle.loads((FOLDER / "optimizers.pickle").read_bytes())[case]
    params, _ = advance(opt, *optlab.load(FOLDER / f"{case}.safetensors")[1:], AFTER)
    assert_close(params, saved[case]["after"])


@pytest.mark.parametrize("case", CASES)
def test_a_torch_state_dict_goes_on(case, saved):
    name, settings = CASES[case]
    params = {key: w.clone() for key, w in saved[case]["params"].items()}
    optimizer = optlab.torch.create(params, name, **settings)
    optimizer.load_state_dict(saved[case]["state_dict"])
    advance_in_torch(optimizer, params, AFTER)
    assert_close(params, saved[case]["after"])

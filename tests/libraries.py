"""Replay a fixed list of gradients through optlab, or live through torch.optim or optax."""

import json
import pathlib
import warnings

import numpy as np
import optax
import pytest
import torch
from helpers import assert_close, on
from packaging.version import Version

import optlab


def recorded(name):
    return json.loads((pathlib.Path(__file__).parent / f"dialects/data/{name}.json").read_text())


# These share one format, and cover each library's list of optimizers.
RECORDINGS = {
    name: recorded(name)
    for name in (
        "axlearn",
        "keras",
        "mindspore",
        "oneflow",
        "optax",
        "timm",
        "timm_lr_change",
        "timm_muon",
        "torch",
        "torch_muon",
    )
}


def arrays(lists, backend="numpy"):
    return on(backend, {name: np.array(x, dtype=float) for name, x in lists.items()})


def create(recording, case):
    arguments = dict(case["kwargs"])
    if "lr_factors" in recording:
        arguments["lr"] = [arguments["lr"] * factor for factor in recording["lr_factors"]]
    if isinstance(arguments.get("learning_rate"), dict):
        ((name, settings),) = arguments["learning_rate"].items()
        arguments["learning_rate"] = optlab.schedules.create(
            name, like=recording["library"], **settings
        )
    return optlab.create(case["optimizer"], like=recording["library"], **arguments)


def replay(opt, recording, backend="numpy"):
    """The parameters after each step."""
    params = arrays(recording["params"], backend)
    state = opt.init(params)
    for grads in recording["grads"]:
        params, state = opt.step(params, arrays(grads, backend), state)
        yield params


def replay_in_torch(name, arguments, recording):
    params = arrays(recording["params"], "torch")
    (cls,) = (
        c for key, c in vars(torch.optim).items() if key.lower() == name and isinstance(c, type)
    )
    # torch keeps some of its scalars in the default dtype.
    torch.set_default_dtype(torch.float64)
    try:
        oracle = cls(
            params.values(),
            **{k: tuple(v) if isinstance(v, list) else v for k, v in arguments.items()},
        )
        history = []
        for grads in recording["grads"]:
            for key, g in arrays(grads, "torch").items():
                params[key].grad = g
            oracle.step()
            history.append(on("numpy", params))
    finally:
        torch.set_default_dtype(torch.float32)
    return history


def replay_in_optax(name, arguments, recording):
    changed = name in ("sm3", "yogi") or (name == "adabelief" and "weight_decay" in arguments)
    if changed and Version(optax.__version__) < Version("0.2.9"):
        pytest.skip(f"optax changed {name} in 0.2.9, and this is {optax.__version__}.")
    oracle = (getattr(optax, name, None) or getattr(optax.contrib, name))(**arguments)
    params = arrays(recording["params"], "jax")
    state, history = oracle.init(params), []
    for grads in recording["grads"]:
        updates, state = oracle.update(arrays(grads, "jax"), state, params)
        params = optax.apply_updates(params, updates)
        history.append(params)
    return history


LIVE = {"torch": replay_in_torch, "optax": replay_in_optax}


def expected(recording, case):
    """The library's parameters by step number: live if the library is here, else as recorded."""
    if "after" in case:
        return {int(step): arrays(after) for step, after in case["after"].items()}
    return dict(
        enumerate(LIVE[recording["library"]](case["optimizer"], case["kwargs"], recording), 1)
    )


def tolerance(recording, case):
    return case.get("rtol", 1e-9 if recording["dtype"] == "float64" else 1e-5)


def one_of_each_quirk():
    """Recorded optimizers, by label, that have between them every quirk in the recordings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        made = [create(r, case) for r in RECORDINGS.values() for case in r["cases"]]
    chosen, seen = {}, set()
    for opt in sorted(made, key=lambda opt: -len(opt.quirks)):
        if not seen.issuperset(opt.quirks):
            seen.update(opt.quirks)
            chosen[f"{opt.label}-{len(chosen)}"] = opt
    return chosen


def assert_timm_case_replays(recording, case):
    """For a recording of timm under a changing rate, with the parameters after its last step."""
    arguments = dict(case["kwargs"])
    if "lr" in arguments:
        arguments["lr"] = [arguments["lr"] * factor for factor in recording["lr_factors"]]
    opt = optlab.create(case["optimizer"], like="timm", **arguments)
    for backend in ("numpy", "torch"):
        assert_close(list(replay(opt, recording, backend))[-1], arrays(case["after"]))

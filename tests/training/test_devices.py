"""Two gloo processes, and a mesh of four emulated devices, each against one device."""

import os
import pickle
import subprocess
import sys

import ddp_worker
import mesh_worker
import numpy as np
import pytest
import ranks
from helpers import assert_close, assert_identical
from mesh_worker import LEARNER, SPECS

import optlab
from optlab.training.state import entries


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("devices")


def test_two_ranks_train_and_resume_as_one_does(folder):
    alone = {}
    for name in ddp_worker.NAMES:
        model, optimizer = ddp_worker.build(name)
        ddp_worker.train(model, optimizer, range(3))
        ddp_worker.save(folder / f"{name}-one.pt", model, optimizer)
        alone[name] = ddp_worker.train(model, optimizer, range(3, 6))
    first, second = ranks.launch("ddp_worker", "work", folder)
    inputs = np.concatenate([first.pop("inputs"), second.pop("inputs")])
    assert_identical(inputs, ddp_worker.batch(0, 0, 1)[0])
    assert all("Call backward()" in seen.pop("learner") for seen in (first, second))
    assert_identical(first, second)
    assert_close(first["pieces"], {name: alone[name] for name in ddp_worker.NAMES[:3]}, 1e-10)
    for name, expected in alone.items():
        resumed = ddp_worker.train(*ddp_worker.load(folder / f"{name}-two.pt", name), range(3, 6))
        assert_close([first[name], first[f"{name} resumed"], resumed], [expected] * 3, 1e-10)


def by_hand(params, state, steps):
    """The mesh's training, in numpy."""
    for x in map(mesh_worker.batch, steps):
        grads = {name: 2 * x.T @ (x @ w - 1) / (x @ w).size for name, w in params.items()}
        params, state = LEARNER.step(params, grads, state)
    return [params, state]


def pieces(specs, sizes):
    """The shape of each device's piece of each array, if it is laid out as its spec says."""
    return {
        key: tuple(n // sizes.get(axis, 1) for n, axis in zip(s.shape, s.mesh_axes, strict=True))
        for key, s in entries(specs).items()
    }


def test_a_mesh_holds_the_state_as_the_specs_say_and_trains_as_one_device_does(folder):
    environment = os.environ | {"XLA_FLAGS": "--xla_backend_optimization_level=0"}
    command = [sys.executable, mesh_worker.__file__, folder]
    subprocess.run(command, check=True, timeout=300, env=environment)
    seen = pickle.loads((folder / "seen.pickle").read_bytes())

    specs = LEARNER.state_partition_specs(SPECS)
    square = pieces(specs, {"data": 2, "model": 2})
    assert square["lamb/optimizer/lamb/m"] == (2, 4)
    assert square["adafactor/optimizer/adafactor/row"] == (2, 1)
    assert square["axlearn/optimizer/axlearn/v_row"] == (4,)
    assert seen["first pieces"] == seen["later pieces"] == seen["explicit pieces"] == square
    assert seen["loaded pieces"] == seen["restored pieces"] == pieces(specs, {"data": 4})
    assert seen["lone piece"] == (1, 8)

    start = optlab.random.initial_values(0, SPECS)
    fresh = LEARNER.init(start, SPECS)
    assert_close(seen["halfway"], by_hand(start, fresh, range(2)))
    assert_close(seen["explicit"], LEARNER.step(start, start, fresh))
    whole = by_hand(start, fresh, range(4))
    assert_close(seen["resumed"], whole)
    loaded = optlab.load(folder / "square.safetensors", backend="numpy")
    assert_close(by_hand(*loaded[1:], range(2, 4)), whole)

    weight, flips, order = seen["draws"]
    assert_identical(weight, optlab.random.normal(0, (4, 8), name="w"))
    assert flips.tolist() == optlab.random.coin_flip(0, 16, step=3).tolist()
    assert order.tolist() == optlab.random.permutation(0, 16, step=3).tolist()
    assert "length 3, which 'data' cannot split 2 ways" in seen["refusals"][0]
    assert "Did you mean 'model'" in seen["refusals"][1]

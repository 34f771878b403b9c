"""Parameter specs, and the specs and places of the state."""

import pickle
import re

import jax
import numpy as np
import pytest
import torch
from helpers import BACKENDS, OPTIMIZERS, assert_close, on, random_tree
from learner_helpers import SGD, axlearn_adafactor, halves, model, run

import optlab
from optlab import CompositeLearner, Learner, ParameterSpec
from optlab.arrays import tree
from optlab.training.state import entries


@pytest.mark.parametrize("name", ["adam", "adamw", "lamb", "adan", "muon", "prodigy"])
def test_a_decay_scale_is_a_weight_decay_of_its_own(name):
    specs = {"encoder": {"bias": ParameterSpec(weight_decay_scale=0)}}
    specs["decoder"] = {"head": ParameterSpec(weight_decay_scale=0.5)}
    groups = [(".*bias", {"weight_decay": 0}), (".*head", {"weight_decay": 0.25})]
    opt = optlab.create(name, weight_decay=0.5)
    scaled = run(Learner(opt), model(), range(3), specs=specs)[0]
    assert_close(scaled, run(opt.replace(groups=groups), model(), range(3))[0])
    plain = run(Learner(opt), model(), range(3))[0]
    assert not np.array_equal(scaled["decoder"]["head"], plain["decoder"]["head"])


@pytest.mark.parametrize("labels", [None, ("col", None, "row"), ("row", "col", None)])
@pytest.mark.parametrize("exponent", [0.0, 0.5])
def test_axlearns_adafactor_factors_the_labelled_axes_only(labels, exponent):
    w, g = random_tree(0, {"w": (3, 3, 3), "g": (3, 3, 3)}).values()
    opt = axlearn_adafactor(weight_decay=0.1, weight_decay_scale_by_learning_rate_exponent=exponent)
    state = opt.init(w, ParameterSpec(factorization=labels, weight_decay_scale=2))
    v = 0.25 * g**2
    if labels:
        row, col = (v.mean(labels.index(label), keepdims=True) for label in ("row", "col"))
        v = row * col / row.mean(labels.index("col"), keepdims=True)
    assert_close(opt.step(w, g, state)[0], w - 0.25 * g / np.sqrt(v) - 0.2 * 0.25**exponent * w)


@pytest.mark.parametrize("dtype", ["float64", "bfloat16", "complex64"])
def test_partition_specs_mirror_the_state_of_every_optimizer(dtype):
    specs = {
        "matrix": ParameterSpec((4, 4), dtype, ("a", "b"), weight_decay_scale=0.5),
        "rest": [ParameterSpec((2,), dtype, ("b",)), ParameterSpec((), "int32")],
    }
    params = tree.map_named(lambda _, spec: np.ones(spec.shape, spec.dtype), specs)
    for opt in OPTIMIZERS.values():
        learner = Learner(opt, ema_decay=0.9)
        state, described = learner.init(params, specs), learner.state_partition_specs(specs)
        assert jax.tree.structure(described) == jax.tree.structure(state)
        for (key, x), spec in zip(entries(state).items(), entries(described).values(), strict=True):
            assert (np.shape(x), getattr(x, "dtype", spec.dtype)) == (spec.shape, spec.dtype), key


@pytest.mark.parametrize(
    ("name", "slots"),
    [
        ("adam", {"m": ("a", "b"), "v": ("a", "b")}),
        ("adafactor", {"row": ("a", None), "column": (None, "b")}),
        ("sm3", {"axis0": ("a", None), "axis1": (None, "b")}),
        ("lbfgs", {"s": (None, "a", "b")}),
        ("shampoo", {"L0": (None,)}),
    ],
)
def test_a_slot_is_split_along_the_axes_that_it_keeps(name, slots):
    too_big_to_allocate = ParameterSpec((2**20, 2**20), mesh_axes=("a", "b"))
    found = Learner(name).state_partition_specs({"w": too_big_to_allocate})["optimizer"]["leaves"]
    assert {slot: found["w"][slot].mesh_axes for slot in slots} == slots


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_state_dict_resumes_on_any_backend_with_its_specs(backend):
    specs = {"encoder": {"weight": ParameterSpec(None, None, None, ("col", "row"), 0.5)}}
    decayed = axlearn_adafactor(weight_decay=0.1, weight_decay_scale_by_learning_rate_exponent=1)
    nested = CompositeLearner(
        {"leaves": "adam", "shared": SGD}, [(".*d", "leaves"), (".*", "shared")]
    )
    learner = halves(Learner(decayed, [(".*bias", "no_update")]), nested, ema_decay=0.9)
    params, state = run(learner, model(), range(2), specs=specs)
    flat, copy = learner.state_dict(state), pickle.loads(pickle.dumps(learner))
    assert copy == learner != halves()
    assert flat["encoder/optimizer/encoder/weight/v_row"].shape == (3,)
    moved, grads = on(backend, params), on(backend, model(3))
    step = jax.jit(copy.step) if backend == "jax" else copy.step
    assert_close(
        step(moved, grads, copy.load_state_dict(flat, moved)), run(learner, params, [2], state)
    )
    with pytest.raises(ValueError, match=re.escape("lacks ['ema/count']")):
        learner.load_state_dict({k: x for k, x in flat.items() if k != "ema/count"}, params)


def test_shard_takes_torchs_bfloat16_and_cuts_no_integer():
    mesh = jax.make_mesh((1,), ("data",))
    placed = optlab.training.shard(torch.full((2,), 1.5, dtype=torch.bfloat16), None, mesh)
    assert placed.dtype == "bfloat16" and np.asarray(placed).tolist() == [1.5, 1.5]
    with jax.enable_x64(False):
        assert optlab.training.shard(np.array([7]), None, mesh).tolist() == [7]
        with pytest.raises(ValueError, match="jax_enable_x64"):
            optlab.training.shard(np.array([2**40]), None, mesh)

"""A learner's update: its inputs, overwrites, summaries and errors."""

import re

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
import torch
from helpers import BACKENDS, assert_close, assert_identical, on
from learner_helpers import SGD, axlearn_adafactor, halves, model, run, update

import optlab
from optlab import CompositeLearner, Learner, ParameterSpec
from optlab.arrays import tree


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: halves(Learner(SGD, ema_decay=0.9)), ValueError, "to the CompositeLearner"),
        (lambda: CompositeLearner({"ema": SGD}, []), ValueError, "named 'ema'"),
        (lambda: CompositeLearner({"head": SGD}, [(".*", "heed")]), ValueError, "mean 'head'"),
        (lambda: Learner(SGD, [(".*", "no_updates")]), ValueError, "mean 'no_update'"),
        (lambda: Learner(SGD, [("*bias", "no_update")]), ValueError, "not a regular expression"),
        (lambda: Learner(SGD, (".*", "no_update")), ValueError, "pairs"),
        (lambda: Learner(SGD, ema_decay=1.5), ValueError, "ema_decay must be"),
        (lambda: Learner(SGD, per_variable_summaries="encoder"), ValueError, "list of paths"),
        (lambda: Learner(SGD).averaged({}), ValueError, "ema_decay="),
        (lambda: update(Learner(SGD, [(".*s", "no_update")])), ValueError, "bias.*learner.mask"),
        (lambda: update(halves(), {"encoder": None}), ValueError, "decoder/.* has no gradient"),
        (lambda: update(halves(), model() | {"x": np.ones(1)}), ValueError, "'x' has no param"),
        (lambda: update(halves(), None, {"encoder": {"mean": 1.0}}), ValueError, "has shape"),
        (lambda: update(halves(), state=SGD.init(model())), TypeError, "not the learner's"),
        (lambda: halves().forward_and_backward(len, 0, model(), {}), TypeError, "no autodiff"),
        (lambda: halves().init(model(), {"x": ParameterSpec()}), ValueError, "no parameter"),
        (lambda: Learner(SGD).init(np.ones(2), ParameterSpec((3,))), ValueError, "has shape"),
        (lambda: Learner(SGD).state_partition_specs(ParameterSpec()), ValueError, "no shape"),
        (lambda: ParameterSpec((2, 2), factorization=("row", "row")), ValueError, "exactly one"),
        (lambda: ParameterSpec((2, 2), factorization=("row", None)), ValueError, "exactly one"),
        (lambda: ParameterSpec((2,), mesh_axes=("a", "b")), ValueError, "more entries"),
        (lambda: ParameterSpec((2, 2), mesh_axes=("a", "a")), ValueError, "at most once"),
        (lambda: ParameterSpec(weight_decay_scale=-1), ValueError, "at least 0"),
        (lambda: axlearn_adafactor(weight_decay=0.1), ValueError, "exponent"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("backend", BACKENDS)
def test_integers_are_overwritten_and_copied_but_not_stepped(backend):
    learner = Learner(SGD, ema_decay=0.5, ema_debias=False, per_variable_summaries=True)
    params = on(backend, {"w": np.ones(2), "seen": np.array(3)})
    grads = {"w": params["w"], "seen": None}
    new, state, summaries = learner.update(params, grads, learner.init(params), {"seen": 5})
    assert_identical(new, {"w": np.full(2, 0.5), "seen": np.array(5)})
    assert_identical(learner.averaged(state), {"w": np.full(2, 0.25), "seen": np.array(5)})
    assert summaries["param_rms/seen"] == 3


def test_an_overwritten_half_precision_parameter_forgets_its_remainder():
    learner, w = Learner(optlab.create("sgd", lr=1e-3)), np.ones(2, ml_dtypes.bfloat16)
    state = learner.update(w, w, learner.init(w), 0 * w)[1]
    assert not learner.update(0 * w, 0 * w, state)[0].any()


def test_summaries_of_subtrees_and_their_floor():
    params = {"a": {"x": np.zeros(1), "y": np.zeros(1)}, "ab": np.zeros(1)}
    grads = {"a": {"x": np.array([3.0]), "y": np.array([4.0])}, "ab": np.zeros(1) + 9}

    def summaries(choice):
        learner = Learner(SGD, per_variable_summaries=choice)
        found = learner.update(params, grads, learner.init(params))[2]
        return {k: x for k, x in found.items() if not k.startswith("optimizer/")}

    assert summaries(["a", "a/y", "no"]) == {
        "grad_norm/a": 5,
        "grad_norm/a/y": 4,
        "grad_norm/no": 0,
    }
    assert summaries(True)["param_rms/ab"] == 0
    assert summaries(False) == {}


def test_summaries_of_a_scipy_sparse_gradient():
    params, grads = {"w": np.zeros((2, 2))}, {"w": scipy.sparse.csr_matrix(np.diag([3.0, 4.0]))}
    learner = Learner(SGD, per_variable_summaries=["w"])
    assert learner.update(params, grads, learner.init(params))[2]["grad_norm/w"] == 5


def test_a_learner_is_saved_and_loaded_like_an_optimizer(tmp_path):
    frozen = Learner("adam", [(re.compile(".*BIAS", re.IGNORECASE), "no_update")])
    learner = halves(frozen, ema_decay=[0.5, 0.9])
    specs = {"decoder": {"head": ParameterSpec(weight_decay_scale=0.5)}}
    params, state = run(learner, model(), range(2), specs=specs)
    optlab.save(tmp_path / "run.safetensors", learner, params, state)
    copy, saved, held = optlab.load(tmp_path / "run.safetensors")
    assert copy == learner
    assert_identical(run(copy, saved, [2], held), run(learner, params, [2], state))


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_no_input_is_changed_or_aliased(backend):
    learner = halves("adam", ema_decay=0.5)
    params, grads, updates = on(backend, [model(), model(1), {"encoder": {"mean": np.ones(2)}}])
    state = learner.init(params)
    before = on("numpy", [params, grads, state, updates])
    new, after, _ = learner.update(params, grads, state, updates)
    for x in tree.flatten([new, learner.averaged(state), after["ema"]["average"]]).values():
        x *= 0
    assert_close([params, grads, state, updates], before, 0)


def test_a_plateau_is_observed_by_each_learner():
    opt = optlab.create("sgd", lr=optlab.schedules.create("plateau", 1.0, patience=0, factor=0.5))
    learner = halves(opt, opt)
    state = learner.observe(learner.observe(learner.init(model()), 1.0), 1.0)
    summaries = update(learner, state=state)[2]
    assert {x for key, x in summaries.items() if key.endswith("learning_rate")} == {0.5}


def test_step_drops_an_integers_gradient_and_no_state_update_is_cut_to_fit():
    learner, params = Learner(SGD), {"w": np.ones(1), "n": np.array(3)}
    state = learner.init(params)
    assert_identical(learner.step(params, params, state)[0], {"w": np.full(1, 0.5), "n": 3})
    given = {"w": torch.full((1,), 2, dtype=torch.bfloat16), "n": 4.0}
    assert_identical(learner.update(params, None, state, given)[0], {"w": np.full(1, 2.0), "n": 4})
    with pytest.raises(ValueError, match=r"'n' has values that .* cannot hold"):
        learner.update(params, None, state, {"n": 4.5})


def test_a_state_update_may_be_a_list_inside_a_list():
    learner, params = Learner(SGD), {"layers": [np.ones(2), np.ones(2)]}
    new = learner.update(params, None, learner.init(params), {"layers": [[2, 3], (4, 5)]})[0]
    assert_identical(new, {"layers": [np.array([2.0, 3]), np.array([4.0, 5])]})

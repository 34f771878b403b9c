"""A learner's running average of the parameters."""

import jax
import numpy as np
import pytest
import torch
from helpers import assert_close, assert_identical, on
from learner_helpers import SGD

import optlab
from optlab import CompositeLearner, Learner


def _pausing(**modifiers):
    """One optimizer for the weights, and a learner with nothing to train for the statistics."""
    parts = {
        "w": optlab.create("sgd", lr=1.0, **modifiers),
        "stats": Learner(SGD, [(".*", "state_updates")]),
    }
    return CompositeLearner(parts, [("w", "w"), (".*", "stats")], ema_decay=0.5)


def _updated(learner, backend, batches):
    params = on(backend.removeprefix("jit "), {"w": np.zeros(1), "stats": np.zeros(2)})
    state, update = (
        learner.init(params),
        jax.jit(learner.update) if "jit" in backend else learner.update,
    )
    for g, stats in batches:
        grads, stats = on(backend.removeprefix("jit "), ({"w": np.array([g])}, np.array(stats)))
        params, state, _ = update(params, grads, state, {"stats": stats})
    return params, learner.averaged(state)


@pytest.mark.parametrize("backend", ["numpy", "torch", "jit jax"])
def test_the_average_of_accumulated_steps_is_that_of_the_large_batches(backend):
    average = _updated(_pausing(accumulate=2), backend, [(1.0, [0.0, 0.0])] * 5)[1]
    assert_close(average["w"], np.array([(-1 * 0.25 - 2 * 0.5) / 0.75]))


@pytest.mark.parametrize("backend", ["numpy", "torch", "jit jax"])
def test_a_skipped_batch_spoils_neither_the_statistics_nor_the_average(backend):
    learner = _pausing(skip_nonfinite=True)
    batches = [(1.0, [1.0, 2.0]), (1.0, [3.0, 4.0]), (np.nan, [np.nan, 5.0])]
    params, average = _updated(learner, backend, batches)
    assert_close(params, {"w": np.array([-2.0]), "stats": np.array([3.0, 5.0])})
    assert_identical(average, _updated(learner, backend, batches[:2])[1])
    # An infinity that comes with a good gradient is meant, as in a mask.
    assert _updated(learner, backend, [(1.0, [-np.inf, 0.0])])[0]["stats"][0] == -np.inf


@pytest.mark.parametrize("debias", [True, False])
@pytest.mark.parametrize(
    ("decay", "values"),
    [(0.9, [0.9] * 3), (lambda t: 0.5 / t, [0.5, 0.25, 0.5 / 3]), ([0.1, 0.7], [0.1, 0.7, 0.7])],
)
def test_the_average_weighs_each_step(decay, values, debias):
    learner, w = Learner(SGD, ema_decay=decay, ema_debias=debias), np.array([4.0])
    state, total, weight = learner.init(w), 0, 0
    assert learner.averaged(state) == (4 if debias else 0)
    for d in values:
        w, state, _ = learner.update(w, w, state)
        total, weight = d * total + (1 - d) * w, d * weight + 1 - d
        assert_close(learner.averaged(state), total / weight if debias else total)
    assert_close(learner.eval_params(w, state), learner.averaged(state))


def test_an_average_in_half_precision_does_not_stall_and_resumes():
    learner = Learner(SGD, [("", "state_updates")], ema_decay=0.999)
    w = torch.ones(2, dtype=torch.bfloat16)
    state = learner.init(w)
    state["ema"]["weight"] = 1.0
    for _ in range(100):
        state = learner.update(w, None, state, 2 * w)[1]
    assert_close(learner.averaged(state).float(), np.full(2, 2 - 0.999**100), 2**-8)
    loaded = learner.load_state_dict(learner.state_dict(state), w)
    assert learner.averaged(loaded).dtype == torch.bfloat16
    assert_identical(learner.state_dict(loaded), learner.state_dict(state))


@pytest.mark.parametrize("debias", [True, False])
@pytest.mark.parametrize(("backend", "dtype"), [("numpy", "float16"), ("torch", "float32")])
def test_the_average_of_an_infinite_mask_is_that_mask(backend, dtype, debias):
    learner = Learner(SGD, [("mask", "no_update")], ema_decay=0.5, ema_debias=debias)
    params = on(backend, {"w": np.ones(1, dtype), "mask": np.array([-np.inf, 0], dtype)})
    state = learner.init(params)
    for _ in range(3):
        params, state = learner.step(params, params, state)
    assert learner.averaged(state)["mask"].tolist() == [-np.inf, 0]


@pytest.mark.parametrize(
    ("debias", "frozen", "words"),
    [
        (False, np.ones(2), "ema_debias=False"),
        (True, np.ones(1), r"shape \(1,\), but .* shape \(2,\)"),
        (True, np.ones(2, "float16"), "has float16"),
    ],
)
def test_another_average_is_refused(debias, frozen, words):
    rules, params = [("b", "no_update")], {"a": np.ones(2), "b": np.ones(2)}
    state = Learner(SGD, rules, 0.5, debias).init(params | {"b": frozen})
    with pytest.raises(ValueError, match=words):
        Learner(SGD, rules, 0.5).step(params, params, state)

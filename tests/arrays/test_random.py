"""The numbers that a rule gets as `random`."""

import jax
import numpy as np
import pytest
import torch
from helpers import BACKENDS, assert_close, assert_identical, on

import optlab
from optlab.arrays import random


class Draw(optlab.Rule):
    seed: int = optlab.hyper(0)

    def init(self, w):
        return {"first": w, "second": w, "normal": w}

    def update(self, w, g, t, first, second, normal, random):
        first, second = random.uniform(w), random.uniform(w)
        return 0 * w, {"first": first, "second": second, "normal": random.normal(w)}


class DrawTogether(Draw):
    whole_tree = True


PARAMS = {"a": np.zeros((4, 5)), "b": np.zeros((4, 5)), "scalar": np.zeros(())}


def draws(params=PARAMS, rule=Draw, steps=1, wrap=lambda step: step, state=None, **settings):
    opt = optlab.create(rule, **settings)
    step = wrap(lambda state: opt.step(params, params, state)[1])
    state = opt.load_state_dict(state, params) if state else opt.init(params)
    for _ in range(steps):
        state = step(state)
    return opt.state_dict(state)


@pytest.mark.parametrize("rule", [Draw, DrawTogether])
@pytest.mark.parametrize("backend", [*BACKENDS, "jit"])
def test_every_backend_draws_the_same(rule, backend):
    wrap, backend = (jax.jit, "jax") if backend == "jit" else (lambda step: step, backend)
    found, expected = draws(on(backend, PARAMS), rule, 2, wrap, seed=-3), draws(steps=2, seed=-3)
    assert_close(found, expected, 1e-14)
    assert_identical(found["a/first"], expected["a/first"])


def test_float32_draws_the_same_uniform_numbers():
    with jax.enable_x64(False):
        narrow = draws({"a": jax.numpy.zeros((4, 5))})["a/first"]
    assert narrow.dtype == "float32" and (narrow == draws()["a/first"]).all()


def test_numbers_differ_by_entry_call_leaf_seed_and_step():
    base = draws()
    others = base["a/second"], base["b/first"], draws(seed=1)["a/first"], draws(steps=2)["a/first"]
    assert len(np.unique([base["a/first"], *others])) == 100


def test_a_leafs_numbers_do_not_depend_on_the_other_leaves():
    assert_identical(draws({"b": PARAMS["b"]}, DrawTogether)["b/first"], draws()["b/first"])


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_loaded_state_carries_on_the_stream(backend):
    resumed = draws(on(backend, PARAMS), steps=2, state=draws(steps=3, seed=5))
    assert_identical(resumed["a/first"], draws(steps=5, seed=5)["a/first"])


def test_the_distributions():
    found = draws(np.zeros(100_000))
    u, v, z = found["first"], found["second"], found["normal"]
    assert u.min() > 0 and u.max() < 1
    assert np.histogram(u, 10, (0, 1))[0] == pytest.approx(10_000, rel=0.04)
    assert [np.mean(z**k) for k in (1, 2, 3)] == pytest.approx([0, 1, 0], abs=0.03)
    assert np.mean(z**4) == pytest.approx(3, abs=0.1)
    correlations = np.corrcoef([u, v, z, np.roll(u, 1)])
    assert correlations == pytest.approx(np.eye(4), abs=0.015)


def test_a_rule_that_draws_must_have_a_seed():
    class Unseeded(optlab.Rule):
        def update(self, w, g, t, random):
            return random.normal(w), {}

    with pytest.raises(TypeError, match="seed"):
        optlab.create(Unseeded)


def one_by_one(key, t, stream, size):
    return [random.uniform(key, t, stream, index) for index in range(size)]


@pytest.mark.parametrize("size", [0, 1, 700, 1024, 1025, 33_000])
def test_drawing_ahead_or_in_pieces_changes_no_number(size):
    for t in (1, 2, 2047, 2048, 2**32 + 1) if size < 2000 else (3,):
        found = random.draw(2**31 - 1, t, 2, np.zeros(size))
        assert found.tolist() == one_by_one(2**31 - 1, t, 2, size)


def test_a_rule_may_change_what_it_has_drawn():
    random.draw(1, 1, 1, np.zeros(3, np.float32))[:] = 0
    assert random.draw(1, 1, 1, np.zeros(3, np.float32)).tolist() == one_by_one(1, 1, 1, 3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_torch_draws_the_same_numbers_as_one_graph_of_its_own_operations(dtype):
    draw = torch.compile(random.draw, fullgraph=True, backend="eager")
    for key, t in (0, 1), (2**31 - 1, 2**31 + 5):
        found = draw(torch.tensor(key), torch.tensor(t), 3, torch.zeros(50, 4, dtype=dtype))
        assert (found.dtype, found.shape) == (dtype, (50, 4))
        assert found.flatten().tolist() == one_by_one(key, t, 3, 200)

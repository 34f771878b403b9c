"""Trees of parameters, and state dicts."""

import collections
import pickle

import jax
import numpy as np
import pytest
from helpers import BACKENDS, OPTIMIZERS, assert_identical, on, random_tree, train
from hypothesis import given, settings
from hypothesis import strategies as st

import optlab


@pytest.mark.parametrize("opt", OPTIMIZERS.values(), ids=OPTIMIZERS)
@pytest.mark.parametrize("backend", BACKENDS)
def test_resuming_at_any_step_is_bit_for_bit(opt, backend):
    params = resumed = on(backend, random_tree(0, {"weight": (4, 3), "bias": (3,)}))
    state = opt.init(params)
    saved = opt.state_dict(state)
    for _ in range(7):
        params, state = train(opt, params, state, 1)
        resumed, loaded = train(opt, resumed, opt.load_state_dict(saved, resumed), 1)
        saved = opt.state_dict(loaded)
    assert_identical((resumed, saved), (params, opt.state_dict(state)))


@pytest.mark.parametrize("backend", BACKENDS)
def test_saving_and_loading_both_copy(backend):
    opt, w = optlab.create("momentum"), on(backend, np.ones(64))
    _, state = opt.step(w, w, opt.init(w))
    saved = opt.state_dict(state)
    loaded = opt.load_state_dict(saved, w)
    saved["m"][:] = 7
    assert opt.state_dict(state)["m"][0] == opt.state_dict(loaded)["m"][0] == 1


def test_state_is_matched_by_name():
    opt, params = optlab.create("momentum"), {"a": np.zeros(()), "b": np.zeros(())}
    _, state = opt.step(params, {"b": -3.0, "a": 1.0}, opt.init(params))
    loaded = opt.load_state_dict(opt.state_dict(state), dict(reversed(params.items())))
    assert opt.state_dict(loaded) == {"@step": 1, "a/m": 1, "a/t": 1, "b/m": -3, "b/t": 1}


def test_a_skipped_leaf_does_not_age():
    opt = optlab.create("adamw")
    params = {"on": np.ones(1), "off": {"a": np.ones(1), "b": [np.ones(1)]}}
    moved, state = opt.step(params, {"on": np.ones(1), "off": None}, opt.init(params))
    assert_identical(moved["off"], params["off"])
    assert [opt.state_dict(state)[k] for k in ("on/t", "off/a/t", "off/b/0/t")] == [1, 0, 0]


def test_containers_keep_their_type():
    Pair = collections.namedtuple("Pair", "left right")
    params = collections.OrderedDict(z=Pair(np.ones(1), None), a=[(np.ones(1),)])
    opt = optlab.create("sgd", lr=0.5)
    moved, _ = opt.step(params, params, opt.init(params))
    assert jax.tree.structure(moved) == jax.tree.structure(params)
    assert moved["z"].left == moved["a"][0][0] == 0.5


keys = st.text("a/%#@0.2Fé", max_size=3) | st.integers(0, 2)
trees = st.recursive(
    st.builds(np.ones, st.just(1)),
    lambda inner: (
        st.dictionaries(keys, inner, min_size=1, max_size=4)
        | st.lists(inner, min_size=1, max_size=2)
    ),
    max_leaves=8,
)


def count_leaves(tree):
    if isinstance(tree, np.ndarray):
        return 1
    return sum(map(count_leaves, tree.values() if isinstance(tree, dict) else tree))


@given(trees)
@settings(derandomize=True, max_examples=150, deadline=None)
def test_no_two_keys_collide(params):
    opt = optlab.create("momentum")
    assert len(opt.state_dict(opt.init(params))) == 1 + 2 * count_leaves(params)


def test_look_alike_keys_stay_apart():
    w = np.ones(1)
    opt, params = (
        optlab.create("sgd"),
        {"a/b": w, "a": {"b": w}, "a%2Fb": w, 0: w, "0": w, "#0": w, "": w},
    )
    assert len(opt.state_dict(opt.init(params))) == 8


def test_optimizers_and_states_pickle():
    opt, params = OPTIMIZERS["plateau"], random_tree(0)
    params, state = train(opt, params, opt.init(params), 3)
    copy, copied_state = pickle.loads(pickle.dumps((opt, state)))
    assert copy == opt and hash(copy) == hash(opt)
    assert_identical(train(copy, params, copied_state, 3), train(opt, params, state, 3))


def test_a_whole_tree_rule_shares_its_scalar_slots():
    class Normalised(optlab.Rule):
        whole_tree = True

        def init(self, w):
            return {"total": 0.0}

        def update(self, w, g, t, total):
            total = total + optlab.ops.mean(g) * optlab.ops.max(g)
            return g / total, {"total": total}

    opt, params = optlab.create(Normalised), [np.array([1.0, 1.0]), np.array([4.0])]
    moved, state = opt.step(params, params, opt.init(params))
    assert opt.state_dict(state)["@total"] == 8
    assert moved[1] == 3.5

"""`optlab.tree`."""

import collections
import dataclasses

import numpy as np
import pytest
from flax.core import FrozenDict

from optlab.tree import match_fn, scale_sharded_grads, tree_flatten_with_names, tree_map_with_names

Pair = collections.namedtuple("Pair", "z y")


@dataclasses.dataclass(frozen=True)
class Layer:
    weight: object
    bias: object


def test_a_match_is_at_the_start_of_the_name():
    names = ["mlp", "mlp/expert", "x/mlp"]
    assert list(map(match_fn("mlp"), names)) == [True, True, False]
    assert list(map(match_fn(".*expert.*"), names)) == [False, True, False]
    assert not any(match_fn(prefix)(name) for prefix in (None, "") for name in ["", *names])


@pytest.mark.parametrize(
    ("tree", "pairs"),
    [
        (7, [("", 7)]),
        (None, [("", None)]),
        ({"b": None, "a": {}, "10": 1, "9": 2}, [("10", 1), ("9", 2), ("b", None)]),
        ({"a.b": 1, "a": {"z": 2}, "c/d": 3}, [("a/z", 2), ("a.b", 1), ("c/d", 3)]),
        (FrozenDict({"x": {"b": 1, "a": 2}}), [("x/a", 2), ("x/b", 1)]),
        ({"l": Layer(1, Pair(2, 3))}, [("l/bias/y", 3), ("l/bias/z", 2), ("l/weight", 1)]),
        ({"l": list(range(11)), "t": (5,)}, [*((f"l/{i}", i) for i in range(11)), ("t/0", 5)]),
    ],
)
def test_flattening_is_depth_first_and_can_be_undone(tree, pairs):
    found, structure = tree_flatten_with_names(tree)
    assert found == pairs
    rebuilt = structure.unflatten(leaf for _, leaf in found)
    assert (rebuilt, type(rebuilt)) == (tree, type(tree))


def test_mapping_changes_only_the_matching_leaves():
    tree = {"a": [1, Layer(2, 3)], "b": 4, "empty": {}}
    assert tree_map_with_names(str, tree, match_fn("a/1")) == tree | {"a": [1, Layer("2", "3")]}
    assert tree_map_with_names(lambda x: -x, tree)["b"] == -4
    assert tree["a"] == [1, Layer(2, 3)]


def test_sharded_gradients_are_scaled():
    grads = {"mlp": {"expert": np.ones(2), "expert_off": None}, "router": np.ones(2)}
    scaled = scale_sharded_grads(grads, match_fn(".*expert.*"), 4)
    assert scaled["mlp"]["expert"].tolist() == [4, 4]
    assert scaled["mlp"]["expert_off"] is None
    assert scaled["router"] is grads["router"]
    assert scale_sharded_grads(grads, None, 4) is grads


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tree_flatten_with_names({"a": {}}), ValueError, "no leaves"),
        (lambda: tree_flatten_with_names({1: 2}), TypeError, "strings as keys"),
        (lambda: tree_flatten_with_names([1])[1].unflatten([1, 2]), ValueError, "1 leaves, not 2"),
        (lambda: match_fn("("), ValueError, "not a regular expression"),
        (lambda: scale_sharded_grads([1], ".*", 2), TypeError, "match_fn"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_scaling_keeps_the_gradients_dtype():
    scaled = scale_sharded_grads({"expert": np.ones(1, "float32")}, match_fn("ex"), np.int64(2))
    assert scaled["expert"].dtype == "float32" and scaled["expert"] == 2

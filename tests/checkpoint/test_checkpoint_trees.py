"""Any dtype, layout in memory, key and container comes back from a checkpoint."""

import collections
import dataclasses
import enum

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from checkpoint_files import assert_same_bits, through_file
from helpers import BACKENDS, assert_identical, on, random_tree, train
from hypothesis import given, settings
from hypothesis import strategies as st

import optlab
from optlab.arrays.conversion import as_numpy
from optlab.exchange.arrays import on_backend

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.safetensors"


@pytest.mark.parametrize("source", BACKENDS)
@pytest.mark.parametrize("target", BACKENDS)
def test_every_dtype_and_shape_keeps_its_bits(path, source, target):
    rng = np.random.default_rng(0)
    values = {
        f"{np.dtype(dtype)}{shape}": np.array(rng.normal(size=shape) * unit).astype(dtype)
        for dtype, unit in [
            (ml_dtypes.bfloat16, 1), ("float16", 1), ("float32", 1), ("float64", 1),
            ("complex64", 1 + 2j), ("complex128", 1 + 2j),
        ]
        for shape in [(), (0, 2), (2, 3)]
    }  # fmt: skip
    opt = optlab.create("adam")
    values, state = opt.step(values, values, opt.init(values))
    saved = opt.state_dict(state)
    run = through_file(path, *through_file(path, opt, values, state, source), target)
    assert_same_bits(run[1], {k: on_backend(k, np.array(x), target) for k, x in values.items()})
    assert_identical(opt.state_dict(run[2]), saved)
    assert saved["bfloat16(2, 3)/m"].dtype == np.float32


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_a_transposed_array_keeps_its_order_in_memory_and_so_its_rounding(path, backend):
    opt, w = optlab.create("lamb", lr=0.1), on(backend, random_tree(0, {"w": (40, 50)}))["w"].T
    run = opt, *train(opt, {"w": w}, opt.init({"w": w}), 1)
    loaded = through_file(path, *run)
    assert as_numpy(loaded[1]["w"]).strides == as_numpy(run[1]["w"]).strides == (8, 400)
    assert_same_bits(train(*loaded, 5), train(*run, 5))


keys = st.recursive(
    st.text("a/%#@.0é名\0\"\\[{\udc80", max_size=3) | st.integers() | st.binary(max_size=2)
    | st.sampled_from([None, True, 0.5, np.inf, "__metadata__", "code", "%uDC80"]),
    lambda inner: st.tuples(inner, inner),
    max_leaves=2,
)  # fmt: skip
trees = st.recursive(
    st.floats(-9, 9).map(np.array) | st.none(),
    lambda inner: (
        st.dictionaries(keys, inner, max_size=4)
        | st.dictionaries(keys, inner, max_size=2).map(collections.OrderedDict)
        | st.lists(inner, max_size=2)
        | st.tuples(inner)
    ),
    max_leaves=6,
)


@given(trees)
@settings(derandomize=True, max_examples=40, deadline=None, database=None)
def test_any_keys_and_containers_come_back(tmp_path_factory, branch):
    path, params = tmp_path_factory.getbasetemp() / "keys.safetensors", [branch, np.ones(1)]
    opt = optlab.create("momentum")
    params, state = opt.step(params, params, opt.init(params))
    _, loaded, loaded_state = through_file(path, opt, params, state)
    assert repr(loaded) == repr(params)
    assert_identical(loaded_state, state)
    assert safetensors.numpy.load_file(path)["params/1"] == params[1]


def test_a_keys_name_does_not_depend_on_numpy_or_the_process(path):
    opt, w, part = optlab.create("momentum"), np.ones(1), enum.Enum("Part", {"A": "a"}, type=str)
    params = {np.int64(7): w, (np.str_("x"), np.float32(0.5)): w, "in": {part.A: w}}
    state = opt.init(params)
    assert list(state["leaves"]) == ["#('x', 0.5)", "#7", "in/a"]
    assert list(through_file(path, opt, params, state)[1]) == [7, ("x", 0.5), "in"]
    for key in (object(), frozenset("ab")):
        with pytest.raises(TypeError, match="another name in the next process"):
            optlab.save(path, opt, {key: w}, opt.init({key: w}))


def test_a_part_of_a_sharded_tensor_is_not_saved_as_the_whole(path):
    opt, w = optlab.create("sgd"), on("torch", np.ones(1))
    w.full_tensor = w.clone  # What marks a DTensor, which needs a process group.
    with pytest.raises(ValueError, match=r"DTensor.*full_tensor\(\)"):
        optlab.save(path, opt, w, opt.init(w))


@dataclasses.dataclass
class Layer:
    weight: object
    bias: object
    label: str = "dense"


def test_own_containers_need_a_template_and_are_matched_by_name(path):
    from flax.core import FrozenDict

    Pair = collections.namedtuple("Pair", "a b")
    opt = optlab.create("momentum")
    params = [Layer(np.ones(2), np.zeros(2)), FrozenDict(p=Pair(np.ones(1), -3 * np.ones(1)))]
    params, state = opt.step(params, params, opt.init(params))
    optlab.save(path, opt, params, state)
    with pytest.raises(ValueError, match=r"in a Layer.*template=params"):
        optlab.load(path)
    assert repr(optlab.load(path, template=params)[1]) == repr(params)
    plain = [{"bias": 0, "weight": 0}, {"p": {"b": 0, "a": 0}}]
    _, loaded, state = optlab.load(path, template=plain)
    assert loaded[1]["p"]["b"] == params[1]["p"].b
    assert [opt.state_dict(state)[f"1/p/{k}/m"] for k in "ab"] == [1, -3]
    for template, message in [
        (
            [Layer(np.ones(3), 0.0), plain[1]],
            r"shape \(2,\) at '0/weight', and the template \(3,\)",
        ),
        ([{"bias": 0, "wieght": 0}, plain[1]], "no parameter at '0/wieght'.*'0/weight'"),
        ([plain[0]], "has the parameter '1/p/a'"),
    ]:
        with pytest.raises(ValueError, match=message):
            optlab.load(path, template=template)

"""Sums of squares at the ends of a dtype's range, and the dtypes that a step sends to a device."""

import jax
import numpy as np
import pytest
import torch
from helpers import OPTIMIZERS, objective, on
from torch.utils._python_dispatch import TorchDispatchMode

import optlab
from optlab import ops
from optlab.codegen.fused import threads

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
PATHS = pytest.mark.parametrize("path", ["numpy", "torch", "jit", "fused"])
PAIR = np.array([3.0, 4.0])


def moved(path, name, w, g, dtype="float32", extras=None, **keywords):
    """The weights after one step."""
    opt = optlab.create(name, fused=path == "fused", **keywords)
    backend = {"jit": "jax", "fused": "numpy"}.get(path, path)
    w, g = (on(backend, np.asarray(x, dtype)) for x in (w, g))

    def step(w, g):
        return opt.step(w, g, opt.init(w), **extras or {})[0]

    return np.asarray((jax.jit(step) if path == "jit" else step)(w, g))


@pytest.mark.parametrize("backend", ["numpy", "torch", "jax"])
@pytest.mark.parametrize(("dtype", "size"), [("float32", 1e30), ("float64", 1e300)])
def test_each_row_has_its_norm_whatever_the_others_hold(backend, dtype, size):
    sizes = np.array([[size], [1], [1 / size], [0]])
    x = on(backend, (sizes * PAIR).astype(dtype))
    assert ops.norm(x, 1).dtype == x.dtype
    np.testing.assert_allclose(ops.norm(x, 1), 5 * sizes, rtol=1e-6)
    np.testing.assert_allclose(ops.rms(x, 1), 12.5**0.5 * sizes, rtol=1e-6)


@PATHS
@pytest.mark.parametrize(
    ("dtype", "size", "limit"),
    [
        ("float32", 1e19, 1),
        ("float32", 8e37, 1e-3),
        ("float32", 1e-25, 1e-30),
        ("float64", 1e200, 1),
    ],
)
def test_clipping_keeps_the_direction(path, dtype, size, limit):
    found = moved(path, "sgd", [0, 0], size * PAIR, dtype, lr=1, clip_norm=limit)
    np.testing.assert_allclose(found, -limit * PAIR / 5, rtol=1e-6)


@PATHS
@pytest.mark.parametrize(
    ("name", "w", "g"),
    [("lars", 1, 1e19), ("fromage", 1, 1e-25), ("lamb", 1e20, 1), ("novograd", 0.1, 1e19)],
)
def test_layerwise_rules_agree_with_float64(path, name, w, g):
    w, g = w * PAIR[::-1], g * PAIR
    wanted = moved("numpy", name, w, g, "float64")
    np.testing.assert_allclose(moved(path, name, w, g), wanted, rtol=1e-6)
    assert (wanted < 0.9995 * w).all()


@pytest.mark.parametrize("size", [1e19, 1e-25])
def test_sam_and_polyak_go_the_right_distance(size):
    extras = {"objective": lambda w: (0.0, w)}
    found = moved("numpy", "sgd", [0, 0], size * PAIR, extras=extras, lr=1, sam_rho=5)
    np.testing.assert_allclose(found, -PAIR, rtol=1e-6)
    cap = 1e30 if size < 1 else 1
    found = moved("numpy", "polyak_sgd", [0, 0], size * PAIR, extras={"loss": 25 * size}, lr=cap)
    np.testing.assert_allclose(found, -PAIR, rtol=1e-6)


def test_a_compiled_norm_in_range_costs_no_second_pass(monkeypatch):
    passes, launch = [], threads.launch
    monkeypatch.setattr(threads, "launch", lambda *job: passes.append(launch(*job)))
    moved("fused", "lars", PAIR, PAIR)
    assert len(passes) == 2
    moved("fused", "lars", PAIR, 1e19 * PAIR)
    assert len(passes) == 5


@pytest.mark.parametrize(
    ("like", "size", "wanted"), [(None, 1e-5, 1e-5), (None, 1e25, 1e25), ("axlearn", 1e-5, 1e-3)]
)
def test_a_learner_reports_the_gradients_size(like, size, wanted):
    keywords = {"learning_rate": 0.1, "decouple_weight_decay": True} if like else {}
    learner = optlab.Learner(
        optlab.create("sgd", like=like, **keywords), per_variable_summaries=True
    )
    params = {"w": np.ones(4, "float32")}
    found = learner.update(params, {"w": size * params["w"]}, learner.init(params))[2]
    assert found["grad_rms/w"] == pytest.approx(wanted, rel=1e-6)


class Dtypes(TorchDispatchMode):
    """Lists the operations that make float64 on the meta device, where any test is true."""

    def __init__(self):
        super().__init__()
        self.wide = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten._local_scalar_dense.default and args[0].is_meta:
            return True if args[0].dtype is torch.bool else 1.0
        result = function(*args, **kwargs or {})
        for x in result if isinstance(result, tuple | list) else [result]:
            if torch.is_tensor(x) and x.is_meta and x.dtype is torch.float64:
                self.wide.add(str(function))
        return result


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_float32_device_is_sent_no_float64(name):
    opt, params = OPTIMIZERS[name], {"weight": torch.ones(3, 2, device="meta")}
    with Dtypes() as seen:
        state = opt.init(params)
        for _ in range(opt.settings.get("accumulate", 1)):
            loss, grads = objective(params)
            params, state = opt.step(params, grads, state, loss=loss, objective=objective)
    assert not seen.wide


@pytest.mark.parametrize("name", ["lbfgs", "newton"])
def test_a_line_search_finds_the_bottom_of_a_steep_bowl(name):
    opt, w, steepness = optlab.create(name), PAIR.astype("float32"), np.float32([1e20, 3e20])

    def bowl(w):
        return ops.dot(w, steepness * w) / 2, steepness * w

    state = opt.init(w)
    for _ in range(8):
        w, state = opt.step(w, bowl(w)[1], state, objective=bowl)
    np.testing.assert_allclose(w, 0, atol=1e-4)


def test_norms_need_no_branch_under_vmap():
    opt, w = optlab.create("momentum", lr=1, clip_norm=1), torch.zeros(2)
    grads = torch.tensor([[3e19, 4e19], [0.3, 0.4]])
    found = torch.vmap(lambda g: opt.step(w, g, opt.init(w))[0])(grads)
    np.testing.assert_allclose(found, [[-0.6, -0.8], [-0.3, -0.4]], rtol=1e-6)

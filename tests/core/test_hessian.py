"""The products with the Hessian that a rule gets as `hvp`."""

import jax
import numpy as np
import pytest
import torch
from helpers import BACKENDS, assert_close, on, random_tree

import optlab
from optlab import ops

SHAPES = {"a": (2, 2), "b": ()}
W, V = random_tree(0, SHAPES), random_tree(1, SHAPES)
every_backend = pytest.mark.parametrize("backend", BACKENDS)


class Probe(optlab.Rule):
    """Keeps the Hessian's product with its slot v."""

    whole_tree = True

    def init(self, w):
        return {"v": w, "product": w}

    def update(self, w, g, t, v, product, hvp):
        return 0 * w, {"v": v, "product": hvp(v)}


def product(w, v, grads=None, modifiers=None, **given):
    opt = optlab.create(Probe, **modifiers or {})
    _, state = opt.step(w, grads or w, opt.init(v), **given)
    return {name: slots["product"] for name, slots in state["leaves"].items()}


def loss(p):
    return ops.sum(ops.sin(p["a"] * p["b"]))


def objective(p):
    slope = ops.cos(p["a"] * p["b"])
    return loss(p), {"a": slope * p["b"], "b": ops.sum(slope * p["a"])}


def exact(w=W, v=V):
    return on("numpy", jax.jvp(jax.grad(loss), [on("jax", w)], [on("jax", v)])[1])


def tracked(tree):
    return {name: x.requires_grad_() for name, x in on("torch", tree).items()}


@every_backend
@pytest.mark.parametrize("size", [1, 1e-200, 1e200])
def test_products_come_from_the_objective_whatever_the_vectors_size(backend, size):
    v = on(backend, {name: size * x for name, x in V.items()})
    found = product(on(backend, W), v, objective=objective)
    tolerance = 1e-14 if backend == "jax" else 1e-10
    assert_close({name: x / size for name, x in found.items()}, exact(), tolerance)


@every_backend
def test_a_zero_vector_gives_zero(backend):
    zeros = on(backend, {name: 0 * x for name, x in V.items()})
    assert_close(product(on(backend, W), zeros, objective=objective), zeros, 0)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float16, 0.02), (torch.bfloat16, 0.1)]
)
def test_differences_widen_for_low_precision(dtype, tolerance):
    w, v = ({name: x.to(dtype) for name, x in on("torch", tree).items()} for tree in (W, V))
    assert_close(product(w, v, objective=objective), exact(), tolerance)


def test_differences_widen_for_large_weights():
    w = {"w": np.array([1e9])}
    found = product(w, {"w": np.ones(1)}, objective=lambda p: (0.0, {"w": p["w"] ** 2 / 2e9}))
    assert_close(found, {"w": np.ones(1)})


@every_backend
def test_the_callers_hvp_replaces_the_objective(backend):
    def hvp(v):
        return {"a": 2 * v["a"], "b": 3 * v["b"]}

    assert_close(product(on(backend, W), on(backend, V), hvp=hvp, objective=pytest.fail), hvp(V))


@every_backend
@pytest.mark.parametrize("own", [False, True])
def test_maximize_and_coupled_decay_reach_the_product(backend, own):
    given = {"hvp": lambda _: on(backend, exact())} if own else {"objective": objective}
    w, v, modifiers = on(backend, W), on(backend, V), {"maximize": True, "weight_decay": 0.5}
    expected = {name: 0.5 * V[name] - x for name, x in exact().items()}
    assert_close(product(w, v, modifiers=modifiers, **given), expected, 1e-10)


def test_a_skipped_leaf_is_held_still():
    grads, still = {"a": W["a"], "b": None}, V | {"b": np.zeros(())}
    for given in ({"objective": objective}, {"hvp": lambda v: exact(W, v)}):
        assert_close(product(W, V, grads, **given)["a"], exact(W, still)["a"], 1e-10)


def test_with_neither_the_error_says_what_to_pass():
    with pytest.raises(TypeError, match="objective="):
        product(W, V)


def test_torch_is_exact_from_one_evaluation_when_the_gradients_have_a_graph():
    calls = []

    def recorded(p):
        calls.append(value := loss(p) + 3 * p["c"])
        grads = torch.autograd.grad(value, [*p.values()], create_graph=True)
        return value, dict(zip(p, grads, strict=True))

    w, v = tracked(W | {"c": 1.0}), on("torch", V | {"c": 1.0})
    with torch.no_grad():
        assert_close(product(w, v, objective=recorded), exact() | {"c": 0}, 1e-15)
    assert len(calls) == 1


@pytest.mark.parametrize("decay", [None, 0.5], ids=["no graph", "part of a graph"])
def test_a_torch_objective_may_call_backward(decay):
    def plain(p):
        loss(p).backward()
        return 0.0, {k: x.grad if decay is None else x.grad + decay * x for k, x in p.items()}

    w = tracked(W)
    expected = {name: x + (decay or 0) * V[name] for name, x in exact().items()}
    assert_close(product(w, on("torch", V), objective=plain), expected, 1e-10)
    assert w["a"].grad is None


def test_a_torch_objective_may_work_on_copies():
    def copying(p):
        return objective({name: x.detach().requires_grad_() for name, x in p.items()})

    assert_close(product(tracked(W), on("torch", V), objective=copying), exact(), 1e-10)


@pytest.mark.parametrize(
    ("activation", "brightness", "tolerance"),
    [(torch.tanh, 1, 1e-3), (torch.tanh, 255, 1e-2), (torch.relu, 1, 0.1)],
)
def test_float32_differences_suit_a_wide_network(activation, brightness, tolerance):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        w = {"a": torch.nn.Linear(784, 256).weight.data, "b": torch.nn.Linear(256, 10).weight.data}
        x, y = brightness * torch.rand(64, 784), torch.randint(10, (64,))
        v = {name: torch.randn_like(p).sign() for name, p in w.items()}

    @torch.func.grad
    def gradient(p):
        return torch.nn.functional.cross_entropy(activation(x @ p["a"].T) @ p["b"].T, y)

    found = product(w, v, objective=lambda p: (0.0, gradient(p)))
    for name, wanted in torch.func.vjp(gradient, w)[1](v)[0].items():
        assert (found[name] - wanted).norm() < tolerance * wanted.norm()


def test_differences_narrow_for_a_loss_that_turns_on_a_fine_scale():
    w = {"w": np.array([1e-5])}
    found = product(w, {"w": np.ones(1)}, objective=lambda p: (0.0, {"w": np.sin(1e4 * p["w"])}))
    assert_close(found, {"w": np.array([1e4 * np.cos(0.1)])}, 1e-6)

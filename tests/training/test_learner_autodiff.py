"""`forward_and_backward`, with torch's and JAX's autodiff."""

import jax
import numpy as np
import pytest
import torch
from helpers import assert_close, objective, on, random_tree
from learner_helpers import SGD

import optlab
from optlab import Learner


@pytest.mark.parametrize(
    ("name", "backend"),
    [("sam_adam", "torch"), ("lbfgs", "torch"), ("newton", "torch"), ("sophia", "jax")],
)
def test_autodiff_serves_optimizers_that_evaluate_again(name, backend):
    opt, params = optlab.create(name), random_tree(0, {"a": (2,), "b": (2,)})
    learner, alone = Learner(opt, [("b", "no_update")]), {"a": params["a"]}

    def part(at):
        loss, grads = objective(at | {"b": params["b"]})
        return loss, {"a": grads["a"]}

    def hvp(v):
        return {"a": v["a"].sum() / 40 + (3 * params["a"] ** 2 + 1 / 100) * v["a"]}

    def first_step(at):
        return learner.forward_and_backward(lambda at, _: objective(at)[0], 0, at, learner.init(at))

    new, state = opt.step(alone, part(alone)[1], opt.init(alone), objective=part, hvp=hvp)
    step = (jax.jit(first_step) if backend == "jax" else first_step)(on(backend, params))
    assert_close([step.params, step.state["optimizer"]], [params | new, state], 1e-14)


def test_a_module_with_batch_norm_trains_as_under_torchs_own_step():
    module = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3)).double()
    params = {name: x.clone() for name, x in module.state_dict().items()}
    learner = Learner(SGD, [(r".*\.(running|num)_.*", "state_updates")])

    def fn(params, x):
        buffers = {name: params[name].clone() for name, _ in module.named_buffers()}
        return torch.func.functional_call(module, params | buffers, x).sin().sum(), None, buffers

    x = torch.tensor(random_tree(0, {"x": (4, 2)})["x"])
    step = learner.forward_and_backward(fn, x, params, learner.init(params))
    module(x).sin().sum().backward()
    moved = {name: (w - 0.5 * w.grad).detach() for name, w in module.named_parameters()}
    assert_close(step.params, module.state_dict() | moved)


def test_a_frozen_batch_norm_keeps_its_statistics():
    module = torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.Linear(2, 1))
    params = {name: x.clone() for name, x in module.state_dict().items()}
    learner = Learner(SGD, [(r"0\..*", "no_update")])

    def fn(params, x):
        return torch.func.functional_call(module, params, x).sum()

    step = learner.forward_and_backward(fn, torch.ones(3, 2), params, learner.init(params))
    assert params["0.running_mean"].tolist() == step.params["0.running_mean"].tolist() == [0, 0]


def test_torch_differentiates_only_what_is_trained_and_leaves_the_callers_tensors():
    params = {k: torch.nn.Parameter(torch.ones(2)) for k in ("used", "unused", "frozen")}
    learner = Learner(optlab.create("sgd", lr=0.5, weight_decay=1.0), [("frozen", "no_update")])

    def fn(at, scale):
        return scale * (at["used"] * at["frozen"]).sum(), at["frozen"].requires_grad, None

    with torch.no_grad():
        step = learner.forward_and_backward(fn, 3, params, learner.init(params))
    assert {k: w[0].item() for k, w in step.params.items()} == {
        "used": -1,
        "unused": 0.5,
        "frozen": 1,
    }
    assert (step.aux, step.loss.requires_grad) == (False, False)
    assert all(w.grad is None for w in params.values())


def test_complex_parameters_descend_under_both_autodiffs():
    for backend in ("torch", "jax"):
        learner, z = Learner(optlab.create("sgd", lr=0.25)), on(backend, np.array([2 + 4j]))
        step = learner.forward_and_backward(lambda z, _: (abs(z) ** 2).sum(), 0, z, learner.init(z))
        assert_close(step.params, np.array([1 + 2j]))


def test_a_forward_pass_that_writes_into_its_buffers_leaves_the_callers():
    def fn(params, x):
        return params["w"].sum(), None, {"mean": params["mean"].add_(1), "n": params["n"].add_(1)}

    params = {"w": torch.ones(1), "mean": torch.zeros(1), "n": torch.tensor(0)}
    learner = Learner(optlab.create("sgd", sam_rho=0.1), [("mean", "state_updates")])
    new = learner.forward_and_backward(fn, None, params, learner.init(params)).params
    assert [x[k].item() for x in (params, new) for k in ("mean", "n")] == [0, 0, 1, 1]

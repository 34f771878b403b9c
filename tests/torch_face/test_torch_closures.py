"""Closures beside loss scaling, accumulation, batch statistics and a device's generator."""

import types

import pytest
import torch
from face_inputs import assert_same, parameter

from optlab.torch import create
from optlab.torch.closure import Generators


@pytest.mark.parametrize("name", ["sam", "sgd"])
def test_a_closure_under_grad_scaler_is_refused(name):
    w, scaler = parameter([1.0], torch.float32), torch.amp.GradScaler("cpu", init_scale=1024)
    optimizer = create([w], name, lr=0.1)

    def closure():
        optimizer.zero_grad()
        scaler.scale(w.square().sum() / 2).backward()

    closure()
    with pytest.raises(RuntimeError, match=r"GradScaler.*bfloat16"):
        scaler.step(optimizer, closure)
    assert w.item() == 1
    scaler = torch.amp.GradScaler("cpu", enabled=False)
    scaler.step(optimizer, closure)
    assert w.item() < 1


@pytest.mark.filterwarnings("ignore:Using backward")
def test_a_scaled_graph_is_refused():
    w, scaler = parameter([1.0], torch.float32), torch.amp.GradScaler("cpu")
    scaler.scale(w.pow(4).sum()).backward(create_graph=True)
    with pytest.raises(RuntimeError, match="GradScaler"):
        scaler.step(create([w], "adahessian"))


@pytest.mark.parametrize("name", ["sam", "polyak_sgd", "lbfgs", "sophia"])
@pytest.mark.parametrize("set_to_none", [False, True])
def test_a_closure_must_cover_the_whole_batch(name, set_to_none):
    w = parameter([1.0])
    optimizer = create([w], name)

    def micro_batch():
        loss = w.square().sum() / 2
        loss.backward()
        return loss

    def whole_batch():
        optimizer.zero_grad(set_to_none)
        return micro_batch() + micro_batch()

    micro_batch()
    with pytest.raises(RuntimeError, match="cover the whole batch"):
        optimizer.step(micro_batch)
    assert w.item() == 1
    optimizer.step(whole_batch)
    assert w.item() < 1


@pytest.mark.parametrize("name", ["sam_sgd", "lbfgs", "adahessian"])
@pytest.mark.parametrize("given", [lambda m: m, lambda m: m[1], torch.nn.Module.parameters])
def test_batch_statistics_are_updated_once_a_step(name, given):
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(1, momentum=0.5), torch.nn.Linear(1, 1))
    optimizer = create(given(model), name)

    def closure():
        optimizer.zero_grad()
        loss = (model(torch.tensor([[1.0], [3.0]])) - 1).square().sum()
        loss.backward()
        return loss

    optimizer.step(closure)
    assert (model[0].running_mean.item(), model[0].num_batches_tracked.item()) == (1, 1)


def test_the_generator_of_the_parameters_device_is_replayed(monkeypatch):
    generator, device = torch.Generator(), torch.device("cuda", 1)
    module = types.SimpleNamespace(
        get_rng_state=lambda at: {device: generator}[at].get_state(),
        set_rng_state=lambda state, at: {device: generator}[at].set_state(state),
    )
    monkeypatch.setattr(torch, "get_device_module", lambda at: module)
    start = Generators({device, torch.device("cpu")})
    first = torch.rand(3, generator=generator), torch.rand(3)
    start.restore()
    assert_same((torch.rand(3, generator=generator), torch.rand(3)), first)


@pytest.mark.filterwarnings("ignore:Using backward")
def test_curvature_by_differences_is_refused_under_autocast():
    model = torch.nn.Linear(2, 1)
    optimizer = create(model, "adahessian")

    def closure(create_graph=False):
        optimizer.zero_grad()
        with torch.autocast("cpu"):
            loss = (model(torch.ones(2)) - 3).square().sum()
        loss.backward(create_graph=create_graph)
        return loss

    with pytest.raises(RuntimeError, match="create_graph=True"):
        optimizer.step(closure)
    assert optimizer.step(lambda: closure(True)) > closure()

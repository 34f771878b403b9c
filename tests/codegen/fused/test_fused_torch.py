"""The compiled step on torch's tensors: in place in the face, and on torch's own threads."""

import concurrent.futures
import os
import signal
import tracemalloc

import numpy as np
import pytest
import torch
from fused_helpers import gradients, trained, tree_of, watched

import optlab
import optlab.torch
from optlab.codegen.fused import threads


def parameter(*shape, dtype=torch.float32, layout=lambda x: x):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    return torch.nn.Parameter(layout(values.to(dtype)))


def train(params, name="adamw", steps=3, **keywords):
    optimizer = optlab.torch.create(params, name, lr=0.1, **keywords)
    random = torch.Generator().manual_seed(1)
    for _ in range(steps):
        for p in params:
            p.grad = torch.randn(p.shape, generator=random, dtype=p.dtype)
        optimizer.step()
    return optimizer


@pytest.fixture
def two_threads(monkeypatch):
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    monkeypatch.setattr(threads, "cores", lambda: 2)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("name", ["adamw", "adafactor"])
def test_every_layout_is_stepped_in_its_own_memory(name):
    def model():
        return [
            parameter(6, 5),
            parameter(6, 5, layout=torch.t),
            parameter(12, 5, layout=lambda x: x[1::2]),
            parameter(4, 3, 2, 2, layout=lambda x: x.to(memory_format=torch.channels_last)),
            parameter(),
            parameter(0, 3),
        ]

    ours, expected = model(), model()
    places = [(p.data_ptr(), p.stride()) for p in ours]
    with watched() as (compiled, plain):
        fast = train(ours, name, fused=True)
    slow = train(expected, name, fused=False)
    assert len(compiled) == 5 and not plain
    assert [(p.data_ptr(), p.stride()) for p in ours] == places
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close([fast.state[p] for p in ours], [slow.state[p] for p in expected])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_small_steps_add_up_in_half_precision(dtype):
    p = torch.nn.Parameter(torch.ones(40, dtype=dtype))
    p.grad = torch.ones_like(p)
    optimizer = optlab.torch.create([p], "sgd", lr=2**-13, fused=True)
    with watched() as (compiled, _):
        for _ in range(64):
            optimizer.step()
    assert compiled and (p == 1 - 2**-7).all()


@pytest.mark.parametrize("fused", [True, False])
def test_autograd_sees_the_change(fused):
    p = parameter(5)
    loss = (p * p).sum()
    train([p], fused=fused)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_large_step_allocates_no_array():
    optimizer = train([parameter(400, 500)], clip_norm=1.0)
    tracemalloc.start()
    with torch.profiler.profile(profile_memory=True) as profile:
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        optimizer.step()
        peak = tracemalloc.get_traced_memory()[1] - before
    tracemalloc.stop()
    assert peak < 100_000
    assert all(event.cpu_memory_usage < 1000 for event in profile.events())


def test_the_pure_api_changes_no_input():
    w, g = parameter(6, 5), torch.ones(6, 5)
    opt = optlab.create("adamw", fused=True)
    state, before = opt.init(w), w.detach().clone()
    with watched() as (compiled, _):
        new, _ = opt.step(w, g, state)
    assert compiled and new.requires_grad and new.is_leaf
    assert torch.equal(w, before) and not any(x.any() for x in opt.state_dict(state).values())
    torch.testing.assert_close(new, opt.replace(fused=False).step(w, g, state)[0])


def test_tensors_without_plain_memory_take_the_plain_path():
    w = torch.ones(3, 4)
    with watched() as (compiled, _):
        zero = torch._efficientzerotensor(3, 4)
        sgd = optlab.create("sgd", fused=True)
        assert torch.equal(sgd.step(w, zero, sgd.init(w))[0], w)
        shared = [torch.nn.Parameter(w), torch.nn.Parameter(w)]
        train(shared, fused=True)
    assert not compiled


def test_the_result_does_not_depend_on_the_threads(two_threads):
    def result(_=None):
        params = [parameter(700, 300), parameter(700, 300), parameter(9)]
        train(params, "adafactor")
        return torch.cat([p.detach().flatten() for p in params])

    together = result()
    with concurrent.futures.ThreadPoolExecutor(3) as callers:
        assert all(torch.equal(x, together) for x in callers.map(result, range(3)))
    torch.set_num_threads(1)
    assert torch.equal(result(), together)


@pytest.mark.parametrize("name", ["momentum", "lars", "adafactor"])
def test_a_model_large_enough_for_long_tasks_agrees_with_the_plain_path(name, two_threads):
    params = tree_of((2100, 2001), (70_001,), (3, 5))
    assert threads.tasks((2100 * 2001,), 1, 1, False).rows[0, 2] > threads._SHORTEST
    with watched() as (_, plain):
        actual = trained(optlab.create(name, lr=0.1), params, 2)
    assert not plain

    # numpy adds up a long float32 column less accurately than the kernel, so it gets float64.
    def wide(tree):
        return {key: x.astype(float) for key, x in tree.items()}

    opt = optlab.create(name, lr=0.1, fused=False)
    for key, x in trained(opt, wide(params), 2, lambda _, t: wide(gradients(params, t))).items():
        assert np.abs(actual[key] - x).max() <= 8 * np.finfo("float32").eps * np.abs(x).max(), key


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_step(two_threads):
    params, opt = tree_of((200_000,)), optlab.create("adamw")
    expected = trained(opt, params, 1)["0"]
    optimizer = train([parameter(200_000)])
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            optimizer.step()
            os._exit(not np.array_equal(trained(opt, params, 1)["0"], expected))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_parameters_that_overlap_are_stepped_one_after_the_other():
    def result(fused):
        memory = torch.arange(30.0).reshape(5, 6)
        train([torch.nn.Parameter(x) for x in (memory, memory[:, 1::2])], fused=fused)
        return memory

    torch.testing.assert_close(result(True), result(False))


CHANGES = {
    "rate": lambda o, p, q: o.param_groups[0].update(lr=0.5),
    "switch": lambda o, p, q: o.param_groups[0].update(maximize=True),
    "no gradient": lambda o, p, q: setattr(p, "grad", None),
    "new gradient": lambda o, p, q: setattr(q, "grad", torch.ones(6, 5)),
    "transposed gradient": lambda o, p, q: setattr(p, "grad", p.grad.t().contiguous().t()),
    "sparse gradient": lambda o, p, q: setattr(p, "grad", p.grad.to_sparse()),
    "new memory": lambda o, p, q: setattr(p, "data", torch.ones(5, 6).t()),
    "new slot": lambda o, p, q: o.state[p].update(m=torch.ones(5, 6).t()),
    "count": lambda o, p, q: o.state[p].update(step=40),
    "negated view": lambda o, p, q: setattr(p, "grad", torch._neg_view(p.grad)),
    "tensor counts": lambda o, p, q: [s.update(step=torch.tensor(7.0)) for s in o.state.values()],
    "lost state": lambda o, p, q: o.state.pop(p),
    "emptied state": lambda o, p, q: o.state[p].clear(),
    "loaded state": lambda o, p, q: o.load_state_dict(o.state_dict()),
    "dropped": lambda o, p, q: o.param_groups[0]["params"].pop(0),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_between_steps_is_seen(change):
    def result(fused):
        params = [parameter(6, 5) for _ in range(3)]
        optimizer = optlab.torch.create(params, "adamw", lr=0.1, fused=fused)
        for p in params[:2]:
            p.grad = p.detach().sin()
        optimizer.step()
        with watched() as (sorted_again, _):
            optimizer.step()
        assert not sorted_again
        change(optimizer, params[0], params[2])
        for _ in range(3):
            optimizer.step()
        return params, [optimizer.state[p] for p in params]

    torch.testing.assert_close(result(True), result(False))


def test_an_epsilon_set_to_zero_between_steps_gives_no_nan():
    p = parameter(6, 5)
    optimizer = optlab.torch.create([p], "adam", fused=True)
    p.grad = torch.zeros_like(p)
    for eps in (1e-8, 1e-8, 0.0):
        optimizer.param_groups[0]["eps"] = eps
        optimizer.step()
    assert torch.equal(p, parameter(6, 5))

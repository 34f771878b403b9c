"""The torch face as a `torch.optim.Optimizer`: groups, schedulers, closures and hooks."""

import copy
import pickle
import warnings

import pytest
import torch
from face_inputs import (
    assert_near,
    assert_same,
    copies,
    loss_of,
    parameter,
    push,
    random_parameters,
    train,
)
from torch.optim import lr_scheduler

import optlab
import optlab.sparse
from optlab.torch import create


class Halving(optlab.Rule):
    lr: float = optlab.hyper(0.5, at_least=0)

    def init(self, w):
        return {"last": optlab.ops.zeros_like(w)}

    def update(self, w, g, t, last):
        last *= 0.5
        return self.lr * (g + last), {"last": g}


def test_a_readers_rule_steps_and_pickles():
    w = parameter([0.0])
    optimizer = create([w], Halving)
    assert isinstance(optimizer, torch.optim.Optimizer)
    push(optimizer, (w, 2))
    w.grad.zero_()
    twin, twin_w = pickle.loads(pickle.dumps((optimizer, w)))
    push(twin, (twin_w, 2))
    assert (w.item(), twin_w.item()) == (-1, -2.5)
    assert "Halving" in repr(twin)
    assert "lr: 0.5" in repr(twin)
    assert twin.defaults == optimizer.defaults


class Swapping(optlab.Rule):
    __module__ = "optlab.tests"  # Like the built-in rules, it is then given no copies.

    def init(self, w):
        return {"a": optlab.ops.zeros_like(w), "b": optlab.ops.ones_like(w)}

    def update(self, w, g, t, a, b):
        return a, {"a": b, "b": a}


def test_state_is_written_in_place_even_when_slots_change_places():
    w = parameter([0.0])
    optimizer = create([w], Swapping)
    push(optimizer, (w, 0))
    a = optimizer.state[w]["a"]
    push(optimizer, (w, 0), times=3)
    assert (w.item(), a.item()) == (-2, 0)
    assert optimizer.state[w]["a"] is a


def test_two_parameters_on_one_memory_both_take_their_step_as_in_torch():
    a = parameter([0.0])
    b = torch.nn.Parameter(a.detach())
    push(create([a, b], "sgd", lr=1), (a, 1), (b, 2))
    assert a.item() == -3


SCHEDULERS = {
    "one cycle": lambda o: lr_scheduler.OneCycleLR(o, [0.1, 0.05], total_steps=10),
    "cyclic": lambda o: lr_scheduler.CyclicLR(o, 0.01, 0.1, step_size_up=3),
    "warm-up from 0": lambda o: lr_scheduler.LambdaLR(o, lambda step: step / 8),
}
PEERS = [
    ("adamw", None, torch.optim.AdamW, {}),
    ("momentum", None, torch.optim.SGD, {"momentum": 0.9}),
    ("rmsprop", None, torch.optim.RMSprop, {}),
    ("adamw", "torch", torch.optim.AdamW, {"amsgrad": True, "foreach": True}),
    ("sgd", "torch", torch.optim.SGD, {}),
]


@pytest.mark.parametrize("scheduler", SCHEDULERS.values(), ids=SCHEDULERS)
@pytest.mark.parametrize(("name", "like", "peer", "options"), PEERS)
def test_torchs_schedulers_drive_it_as_they_drive_torchs(name, like, peer, options, scheduler):
    ends = []
    for make in lambda groups, **given: create(groups, name, like=like, **given), peer:
        params = random_parameters()
        weight, *others = params.values()
        groups = [{"params": weight, "weight_decay": 0.1}, {"params": others, "lr": 0.02}]
        optimizer = make(groups, lr=0.01, **options)
        train(optimizer, params, 8, scheduler(optimizer).step)
        ends.append(params)
    assert_near(*ends)


def test_one_cycle_cycles_muons_momentum_and_not_its_fallbacks():
    optimizer = create(random_parameters(), "muon", betas=(0.8, 0.9))
    lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=10, max_momentum=0.99)
    assert [optimizer.param_groups[0][k] for k in ("momentum", "beta1")] == [0.99, 0.8]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda w: create("adam", [w]), TypeError, "parameters come first"),
        (lambda w: create([], "adam"), ValueError, "empty"),
        (lambda w: create([{"params": {w}}], "adam"), TypeError, "list"),
        (lambda w: create([w], "adam", fused="yes"), ValueError, "fused"),
        (lambda w: create([w], "adam", lr=-1), ValueError, "lr"),
        (lambda w: create([{"params": w, "lr": 1}], "sgd", like="timm", lr=-1), ValueError, "lr"),
        (lambda w: create([w], "adam", beta1=0.5, betas=(0.9, 0.9)), TypeError, "Both"),
        (lambda w: create([w], "sgd", betas=(0.9, 0.9)), TypeError, "betas"),
        (lambda w: create([w], "adam", like="torch", capturable=True), ValueError, "capturable"),
        (lambda w: create([w], optlab.sparse.create("adam")), TypeError, "step of its own"),
        (lambda w: push(create([w], "sam"), (w, 1)), TypeError, r"step\(closure\)"),
        (lambda w: push(create([w], "sophia"), (w, 1)), TypeError, "create_graph"),
        (lambda w: push(create([w], "polyak_sgd"), (w, 1)), TypeError, "needs the loss"),
    ],
)
def test_misuse_is_explained(call, error, message):
    w = parameter([1.0])
    with pytest.raises(error, match=message):
        call(w)
    assert w.item() == 1


def test_grad_scaler_unscales_and_skips():
    w, scaler = parameter([1.0], torch.float32), torch.amp.GradScaler("cpu", init_scale=1024)
    optimizer = create([w], "momentum", lr=0.25)
    for slope in 2.0, torch.inf:
        optimizer.zero_grad()
        scaler.scale((slope * w).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    assert (w.item(), optimizer.state[w]["step"], scaler.get_scale()) == (0.5, 1, 512)


def test_each_hook_runs_once():
    w, calls = parameter([0.0]), []
    optimizer = create([w], "adam")
    kinds = [f"{a}_{b}" for a in ("step", "state_dict", "load_state_dict") for b in ("pre", "post")]
    for kind in kinds:
        getattr(optimizer, f"register_{kind}_hook")(lambda *_, kind=kind: calls.append(kind))
    push(optimizer, (w, 1))
    optimizer.load_state_dict(optimizer.state_dict())
    assert calls == kinds


def test_step_returns_the_closures_loss_and_takes_a_loss():
    w = parameter([2.0])
    optimizer = create([w], "polyak_sgd")
    w.grad = torch.tensor([4.0], dtype=w.dtype)
    with torch.no_grad():
        assert optimizer.step(lambda: torch.is_grad_enabled() and 4.0) == 4
    assert w.item() == pytest.approx(1)
    optimizer.step(loss=torch.tensor(2.0))
    assert w.item() == pytest.approx(0.5)


def test_a_closure_that_fails_midway_loses_nothing():
    params, calls = random_parameters(), []
    before, optimizer = copies(params), create(params, "sam")

    def closure():
        if calls:
            raise KeyboardInterrupt
        calls.append(loss_of(params).backward())

    with pytest.raises(KeyboardInterrupt):
        optimizer.step(closure)
    assert_same(params, before)
    assert all(p.grad is not None for p in params.values())


def test_each_evaluation_of_a_step_sees_the_same_dropout():
    w, draws = parameter([1.0]), []
    optimizer = create([w], "sam")

    def closure():
        optimizer.zero_grad()
        draws.append(torch.rand(()).item())
        w.square().sum().backward()

    optimizer.step(closure)
    optimizer.step(closure)
    assert draws[0] == draws[1] != draws[2] == draws[3]


def test_a_graph_of_the_gradients_gives_exact_curvature():
    w, flat = parameter([1.0, 1.0]), parameter([0.0])
    optimizer = create([w, flat], "adahessian", lr=0.5, eps=1.0)
    assert optimizer.is_second_order
    assert not create([w], "adam").is_second_order
    with warnings.catch_warnings(action="ignore"):  # torch warns of the reference cycle.
        (w[0] ** 4 + w[1] ** 2 + flat.sum()).backward(create_graph=True)
    optimizer.step()
    assert [*w.tolist(), flat.item()] == pytest.approx([1 - 2 / 13, 1 - 1 / 3, -0.5], rel=1e-14)
    assert not any(x.requires_grad for x in optimizer.state[w].values() if torch.is_tensor(x))


def test_state_follows_its_parameters_dtype_and_device():
    model = torch.nn.Linear(2, 1, bias=False)
    optimizer, w = create(model, "adam"), model.weight
    for count, (dtype, wide) in enumerate(
        [(torch.float32,) * 2, (torch.float64,) * 2, (torch.bfloat16, torch.float32)], 1
    ):
        model.to(dtype)
        push(optimizer, (w, 1))
        assert optimizer.state[w]["m"].dtype == wide
        assert optimizer.state[w]["m"][0, 0].item() == pytest.approx(1 - 0.9**count)
    w.grad = None
    torch.utils.swap_tensors(w, torch.nn.Parameter(w.detach().to("meta")))
    w.grad = torch.ones_like(w)
    optimizer.step()
    assert (optimizer.state[w]["m"].device.type, optimizer.state[w]["step"]) == ("meta", 4)


def test_clearing_the_state_starts_afresh():
    params = random_parameters()
    optimizer = create(params, "prodigy")
    train(optimizer, params, 4)
    optimizer.state.clear()
    twin = copy.deepcopy(params)
    train(optimizer, params, 3)
    train(create(twin, "prodigy"), twin, 3)
    assert_same(params, twin)

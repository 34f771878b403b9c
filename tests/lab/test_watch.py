"""A watch on a torch optimizer: what it records, and that the training goes on as without it."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
import torch
from torch import nn, optim
from watched import convnet, found, gpt2, mlp, regression, train, warm_cosine, watched

import optlab
import optlab.torch

OPTIMIZERS = {
    "nesterov": lambda m: optim.SGD(m.parameters(), 0.05, 0.9, nesterov=True, foreach=True),
    "fused": lambda m: optim.AdamW(m.parameters(), fused=True),
    "adafactor": lambda m: optim.Adafactor(m.parameters()),
    "lbfgs": lambda m: optim.LBFGS(m.parameters(), max_iter=2, line_search_fn="strong_wolfe"),
    "muon": lambda m: optlab.torch.create(m, "muon"),
    "sam": lambda m: optlab.torch.create(m, "sam_adam"),
}


def flat(x):
    x = x.detach().to_dense()
    return (torch.view_as_real(x) if x.is_complex() else x).double().flatten().numpy().copy()


class ByHand:
    """Takes steps through a closure, and works out in float64 what a watch should record."""

    def __init__(self, module, optimizer, loss):
        self.named, self.optimizer, self.loss = dict(module.named_parameters()), optimizer, loss
        self.rows, self.previous = [], None

    def step(self):
        before, calls = {k: flat(p) for k, p in self.named.items()}, []

        def closure():
            self.optimizer.zero_grad()
            loss = self.loss()
            loss.backward()
            calls.append((loss.item(), {k: flat(p.grad) for k, p in self.named.items()}))
            return loss

        self.optimizer.step(closure)
        change = {k: flat(p) - before[k] for k, p in self.named.items()}
        self.rows.append((*calls[0], before, change, self.previous))
        self.previous = change

    def check(self, history, rtol=1e-4):
        norm = np.linalg.norm
        for i, step in enumerate(history["step"]):
            loss, grads, weights, change, previous = self.rows[step - 1]
            assert history["loss"][i] == loss
            for k, w in weights.items():
                ours = [history[q][k][i] for q in ("grad_norm", "weight_norm", "update_ratio")]
                ratio = norm(change[k]) / norm(w) if w.any() else np.nan
                np.testing.assert_allclose(ours, [norm(grads[k]), norm(w), ratio], rtol=rtol)
                lengths = previous and norm(change[k]) * norm(previous[k])
                cosine = change[k] @ previous[k] / lengths if lengths else np.nan
                np.testing.assert_allclose(
                    np.cos(np.radians(history["angle"][k][i])), cosine, atol=rtol
                )


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_it_records_what_happened_and_changes_no_bit(name):
    ends = []
    for is_watched in (False, True):
        module, x, y, loss = convnet(examples=16)
        optimizer = OPTIMIZERS[name](module)
        scheduler = warm_cosine(optimizer, 9, 2) if name != "lbfgs" else None
        watch = optlab.watch(optimizer, module, every=4) if is_watched else None
        hand = ByHand(module, optimizer, lambda: loss(module, x, y))  # noqa: B023
        for _ in range(8):
            hand.step()
            if scheduler:
                scheduler.step()
        grads = [p.grad for p in module.parameters()]
        ends.append((module.state_dict(), grads, torch.get_rng_state()))
    torch.testing.assert_close(*ends, rtol=0, atol=0)
    assert watch.history["step"].tolist() == [1, 4, 8]
    hand.check(watch.history)


def test_sparse_gradients():
    table = nn.Embedding(20, 4, sparse=True)
    optimizer = optim.SparseAdam(table.parameters())
    watch = optlab.watch(optimizer, table, every=1)
    hand = ByHand(table, optimizer, lambda: table(torch.tensor([3, 3, 7])).square().sum())
    for _ in range(3):
        hand.step()
    hand.check(watch.history)
    assert not table.weight.grad.is_coalesced()


@pytest.mark.parametrize("other", [torch.float16, torch.bfloat16, torch.float64, torch.complex64])
def test_mixed_dtypes_and_a_norm_too_large_for_float16(other):
    torch.manual_seed(0)
    module = nn.ParameterList(
        [torch.randn(3, 3), 2e3 * torch.randn(40, 40).to(other), torch.tensor(2.0)]
    )
    optimizer = optim.SGD(module.parameters(), 50)
    watch = optlab.watch(optimizer, module, every=2)
    hand = ByHand(module, optimizer, lambda: sum(p.abs().float().sum() for p in module))
    for _ in range(4):
        hand.step()
    hand.check(watch.history, rtol=1e-2 if other.itemsize == 2 else 1e-4)
    assert not watch.findings


def test_a_logged_loss_belongs_to_the_step_before_the_call():
    task = mlp()
    optimizer = optim.Adam(task.module.parameters())
    watch = optlab.watch(optimizer, task.module)
    losses = train(task, optimizer, 25, watch)
    assert watch.history["loss"].tolist() == [losses[0], losses[9], losses[19]]
    train(task, optimizer, 15)
    assert (
        watch.history["step"][-2:].tolist() == [30, 40]
        and np.isnan(watch.history["loss"][-2:]).all()
    )


@pytest.mark.parametrize("as_given", [lambda loss: loss, torch.Tensor.item])
def test_a_loop_may_log_before_each_step(as_given):
    module, x, y, loss_of = mlp()
    optimizer = optim.Adam(module.parameters())
    watch, losses = optlab.watch(optimizer, module), []
    for _ in range(25):
        optimizer.zero_grad()
        loss = loss_of(module, x, y)
        loss.backward()
        watch.log(as_given(loss))
        optimizer.step()
        losses.append(loss.item())
    assert watch.history["loss"].tolist() == [losses[0], losses[9], losses[19]]


ORDERS = ["log back step zero", "back log step zero", "back step log zero", "zero back step log"]


@pytest.mark.parametrize(
    ("order", "parts", "skipped"),
    [
        *((order, parts, (0, 1, 4)) for order in ORDERS for parts in (1, 3)),
        *((order, 3, ()) for order in ORDERS),
        ("back step zero log", 1, (0, 1, 4)),
        ("back step zero log", 3, (1, 4)),
        ("log zero back step", 1, (0, 1, 4)),
        ("log zero back step", 3, ()),
    ],
)
def test_a_step_has_the_mean_of_its_micro_batches_and_none_of_a_skipped_steps(
    order, parts, skipped
):
    module, x, y, loss_of = regression()
    optimizer, scaler = optim.SGD(module.parameters(), 0.1), torch.amp.GradScaler("cpu", 8.0)
    watch, losses = optlab.watch(optimizer, module, every=1), []
    zeroes_first = order.index("zero") < order.index("back")
    for i in range(7 * parts):
        loss = loss_of(module, x[i], y[i])
        losses.append(loss.item())
        for action in order.split():
            if action == "log":
                watch.log(loss)
            elif action == "back":
                scaler.scale(loss * (torch.inf if i // parts in skipped else 1)).backward()
            elif action == "zero" and (i + (not zeroes_first)) % parts == 0:
                optimizer.zero_grad()
            elif action == "step" and (i + 1) % parts == 0:
                scaler.step(optimizer)
                scaler.update()
    means = np.delete(np.reshape(losses, (7, parts)).mean(1), skipped)
    np.testing.assert_allclose(watch.history["loss"], means, rtol=1e-12)
    assert not watch.findings


def test_sharded_parameters_are_refused():
    from torch.distributed import destroy_process_group, init_process_group
    from torch.distributed.tensor import distribute_tensor, init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore

    init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    try:
        weight = nn.Parameter(distribute_tensor(torch.ones(2), init_device_mesh("cpu", (1,))))
        with pytest.raises(ValueError, match="Sharded parameters"):
            optlab.watch(optim.SGD([weight]))
    finally:
        destroy_process_group()


def test_tied_frozen_thawed_and_added_parameters():
    task = gpt2(layers=1)
    late, extra = (
        task.module.transformer.wpe.weight.requires_grad_(False),
        nn.Parameter(torch.ones(2)),
    )
    optimizer = optim.AdamW(task.module.parameters())
    watch = optlab.watch(optimizer, task.module, every=2)
    train(task, optimizer, 3, batch=2)
    names = [k for k, p in task.module.named_parameters() if p.requires_grad]
    assert list(watch.history["grad_norm"]) == names and "lm_head.weight" not in names
    late.requires_grad_()
    optimizer.add_param_group({"params": [extra]})
    train(task, optimizer, 3, batch=2)
    norms = watch.history["grad_norm"]
    assert list(norms) == [*names, "transformer.wpe.weight", str(len(names) + 1)]
    assert np.isnan(norms["transformer.wpe.weight"]).tolist() == [True, True, False, False]
    assert norms[str(len(names) + 1)][-1] == 0


def test_without_a_module_the_optimizers_names_are_used():
    task = regression()
    for params, first in (
        (task.module.named_parameters(), "0.weight"),
        (task.module.parameters(), "0"),
    ):
        optimizer = optim.SGD(params, 0.1)
        watch = optlab.watch(optimizer)
        train(task, optimizer, 1)
        assert next(iter(watch.history["angle"])) == first


@pytest.mark.parametrize("make", [OPTIMIZERS["fused"], OPTIMIZERS["muon"]])
def test_a_resumed_optimizer_goes_on_counting(make):
    task = regression()
    first, second = make(task.module), make(task.module)
    train(task, first, 13)
    watch = optlab.watch(second, task.module)
    second.load_state_dict(first.state_dict())
    train(task, second, 17)
    assert watch.history["step"].tolist() == [14, 20, 30]


@pytest.mark.parametrize("fused", [False, True])
def test_a_scalers_skipped_steps_are_no_fault_but_a_nan_loss_is(fused):
    module, x, y, loss_of = mlp(examples=32)
    optimizer = optim.Adam(module.parameters(), fused=fused)
    scaler, watch = (
        torch.amp.GradScaler("cpu", init_scale=2.0**24),
        optlab.watch(optimizer, module, every=1),
    )

    def step(x):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = loss_of(module, x, y)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        watch.log(loss)
        return loss.item()

    losses = [step(x) for _ in range(12)]
    history, taken = watch.history, int(optimizer.state[module[0].weight]["step"])
    assert 2 < taken < 12 and history["loss"].tolist() == losses[-taken:] and not watch.findings
    assert history["grad_norm"]["0.weight"][-1] == pytest.approx(
        module[0].weight.grad.norm().item()
    )
    step(x * torch.nan)
    assert found(watch) == [("nonfinite", history["step"][-1] + 1, ())]


def test_a_subclass_that_calls_its_parents_step_is_counted_once():
    class Mine(optim.SGD):
        def step(self, closure=None):
            return super().step(closure)

    task = regression()
    optim.SGD(task.module.parameters())
    assert watched(task, Mine(task.module.parameters()), 3, every=1).history["step"].tolist() == [
        1,
        2,
        3,
    ]


def test_it_goes_on_after_a_step_that_raised():
    task = regression()
    optimizer = optim.SGD(task.module.parameters())
    watch = optlab.watch(optimizer, task.module, every=1)
    with pytest.raises(ZeroDivisionError):
        optimizer.step(lambda: 1 / 0)
    train(task, optimizer, 2)
    assert watch.history["step"].tolist() == [1, 2]


def test_steps_between_samples_never_wait_for_the_device():
    """A tensor on the meta device has no values, so any read of one raises."""
    module = nn.Linear(3, 3, device="meta")
    optimizer = optim.SGD(module.parameters())
    watch = optlab.watch(optimizer, module)

    def step():
        for is_last in (False, True):
            loss = module(torch.ones(3, device="meta")).sum()
            loss.backward()
            if is_last:
                optimizer.step()
            watch.log(loss)

    with pytest.raises(NotImplementedError, match="meta"):
        step()
    for _ in range(2, 10):
        step()
    with pytest.raises(NotImplementedError, match="meta"):
        step()


@pytest.mark.parametrize("name", ["fused", "muon"])
def test_copies_of_the_optimizer_are_not_watched_and_a_copy_of_the_watch_is_its_record(name):
    task = regression()
    optimizer = OPTIMIZERS[name](task.module)
    watch = optlab.watch(optimizer, task.module, every=1)
    train(task, optimizer, 2, watch)
    for duplicate in (copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))):
        module, twin, record = duplicate((task.module, optimizer, watch))
        train(task._replace(module=module), twin, 1)
        np.testing.assert_equal(record.history, watch.history)
    assert watch.history["step"].tolist() == [1, 2]


def test_a_second_watch_replaces_the_first_and_a_detached_one_holds_no_weights():
    task = regression()
    optimizer = optim.Adam(task.module.parameters())
    first = optlab.watch(optimizer, task.module, every=1)
    train(task, optimizer, 2)
    second = watched(task, optimizer, 2, every=1)
    train(task, optimizer, 2, second)
    assert [x.history["step"].tolist() for x in (first, second)] == [[1, 2], [3, 4]]
    weights = weakref.ref(task.module[0].weight)
    del task, optimizer
    gc.collect(1)
    assert weights() is None


def test_bad_arguments_name_the_mend():
    module = nn.Linear(2, 2)
    optimizer = optim.SGD(module.parameters())
    watch = optlab.watch(optimizer, module)
    for arguments, text in (
        ((module, optimizer), r"Call optlab.watch\(optimizer, module\)"),
        ((optimizer, module.parameters()), "the torch module that the optimizer trains"),
        ((optimizer, nn.Linear(2, 2)), "make the optimizer again"),
        ((optimizer, module, 0), "every must be"),
        ((optimizer, module, 2.5), "every must be"),
        ((optlab.create("adam"), module), "Expected the parameters"),
    ):
        with pytest.raises((TypeError, ValueError), match=text):
            optlab.watch(*arguments)
    optimizer.step()
    with pytest.raises(ValueError, match="pass their mean"):
        watch.log(torch.ones(2))
    assert watch.history["step"].tolist() == [1]

"""`eval`, `train` and `evaluating`, and checkpoints made in either mode."""

import pytest
import torch
from face_inputs import assert_same, parameter, push

import optlab
from optlab.torch import create, from_torch

AVERAGING = pytest.mark.parametrize(
    ("name", "options"), [("schedule_free_sgd", {"beta": 0.5}), ("sgd", {"ema_decay": 0.5})]
)


def stepped(name="schedule_free_sgd", steps=2, **options):
    w = parameter([0.0])
    optimizer = create([w], name, lr=1.0, **options or {"beta": 0.5})
    push(optimizer, (w, 1), times=steps)
    return w, optimizer


@pytest.mark.parametrize("fused", [False, True])
def test_eval_and_train_swap_the_weights_and_may_be_repeated(fused):
    w, optimizer = stepped(beta=0.5, fused=fused)
    for _ in range(2):
        optimizer.eval()
        with optimizer.evaluating():
            assert w.item() == -1.5
        assert w.item() == -1.5
    for _ in range(2):
        optimizer.train()
        assert w.item() == -1.75
    push(optimizer, (w, 1), times=2)
    assert w.item() == -3.25


def test_the_modes_are_nothing_to_other_rules():
    w, optimizer = stepped("sgd", maximize=False)
    before = optimizer.state_dict()
    optimizer.eval()
    assert_same(optimizer.state_dict(), before)
    push(optimizer, (w, 1))
    assert w.item() == -3


@AVERAGING
def test_a_step_while_evaluating_is_refused(name, options):
    w, optimizer = stepped(name, **options)
    with optimizer.evaluating():
        before = optimizer.state_dict()
        with pytest.raises(RuntimeError, match=r"optimizer\.train\(\)"):
            push(optimizer, (w, 1))
        with pytest.raises(ValueError, match=r"optimizer\.train\(\)"):
            from_torch(optimizer, {"w": w})
        assert_same(optimizer.state_dict(), before)


@AVERAGING
@pytest.mark.parametrize("saved_evaluating", [False, True])
@pytest.mark.parametrize("loaded_evaluating", [False, True])
@pytest.mark.parametrize("model_first", [False, True])
def test_a_checkpoint_resumes_from_either_mode_into_either(
    name, options, saved_evaluating, loaded_evaluating, model_first
):
    w, optimizer = stepped(name, **options)
    if saved_evaluating:
        optimizer.eval()
    weight, saved = w.detach().clone(), optimizer.state_dict()
    v, resumed = stepped(name, steps=5, **options)
    if loaded_evaluating:
        resumed.eval()
    loads = [lambda: v.data.copy_(weight), lambda: resumed.load_state_dict(saved)]
    for load in loads if model_first else loads[::-1]:
        load()
    for p, each in (w, optimizer), (v, resumed):
        push(each.train(), (p, 1), times=2)
    assert_same((v, resumed.state_dict()), (w, optimizer.state_dict()))


def test_loading_the_optimizer_alone_while_evaluating_brings_back_the_training_point():
    w, optimizer = stepped()
    saved = optimizer.state_dict()
    optimizer.eval().load_state_dict(saved)
    assert w.item() == -1.75


def test_a_change_made_while_evaluating_is_kept():
    w, optimizer = stepped()
    with optimizer.evaluating():
        w.data += 10
    assert w.item() == 8.25


def test_the_modes_give_the_weights_of_the_authors_package():
    schedulefree = pytest.importorskip("schedulefree")
    ours, theirs = parameter([1.0, -2.0]), parameter([1.0, -2.0])
    optimizers = create([ours], "schedule_free_adamw"), schedulefree.AdamWScheduleFree([theirs])
    for _ in range(3):
        for w, optimizer in zip((ours, theirs), optimizers, strict=True):
            optimizer.train()
            for _ in range(2):
                push(optimizer, (w, w.detach() ** 3))
            optimizer.eval()
        torch.testing.assert_close(ours, theirs, rtol=1e-12, atol=0)


@AVERAGING
def test_a_model_saved_as_the_average_beside_a_training_optimizer_is_refused(name, options):
    w, optimizer = stepped(name, **options)
    with optimizer.evaluating():
        average = w.detach().clone()
    saved = optimizer.state_dict()
    w.data.copy_(average)
    optimizer.load_state_dict(saved)
    for call in optimizer.step, optimizer.eval:
        with pytest.raises(RuntimeError, match=r"same mode.*force=True"):
            call()
    optimizer.load_state_dict(saved, force=True)
    optimizer.step()
    assert w < average


@AVERAGING
def test_it_is_refused_too_when_the_parameters_come_in_another_order(name, options):
    a, b = parameter([0.0]), parameter([5.0])
    optimizer = create({"a": a, "b": b}, name, lr=1.0, **options)
    push(optimizer, (a, 1), (b, 1), times=2)
    saved = optimizer.state_dict()
    optimizer.eval()
    reordered = create({"b": b, "a": a}, name, lr=1.0, **options)
    reordered.load_state_dict(saved)
    with pytest.raises(RuntimeError, match="same mode"):
        reordered.step()


def test_a_training_model_beside_an_evaluating_optimizer_resumes():
    w, optimizer = stepped()
    saved = optimizer.eval().state_dict()
    optimizer.train().load_state_dict(saved)
    push(optimizer.train(), (w, 1), times=2)
    assert w.item() == -3.25


@AVERAGING
@pytest.mark.parametrize("set_to_none", [True, False])
def test_a_gradient_taken_at_the_average_is_refused(name, options, set_to_none):
    def backward(w, optimizer):
        optimizer.zero_grad(set_to_none)
        w.square().sum().backward()

    (w, optimizer), (right, peer) = stepped(name, **options), stepped(name, **options)
    with optimizer.evaluating():
        backward(w, optimizer)
    with pytest.raises(RuntimeError, match="before the forward pass"):
        optimizer.step()
    backward(w, optimizer)
    with optimizer.evaluating():  # A gradient from before an evaluation is good.
        pass
    optimizer.step()
    backward(right, peer)
    peer.step()
    assert w.item() == right.item()


def test_the_pure_optimizer_refuses_a_state_that_lacks_its_average():
    w = torch.ones(2)
    with pytest.raises(ValueError, match=r"lacks \['ema.average'"):
        optlab.create("sgd", ema_decay=0.9).eval_params(w, optlab.create("sgd").init(w))

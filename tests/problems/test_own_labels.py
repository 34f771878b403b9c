"""Masked labels and class weights, against one computation on all the data at once."""

import copy
import functools

import pytest
import torch
import torch.nn.functional as F
import transformers
from helpers import assert_close
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import optlab

X = optlab.random.normal(0, (40, 4), backend="torch")
Y = X[:, :3].argmax(1)
WEIGHTS = torch.tensor([1.0, 5.0, 0.2], dtype=X.dtype)
LOSSES = [
    (F.cross_entropy, -100),
    (nn.CrossEntropyLoss(ignore_index=1), 1),
    (functools.partial(F.cross_entropy, weight=WEIGHTS, ignore_index=0), 0),
    (lambda scores, y: F.nll_loss(scores.log_softmax(1), y, WEIGHTS, None, -1), -1),
]


@pytest.fixture
def module():
    torch.manual_seed(0)
    return nn.Linear(4, 3, bias=False).to(X.dtype)


def masked(mask):
    """In batches of 4 or of 7, the first is all masked, and so is a later one."""
    y = Y.clone()
    y[:7] = y[14:21] = y[::3] = mask
    return y


def loader(y, batch_size=7):
    return DataLoader(TensorDataset(X, y), batch_size)


@pytest.mark.parametrize("batch_size", [4, 7])
@pytest.mark.parametrize(("loss", "mask"), LOSSES)
def test_validation_is_that_of_the_whole_set(module, loss, mask, batch_size):
    y, scores = masked(mask), module(X).detach()
    model = optlab.problem(module, data=(X, Y), validation=loader(y, batch_size), loss=loss)
    found, right = optlab.run("sgd", model, 1).validation, (scores.argmax(1) == y)[y != mask]
    assert right.any()
    assert_close(found["loss"][0], loss(scores, y).item())
    assert_close(found["accuracy"][0], right.double().mean().item())


@pytest.mark.parametrize(("loss", "mask"), LOSSES)
def test_sharpness_is_that_of_the_whole_set(module, loss, mask):
    y = masked(mask)
    hessian = torch.autograd.functional.hessian(lambda w: loss(X @ w.T, y), module.weight)
    model = optlab.problem(module, data=loader(y), loss=loss)
    found = optlab.measure.sharpness(model, tolerance=1e-9)
    assert found == pytest.approx(torch.linalg.eigvalsh(hessian.reshape(12, 12))[-1].item(), 1e-8)


def test_the_noise_scales_signal_is_the_whole_sets_gradient(module):
    y = masked(-100)
    (gradient,) = torch.autograd.grad(F.cross_entropy(module(X), y), module.weight)
    found = optlab.measure.noise_scale(optlab.problem(module, data=loader(y), loss=F.cross_entropy))
    assert_close(found.signal, gradient.square().sum().item())


@pytest.mark.parametrize("steps", [6, 9])
def test_a_run_goes_through_batches_with_no_labels_as_the_readers_loop_does(module, steps):
    batches, own, losses = loader(masked(-100)), copy.deepcopy(module), []
    optimizer = torch.optim.SGD(own.parameters(), 0.1, 0.9)
    for x, y in [*batches, *batches][:steps]:
        optimizer.zero_grad()
        losses.append(F.cross_entropy(own(x), y))
        losses[-1].backward()
        optimizer.step()
    model = optlab.problem(module, data=batches, loss=F.cross_entropy)
    run = optlab.run("sgd", model, steps, lr=0.1, momentum=0.9, like="torch")
    assert not run.diverged and losses[0].isnan() and losses[2].isnan()
    assert_close(run.params["weight"], own.weight.detach())
    assert_close(run.loss[:4].tolist(), [losses[i].item() for i in (1, 1, 1, 3)])


def test_a_race_scores_the_whole_sets_loss(module):
    y = masked(-100)
    model = optlab.problem(module, data=loader(y), loss=F.cross_entropy)
    race = optlab.race(["sgd", "adam"], model, steps=6, trials=2, seeds=2)
    params = optlab.run(race.optimizers["sgd"], model, 6).params
    assert_close(race.scores["sgd"][0], F.cross_entropy(X @ params["weight"].T, y).item())


def test_labels_that_name_no_column_give_no_accuracy(module):
    y = torch.where(torch.arange(40) < 20, 1, -1)
    model = optlab.problem(
        module, data=(X, y), validation=loader(y), loss=lambda a, b: F.softplus(-a[:, 0] * b).mean()
    )
    assert list(optlab.run("sgd", model, 1).validation) == ["step", "loss"]


def test_data_with_no_labels_is_refused(module):
    model = optlab.problem(module, data=(X, Y * 0 - 100), loss=F.cross_entropy)
    for use in (functools.partial(optlab.run, "sgd"), optlab.measure.sharpness):
        with pytest.raises(ValueError, match="Leave some labels unmasked"):
            use(model)


def test_a_padded_language_model_is_scored_by_its_tokens():
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=11, n_positions=8, n_embd=8, n_layer=1, n_head=2)
    gpt, ids = transformers.GPT2LMHeadModel(config), torch.randint(11, (6, 8))
    kept = torch.arange(8) < torch.tensor([2, 3, 2, 8, 8, 7])[:, None]
    data = {"input_ids": ids, "attention_mask": kept, "labels": ids.where(kept, -100)}
    model = optlab.problem(gpt, data=data, validation=data, batch_size=2)
    found = optlab.run("sgd", model, 1).validation["loss"][0]
    assert found == pytest.approx(gpt.eval()(**data).loss.item(), 1e-6)


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.uint16, torch.int32])
def test_labels_may_have_any_whole_type(module, dtype):
    data = X, (Y > 0).to(dtype)
    model = optlab.problem(
        module, data=data, validation=data, loss=lambda a, b: F.cross_entropy(a, b.long())
    )
    right = module(X).argmax(1) == (Y > 0)
    assert_close(
        optlab.run("sgd", model, 1).validation["accuracy"][0], right.double().mean().item()
    )

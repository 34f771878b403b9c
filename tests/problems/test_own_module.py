"""A reader's torch module as a problem, against the loop that the reader would write."""

import copy
import itertools
import random
import threading

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
import transformers
from helpers import assert_close, assert_identical
from torch import nn
from torch.nn.utils import prune
from torch.utils import checkpoint
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

import optlab

X = optlab.random.normal(0, (40, 1, 6, 6), backend="torch")
Y = X.flatten(1)[:, :3].argmax(1)
ROWS = X.flatten(1)


def seeded(make):
    with torch.random.fork_rng():
        torch.manual_seed(1)
        return make().double()


def convnet():
    layers = nn.Conv2d(1, 3, 3, bias=False), nn.BatchNorm2d(3), nn.ReLU(), nn.Dropout(0.3)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(48, 3))


def gpt():
    sizes = {"n_layer": 1, "n_head": 2, "n_embd": 8, "n_positions": 6, "vocab_size": 11}
    return transformers.GPT2LMHeadModel(
        transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    )


def classifier(module, data=(X, Y), **options):
    return optlab.problem(module, data=data, loss=F.cross_entropy, **options)


def own_loop(module, optimizer, batches, steps, loss=F.cross_entropy, seed=0):
    """The losses. `batches` is read again for each epoch."""

    def closure():
        optimizer.zero_grad()
        value = module(**batch).loss if loss is None else loss(module(batch[0]), batch[1])
        value.backward()
        return value

    losses = []
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        epochs = itertools.chain.from_iterable(itertools.repeat(batches))
        for batch in itertools.islice(epochs, steps):  # noqa: B007
            losses.append(optimizer.step(closure).item())
    return np.array(losses)


def assert_trained_alike(run, module, losses, tolerance=1e-12):
    assert_close(run.loss[:-1], losses, tolerance)
    assert list(run.params) == list(module.state_dict())
    assert_close(run.params, dict(module.state_dict()), tolerance)


@pytest.mark.parametrize(("own_generator", "seed"), [(False, 3), (True, 0)])
def test_a_run_on_a_shuffling_loader_is_the_readers_loop(own_generator, seed):
    module = seeded(convnet)
    generator = torch.Generator().manual_seed(5) if own_generator else None
    loader = DataLoader(TensorDataset(X, Y), 16, shuffle=True, generator=generator)
    held_out = DataLoader(TensorDataset(X[:9], Y[:9]), 4, shuffle=True)
    model = classifier(module, loader, validation=held_out, seed=seed)
    run = optlab.run("adamw", model, 8, lr=0.01, weight_decay=0.1, validate_every=1)
    optimizer = torch.optim.AdamW(module.parameters(), lr=0.01, weight_decay=0.1)
    assert_trained_alike(run, module, own_loop(module, optimizer, loader, 8, seed=seed))
    # The module and the generator have moved on, and the problem has not.
    assert_identical(optlab.run("adamw", model, 8, lr=0.01, weight_decay=0.1).params, run.params)
    assert not torch.equal(model.replace(seed=1).batch(0)[0], model.batch(0)[0])


@pytest.mark.parametrize("name", ["muon", "sam_adam", "lbfgs", "kron", "adahessian"])
def test_a_run_on_tensors_is_the_loop_with_the_torch_face(name):
    module = seeded(convnet)
    model = classifier(module, batch_size=16)
    run = optlab.run(name, model, 4)
    batches = [model.batch(step) for step in range(4)]
    losses = own_loop(module, optlab.torch.create(module, name), batches, 4)
    # Without a graph, the torch face takes Hessian products from differences.
    assert_trained_alike(run, module, losses, 1e-4 if name == "adahessian" else 1e-12)


@pytest.mark.parametrize("name", ["adamw", "muon"])
def test_gpt2_keeps_its_tie_and_its_layers_roles(name):
    module = seeded(gpt).eval()  # As from_pretrained returns it.
    ids = optlab.random.integers(0, (8, 6), 11, backend="torch")
    data = {"input_ids": ids, "labels": ids}
    run = optlab.run(name, optlab.problem(module, data=data), 3, lr=0.01)
    assert not module.training
    losses = own_loop(module.train(), optlab.torch.create(module, name, lr=0.01), [data], 3, None)
    assert_trained_alike(run, module, losses)
    assert run.params["lm_head.weight"] is run.params["transformer.wte.weight"]


def test_nothing_of_the_readers_is_changed():
    def states():
        tensors = copy.deepcopy((dict(module.state_dict()), x, torch.get_rng_state()))
        return tensors, np.random.get_state()[1], np.array(random.getstate()[1])

    module, x = seeded(lambda: nn.Sequential(nn.ReLU(inplace=True), *convnet())), X.clone()
    before = states()
    model = classifier(module, (x, Y), validation=0.2, batch_size=None)
    grid = optlab.sweep("sgd", model, 2, lr=[0.1, 0.1], seeds=2)
    assert_identical(states(), before)
    assert module.training and all(p.grad is None for p in module.parameters())
    assert grid.final_loss[0, 0] == grid.final_loss[1, 0] != grid.final_loss[0, 1]


def test_a_module_that_changes_its_input_is_measured_like_one_that_does_not():
    def sharpness(inplace):
        module = seeded(lambda: nn.Sequential(nn.LeakyReLU(0.5, inplace), nn.Linear(36, 3)))
        return optlab.measure.sharpness(classifier(module, (ROWS, Y)))

    assert sharpness(True) == sharpness(False)


def test_frozen_layers_in_evaluation_mode_keep_their_statistics():
    module = seeded(convnet).eval()
    module[:5].requires_grad_(False)
    params = optlab.run("sgd", classifier(module), 2).params
    assert params["1.num_batches_tracked"] == 0 and not params["1.running_mean"].any()


def test_targets_keep_their_digits_beside_half_precision():
    data = ROWS.numpy(), np.linspace(1000, 1001, 40)[:, None]
    x, y = optlab.problem(nn.Linear(36, 1).bfloat16(), data=data, loss=F.mse_loss).batch(0)
    assert x.dtype == torch.bfloat16 and len(y.unique()) == 40


def test_validation_is_in_evaluation_mode_and_weighs_each_example_once():
    module = seeded(convnet)
    loader = DataLoader(TensorDataset(X[:11], Y[:11]), 8)
    run = optlab.run("adam", classifier(module, validation=loader), 5, lr=0.1, ema_decay=0.5)
    module.load_state_dict(run.eval_params)
    scores = module.eval()(X[:11]).detach()
    assert_close(run.validation["loss"][-1], F.cross_entropy(scores, Y[:11]).item())
    assert_close(run.validation["accuracy"][-1], (scores.argmax(1) == Y[:11]).sum().item() / 11)
    assert_close(run.problem.predict(run.eval_params, X[:11].numpy()), scores)
    assert not torch.equal(run.eval_params["5.weight"], run.params["5.weight"])


class Odd(nn.Module):
    """Most of what makes a module more than a function of its parameters."""

    def __init__(self):
        super().__init__()
        self.frozen = nn.Linear(36, 8).requires_grad_(False)
        self.still = nn.BatchNorm1d(8).eval()
        self.recomputed = nn.Linear(8, 8)
        self.limited = nn.Linear(8, 3)
        self.unused = nn.Linear(2, 2)
        self.table = nn.Embedding(3, 3, sparse=True)
        self.register_buffer("mean", torch.zeros(3))
        self.register_buffer("scale", torch.ones(()), persistent=False)
        self.calls = 0

    def forward(self, x):
        h = self.still(self.frozen(x))
        h = checkpoint.checkpoint(self.recomputed, h, use_reentrant=True)
        self.limited.weight.data = self.limited.weight.data.clamp(-0.2, 0.2)
        out = self.limited(h) * self.scale + self.table(h[:, :3].argmax(1))
        if self.training:
            self.calls += 1
            self.scale = 0.9 * self.scale
            self.mean = 0.5 * self.mean + out.detach().mean(0)
        return out - self.mean / self.calls


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
def test_an_odd_module_trains_as_in_the_readers_loop():
    module = seeded(Odd)
    module.calls = 1
    module.recomputed.weight.register_hook(torch.tril)
    model = classifier(module, (ROWS, Y), validation=(ROWS, Y))
    runs = [optlab.run("adamw", model, 4, lr=0.1, weight_decay=0.5) for _ in range(2)]
    optimizer = optlab.torch.create(module, "adamw", lr=0.1, weight_decay=0.5)
    losses = own_loop(module, optimizer, [(ROWS, Y)], 4)
    for run in runs:
        assert_trained_alike(run, module, losses)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize(
    "change", [lambda layer: prune.l1_unstructured(layer, "weight", 0.5), torch.jit.script]
)
def test_a_pruned_or_scripted_module_can_be_copied(change):
    module = change(seeded(lambda: nn.Linear(36, 3)))
    run = optlab.run("sgd", classifier(module, (ROWS, Y)), 3, lr=0.1)
    optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
    assert_trained_alike(run, module, own_loop(module, optimizer, [(ROWS, Y)], 3))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_module_keeps_its_dtype(dtype):
    module = seeded(convnet).to(dtype)
    run = optlab.run("adam", classifier(module, (X.numpy(), Y.numpy().astype("int32"))), 3)
    optimizer = optlab.torch.create(module, "adam", fused=False)
    assert_identical(run.loss[:-1], own_loop(module, optimizer, [(X.to(dtype), Y)], 3))
    torch.testing.assert_close(run.params, dict(module.state_dict()), rtol=0, atol=0)


class Pairs(Dataset):
    def __len__(self):
        return len(ROWS)

    def __getitem__(self, i):
        return ROWS[i], int(Y[i])


class Endless(IterableDataset):
    def __iter__(self):
        while True:
            i = random.randrange(20) + np.random.randint(20)
            yield ROWS[i], Y[i]


@pytest.mark.parametrize(
    "data",
    [
        [ROWS, Y],
        (ROWS.tolist(), Y.tolist()),
        (pd.DataFrame(ROWS.numpy()), pd.Series(Y.numpy())),
        ({"input": ROWS}, Y),
        TensorDataset(ROWS, Y),
        Pairs(),
        list(zip(ROWS, Y, strict=True)),
    ],
    ids=["list", "lists", "pandas", "keywords", "tensors", "dataset", "examples"],
)
def test_every_form_of_the_data_gives_the_same_run(data):
    def run(data):
        model = classifier(seeded(lambda: nn.Linear(36, 3)), data, batch_size=8, validation=0.25)
        result = optlab.run("sgd", model, 5, lr=0.1)
        return result.loss, result.validation

    assert_close(run(data), run((ROWS, Y)))


@pytest.mark.parametrize("loaded", [False, True])
def test_a_measurement_reads_only_its_sample_of_a_large_dataset(loaded):
    class Large(Pairs):
        def __len__(self):
            return 50_000

        def __getitem__(self, i):
            read.append(i)
            return super().__getitem__(i % 40)

    read = []
    data = DataLoader(Large(), 64, shuffle=True) if loaded else Large()
    model = classifier(seeded(lambda: nn.Linear(36, 3)), data)
    read.clear()
    assert optlab.measure.sharpness(model).over == "512 of 50,000 examples"
    assert len(read) == 512 and abs(np.mean(read) - 25_000) < 2500


def test_the_seed_fixes_an_endless_stream():
    model = classifier(seeded(lambda: nn.Linear(36, 3)), Endless(), batch_size=1)
    first, again, other = (optlab.run("sgd", model.replace(seed=s), 4).loss for s in (0, 0, 1))
    assert first.tolist() == again.tolist() != other.tolist()
    assert sum(count for _, count in model.one_pass()) == 1024


def test_a_function_that_makes_the_module_gives_each_seed_its_own_weights():
    model = classifier(lambda: convnet().double())
    assert_identical(model.replace(seed=1).init(), dict(seeded(convnet).state_dict()))
    assert not torch.equal(model.init()["0.weight"], model.replace(seed=1).init()["0.weight"])


def test_a_layer_that_the_function_does_not_make_is_left_unchanged():
    backbone = seeded(convnet)
    before = copy.deepcopy(backbone.state_dict())
    run = optlab.run("adam", classifier(lambda: nn.Sequential(backbone, nn.PReLU().double())), 2)
    assert_identical(backbone.state_dict(), before)
    assert not torch.equal(run.params["0.0.weight"], before["0.weight"])


def test_a_loss_may_read_the_weights():
    def penalised(output, target, module):
        return F.cross_entropy(output, target) + 0.25 * module.weight.square().sum()

    module = seeded(lambda: nn.Linear(36, 3, bias=False))
    run = optlab.run("sgd", optlab.problem(module, data=(ROWS, Y), loss=penalised), 3, lr=0.1)
    decayed = optlab.run("sgd", classifier(module, (ROWS, Y)), 3, lr=0.1, weight_decay=0.5)
    assert_close(run.params, decayed.params)
    with pytest.raises(ValueError, match=r"loss\(output, target, module\)"):
        optlab.problem(module, data=(ROWS, Y), loss=lambda out, y: penalised(out, y, module))


def test_a_run_goes_on_from_a_module_or_its_state():
    module = seeded(convnet)
    model = classifier(module)
    params = optlab.run("adam", model, 2).params
    module.load_state_dict(params)
    for start in (params, module, module.state_dict()):
        assert_identical(optlab.run("sgd", model, 0, start=start).params, params)
    with pytest.raises(ValueError, match=r"'0.weight', start has nothing"):
        optlab.run("sgd", model, start=nn.Linear(2, 2))


def test_hessian_products_pass_through_attention_and_recurrence():
    class Mixed(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(6, 4, batch_first=True)
            self.block = nn.TransformerEncoderLayer(4, 2, 4, activation="gelu", batch_first=True)

        def forward(self, x):
            return self.block(self.lstm(x[:, 0])[0])[:, -1, :3]

    model = classifier(seeded(Mixed)).steady()
    params, batch = model.init(), model.batch(0)
    v = {k: optlab.random.normal(1, w.shape, name=k, backend="torch") for k, w in params.items()}
    ahead, behind = (
        model.objective({k: w + h * v[k] for k, w in params.items()}, batch)[1]
        for h in (1e-6, -1e-6)
    )
    assert_close(model.hvp(params, batch, v), {k: (ahead[k] - behind[k]) / 2e-6 for k in v}, 1e-6)


def test_a_nan_is_refused_only_if_the_loss_does_not_mask_it():
    y = ROWS[:, :3].clone()
    y[33, 1] = torch.nan
    module = seeded(lambda: nn.Linear(36, 3))
    with pytest.raises(ValueError, match="Row 33 of data is not finite"):
        optlab.problem(module, data=(ROWS, y), loss=F.mse_loss, batch_size=4)
    masked = optlab.problem(
        module, data=(ROWS, y), loss=lambda a, b: F.l1_loss(a[b == b], b[b == b])
    )
    assert not optlab.run("sgd", masked, 2).diverged


def locked():
    module = nn.Linear(36, 3)
    module.lock = threading.Lock()
    return module


NET, LOADER = seeded(convnet), DataLoader(TensorDataset(X, Y), 8)
CALL = r"optlab.problem\(module, data=\(x, y\), loss="


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: optlab.run("adam", NET), CALL),
        (lambda: optlab.run("adam", NET, data=(X, Y)), CALL),
        (lambda: optlab.sweep("adam", NET, lr=[1, 2]), CALL),
        (lambda: optlab.race(["adam", "sgd"], NET), CALL),
        (lambda: optlab.problem(NET, loss=F.cross_entropy), CALL),
        (lambda: optlab.problem(NET, data=(X, Y)), "Pass loss="),
        (lambda: optlab.problem(NET, data=(X, Y), loss=nn.MSELoss), r"CrossEntropyLoss\(\)"),
        (lambda: optlab.problem(NET, data=(X, Y), loss=lambda a, b: a), r"\.mean\(\)"),
        (lambda: optlab.problem(NET, data=(X, Y), loss=lambda a, b: a.data.sum()), "no gradient"),
        (lambda: classifier(NET, (X.float(), Y)), r"float32\[40, 1, 6, 6\].*x.to\(torch.float64"),
        (lambda: classifier(NET, (X, Y[1:])), "one row for each example"),
        (lambda: classifier(NET, (X, ["cat"] * 40)), "whole number"),
        (lambda: classifier(NET, iter(LOADER)), "only once"),
        (lambda: classifier(NET, "digits.csv"), "must be arrays"),
        (lambda: classifier(NET, list(LOADER)), "examples or batches"),
        (lambda: classifier(NET, []), "no examples"),
        (lambda: classifier(NET, DataLoader(Pairs(), 99, drop_last=True)), "drop_last"),
        (lambda: classifier(NET, LOADER, batch_size=4), "Set batch_size there"),
        (lambda: classifier(NET, LOADER, validation=0.2), "second one"),
        (lambda: classifier(NET, validation=20), "share from 0"),
        (lambda: classifier(NET, validation=(ROWS, Y)), r"float64\[40, 36\]"),
        (lambda: classifier(NET, batchsize=4), "batch_size"),
        (lambda: classifier(NET, dtype="float32"), "leave dtype out"),
        (lambda: classifier(nn.LazyLinear(3)), "once on a batch"),
        (lambda: classifier(nn.ReLU()), "nothing to train"),
        (lambda: classifier(locked()), "function of no arguments"),
        (lambda: classifier(lambda: 3), "must return a torch module"),
        (lambda: optlab.run("adam", classifier(NET), backend="jax"), "backend='torch'"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        call()

"""Hugging Face's Trainer and accelerate, on a tiny GPT-2 and on weights with a gradient of 1."""

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from accelerate.state import GradientState
from safetensors.torch import load_file
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments
from transformers.optimization import GreedyLR

import optlab
from optlab import groups
from optlab.torch import create, create_optimizer_v2, optimizer_class

WARMUP = optlab.schedules.create("warmup", 1.0, steps=4)
SHAPE = np.array([0, 0.25, 0.5, 0.75, 1, 1])
TEXT = [
    {"input_ids": ids, "labels": ids}
    for ids in (torch.arange(8) * step % 16 for step in range(1, 17))
]


class Slope(torch.nn.Module):
    """Three layers whose gradients are all 1, so that under SGD each moves by its rate."""

    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ParameterList(torch.zeros(1, 1).double() for _ in range(3))

    def forward(self, input_ids, labels):
        return {"loss": sum(self.layers).sum()}

    def group_matcher(self, coarse=False):
        return lambda name: int(name[-1])

    def weights(self):
        return [w.item() for w in self.layers]


class Path(TrainerCallback):
    def __init__(self):
        self.weights = [[0.0] * 3]

    def on_step_end(self, args, state, control, model, **_):
        self.weights.append(model.weights())

    def rates(self):
        return -np.diff(self.weights, axis=0).T


class Interrupt(TrainerCallback):
    def on_step_begin(self, args, state, control, **_):
        if state.global_step == 4:
            raise KeyboardInterrupt


def gpt2():
    torch.manual_seed(0)
    sizes = {"vocab_size": 16, "n_positions": 8, "n_embd": 8, "n_layer": 2, "n_head": 2}
    # With dropout, Trainer does not resume exactly even with torch's own AdamW.
    dropout = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)
    return GPT2LMHeadModel(GPT2Config(**sizes, **dropout, bos_token_id=0, eos_token_id=0))


def trainer(model, folder, callbacks=(), optimizer=None, cls=None, **arguments):
    usual = {
        "max_steps": 6, "per_device_train_batch_size": 4, "lr_scheduler_type": "constant",
        "max_grad_norm": 0, "save_strategy": "no", "report_to": [], "disable_tqdm": True,
        "use_cpu": True,
    }  # fmt: skip
    return Trainer(
        model,
        TrainingArguments(folder, **usual | arguments),
        train_dataset=TEXT,
        eval_dataset=TEXT[:4],
        callbacks=list(callbacks),
        optimizers=(optimizer, None),
        optimizer_cls_and_kwargs=cls,
    )


@pytest.mark.parametrize("by_class", [False, True])
@pytest.mark.parametrize(
    ("arguments", "factors"),
    [({}, 1), ({"lr_scheduler_type": "linear", "warmup_steps": 2}, [0, 0.5, 1, 0.75, 0.5, 0.25])],
)
def test_its_scheduler_multiplies_a_schedule_and_layer_decay(
    tmp_path, arguments, factors, by_class
):
    model, path = Slope(), Path()
    options = {"lr": WARMUP, "groups": groups.layer_decay([f"layers.{i}" for i in range(3)], 0.1)}
    if by_class:
        given = {"cls": (optimizer_class("sgd"), options | {"params": model})}
    else:
        given = {"optimizer": create(model, "sgd", **options)}
    trainer(model, tmp_path, [path], **given, **arguments).train()
    np.testing.assert_allclose(path.rates(), np.outer([0.01, 0.1, 1], SHAPE * factors))


def test_a_scheduler_that_has_a_floor_takes_a_schedules_peak_for_the_base(tmp_path):
    model, path = Slope(), Path()
    arguments = {"lr_scheduler_type": "cosine_with_min_lr", "lr_scheduler_kwargs": {"min_lr": 0.5}}
    trainer(model, tmp_path, [path], create(model, "sgd", lr=WARMUP), **arguments).train()
    factors = 0.75 + 0.25 * np.cos(np.pi * np.arange(6) / 6)
    np.testing.assert_allclose(path.rates()[0], SHAPE * factors)


def test_a_cut_by_greedy_lr_leaves_a_schedule_going():
    optimizer = create(Slope(), "sgd", lr=WARMUP)
    scheduler = GreedyLR(optimizer, factor=0.5, patience=0, min_lr=0)
    optimizer.step()
    for loss in 1.0, 2.0, 3.0:  # It doubles the rate, and then halves it twice.
        scheduler.step(loss)
    optimizer.step()
    assert optimizer.param_groups[0]["lr"] == 0.5 * SHAPE[2]


def test_timms_layer_decay_acts(tmp_path):
    model, path = Slope(), Path()
    optimizer = create_optimizer_v2(model, "momentum", lr=1.0, momentum=0, layer_decay=0.1)
    trainer(model, tmp_path, [path], optimizer).train()
    np.testing.assert_allclose(path.rates(), np.outer([0.01, 0.1, 1], [1] * 6))


def test_schedule_free_evaluates_and_saves_the_average(tmp_path):
    model = Slope()
    cls = optimizer_class("schedule_free_sgd"), {"lr": 1.0, "beta": 0.5}
    run = trainer(model, tmp_path, cls=cls, max_steps=2)
    run.train()
    assert run.evaluate()["eval_loss"] == 3 * -1.5
    run.save_model()
    assert load_file(tmp_path / "model.safetensors")["layers.0"] == -1.5


def test_muon_as_a_class_steps_as_it_does_when_given_the_model(tmp_path):
    by_class, by_hand = gpt2(), gpt2()
    trainer(by_class, tmp_path, cls=(optimizer_class("muon"), {"lr": 0.02})).train()
    trainer(by_hand, tmp_path, optimizer=create(by_hand, "muon", lr=0.02, weight_decay=0)).train()
    torch.testing.assert_close(by_class.state_dict(), by_hand.state_dict())


def muon(model):
    layers = ["transformer.w.e.*", "transformer.h.0.*", "transformer.h.1.*"]
    sorted_out = groups.combine(model, groups.no_decay(model), groups.layer_decay(layers, 0.5))
    rate = optlab.schedules.create("warmup", 0.05, steps=3)
    return {"optimizer": create(model, "muon", lr=rate, groups=sorted_out)}


@pytest.mark.parametrize(
    ("make", "arguments"),
    [
        (muon, {"lr_scheduler_type": "cosine", "max_grad_norm": 1.0}),
        (lambda m: {"cls": (optimizer_class("soap"), {"lr": 0.02})}, {"weight_decay": 0.1}),
        (lambda m: {"cls": (optimizer_class("prodigy"), {})}, {"gradient_accumulation_steps": 2}),
        (
            lambda m: {"optimizer": create(m, "schedule_free_adamw", lr=0.02)},
            {"eval_strategy": "steps", "eval_steps": 3, "lr_scheduler_type": "linear"},
        ),
    ],
    ids=["muon", "soap", "prodigy", "schedule-free"],
)
def test_an_interrupted_gpt2_resumes_to_the_same_weights(tmp_path, make, arguments):
    def run(folder, *callbacks):
        model, saving = gpt2(), {"save_strategy": "steps", "save_steps": 3, "max_steps": 8}
        return trainer(model, tmp_path / folder, callbacks, **make(model), **saving, **arguments)

    unbroken = run("unbroken")
    first = unbroken.evaluate()["eval_loss"]
    unbroken.train()
    weights = {name: w.clone() for name, w in unbroken.model.state_dict().items()}
    assert unbroken.evaluate()["eval_loss"] < first
    with pytest.raises(KeyboardInterrupt):
        run("broken", Interrupt()).train()
    resumed = run("broken")
    resumed.train(resume_from_checkpoint=True)
    torch.testing.assert_close(resumed.model.state_dict(), weights, rtol=0, atol=0)


def accelerated(name, **options):
    GradientState._reset_state()  # It is global, and an interrupted Trainer leaves it mid-epoch.
    accelerator, model = Accelerator(cpu=True, gradient_accumulation_steps=2), Slope()
    optimizer = create(model, name, groups=[("layers.0", {"lr_scale": 0.1})], **options)
    model, optimizer = accelerator.prepare(model, optimizer)
    scheduler = accelerator.prepare(torch.optim.lr_scheduler.LambdaLR(optimizer, lambda t: 0.5**t))

    def steps(count):
        optimizer.train()
        for _ in range(2 * count):
            with accelerator.accumulate(model):
                accelerator.backward(model(None, None)["loss"])
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
        optimizer.eval()
        return model.weights()

    return accelerator, steps


def test_accelerate_takes_each_rate_once():
    steps = accelerated("sgd", lr=WARMUP)[1]
    total = (SHAPE * 0.5 ** np.arange(6)).sum()
    assert steps(6) == pytest.approx([-0.1 * total, -total, -total])


@pytest.mark.parametrize("name", ["adamw", "schedule_free_adamw"])
def test_accelerate_resumes(tmp_path, name):
    accelerator, steps = accelerated(name, lr=WARMUP)
    steps(3)
    accelerator.save_state(tmp_path)
    expected = steps(3)
    accelerator, steps = accelerated(name, lr=WARMUP)
    accelerator.load_state(tmp_path)
    assert steps(3) == expected

"""`optlab.watch` in Hugging Face's Trainer, Lightning and Flax."""

import jax
import jax.numpy as jnp
import lightning
import numpy as np
import optax
import pytest
import torch
from flax import nnx
from test_trainer import gpt2, trainer
from torch.utils.data import DataLoader
from watched import regression

import optlab
from optlab.torch import optimizer_class

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


def whole_gradient(history):
    return np.linalg.norm(list(history["grad_norm"].values()), axis=0)


@pytest.mark.parametrize("cls", [None, (optimizer_class("muon"), {})])
def test_trainer_with_accumulation_and_clipping(tmp_path, cls):
    options = {
        "gradient_accumulation_steps": 2,
        "max_grad_norm": 0.5,
        "logging_steps": 1,
        "warmup_steps": 2,
        "lr_scheduler_type": "linear",
    }
    plain, watched = (trainer(gpt2(), tmp_path, cls=cls, **options) for _ in range(2))
    earlier, watch = optlab.watch(watched), optlab.watch(watched, every=1)
    plain.train()
    watched.train()
    torch.testing.assert_close(watched.model.state_dict(), plain.model.state_dict(), rtol=0, atol=0)
    history, logs = watch.history, plain.state.log_history[:-1]
    assert history["step"].tolist() == [log["step"] for log in logs] and not watch.findings
    np.testing.assert_allclose(history["loss"], [log["loss"] for log in logs], rtol=1e-6)
    assert min(log["grad_norm"] for log in logs) > 0.5
    np.testing.assert_allclose(whole_gradient(history), 0.5, rtol=1e-5)
    assert "transformer.wte.weight" in history["angle"] and "no step yet" in repr(earlier)
    watch.detach()
    assert len(watched.callback_handler.callbacks) == len(plain.callback_handler.callbacks)
    assert watched.training_step.__func__ is plain.training_step.__func__


def test_trainer_resumed_and_the_nan_that_its_log_hides(tmp_path):
    trainer(gpt2(), tmp_path, max_steps=3, save_strategy="steps", save_steps=3, optim="sgd").train()
    resumed = trainer(gpt2(), tmp_path, optim="sgd")
    resumed.model.lm_head.register_forward_hook(
        lambda _, __, y: y * (torch.nan if resumed.state.global_step == 4 else 1)
    )
    watch = optlab.watch(resumed)
    resumed.train(resume_from_checkpoint=True)
    assert watch.history["step"].tolist() == [4, 5]
    assert [(x.kind, x.step) for x in watch.findings] == [("nonfinite", 5)]
    assert np.isfinite(resumed.state.log_history[-1]["train_loss"])


def test_an_optimizer_that_accelerate_has_wrapped(tmp_path):
    made = trainer(gpt2(), tmp_path, max_steps=1)
    optimizer = made.accelerator.prepare(torch.optim.SGD(made.model.parameters()))
    watch = optlab.watch(optimizer, made.model)
    optimizer.step()
    assert repr(watch).startswith("SGD at step 1")


class Module(lightning.LightningModule):
    def __init__(self, make):
        super().__init__()
        self.net, x, y, _ = regression(examples=32)
        self.make, self.batches, self.losses = make, DataLoader(list(zip(x, y, strict=True)), 4), []

    def training_step(self, batch):
        loss = (self.net(batch[0]).float() - batch[1]).square().mean()
        self.losses.append(loss.item())
        return loss

    def configure_optimizers(self):
        return self.make(self.parameters())


def lightning_trainer(**options):
    quiet = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    return lightning.Trainer(
        accelerator="cpu", max_epochs=2, **dict.fromkeys(quiet, False), **options
    )


def test_lightning_with_accumulation_and_clipping():
    plain, watched = Module(torch.optim.Adam), Module(torch.optim.Adam)
    options = {"accumulate_grad_batches": 2, "gradient_clip_val": 0.1}
    lightning_trainer(**options).fit(plain, plain.batches)
    fitter = lightning_trainer(**options)
    earlier, watch = optlab.watch(fitter), optlab.watch(fitter, every=1)
    fitter.fit(watched, watched.batches)
    torch.testing.assert_close(watched.state_dict(), plain.state_dict(), rtol=0, atol=0)
    history = watch.history
    assert history["step"].tolist() == list(range(1, 9)) and "net.0.weight" in history["angle"]
    np.testing.assert_allclose(history["loss"], np.reshape(plain.losses, (8, 2)).mean(1), rtol=1e-6)
    np.testing.assert_allclose(whole_gradient(history), 0.1, rtol=1e-4)
    watch.detach()
    assert fitter.callbacks == [] and "no step yet" in repr(earlier)


def test_lightning_counts_the_steps_that_its_scaler_skips():
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**19)
    fitter = lightning_trainer(
        plugins=lightning.pytorch.plugins.MixedPrecision("16-mixed", "cpu", scaler)
    )
    module, watch = Module(torch.optim.Adam), optlab.watch(fitter, every=1)
    fitter.fit(module, module.batches)
    steps = watch.history["step"]
    assert steps[0] > 1 and len(steps) == fitter.optimizers[0].state[module.net[0].bias]["step"]
    np.testing.assert_allclose(watch.history["loss"], np.array(module.losses)[steps - 1])
    assert not watch.findings


def test_lightning_with_two_optimizers_takes_a_watch_for_each():
    class Two(Module):
        automatic_optimization = False

        def configure_optimizers(self):
            optimizers = [self.make(self.net[i].parameters()) for i in (0, 2)]
            self.watches = [optlab.watch(optimizer, self) for optimizer in optimizers]
            return optimizers

        def training_step(self, batch):
            for optimizer in self.optimizers():
                with optimizer.toggle_model():
                    optimizer.zero_grad()
                    self.manual_backward(super().training_step(batch))
                    optimizer.step()

    module, fitter = Two(torch.optim.Adam), lightning_trainer()
    with optlab.watch(fitter), pytest.raises(ValueError, match="In configure_optimizers"):
        fitter.fit(module, module.batches)
    lightning_trainer().fit(module, module.batches)
    for watch, name in zip(module.watches, ("net.0", "net.2"), strict=True):
        assert list(watch.history["angle"]) == [f"{name}.weight", f"{name}.bias"]
        assert watch.history["step"].tolist() == [1, 10]


def test_flax_nnx():
    model, tx = nnx.Linear(3, 2, rngs=nnx.Rngs(0)), optax.sgd(0.1)
    optimizer = nnx.Optimizer(model, tx, wrt=nnx.Param)

    def weights(model):
        return nnx.to_pure_dict(nnx.state(model, nnx.Param))

    watch = optlab.watch(tx, weights(model), every=2)

    @nnx.jit
    def step(model, optimizer, memory):
        loss, grads = nnx.value_and_grad(lambda m: ((m(jnp.eye(3)) - 1) ** 2).mean())(model)
        before = weights(model)
        optimizer.update(model, grads)
        return watch.measure(memory, before, grads, weights(model), loss)

    memory = watch.init(weights(model))
    for _ in range(4):
        memory, reading = step(model, optimizer, memory)
        watch.record(reading)
    history = jax.tree.map(lambda x: x[1:], watch.history)
    assert history["step"].tolist() == [2, 4]
    for name in ("kernel", "bias"):
        moved = history["update_ratio"][name] * history["weight_norm"][name]
        np.testing.assert_allclose(moved, 0.1 * history["grad_norm"][name], rtol=1e-5)

"""Lightning's automatic optimization."""

import lightning
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import optlab
from optlab.torch import create

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")

WARMUP = optlab.schedules.create("warmup", 0.1, steps=4)
SCALED = [("a", {"lr_scale": 0.1})]


class Module(lightning.LightningModule):
    def __init__(self, name, power=2, decay=0.5, **options):
        super().__init__()
        self.a, self.b = (torch.nn.Parameter(torch.eye(2).double()) for _ in range(2))
        self.decay = decay
        self.name, self.power, self.options, self.path = name, power, options, []

    def training_step(self, x):
        self.path.append([self.a[0, 0].item(), self.b[0, 0].item()])
        return ((self.a + self.b - x) ** self.power).sum()

    def configure_optimizers(self):
        optimizer = create(self, self.name, **self.options)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda t: self.decay**t)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def on_validation_start(self):
        for optimizer in self.trainer.optimizers:
            optimizer.eval()

    def validation_step(self, x):
        self.validated = self.a[0, 0].item()

    def on_train_batch_start(self, *_):
        self.optimizers().train()


def fit(module, epochs, checkpoint=None, **options):
    quiet = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    trainer = lightning.Trainer(
        accelerator="cpu", max_epochs=epochs, **dict.fromkeys(quiet, False), **options
    )
    batches = DataLoader(torch.arange(4.0).double())
    trainer.fit(module, batches, batches, ckpt_path=checkpoint)
    return trainer


def test_a_schedule_a_scale_and_a_scheduler_each_act_once():
    module = Module("sgd", power=1, lr=WARMUP, groups=SCALED)
    fit(module, 2)
    rates = [WARMUP(t) * 0.5**t for t in range(7)]
    np.testing.assert_allclose(-np.diff(module.path, axis=0).T, np.outer([0.1, 1], rates))


def test_schedule_free_validates_the_average():
    module = Module("schedule_free_sgd", power=1, decay=1, lr=1.0, beta=0.5)
    fit(module, 1, limit_train_batches=2)
    assert module.validated == 1 - 1.5


@pytest.mark.parametrize("name", ["muon", "schedule_free_adamw", "sam_adam", "polyak_sgd", "lbfgs"])
def test_a_run_resumes(tmp_path, name):
    groups = [] if name == "lbfgs" else SCALED
    unbroken, broken, resumed = (Module(name, lr=WARMUP, groups=groups) for _ in range(3))
    fit(unbroken, 2)
    fit(broken, 1).save_checkpoint(tmp_path / "run.ckpt")
    fit(resumed, 2, tmp_path / "run.ckpt")
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)
    assert not torch.equal(resumed.a, broken.a)


@pytest.mark.parametrize("name", ["sam", "polyak_sgd"])
def test_accumulation_is_refused_where_the_closure_is_only_the_last_micro_batch(name):
    module = Module(name)
    with pytest.raises(RuntimeError, match="accumulate_grad_batches=1"):
        fit(module, 1, accumulate_grad_batches=4)
    assert torch.equal(module.a, torch.eye(2).double())

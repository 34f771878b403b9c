"""Every instrument on a reader's torch module and JAX function."""

import copy

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss

import optlab
from optlab.measure import noise_scale, range_test, sharpness, surface

RNG = np.random.default_rng(0)
X = (RNG.normal(size=(96, 4)) * [3, 2, 1, 0.5]).astype("float32")
Y = X[:, :1] + RNG.normal(size=(96, 1)).astype("float32")
HESSIAN = 2 * X.T.astype(float) @ X / 96


def line(dtype=torch.float32):
    module = nn.Linear(4, 1, bias=False, dtype=dtype)
    nn.init.zeros_(module.weight)
    data = torch.tensor(X, dtype=dtype), torch.tensor(Y, dtype=dtype)
    return module, optlab.problem(module, data=data, loss=mse_loss, batch_size=40)


def function():
    def loss(w, batch):
        return ((batch[0] @ w - batch[1]) ** 2).mean()

    return optlab.problem(loss, params=jnp.zeros((4, 1), "float32"), data=(X, Y), batch_size=48)


@pytest.mark.parametrize(
    ("make", "rounding"),
    [(lambda: line()[1], 1e-5), (lambda: line(torch.bfloat16)[1], 2e-2), (function, 1e-5)],
)
def test_least_squares_in_the_readers_dtype(make, rounding):
    model, gradients = make(), -2 * X * Y
    assert sharpness(model) == pytest.approx(np.linalg.eigvalsh(HESSIAN)[-1], rel=rounding)
    noise, exact = noise_scale(model), gradients.var(0).sum() / (gradients.mean(0) ** 2).sum()
    assert noise == pytest.approx(exact, rel=rounding) and noise.per_example


def test_a_stock_torch_adam_gives_its_preconditioner():
    module, model = line()
    adam = torch.optim.AdamW(module.parameters(), betas=(0.9, 0.95))
    torch.optim.lr_scheduler.StepLR(adam, 10)
    for _ in range(3):
        adam.zero_grad()
        mse_loss(module(torch.tensor(X)), torch.tensor(Y)).backward()
        adam.step()
    divisor = np.sqrt(adam.state[module.weight]["exp_avg_sq"].numpy()[0] / (1 - 0.95**3)) + 1e-8
    exact = np.linalg.eigvalsh(HESSIAN / np.sqrt(np.outer(divisor, divisor)))[-1]
    for params in (module, module.state_dict()):
        assert sharpness(model, params, optimizer=adam) == pytest.approx(exact, rel=1e-5)
    with pytest.raises(ValueError, match="Pass params=module"):
        sharpness(model, optimizer=adam)


def test_a_frozen_layer_that_the_optimizer_holds_is_left_out():
    module = nn.Sequential(nn.Linear(4, 4, bias=False).requires_grad_(False), line()[0])
    nn.init.eye_(module[0].weight)
    sgd = torch.optim.SGD(module.parameters(), lr=0.01, momentum=0.9)
    mse_loss(module(torch.tensor(X)), torch.tensor(Y)).backward()
    sgd.step()
    model = optlab.problem(module, data=(X, Y), loss=mse_loss)
    exact = np.linalg.eigvalsh(HESSIAN)[-1]
    assert sharpness(model, module, optimizer=sgd) == pytest.approx(exact, rel=1e-5)


def test_batch_norm_is_measured_between_batches_and_left_unchanged():
    torch.manual_seed(0)
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Tanh(), nn.Dropout(0.5), nn.Flatten()
    module = nn.Sequential(*layers, nn.Linear(8, 2)).double()
    x = torch.randn(128, 1, 4, 4, dtype=torch.float64)
    y = (x.mean((1, 2, 3)) > 0).long()
    model = optlab.problem(module, data=(x, y), loss=cross_entropy, batch_size=16)
    before, twin = copy.deepcopy(module.state_dict()), copy.deepcopy(module)
    twin[3].eval()
    gradients = []
    for (inputs, labels), _ in model.one_pass():
        parts = torch.autograd.grad(cross_entropy(twin(inputs), labels), [*twin.parameters()])
        gradients.append(nn.utils.parameters_to_vector(parts).numpy())

    noise = noise_scale(model)
    assert not noise.per_example
    assert noise.noise == pytest.approx(16 * np.var(gradients, 0, ddof=1).sum() * 127 / 128)
    assert noise.signal == pytest.approx((np.mean(gradients, 0) ** 2).sum())
    run = optlab.run("adamw", model, 40, lr=range_test("adamw", model, steps=60).suggestion)
    losses = surface(run, size=3, snapshots=3).losses["adamw"]
    assert losses[-1] < 0.7 * losses[0]
    assert all(torch.equal(x, before[k]) for k, x in module.state_dict().items())
    with pytest.raises(ValueError, match="Lower batch_size"):
        noise_scale(model.replace(batch_size=None))


def test_a_loss_that_stays_random_is_reported():
    def loss(output, target):
        return mse_loss(output + torch.randn_like(output), target)

    model = optlab.problem(line()[0], data=(X, Y), loss=loss)
    with pytest.warns(UserWarning, match="random even with its dropout off"):
        sharpness(model)

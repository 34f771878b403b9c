"""Under `torch.compile` the step's arithmetic is one graph, whatever the rate and the count."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor import metrics

import optlab
import optlab.torch


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


class Own(optlab.Rule):
    lr = 0.1

    def init(self, w):
        return {"m": optlab.ops.zeros_like(w)}

    def update(self, w, g, t, m):
        m = 0.9 * m + g
        return self.lr * m / optlab.ops.sqrt(t), {"m": m}


def trained(name, backend=None, dtype=torch.float32, lr=0.1, **keywords):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(5, 4), torch.nn.Linear(4, 3)).to(dtype)
    optimizer = optlab.torch.create(model, name, lr=lr, fused=bool(backend), **keywords)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: step / 4)
    step = torch.compile(optimizer.step, backend=backend) if backend else optimizer.step
    for _ in range(7):
        for p in model.parameters():
            p.grad = 1 + torch.randn_like(p)
        step()
        scheduler.step()
    return model.state_dict(), optimizer.state_dict()["state"], optimizer.stepper.shared


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("adamw", {"groups": [(".*bias", {"weight_decay": 0.0})], "clip_norm": 1.0}),
        ("radam", {"lookahead_k": 2}),
        ("prodigy", {"d0": 0.1}),
        ("noisy_sgd", {}),
        (Own, {}),
    ],
)
def test_one_graph_gives_what_the_plain_path_gives(name, keywords):
    counter = CompileCounterWithBackend("eager")
    torch.testing.assert_close(trained(name, counter, **keywords), trained(name, **keywords))
    assert counter.frame_count == 1


@pytest.mark.parametrize("keywords", [{"accumulate": 2}, {"skip_nonfinite": True}])
def test_a_step_that_may_be_called_off(keywords):
    keywords |= {"dtype": torch.bfloat16, "clip_norm": 1.0}
    torch.testing.assert_close(trained("adam", "eager", **keywords), trained("adam", **keywords))


def test_inductor_fuses_the_step_and_keeps_what_half_precision_rounds_away():
    keywords = {"dtype": torch.bfloat16, "lr": 1e-4}
    metrics.reset()
    with torch._inductor.config.patch(fx_graph_cache=False):
        actual = trained("adamw", "inductor", **keywords)
    assert metrics.generated_kernel_count == 4  # One loop for each parameter.
    torch.testing.assert_close(actual, trained("adamw", **keywords), rtol=0, atol=2e-7)
    assert actual[1][0]["precision.remainder"].all()


def test_a_closure_and_hooks_see_the_step_in_its_order():
    w, seen = torch.nn.Parameter(torch.ones(3)), []
    optimizer = optlab.torch.create([w], "sgd", lr=0.25)
    optimizer.register_step_post_hook(torch.compiler.disable(lambda *_: seen.append(w[0].item())))

    def closure():
        optimizer.zero_grad()
        loss = w.square().sum()
        loss.backward()
        return loss

    step = torch.compile(optimizer.step, backend="eager")
    assert [step(closure).item() for _ in range(3)] == [3, 0.75, 0.1875]
    assert seen == [0.5, 0.25, 0.125]


def test_autocast_leaves_a_rules_matrices_in_full_precision():
    def result(wrap):
        params = [torch.nn.Parameter(x) for x in torch.linspace(-1, 2, 24).view(2, 4, 3).sin()]
        step = wrap(optlab.torch.create(params, "muon", lr=1.0, ns_steps=1).step)
        for p in params:
            p.grad = (100 * p.detach()).cos()
        with torch.autocast("cpu"):
            step()
        return params

    torch.testing.assert_close(
        result(lambda step: torch.compile(step, backend="aot_eager")), result(lambda step: step)
    )

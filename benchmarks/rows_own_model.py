"""`optlab.run` on a reader's module, against the loop that it stands for."""

import copy

from measure import compare, row

STEPS = 50


@row
def own_model():
    import torch
    from torch import nn

    import optlab

    torch.manual_seed(0)
    x, y = torch.randn(1024, 3, 16, 16), torch.randint(10, (1024,))
    blocks = [(nn.Conv2d(a, b, 3), nn.BatchNorm2d(b), nn.ReLU()) for a, b in ((3, 16), (16, 32))]
    module = nn.Sequential(*blocks[0], *blocks[1], nn.Flatten(), nn.Linear(32 * 12 * 12, 10))
    model = optlab.problem(module, data=(x, y), loss=nn.functional.cross_entropy)

    def theirs():
        trained = copy.deepcopy(module)
        optimizer = torch.optim.AdamW(trained.parameters())
        for _ in range(STEPS):
            rows = torch.randint(len(x), (64,))
            optimizer.zero_grad()
            nn.functional.cross_entropy(trained(x[rows]), y[rows]).backward()
            optimizer.step()

    yield compare(
        f"`run`, AdamW, {STEPS} steps of a reader's convolutional network",
        lambda: optlab.run("adamw", model, STEPS, progress=False),
        {"a torch.optim loop": theirs},
        rounds=7,
        warm_up=1,
    )

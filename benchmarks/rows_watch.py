"""What `optlab.watch`, at its defaults, adds to a step of training."""

import copy

import peers
from measure import compare, row

EVERY = 10


def cycle(params, loss_at, module=None, is_watched=False):
    """A call that takes ten steps of torch's fastest AdamW, so that one of them is sampled."""
    import torch

    import optlab

    optimizer = torch.optim.AdamW(params, lr=1e-4, fused=True)
    watch = optlab.watch(optimizer, module) if is_watched else None

    def steps():
        for _ in range(EVERY):
            optimizer.zero_grad()
            loss = loss_at()
            loss.backward()
            optimizer.step()
            if watch:
                watch.log(loss)

    return steps


def large(is_watched):
    """The transformer whose shapes the other rows step, on 8 windows of 64 tokens."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    (words, width), blocks = peers.SHAPES[0], 6
    block = nn.TransformerEncoderLayer(width, 6, 4 * width, 0.0, batch_first=True, norm_first=True)
    module = nn.Sequential(
        nn.Embedding(words, width), *(copy.deepcopy(block) for _ in range(blocks))
    )
    nn.init.normal_(module[0].weight, std=0.02)

    def loss():
        ids = torch.randint(words, (8, 65))
        scores = module(ids[:, :-1]) @ module[0].weight.T
        return nn.functional.cross_entropy(scores.flatten(0, 1), ids[:, 1:].flatten())

    return cycle(module.parameters(), loss, module, is_watched)


def small(is_watched):
    import optlab

    model = optlab.problem("transformer", dtype="float32")
    params, batch = model.init("torch"), model.batch(0, "torch")
    named = [(k, w.requires_grad_()) for k, w in optlab.tree.tree_flatten_with_names(params)[0]]
    return cycle(named, lambda: model.loss(params, batch), None, is_watched)


@row
def watch():
    import torch

    peer = "the same, unwatched"
    work = "`watch`, ten training steps of a transformer of 13.8M parameters"
    yield compare(work, large(True), {peer: large(False)}, at_most=1.05, rounds=5, warm_up=0)
    torch.set_num_threads(1)  # As `optlab.run` does for so small a model.
    work = '`watch`, ten training steps of `problem("transformer")`'
    yield compare(work, small(True), {peer: small(False)}, rounds=101)

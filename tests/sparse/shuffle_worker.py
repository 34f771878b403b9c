"""What each of two ranks does in test_shuffles.py."""

import numpy as np
import torch

from optlab import sparse

TABLE = np.random.default_rng(0).normal(size=(30, 4))
STEPS = 5
OPTIMIZERS = {
    "adagrad": sparse.create("adagrad", lr=0.3),
    "adam": sparse.create("adam", like="oneflow", lr=0.1, weight_decay=0.1),
    "ftrl": sparse.create("ftrl", lambda1=0.5),
    "clipped": sparse.create("momentum", lr=0.3, weight_decay=0.5, clip_value=1.5, clip_norm=2.0),
    "skipping": sparse.create("adam", lr=0.1, skip_nonfinite=True),
}


def batches(step):
    """Each rank's ids for three tables of ten rows. Step 2 leaves one rank with nothing."""
    rng = np.random.default_rng(step)
    if step == 2:
        return np.full((2, 3), 7), np.zeros((0, 3), int)
    return [rng.integers(8, size=(count, 3)) + np.array([0, 10, 20]) for count in (6, 4)]


def gradients(ids):
    return np.random.default_rng(len(ids)).normal(size=(*ids.shape, 4))


def spoiled(name, step, ids, grads):
    """The gradients, with a NaN for the optimizer that skips them, in a row that one rank owns."""
    if name == "skipping" and step == 1:
        grads[ids == batches(step)[0][0, 0]] = np.nan
    return grads


def work(rank, world, folder):
    ids = batches(0)[rank]
    got = {"routes": sparse.id_shuffle(ids, num_tables=3), "trips": {}}
    for convert in (np.array, torch.tensor):
        routes = sparse.id_shuffle(convert(ids))
        own, grads = convert(TABLE)[routes.cur_rank_unique_ids], convert(gradients(ids))
        for transport in (None, "float16", "int8"):
            got["trips"][convert.__name__, transport] = (
                np.asarray(sparse.embedding_shuffle(own, routes, transport=transport)),
                np.asarray(sparse.embedding_gradient_shuffle(grads, routes, transport=transport)),
            )

    mixed = sparse.id_shuffle(2**40 + np.arange(8) if rank else np.zeros(0, "int32"))
    got["wide"] = mixed.cur_rank_unique_ids[: mixed.cur_rank_num_unique]

    shard = sparse.Shard(len(TABLE))
    try:
        shard.lookup(shard.split(TABLE), [30 * rank])
    except ValueError as error:
        got["refusal"] = str(error)
    counting = shard.split(torch.arange(30, dtype=torch.bfloat16)[:, None])
    got["bfloat16"] = shard.lookup(counting, [1, 2])[0].double().numpy()

    for (name, opt), xp in zip(OPTIMIZERS.items(), (np, torch, np, torch, np), strict=True):
        w = shard.split(xp.asarray(TABLE))
        state = opt.init(w)
        for step in range(STEPS):
            rows, routes = shard.lookup(w, batches(step)[rank])
            grads = spoiled(name, step, batches(step)[rank], xp.cos(rows))
            opt.step(w, shard.gradient(grads, routes), state, inplace=True)
            if step == 3:  # As a checkpoint would.
                w, state = shard.split(shard.join((w, state)))
        got[name] = shard.join((w, state))
    return got

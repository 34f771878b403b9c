"""Row-wise optimizers, against OneFlow's recorded operators, torch and the dense rules."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from helpers import assert_close, assert_identical, on
from row_helpers import CASES, ON_EACH, RECORDING, TABLE, batch, recorded_optimizer, train

import optlab
from optlab import ops, sparse
from optlab.sparse import Rows


@ON_EACH
@CASES
def test_rows_follow_the_recorded_operators(case, backend):
    opt, scale = recorded_optimizer(case)
    ids, table = np.array([7, 0, 4, 2]), TABLE.copy()
    table[ids] = RECORDING["params"]
    w = on(backend, table)
    state = opt.init(w)
    for t, g in enumerate(np.array(RECORDING["grads"]), 1):
        parts = Rows(np.tile(ids, 2), on(backend, np.concatenate([g / 4, 3 * g / 4])))
        w, state = opt.step(w, parts, state, scale=3 * scale, down_scale_by=3, inplace=t % 2 == 0)
        if str(t) in case["after"]:
            assert_close(np.asarray(w)[ids], np.array(case["after"][str(t)]), 1e-5)
    assert_identical(np.delete(np.asarray(w), ids, 0), np.delete(TABLE, ids, 0))


def test_sgd_by_hand():
    opt = sparse.create("sgd", like="oneflow", lr=0.5, weight_decay=0.1)
    w = np.ones((3, 1))
    w, _ = opt.step(w, Rows([1, 1, 2], [[1], [2], [0]]), opt.init(w), scale=2)
    assert_close(w, np.array([[1], [1 - 0.5 * (6 + 0.1)], [0.95]]))


def test_adam_is_torchs_sparse_adam_on_an_embeddings_own_gradients():
    theirs, ours = (
        torch.nn.Embedding.from_pretrained(torch.tensor(TABLE), freeze=False, sparse=True)
        for _ in range(2)
    )
    peer = torch.optim.SparseAdam(theirs.parameters(), lr=0.1, eps=1e-30)
    opt = sparse.create("adam", lr=0.1, eps=1e-30)
    state = opt.init(ours.weight)
    for step in range(6):
        for table in (theirs, ours):
            table.zero_grad()
            table(torch.tensor(batch(step).ids[:2])).sin().sum().backward()
        peer.step()
        opt.step(ours.weight, ours.weight.grad, state, inplace=True)
    assert_close(ours.weight.detach(), theirs.weight.detach())
    assert ours.weight.requires_grad and state["shared"]["step"] == 6


@pytest.mark.parametrize(
    "opt",
    [
        optlab.create("sgd", lr=0.1, clip_norm=1.0),
        optlab.create("adagrad", lr=[0.3, 0.2, 0.1]),
        optlab.create("adagrad", like="oneflow", lr=0.3, lr_decay=0.2),
        optlab.create("ftrl", beta=0.5),
    ],
    ids=repr,
)
def test_rules_that_ignore_a_zero_gradient_equal_their_dense_selves(opt):
    w, state = TABLE, opt.init(TABLE)
    for step in range(4):
        w, state = opt.step(w, batch(step).dense_like(w), state)
    lazy = train(sparse.create(opt))[0]
    assert_close(lazy, w)


def test_under_jit():
    opt = sparse.create("adam", lr=0.1, weight_decay=0.1, clip_norm=1.0)
    step = jax.jit(lambda w, g, state, s, skip: opt.step(w, g, state, scale=s, skip_if=skip))
    w, state = jnp.array(TABLE), opt.init(jnp.array(TABLE))
    for k in range(4):
        assert_close(step(w, batch(9, "jax"), state, 0.5, 1), (w, state), 0)
        w, state = step(w, batch(k, "jax"), state, 0.5, 0)
    assert_close((w, state), train(opt, scale=0.5))
    with pytest.raises(Exception, match="id -3 is out of range"):
        bad = Rows(jnp.full((4, 2), -3), batch(0, "jax").values)
        jax.block_until_ready(step(w, bad, state, 0.5, 0))


@ON_EACH
def test_half_precision_sums_scales_and_steps_in_float32(backend):
    opt, w = sparse.create("sgd", lr=1.0), on(backend, np.ones((2, 1), np.float16))
    state, g = opt.init(w), Rows([0, 0], on(backend, np.full((2, 1), 2.0**15, np.float16)))
    for _ in range(16):  # The sum would overflow float16, and each step would round away.
        w, state = opt.step(w, g, state, down_scale_by=2.0**29, inplace=True)
    assert_identical(w, np.array([[1 - 2.0**-9], [1]], np.float16))


def test_a_readers_rule_can_keep_one_number_a_row():
    class RowAdaGrad(optlab.Rule):
        def init(self, w):
            return {"v": ops.mean(0 * w, axis=1)}

        def update(self, w, g, t, v):
            v = v + ops.mean(g**2, axis=1)
            return g / ops.sqrt(v), {"v": v}

    opt, w = sparse.create(RowAdaGrad), np.zeros((3, 2))
    w, state = opt.step(w, Rows([2], [[1, 7]]), opt.init(w))
    assert_close((w[2], state["leaves"][""]["v"]), (-np.array([0.2, 1.4]), np.c_[[0, 0, 25]]))


def test_state_resumes_and_the_optimizer_pickles():
    opt = sparse.create("adagrad", like="oneflow", lr=0.3, lr_decay=0.1, weight_decay=0.1)
    w, state = train(opt, steps=range(2))
    again = pickle.loads(pickle.dumps(opt))
    assert again == opt != opt.dense and isinstance(opt.replace(lr=1), sparse.RowWise)
    start = on("torch", w), again.load_state_dict(opt.state_dict(state), on("torch", w))
    assert_close(train(again, "torch", range(2, 4), start), train(opt))


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("lamb", {}, "what it sees in the others"),
        ("lamb", {"lr": [0, 0.1]}, "what it sees in the others"),
        ("adafactor", {}, "what it sees in the others"),
        ("lbfgs", {}, "what it sees in the others"),
        ("adam", {"accumulate": 2}, "accumulate needs every row"),
        ("lookahead_adam", {}, "lookahead_k needs every row"),
        ("ftrl", {"like": "oneflow", "weight_decay": 0.1}, "no weight_decay"),
    ],
)
def test_what_needs_the_whole_table_is_refused(name, keywords, message):
    with pytest.raises(ValueError, match=message):
        sparse.create(name, **keywords)


def test_bad_steps_name_their_cause():
    opt = sparse.create("adam")
    state, frozen = opt.init(TABLE), TABLE.copy()
    frozen.flags.writeable = False
    tied = dict.fromkeys("ab", TABLE.copy())
    for error, message, call in [
        (TypeError, "integers", lambda: Rows([0.5], TABLE[:1])),
        (ValueError, "one row for each id", lambda: Rows([0, 1], TABLE)),
        (ValueError, r"rows of shape \(2,\)", lambda: opt.step(TABLE, Rows([0], [[1, 2]]), state)),
        (TypeError, "from torch", lambda: opt.step(TABLE, batch(0, "torch"), state)),
        (ValueError, "has no gradient", lambda: opt.step(TABLE, {"x": batch(0)}, state)),
        (
            ValueError,
            "has 9 rows, but its table has 8",
            lambda: opt.step(TABLE[:8], batch(0), state),
        ),
        (ValueError, "cannot be 0", lambda: opt.step(TABLE, batch(0), state, down_scale_by=0)),
        (ValueError, "one number", lambda: opt.step(TABLE, batch(0), state, scale=TABLE)),
        (ValueError, "read-only", lambda: opt.step(frozen, batch(0), state, inplace=True)),
        (ValueError, "one array", lambda: opt.step(tied, tied, opt.init(tied), inplace=True)),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("name", ["adam", "adagrad"])
def test_oneflows_decay_is_decoupled_however_it_is_given(name):
    given, decay = {"lr": 0.5} | ({"lr_decay": 1} if name == "adagrad" else {}), {"weight_decay": 1}
    made = [
        sparse.create(name, like="oneflow", **given, **decay),
        sparse.create(name, like="oneflow", **given).replace(**decay),
        sparse.create(name, like="oneflow", **given, groups=[("w", decay)]),
        sparse.RowWise(optlab.create(name, like="oneflow", **given, **decay)),
    ]
    for opt in [*made, pickle.loads(pickle.dumps(made[0]))]:
        params = {"w": np.full((1, 1), 8.0)}
        state = opt.init(params)
        for _ in range(2):
            params, state = opt.step(params, {"w": Rows([0], [[0.0]])}, state)
        assert params["w"].item() == (3 if name == "adagrad" else 2)
    with pytest.raises(ValueError, match="no weight_decay"):
        sparse.create("ftrl", like="oneflow").replace(**decay)

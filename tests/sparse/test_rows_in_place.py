"""Row-wise steps that write into the table, and pure ones that must not."""

import tracemalloc

import numpy as np
import pytest
import torch
from helpers import assert_close, assert_identical, on
from row_helpers import ON_EACH, TABLE, batch, train

from optlab import sparse
from optlab.sparse import Rows


@ON_EACH
@pytest.mark.parametrize("name", ["momentum", "adamw", "nadam", "ftrl"])
def test_backends_agree_in_place_or_not_and_leave_other_rows_alone(name, backend):
    opt = sparse.create(name, lr=0.1, weight_decay=0.1, clip_norm=2.0)
    w, state = train(opt, backend)
    assert_close((w, state), train(opt))
    assert_identical(train(opt, backend, inplace=True), (w, state))
    assert_identical(w[7:], TABLE[7:])
    for key, x in opt.init(TABLE)["leaves"][""].items():
        if np.ndim(x):
            assert_close(state["leaves"][""][key][7:], x[7:], 1e-15)


@ON_EACH
def test_a_pure_step_changes_no_input_and_dense_gradients_touch_their_nonzero_rows(backend):
    opt, w = sparse.create("adamw", lr=0.1), on(backend, TABLE)
    state, g = opt.init(w), batch(0, backend)
    result = opt.step(w, g, state)
    assert_identical((w, state, g.values), (TABLE, opt.init(w), batch(0).values))
    assert_close(opt.step(w, g.dense_like(w), state), result)


@ON_EACH
@pytest.mark.parametrize("bad", [9, -1])
def test_an_id_out_of_range_changes_nothing(backend, bad):
    opt, params = sparse.create("adam"), on(backend, {"a": TABLE, "b": TABLE})
    state = opt.init(params)
    grads = {"a": batch(0, backend), "b": Rows([0, bad], on(backend, TABLE[:2]))}
    with pytest.raises(ValueError, match=f"id {bad} is out of range: the table 'b' has 9 rows"):
        opt.step(params, grads, state, inplace=True)
    assert_identical((params, state), ({"a": TABLE, "b": TABLE}, opt.init(params)))
    with pytest.raises(ValueError, match="out of range"):
        sparse.lookup(params["a"], [[bad]])


@ON_EACH
def test_a_skipped_step_changes_nothing_and_an_empty_one_only_counts(backend):
    opt = sparse.create("adam")
    w, state = train(opt, backend)
    nan = Rows([0], on(backend, np.full((1, 3), np.nan)))
    assert_identical(opt.step(w, nan, state, skip_if=on(backend, np.array([2]))), (w, state))
    assert_identical(opt.replace(skip_nonfinite=True).step(w, nan, state), (w, state))
    same, later = opt.step(w, Rows([], on(backend, np.zeros((0, 3)))), state)
    assert_identical((same, later["leaves"][""]["m"]), (w, state["leaves"][""]["m"]))
    assert later["leaves"][""]["t"] == later["shared"]["step"] == 5


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_in_place_writes_into_trees_with_odd_leaves(backend):
    start = {"wide": TABLE[:, 0], "bias": np.array(1.0), "idle": TABLE, "table": TABLE}
    params = on(backend, start)
    params["table"] = on(backend, TABLE.T.copy()).T
    grads = on(backend, {"bias": np.array(2.0), "idle": None})
    grads |= {"wide": Rows([3], on(backend, np.ones(1))), "table": batch(0, backend)}
    opt = sparse.create("adam", lr=0.1)
    state = opt.init(params)
    expected = opt.step(params, grads, state)
    opt.step(params, grads, state, inplace=True)
    assert_identical((params, state), expected)
    assert_close([params["bias"], params["wide"][3]], [0.9, TABLE[3, 0] - 0.1], 1e-7)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_torch_can_differentiate_a_lookup_and_notices_a_step_in_place(dtype):
    opt, w = sparse.create("sgd", lr=0.25), torch.ones(3, 1, dtype=dtype, requires_grad=True)
    sparse.lookup(w, [2, 2]).sum().backward()
    stale = (w * w).sum()
    opt.step(w, w.grad, opt.init(w), inplace=True)
    assert w.tolist() == [[1], [1], [0.5]]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.backward()


def test_an_in_place_step_allocates_by_the_batch():
    opt, w = sparse.create("adam"), np.zeros((200_000, 3))
    state = opt.init(w)
    opt.step(w, batch(0), state, inplace=True)
    tracemalloc.start()
    opt.step(w, batch(1), state, inplace=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(w) / 2

"""Rows with their slots side by side, as OneFlow's embedding operators take them."""

import jax
import numpy as np
import pytest
from helpers import assert_close, assert_identical, on
from row_helpers import CASES, ON_EACH, RECORDING, TABLE, recorded_optimizer

from optlab import sparse


@CASES
def test_packed_rows_follow_the_recorded_operators(case):
    opt, scale = recorded_optimizer(case)
    w = np.array(RECORDING["params"])
    n = np.full_like(w, case["kwargs"].get("initial_accumulator_value", 0))
    first = rows = np.hstack([w, n] if case["optimizer"] == "adagrad" else [w, n, 0 * w])
    for t, g in enumerate(RECORDING["grads"], 1):
        rows = sparse.update_packed(opt, rows, g, t, num_unique=np.array([3]), scale=scale)
    assert_close(rows[:3, :3], np.array(case["after"]["12"][:3]), 1e-5)
    assert_identical(rows[3], first[3])


@ON_EACH
def test_packed_columns_are_in_oneflows_order(backend):
    g, rows = on(backend, [np.array([[2.0]]), np.array([[0.0, 1.0, 3.0]])])
    adam = sparse.create("adam", like="oneflow", lr=0, betas=(0.5, 0.75))
    assert_close(sparse.update_packed(adam, rows, g, 5), np.array([[0, 1.5, 3.25]]))
    ftrl = sparse.create("ftrl", like="oneflow", lr=1, lr_power=0.5)
    assert_close(sparse.update_packed(ftrl, rows, g, 5), np.array([[-(5**0.5), 5, 5]]))
    assert_identical(sparse.update_packed(ftrl, rows, g, 5, skip_if=1), rows)
    with pytest.raises(ValueError, match=r"\[w\|v\].*rows of 2, not 3"):
        sparse.update_packed(sparse.create("adagrad"), rows, g, 1)
    with pytest.raises(ValueError, match="num_unique"):
        sparse.update_packed(adam, rows, g, 1, num_unique=2)


def test_packed_rows_under_jit():
    opt, rows, g = sparse.create("adam"), np.abs(TABLE), TABLE[:, :1]
    jitted = jax.jit(lambda rows, t, n: sparse.update_packed(opt, rows, g, t, num_unique=n))
    assert_close(jitted(rows, 3, 5), sparse.update_packed(opt, rows, g, 3, num_unique=5))


@pytest.mark.parametrize("corrects", [True, False])
def test_packed_adam_takes_the_callers_corrections(corrects):
    opt = sparse.create(
        "adam", like="oneflow", lr=0.5, betas=(0.8, 0.6), eps=0.1, weight_decay=0.2,
        do_bias_correction=corrects,
    )  # fmt: skip
    rows, g = np.array([[2.0, 1.0, 3.0]]), np.array([[4.0]])
    m, v = 0.8 * 1 + 0.2 * 4, 0.6 * 3 + 0.4 * 16

    def expected(c1, c2):
        return np.array([[2 - 0.5 / c1 * m / (np.sqrt(v / c2) + 0.1) - 0.5 * 0.2 * 2, m, v]])

    def update(rows, **given):
        return sparse.update_packed(opt, rows, g, 2, **given)

    assert_close(update(rows, c1=0.3, c2=np.array([0.7])), expected(0.3, 0.7))
    assert_close(update(rows, c2=0.7), expected(0.36 if corrects else 1, 0.7))
    assert_close(update(rows), expected(0.36, 0.64) if corrects else expected(1, 1))
    if corrects:
        assert_close(jax.jit(update)(rows, c1=0.3, c2=0.7), expected(0.3, 0.7))
    with pytest.raises(ValueError, match="c1 must"):
        update(rows, c1=0)
    with pytest.raises(TypeError, match="Adam's bias corrections"):
        sparse.update_packed(sparse.create("adagrad"), rows[:, :2], g, 1, c1=0.5)

"""De-duplication, transport and the three shuffles, in one process and between two."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import ranks
import shuffle_worker
import xxhash
from helpers import BACKENDS, assert_close, assert_identical, on
from shuffle_worker import TABLE, batches, gradients

from optlab import sparse

ON_EACH = pytest.mark.parametrize("backend", BACKENDS)
IDS = np.array([[3, 11, 20], [3, 12, 20], [0, 11, 29], [3, 11, 21]])


@ON_EACH
def test_unique_keys_over_several_tables(backend):
    ids = on(backend, IDS)
    count, keys, tables, inverse = sparse.unique_key_value_pair(ids, num_tables=3)
    assert type(keys) is type(ids) and len(keys) == len(tables) == 12
    assert sorted(keys[:count].tolist()) == [0, 3, 11, 12, 20, 21, 29]
    assert_identical(keys[inverse], IDS)
    assert tables.tolist() == (keys // 10).tolist()


def test_equal_keys_are_one_whatever_their_values():
    big = np.array([2**64 - 1, 5, 2**64 - 1], np.uint64)
    count, keys, values, inverse = sparse.unique_key_value_pair(big, [7, 8, 9], num_tables=4)
    assert count == 2 and values[inverse].tolist() in ([7, 8, 7], [9, 8, 9])
    assert_identical(keys[inverse], big)
    assert sparse.unique_key_value_pair([]).count == 0
    with pytest.raises(ValueError, match=r"\[batch, 2\]"):
        sparse.unique_key_value_pair(IDS, num_tables=2)
    with pytest.raises(ValueError, match="must be equal"):
        sparse.id_shuffle(IDS, IDS[0])


@pytest.mark.parametrize(
    ("backend", "dtype"),
    [("numpy", "float16"), ("numpy", "float64"), ("torch", "float16"), ("jax", "float32")],
)
def test_int8_rounds_halves_away_from_zero(backend, dtype):
    rows = np.array([[127, 0.5, -0.5, 2.5, -2.5, 0.49], [0] * 6, [-508, 2, 6, 1, 0, 0]], dtype)
    q, peak = sparse.quantize(on(backend, rows))
    expected = np.array([[127, 1, -1, 3, -3, 0], [0] * 6, [-127, 1, 2, 0, 0, 0]], np.int8)
    assert_identical(q, expected)
    assert_close(sparse.dequantize(q, peak), expected * np.c_[[1, 0, 4]], 1e-6)


def test_int8_survives_extremes_and_hides_no_overflow():
    rows = np.array([[3e38, -1.5e38], [1e-36, 0], [np.inf, 1], [np.nan, 1]], np.float32)
    with np.errstate(all="raise"):
        back = sparse.dequantize(*sparse.quantize(rows))
    np.testing.assert_allclose(back[:2], rows[:2], rtol=0.01)
    assert np.isnan(back[2:]).all()


def round_trip(table, ids, grads, transport):
    routes = sparse.id_shuffle(ids, num_tables=3)
    rows = sparse.embedding_shuffle(table[routes.cur_rank_unique_ids], routes, transport=transport)
    summed = sparse.embedding_gradient_shuffle(grads, routes, transport=transport)
    return rows, sparse.Rows(routes.cur_rank_unique_ids, summed).dense_like(table), routes


def narrowed(rows, transport):
    if transport == "int8":
        peak = np.abs(rows).max(-1, keepdims=True) + 1e-300
        return np.round(rows * 127 / peak) * peak / 127
    return rows.astype(transport or float).astype(float)


def dense(ids, grads):
    total = np.zeros_like(TABLE)
    np.add.at(total, ids, grads)
    return total


@pytest.mark.parametrize(
    ("backend", "transport"),
    [
        *itertools.product(["numpy", "torch"], [None, "float16", "int8"]),
        ("jax", "float16"),
        ("jit", "int8"),
    ],
)
def test_one_rank_fetches_rows_and_sums_gradients_before_they_travel(backend, transport):
    grads = gradients(IDS)
    trip = jax.jit(round_trip, static_argnums=3) if backend == "jit" else round_trip
    rows, total, routes = trip(*on(backend.replace("jit", "jax"), [TABLE, IDS, grads]), transport)
    assert_close(rows, narrowed(TABLE[IDS], transport))
    assert_close(total, narrowed(dense(IDS, grads), transport))
    assert routes.num_unique_matrix.tolist() == [7] and routes.cur_rank_num_unique == 7
    asked = routes.cur_rank_unique_ids[routes.cur_rank_inverse_indices]
    assert_identical(asked[routes.inverse_unique_partition_indices], IDS)


def test_float16_stays_float16_and_rows_of_any_width_are_quantized():
    routes = sparse.id_shuffle(np.zeros(4096, int))
    ones = np.ones((4096, 1), np.float16)  # A float16 sum would stop at 2048.
    total = sparse.embedding_gradient_shuffle(ones, routes, transport="int8")
    assert total.dtype == np.float16 and total[0] == 4096
    wide = np.linspace(0, 1, 1024)[None]
    arrived = sparse.embedding_shuffle(wide, routes, transport="int8")
    assert_close(arrived[:1], np.floor(127 * wide + 0.5) / 127)


def test_bad_shuffles_name_their_cause():
    routes = sparse.id_shuffle(IDS)
    with pytest.raises(ValueError, match="Did you mean 'int8'"):
        sparse.embedding_shuffle(TABLE, routes, transport="int")
    with pytest.raises(ValueError, match="each of the 7 ids"):
        sparse.embedding_shuffle(TABLE[:6], routes)
    with pytest.raises(ValueError, match="one row for each id"):
        sparse.embedding_gradient_shuffle(TABLE, routes)
    with pytest.raises(TypeError, match="process group"):
        sparse.id_shuffle(IDS, group="gloo")
    with pytest.raises(ValueError, match="this rank owns 5 rows"):
        sparse.Shard(5).lookup(TABLE, [0])


def test_a_shard_of_one_rank_is_the_whole_table():
    shard, opt = sparse.Shard(len(TABLE)), sparse.create("adamw", lr=0.1)
    w = shard.split(jnp.array(TABLE))
    rows, routes = shard.lookup(w, IDS)
    w, _ = opt.step(w, shard.gradient(rows, routes), opt.init(w))
    expected, _ = opt.step(TABLE, sparse.Rows(IDS, TABLE[IDS]), opt.init(TABLE))
    assert_close(shard.join(w), expected)


def test_an_empty_batch_keeps_its_shape_in_jax():
    assert sparse.lookup(jnp.zeros((0, 4)), np.zeros((0, 3), int)).shape == (0, 3, 4)


def test_two_processes(tmp_path):
    results = ranks.launch("shuffle_worker", "work", tmp_path)
    owner = [xxhash.xxh64(i.to_bytes(8, "little"), seed=1).intdigest() % 2 for i in range(30)]
    owner, ids = np.array(owner), batches(0)
    matrix = [np.sum(owner[np.unique(mine)] == r) for mine in ids for r in (0, 1)]
    for rank, got in enumerate(results):
        routes, everyones = got["routes"], np.unique(np.concatenate(ids))
        asked = routes.cur_rank_unique_ids[: routes.cur_rank_num_unique]
        assert routes.num_unique_matrix.tolist() == matrix
        assert sorted(asked) == everyones[owner[everyones] == rank].tolist()
        assert routes.cur_rank_unique_table_ids[: len(asked)].tolist() == (asked // 10).tolist()
        for (_, transport), (rows, summed) in got["trips"].items():
            assert_close(rows, narrowed(TABLE[ids[rank]], transport))
            total = sum(narrowed(dense(mine, gradients(mine)), transport) for mine in ids)
            assert_close(summed[: len(asked)], total[asked])
            assert not summed[len(asked) :].any()
        assert len(got["trips"]) == 6
        assert got["wide"].min() >= 2**40  # Though rank 0's own ids were int32.
        assert ["Rank 1 refused", "id 30 is out of range"][rank] in got["refusal"]
        assert_identical(got["bfloat16"], np.array([[1.0], [2.0]]))

    for name, opt in shuffle_worker.OPTIMIZERS.items():
        # AdaGrad ignores a zero gradient, so the plain optimizer on the whole table must agree.
        one = opt.dense if name == "adagrad" else opt
        w, state = TABLE, one.init(TABLE)
        for step in range(shuffle_worker.STEPS):
            everyones = np.concatenate(batches(step))
            grads = shuffle_worker.spoiled(name, step, everyones, np.cos(w[everyones]))
            w, state = one.step(w, dense(everyones, grads), state)
        for got in results:
            assert_close(got[name], (w, state))


@ON_EACH
def test_int8_rounds_every_half_up_whatever_the_rows_size(backend):
    units = np.array([*range(1, 60), 2.0**120, 2.0**-120], "float32")[:, None]
    rows = units * np.array([*range(1, 254, 2), 254], "float32")
    assert (np.asarray(sparse.quantize(on(backend, rows))[0]) == [*range(1, 128), 127]).all()
    assert sparse.quantize(np.array([1e-44, 0], "float32"))[0].tolist() == [127, 0]

"""A reader's rule is compiled as it is written, or else takes the plain path."""

import itertools
import logging
import math
import random
import types

import numpy as np
import pytest
from fused_helpers import assert_paths_agree, trained, tree_of

import optlab
from optlab import ops
from optlab.codegen.fused import native, tracing

STRENGTH = 1.0


def optimizer_of(direction):
    class Own(optlab.Rule):
        lr: float = optlab.hyper(0.1)

        def init(self, w):
            return {"m": ops.zeros_like(w)}

        def update(self, w, g, t, m):
            m *= 0.5
            m += g
            return self.lr * direction(w, m, t), {"m": m}

    return optlab.create(Own)


@pytest.mark.parametrize(
    "direction",
    [
        lambda w, m, t: np.clip(m, -1, 1) * ((m * w > 0) | ~(w < 1)) + np.square(w) + w**3,
        lambda w, m, t: m - m.mean(axis=1)[:, None] + np.max(w, axis=0) * m.min(),
        lambda w, m, t: m / np.linalg.norm(m) * (m > 0).sum() / m.size + ops.floor(w) % 2,
        lambda w, m, t: ops.sign(m) if t % 2 else m,
    ],
)
def test_what_compiles(direction):
    assert not assert_paths_agree(optimizer_of(direction), tree_of((6, 5), (6, 5)), steps=4)


@pytest.mark.parametrize(
    ("direction", "reason"),
    [
        (lambda w, m, t: m if ops.norm(m) < 5 else ops.sign(m), "branches on an array"),
        (lambda w, m, t: m[::-1], "backwards"),
        (lambda w, m, t: m * np.arange(5, dtype=m.dtype), "ndarray"),
        (lambda w, m, t: np.sort(m), "sort"),
        (lambda w, m, t: np.negative(w, out=w, where=m > 0), "where"),
    ],
)
def test_what_does_not_is_logged(direction, reason, caplog):
    caplog.set_level(logging.INFO, "optlab.fused")
    assert assert_paths_agree(optimizer_of(direction), tree_of((6, 5)), exactly=True) == {"0"}
    assert reason in caplog.text


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_transcendental_functions(dtype):
    def direction(w, m, t):
        waves = ops.sin(m) * ops.cos(w) + np.arctan(m) + np.arctan2(m, w) + np.hypot(m, w)
        growth = ops.exp(-(w**2)) + np.expm1(-abs(m)) + ops.log(1 + w**2) + np.log1p(abs(m))
        return ops.tanh(m) + waves + growth + abs(m) ** 1.5 + np.cbrt(w)

    assert_paths_agree(optimizer_of(direction), tree_of((101,), dtype=dtype), steps=1)


def test_the_math_module_on_t_compiles_once():
    opt = optimizer_of(lambda w, m, t: 2.0 * m / math.sqrt(t))
    trained(opt.replace(fused=True), tree_of((6,)), 1)
    compilations = native.compiled.cache_info().misses
    assert not assert_paths_agree(opt, tree_of((6,)), steps=6, exactly=True)
    assert native.compiled.cache_info().misses == compilations


def test_a_changed_global_is_noticed(monkeypatch):
    opt = optimizer_of(lambda w, m, t: STRENGTH * m)
    assert not assert_paths_agree(opt, tree_of((6,)), exactly=True)
    monkeypatch.setitem(globals(), "STRENGTH", 3.0)
    assert not assert_paths_agree(opt, tree_of((6,)), exactly=True)


class Slotted:
    __slots__ = ("value",)

    def read(self):
        return self.value


def deep(owner, depth):
    return owner if depth == 0 else types.SimpleNamespace(inner=deep(owner, depth - 1))


def test_a_change_is_noticed_wherever_the_rule_can_read_it():
    module, slotted, array, long = types.ModuleType("config"), Slotted(), np.ones(1), [1.0] * 2000
    options = types.SimpleNamespace(**{f"option{i}": 1.0 for i in range(100)})
    nested = deep(options, 4)
    module.value = slotted.value = 1.0

    def helper():
        return 1.0

    cases = [
        (lambda w, m, t: module.value * m, lambda: setattr(module, "value", 3.0)),
        (lambda w, m, t: slotted.read() * m, lambda: setattr(slotted, "value", 3.0)),
        (lambda w, m, t: float(array[0]) * m, lambda: array.fill(3.0)),
        (lambda w, m, t: long[-1] * m, lambda: long.append(3.0)),
        (
            lambda w, m, t: nested.inner.inner.inner.inner.option99 * m,
            lambda: setattr(options, "option99", 3.0),
        ),
        (lambda w, m, t, own=options: own.option0 * m, lambda: setattr(options, "option0", 3.0)),
        (lambda w, m, t: helper() * m, lambda: setattr(helper, "__code__", (lambda: 3.0).__code__)),
    ]
    for direction, change in cases:
        opt = optimizer_of(direction)
        assert not assert_paths_agree(opt, tree_of((6,)), exactly=True)
        change()
        assert not assert_paths_agree(opt, tree_of((6,)), exactly=True)


def guarded(w, m, t):
    try:
        return m / float(ops.norm(m))
    except Exception:
        return m


@pytest.mark.parametrize(
    "direction", [guarded, lambda w, m, t: m if isinstance(m, np.ndarray) else -m]
)
def test_code_that_could_tell_a_stand_in_from_an_array_gets_arrays(direction):
    assert assert_paths_agree(optimizer_of(direction), tree_of((6,)), exactly=True)


def test_groups_share_one_recording_a_step(monkeypatch):
    recordings, real = [], tracing._record
    monkeypatch.setattr(tracing, "_record", lambda *args: recordings.append(1) or real(*args))
    params = {f"w{i}": np.ones((2, i + 1)) for i in range(5)}
    groups = [(name, {"lr": 0.1 * (i + 1)}) for i, name in enumerate(params)]
    opt = optimizer_of(lambda w, m, t: m).replace(fused=True, groups=groups)
    _, state = opt.step(params, params, opt.init(params))
    recordings.clear()
    moved, _ = opt.step(params, params, state)
    assert len(recordings) == 1
    np.testing.assert_allclose([w[0, 0] for w in moved.values()], [0.85, 0.7, 0.55, 0.4, 0.25])


def test_a_change_that_only_one_shape_reads_is_noticed():
    scales = {2: 1.0, 3: 1.0}
    params = {"a": np.ones((2, 2)), "b": np.ones((2, 3))}
    opt = optimizer_of(lambda w, m, t: scales[w.shape[1]] * m).replace(fused=True)
    _, state = opt.step(params, params, opt.init(params))
    scales[3] = 2.0
    moved, _ = opt.step(params, params, state)
    np.testing.assert_allclose([w[0, 0] for w in moved.values()], [0.85, 0.7])


def test_a_log_has_every_step():
    log = []
    trained(optimizer_of(lambda w, m, t: log.append(t) or m).replace(fused=True), tree_of((6,)), 3)
    assert log == [1, 2, 3]


def test_a_rare_random_branch_is_not_frozen():
    held = types.SimpleNamespace()
    opt = optimizer_of(lambda w, m, t: -m if held.source.uniform(0, 1) < 0.2 else m)

    def result(fused, source):
        held.source = source
        return trained(opt.replace(fused=fused), tree_of((6,)), 30)["0"]

    for source in (random.Random, np.random.default_rng):
        np.testing.assert_array_equal(result(True, source(0)), result(False, source(0)))


def test_a_number_drawn_outside_is_not_frozen():
    draws = itertools.count(1)
    trained(optimizer_of(lambda w, m, t: next(draws) * m).replace(fused=True), tree_of((6,)), 9)
    assert next(draws) > 9


def test_a_fault_is_raised_as_on_the_plain_path():
    opt = optimizer_of(lambda w, m, t: m * (1 / (t - 2))).replace(fused=True)
    with pytest.raises(ZeroDivisionError):
        trained(opt, tree_of((6,)), 2)

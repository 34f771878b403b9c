"""The pure watch, on numpy and under JAX's jit and scan."""

import pickle
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch
from watched import found

import optlab
from optlab.jax import as_optax
from optlab.lab.watch.history import MOST_ROWS

MODEL = optlab.problem("mlp", hidden=(8,), batch_size=16)
STEPS = 70
BATCHES = [MODEL.batch(t, "numpy") for t in range(STEPS)]
BAD_BATCHES = [
    jax.tree.map(lambda x: x * 40 if x.shape == (16, 64) else x, b) if t == 42 else b
    for t, b in enumerate(BATCHES)
]


def on_numpy(opt, batches, params=None):
    params = params or MODEL.init("numpy")
    watch, state = optlab.watch(opt, params), opt.init(params)
    for batch in batches:
        loss, grads = MODEL.objective(params, batch)
        params, state = watch.step(params, grads, state, loss=loss)
    return watch, params


def on_jax(tx, batches, dtype=None, is_scanned=True, **options):
    params = jax.tree.map(lambda w: jnp.asarray(w, dtype), MODEL.init("numpy"))
    watch = optlab.watch(tx, params, **options)

    def step(carry, batch):
        params, state, memory = carry
        loss, grads = jax.value_and_grad(MODEL.loss)(params, batch)
        updates, state = tx.update(grads, state, params)
        new = optax.apply_updates(params, updates)
        memory, reading = watch.measure(memory, params, grads, new, loss)
        return (new, state, memory), reading

    carry = params, tx.init(params), watch.init(params)
    if is_scanned:
        watch.record(jax.lax.scan(step, carry, jax.tree.map(lambda *x: np.stack(x), *batches))[1])
        return watch
    jitted = jax.jit(step, donate_argnums=0)
    for batch in batches:
        carry, reading = jitted(carry, batch)
        watch.record(reading)
    return watch


def on_torch(batches, **settings):
    params = MODEL.init("torch")
    named = [(k, w.requires_grad_()) for k, w in optlab.tree.tree_flatten_with_names(params)[0]]
    optimizer = torch.optim.Adam(named, **settings)
    watch = optlab.watch(optimizer)
    for batch in batches:
        optimizer.zero_grad()
        loss = MODEL.loss(params, jax.tree.map(torch.tensor, batch))
        loss.backward()
        optimizer.step()
        watch.log(loss)
    return watch


@jax.enable_x64(True)
def test_numpy_torch_jit_and_scan_give_one_history_and_the_same_findings():
    first, _ = on_numpy(optlab.create("adam", lr=0.01, eps=1.0), BAD_BATCHES)
    assert [(x.kind, x.step) for x in first.findings] == [("epsilon", 1), ("spike", 43)]
    for other in (
        on_torch(BAD_BATCHES, lr=0.01, eps=1.0),
        on_jax(optax.adam(0.01, eps=1.0), BAD_BATCHES, eps=1.0),
        on_jax(as_optax("adam", lr=0.01, eps=1.0), BAD_BATCHES, is_scanned=False, eps=1.0),
    ):
        assert found(other) == found(first)
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-8), other.history, first.history
        )


def test_its_step_is_the_optimizers_and_a_loop_that_is_run_again_starts_a_new_record():
    opt = optlab.create("adam")
    watch, watched = on_numpy(opt, BATCHES[:12])
    for step in (opt.step, watch.step):
        params = MODEL.init("numpy")
        state = opt.init(params)
        for batch in BATCHES[:12]:
            params, state = step(params, MODEL.objective(params, batch)[1], state)
        np.testing.assert_equal(params, watched)
    assert watch.history["step"].tolist() == [1, 10] and np.isnan(watch.history["loss"]).all()


def test_rounding_is_found_in_optax_and_not_where_optlab_keeps_the_remainder():
    assert {x.kind for x in on_jax(optax.sgd(1e-3), BATCHES, jnp.bfloat16).findings} == {"rounding"}
    tx = optax.chain(optax.clip(1.0), as_optax("sgd", lr=1e-2))
    assert on_jax(tx, BATCHES, jnp.bfloat16).findings == []


def test_a_hidden_warm_up_is_forgiven_once_the_steps_grow():
    tx = optax.adam(lambda t: jnp.where(t < 62, 2e-8, 1e-2))
    assert [x.kind for x in on_jax(tx, BATCHES[:60]).findings] == ["still"]
    assert on_jax(tx, BATCHES).findings == []


def test_a_hidden_rate_that_dies_is_told_from_a_minimum_where_decay_balances_the_gradient():
    (finding,) = on_jax(optax.adam(optax.linear_schedule(1e-2, 0, 8)), BATCHES * 2).findings
    assert (finding.kind, finding.step) == ("still", 30) and "schedule" in finding.message
    opt, w = optlab.create("sgd", lr=0.4, weight_decay=1.0), np.zeros((2, 2)) + 3
    watch, state = optlab.watch(opt, w), opt.init(w)
    for _ in range(100):
        w, state = watch.step(w, w - 1, state)
    assert watch.history["update_ratio"]["params"][1] < 1e-5 and watch.findings == []


@pytest.mark.parametrize("period", [3, 4])
def test_optax_accumulates_gradients(period):
    watch = on_jax(optax.MultiSteps(optax.adam(1e-2), period), BATCHES)
    for ratios in watch.history["update_ratio"].values():
        assert (ratios > 0)[-4:].tolist() == [t % period == 0 for t in (40, 50, 60, 70)]
    assert watch.findings == []


def test_frozen_groups_are_left_out_and_a_nan_is_found_between_samples():
    name = next(iter(optlab.watch(optlab.create("sgd"), MODEL.init("numpy")).history["angle"]))
    opt = optlab.create("sgd", groups=[(name, {"frozen": True})])
    spoiled = jax.tree.map(lambda x: x * np.nan if x.shape == (16, 64) else x, BATCHES[0])
    watch, _ = on_numpy(opt, [*BATCHES[:12], spoiled, BATCHES[0]])
    assert name not in watch.history["angle"]
    assert [(x.kind, x.step) for x in watch.findings] == [("nonfinite", 13)]


def test_a_million_steps_keep_a_bounded_history_with_every_spike():
    spikes, tx, w = np.array([777, 123_457, 654_321]), optax.sgd(0.1), jnp.ones(2)
    watch = optlab.watch(tx, w, every=400)

    def step(carry, t):
        w, memory = carry
        g = (w + jnp.sin(t * jnp.array([1.0, 2.3]))) * jnp.where(jnp.isin(t, spikes), 300, 1)
        new = w - 0.1 * jnp.clip(g, -2, 2)
        memory, reading = watch.measure(memory, w, g, new)
        return (new, memory), reading

    carry, run, sizes = (w, watch.init(w)), jax.jit(lambda *args: jax.lax.scan(step, *args)), []
    for steps in np.arange(1, 1_000_001).reshape(10, -1):
        carry, readings = run(carry, steps)
        watch.record(readings)
        sizes.append(len(pickle.dumps(watch)))
    history = watch.history
    assert max(sizes) < 200 * MOST_ROWS and MOST_ROWS / 4 < len(history["step"]) <= MOST_ROWS
    assert (
        history["step"][[0, -1]].tolist() == [1, 1_000_000]
        and np.diff(history["step"]).max() < 2048
    )
    assert [x.step for x in watch.findings] == spikes.tolist()
    assert history["step"][history["grad_norm"]["params"] > 50].tolist() == spikes.tolist()


def test_it_needs_only_numpy():
    code = """
import sys, numpy as np, optlab
opt, w = optlab.create("adam"), np.ones(3)
watch = optlab.watch(opt, w)
watch.step(w, w, opt.init(w), loss=1.5)
assert "<svg" in watch._repr_html_() and "at step 1" in repr(watch)
assert not {"torch", "jax", "matplotlib", "scipy"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_misuse_names_the_mend():
    opt, w = optlab.create("sgd"), {"a": jnp.ones(2)}
    watch = optlab.watch(opt, w)
    memory, state = watch.init(w), opt.init(w)
    for call, text in (
        (lambda: jax.jit(lambda w: watch.record(watch.measure(memory, w, w, w)[1]))(w), "outside"),
        (lambda: jax.jit(lambda w: watch.step(w, w, state))(w), "outside"),
        (lambda: watch.record(watch.measure(memory, w, w, w)), "memory, reading ="),
        (lambda: watch.measure(memory, {"b": w["a"]}, w, w), "made for parameters with 'a'"),
        (lambda: watch.measure(memory, w, {"b": w["a"]}, w), "gradients"),
        (lambda: watch.measure(memory, w, w, w, jnp.ones(2)), "one number"),
        (lambda: optlab.watch(optax.sgd(0.1), w).step(w, w, state), "take the step yourself"),
    ):
        with pytest.raises((TypeError, ValueError), match=text):
            call()
    assert "no step yet" in repr(watch)

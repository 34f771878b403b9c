"""A reader's JAX loss function as a problem, against a loop with optax."""

import equinox
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch
from flax import linen, nnx
from helpers import assert_close, assert_identical

import optlab

X = optlab.random.normal(0, (24, 4))
Y = X[:, :3].argmax(1)


def entropy(scores, y):
    return optax.softmax_cross_entropy_with_integer_labels(scores, y).mean()


def linear(params, batch):
    x, y = batch
    return entropy(x @ params["w"] + params["b"], y)


def line(dtype):
    return {"w": np.full((4, 3), 0.1, dtype), "b": np.zeros(3, dtype)}


class Net(linen.Module):
    @linen.compact
    def __call__(self, x, training):
        x = linen.Dense(5, use_bias=False, param_dtype=float)(x)
        x = linen.BatchNorm(not training, param_dtype=float, force_float32_reductions=False)(x)
        x = linen.Dropout(0.3, deterministic=not training)(jnp.tanh(x))
        return linen.Dense(3, param_dtype=float)(x)


def with_statistics(variables, batch, key, training):
    x, y = batch
    scores, new = Net().apply(variables, x, training, rngs={"dropout": key}, mutable="batch_stats")
    return entropy(scores, y), {**new, "accuracy": (scores.argmax(1) == y).mean()}


def test_a_flax_run_with_batch_norm_and_dropout_is_the_readers_loop():
    variables = Net().init(jax.random.key(1), X, False)
    options = {"batch_size": 8, "validation": (X, Y), "seed": 2}
    model = optlab.problem(with_statistics, params=variables, data=(X, Y), **options)
    run = optlab.run("adamw", model, 4, lr=0.05, weight_decay=0.1)

    def loss(params, stats, batch, key):
        return with_statistics({"params": params, "batch_stats": stats}, batch, key, True)

    optimizer, gradient = optax.adamw(0.05, weight_decay=0.1), jax.jit(jax.grad(loss, has_aux=True))
    params, stats = variables["params"], variables["batch_stats"]
    state = optimizer.init(params)
    for step in range(4):
        key = jax.random.fold_in(jax.random.key(2), step)
        grads, new = gradient(params, stats, model.batch(step), key)
        updates, state = optimizer.update(grads, state, params)
        params, stats = optax.apply_updates(params, updates), new["batch_stats"]
    assert_close(run.params, {"params": params, "batch_stats": stats})
    scores = Net().apply(run.params, X, False)
    assert_close(run.validation["loss"][-1], entropy(scores, Y))
    assert_close(run.validation["accuracy"][-1], (scores.argmax(1) == Y).mean(), 1e-6)


def test_a_measurement_has_the_batchs_statistics_and_no_dropout():
    def loss(params, batch, key, training, deterministic):
        seen.append((training, deterministic))
        return linear(params, batch), {"count": params["count"]}

    def with_flips(params, batch, key, training):
        return loss(params, batch, key, training, True)[0] * jax.random.uniform(key)

    seen, params = [], line(float) | {"count": np.zeros(())}
    model = optlab.problem(loss, params=params, data=(X, Y))
    for call in (model.loss, model.steady().loss, model.metrics):
        call(params, model.batch(0))
    assert seen[-3:] == [(True, False), (True, True), (False, True)]
    with pytest.warns(UserWarning, match="take deterministic"):
        optlab.problem(with_flips, params=params, data=(X, Y)).steady()


def test_an_nnx_model_is_unchanged_until_it_takes_the_result():
    rngs = nnx.Rngs(0)
    layers = nnx.Linear(4, 3, rngs=rngs), nnx.BatchNorm(3, rngs=rngs), nnx.Dropout(0.1, rngs=rngs)
    net = nnx.Sequential(*layers)
    graph, weights, rest = nnx.split(net, nnx.Param, ...)

    def loss(params, batch, training):
        net = nnx.merge(graph, params["weights"], params["rest"], copy=True)
        net.train() if training else net.eval()
        return entropy(net(batch[0]), batch[1]), {"rest": nnx.split(net, nnx.Param, ...)[2]}

    data = X.astype("float32"), Y
    model = optlab.problem(
        loss, params={"weights": weights, "rest": rest}, data=data, validation=data
    )
    run = optlab.run("adam", model, 5, lr=0.1)
    assert not layers[1].mean[...].any() and not layers[0].bias[...].any()
    nnx.update(net, run.params["weights"], run.params["rest"])
    net.eval()
    assert layers[1].mean[...].all() and run.validation["loss"][-1] < run.validation["loss"][0]
    assert_close(run.validation["loss"][-1], entropy(net(data[0]), Y), 1e-6)


def test_the_arrays_of_an_equinox_model_are_parameters():
    net = equinox.nn.MLP(4, 3, 4, 1, key=jax.random.key(0))
    arrays, rest = equinox.partition(net, equinox.is_array)

    def loss(params, batch):
        return entropy(jax.vmap(equinox.combine(params, rest))(batch[0]), batch[1])

    run = optlab.run("sgd", optlab.problem(loss, params=arrays, data=(X, Y)), 3, lr=0.1)
    assert_close(loss(run.params, (X, Y)), run.loss[-1])
    assert run.loss[-1] < run.loss[0]
    with pytest.raises(TypeError, match="hold the rest of the model"):
        optlab.problem(loss, params=net, data=(X, Y))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_parameters_keep_their_dtype(dtype):
    def loss(params, batch):
        seen.add((batch[0].dtype.name, jnp.ones(()).dtype.name))
        return linear(params, batch)

    seen = set()
    with jax.enable_x64(False):
        run = optlab.run("sgd", optlab.problem(loss, params=line(dtype), data=(X, Y)), 2)
    assert run.params["w"].dtype == dtype and seen == {(dtype, dtype)}


def test_a_torch_loader_feeds_jax():
    examples = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    forms = torch.utils.data.DataLoader(examples, 24), (jnp.array(X), jnp.array(Y))
    runs = [
        optlab.run("lbfgs", optlab.problem(linear, params=line(float), data=d), 2) for d in forms
    ]
    assert_identical(runs[0].params, runs[1].params)


def test_a_function_of_a_key_gives_each_seed_its_own_weights():
    def init(key):
        return line(float) | {"w": jax.random.normal(key, (4, 3))}

    model = optlab.problem(linear, params=init, data=(X, Y))
    assert_identical(model.replace(seed=3).init()["w"], init(jax.random.key(3))["w"])


def test_a_loss_that_cannot_be_compiled_runs_all_the_same():
    def branching(params, batch):
        return linear(params, batch) if batch[1].sum() > 0 else 0.0

    models = [optlab.problem(f, params=line(float), data=(X, Y)) for f in (linear, branching)]
    assert_close(*(optlab.run("sgd", model, 2, lr=0.5).params for model in models))


WITH_STATISTICS = line(float) | {"batch_stats": {"mean": np.zeros(3)}}
WITH_NNX_STATISTICS = line(float) | {"rest": {"mean": nnx.BatchStat(np.zeros(3))}}
CALL = r"optlab.problem\(loss_fn, params=params, data=\(x, y\)\)"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: optlab.run("adam", Net()), CALL),
        (lambda: optlab.run("adam", linear), CALL),
        (lambda: optlab.problem(Net(), data=(X, Y), loss=entropy), CALL),
        (lambda: optlab.problem(linear, params=line(float)), CALL),
        (lambda: optlab.problem(linear, data=(X, Y)), CALL),
        (lambda: optlab.problem(linear, params=WITH_STATISTICS, data=(X, Y)), "return loss, {"),
        (lambda: optlab.problem(linear, params=WITH_NNX_STATISTICS, data=(X, Y)), "'rest': new"),
        (lambda: optlab.problem(lambda p, x, y: 0, params=X, data=(X, Y)), r"\(params, batch\)"),
        (lambda: optlab.problem(lambda p, b: p, params=X, data=(X, Y)), r"\.mean\(\)"),
        (lambda: optlab.problem(linear, params=X, data=X, loss=entropy), "Leave loss= out"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()

"""One tiny model, trained as Flax's linen, Flax's nnx and Equinox each have their users write it.

A run has `step(batch)`, which returns the gradients. `held` is all that a checkpoint must keep.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen, nnx
from flax.training.train_state import TrainState

from optlab import groups
from optlab.arrays import tree

ROWS, WIDTH, CLASSES = 6, 4, 3


def batch(t):
    rng = np.random.default_rng(t)
    return rng.integers(ROWS, size=16), rng.normal(size=(16, CLASSES)).astype("float32")


def named(arrays):
    """Copies by path, with each framework's name for a layer's matrix replaced by "weight"."""
    flat = dict(zip(groups.paths(arrays), tree.present(arrays).values(), strict=True))
    return {
        path.replace("kernel", "weight").replace("embedding", "weight"): np.array(x)
        for path, x in flat.items()
    }


class LinenModel(linen.Module):
    @linen.compact
    def __call__(self, ids):
        x = linen.Embed(ROWS, WIDTH, name="embed")(ids)
        x = linen.Dense(WIDTH, name="first")(x)
        x = linen.Dense(WIDTH, name="second")(jnp.tanh(x))
        return linen.Dense(CLASSES, name="head")(jnp.tanh(x))


def drawn(shapes, seed):
    """Initial values from numpy, which saves compiling JAX's. No bias is 0, so decay would show."""
    rng = np.random.default_rng(seed)

    def draw(x):
        is_weight = isinstance(x, jax.ShapeDtypeStruct)
        return jnp.asarray(rng.normal(0, 0.5, x.shape).astype(x.dtype)) if is_weight else x

    return jax.tree.map(draw, shapes)


class Linen:
    model = LinenModel()
    apply = model.apply

    def __init__(self, make_tx):
        self.tx = make_tx(self._params(0))
        self.start(0)

    def _params(self, seed):
        return drawn(jax.eval_shape(self.model.init, jax.random.key(0), batch(0)[0]), seed)[
            "params"
        ]

    def start(self, seed):
        self.held = TrainState.create(apply_fn=self.apply, params=self._params(seed), tx=self.tx)

    params = property(lambda self: self.held.params)
    state = property(lambda self: self.held.opt_state)

    @staticmethod
    @jax.jit(donate_argnums=0)
    def _step(held, ids, y):
        grads = jax.grad(lambda p: ((held.apply_fn({"params": p}, ids) - y) ** 2).mean())(
            held.params
        )
        return held.apply_gradients(grads=grads), grads

    def step(self, batch):
        self.held, grads = self._step(self.held, *batch)
        return grads


class NnxModel(nnx.Module):
    def __init__(self, rngs):
        self.embed = nnx.Embed(ROWS, WIDTH, rngs=rngs)
        self.first = nnx.Linear(WIDTH, WIDTH, rngs=rngs)
        self.second = nnx.Linear(WIDTH, WIDTH, rngs=rngs)
        self.head = nnx.Linear(WIDTH, CLASSES, rngs=rngs)

    def __call__(self, ids):
        return self.head(jnp.tanh(self.second(jnp.tanh(self.first(self.embed(ids))))))


class Nnx:
    def __init__(self, make_tx):
        self.tx = make_tx(self._model(0))
        self.start(0)

    def _model(self, seed):
        graph, shapes = nnx.split(nnx.eval_shape(lambda: NnxModel(nnx.Rngs(0))))
        return nnx.merge(graph, drawn(shapes, seed))

    def start(self, seed):
        self.model = self._model(seed)
        self.optimizer = nnx.Optimizer(self.model, self.tx, wrt=nnx.Param)

    params = property(lambda self: nnx.state(self.model, nnx.Param))
    state = property(lambda self: self.optimizer.opt_state)

    @property
    def held(self):
        return nnx.state((self.model, self.optimizer))

    @held.setter
    def held(self, restored):
        nnx.update((self.model, self.optimizer), restored)

    @staticmethod
    @nnx.jit
    def _step(model, optimizer, ids, y):
        grads = nnx.grad(lambda m: ((m(ids) - y) ** 2).mean())(model)
        optimizer.update(model, grads)
        return grads

    def step(self, batch):
        return self._step(self.model, self.optimizer, *batch)


class EquinoxModel(eqx.Module):
    """Beside its weights it has a function, a number, integers, a None and a static field."""

    embed: eqx.nn.Embedding
    first: eqx.nn.Linear
    second: eqx.nn.Linear
    head: eqx.nn.Linear
    order: jax.Array
    activation: object = jnp.tanh
    temperature: float = 1.0
    spare: None = None
    label: str = eqx.field(static=True, default="tiny")

    def __call__(self, i):
        x = self.activation(self.first(self.embed(self.order[i])))
        return self.head(self.activation(self.second(x))) / self.temperature


class Equinox:
    def __init__(self, make_tx):
        self.tx = make_tx(eqx.filter(self._model(0), eqx.is_inexact_array))
        self.start(0)

    def _model(self, seed):
        def layers(key):
            dense = (eqx.nn.Linear(WIDTH, n, key=key) for n in (WIDTH, WIDTH, CLASSES))
            return eqx.nn.Embedding(ROWS, WIDTH, key=key), *dense

        shapes = jax.eval_shape(layers, jax.random.key(0))
        return EquinoxModel(*drawn(shapes, seed), order=jnp.arange(ROWS))

    def start(self, seed):
        self.model = self._model(seed)
        self.state = self.tx.init(eqx.filter(self.model, eqx.is_array))

    params = property(lambda self: eqx.filter(self.model, eqx.is_inexact_array))

    @property
    def held(self):
        return eqx.filter((self.model, self.state), eqx.is_array)

    @held.setter
    def held(self, restored):
        self.model, self.state = eqx.combine(restored, (self.model, self.state))

    @staticmethod
    @eqx.filter_jit
    def _step(tx, model, state, ids, y):
        grads = eqx.filter_grad(lambda m: ((jax.vmap(m)(ids) - y) ** 2).mean())(model)
        updates, state = tx.update(grads, state, model)
        return eqx.apply_updates(model, updates), state, grads

    def step(self, batch):
        self.model, self.state, grads = self._step(self.tx, self.model, self.state, *batch)
        return grads

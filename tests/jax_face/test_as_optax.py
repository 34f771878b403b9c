"""`as_optax` with optax and Flax, JAX's transformations, and its kinds of tree."""

import collections
import dataclasses

import flax
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen, nnx
from flax.training.train_state import TrainState
from helpers import assert_close, assert_identical, objective, on, random_tree, train

import optlab
from optlab import create, groups, schedules
from optlab.jax import as_optax

SHAPES = {"weight": (3, 2), "bias": (2,)}
START = on("jax", random_tree(0, SHAPES))


def descend(tx, params=START, steps=4, **extras):
    def turn(now, _):
        loss, grads = objective(now[0])
        updates, state = tx.update(grads, now[1], now[0], value=loss, **extras)
        return (optax.apply_updates(now[0], updates), state), None

    return jax.lax.scan(turn, (params, tx.init(params)), length=steps)[0]


@pytest.mark.parametrize(
    "opt",
    [
        create("lamb", accumulate=2, skip_nonfinite=True, groups=groups.no_decay("bias")),
        create("adam", weight_decay=0.1, decay_mode="before", lookahead_k=2, lr=[0.1, 0.2]),
        create("lbfgs", history_size=2, groups=[("bias", {"lr_scale": 0.5})]),
        create("sam_prodigy", groups=groups.frozen("bias")),
        create("adahessian"),
    ],
    ids=lambda opt: opt.name,
)
def test_a_scan_takes_the_pure_api_s_steps(opt):
    found = descend(as_optax(opt), value_fn=lambda p, by: by * objective(p)[0], by=1.0, unused=0)
    start = on("numpy", START)
    assert_close(found, train(opt, start, opt.init(start), 4), 1e-8)


def test_it_takes_optax_s_place_in_a_chain_and_under_masks():
    def wrapped(adam):
        labels = {"weight": "a", "bias": "b"}
        parts = {"a": adam, "b": optax.sgd(0.1), "unused": adam}
        both = optax.chain(optax.clip_by_global_norm(1), optax.multi_transform(parts, labels))
        return optax.chain(optax.MultiSteps(both, 2).gradient_transformation(), optax.scale(0.5))

    ours = as_optax("adamw", lr=optax.linear_schedule(0.5, 0.25, 2), weight_decay=0.1)
    theirs = optax.adamw(optax.linear_schedule(0.5, 0.25, 2), weight_decay=0.1)
    assert_close(descend(wrapped(ours))[0], descend(wrapped(theirs))[0])


def test_injected_hyperparameters_change_without_a_new_trace():
    tx = optax.inject_hyperparams(lambda lr, beta1: as_optax("adam", lr=lr, beta1=beta1))(0.1, 0.5)
    state, update = tx.init(START), jax.jit(tx.update)
    for lr in (0.1, 0.3):
        state.hyperparams["lr"] = jnp.asarray(lr, state.hyperparams["lr"].dtype)
        updates, state = update(START, state, START)
        assert_close(updates, jax.tree.map(lambda g, lr=lr: -lr * jnp.sign(g), START), 1e-6)


def test_vmap_and_grad_run_over_hyperparameters():
    def final(lr, scale):
        opt = create("adamw", lr=lr, groups=[("bias", {"lr_scale": scale})])
        return objective(descend(as_optax(opt))[0])[0]

    h = 1e-6
    lrs, scales = jnp.array([0.1, 0.1 + h, 0.1]), jnp.array([0.5, 0.5, 0.5 + h])
    losses, slopes = jax.jit(jax.vmap(jax.value_and_grad(final, (0, 1))))(lrs, scales)
    assert_close([slope[0] for slope in slopes], list((losses[1:] - losses[0]) / h), 1e-4)


def test_an_update_is_the_step_even_where_the_weight_would_round_it_away():
    w, tx = jnp.full(2, 1e6, "float32"), as_optax("sgd", lr=1e-4)
    assert_identical(tx.update(jnp.ones_like(w), tx.init(w), w)[0], jnp.full(2, -1e-4, "float32"))


def test_params_may_be_left_out_unless_the_step_reads_them():
    tx = as_optax("adam", weight_decay=0.0)
    state = tx.init(START)
    assert_identical(tx.update(START, state), tx.update(START, state, START))
    assert_close(jax.jit(tx.update)(START, state), tx.update(START, state, START))
    for tx in map(as_optax, ("adamw", "lamb")):
        with pytest.raises(ValueError, match=r"needs the parameters.*update\(grads, state, params"):
            tx.update(START, tx.init(START))


def test_a_metric_feeds_a_plateau():
    tx = as_optax("sgd", lr=schedules.create("plateau", 1.0, patience=0, factor=0.5))
    state, seen = tx.init(1.0), []
    for _ in range(3):
        update, state = tx.update(1.0, state, 1.0, metric=2.0)
        seen.append(float(update))
    assert seen == [-1, -0.5, -0.25]


X = jnp.linspace(-1, 1, 6).reshape(2, 3)


def ours_and_theirs():
    def is_matrix(params):
        return jax.tree.map(lambda w: w.ndim > 1, params)

    return (
        as_optax("adamw", lr=0.1, weight_decay=0.5, groups=groups.no_decay(".*bias")),
        optax.adamw(0.1, weight_decay=0.5, mask=is_matrix),
    )


def test_flax_s_train_state_steps_and_serialises():
    model = linen.Dense(2, param_dtype=float, bias_init=linen.initializers.ones)
    params = flax.core.freeze({"params": {"kernel": START["weight"], "bias": START["bias"]}})

    @jax.jit
    def step(state):
        grads = jax.grad(lambda p: (model.apply(p, X) ** 2).sum())(state.params)
        return state.apply_gradients(grads=grads)

    fresh = [TrainState.create(apply_fn=None, params=params, tx=tx) for tx in ours_and_theirs()]
    ours, theirs = (step(step(state)) for state in fresh)
    assert type(ours.params) is flax.core.FrozenDict
    assert_close(ours.params, theirs.params)
    back = flax.serialization.from_bytes(fresh[0], flax.serialization.to_bytes(ours))
    assert_identical(step(back).params, step(ours).params)


def test_nnx_s_optimizer():
    @nnx.jit
    def step(model, optimizer):
        optimizer.update(model, nnx.grad(lambda m: (m(X) ** 2).sum())(model))

    results = []
    for tx in ours_and_theirs():
        model = nnx.Sequential(nnx.Linear(3, 2, param_dtype=float, rngs=nnx.Rngs(0)))
        optimizer = nnx.Optimizer(model, tx, wrt=nnx.Param)
        step(model, optimizer), step(model, optimizer)
        results.append(nnx.state(model, nnx.Param))
    assert groups.paths(results[0]) == ["layers/0/bias", "layers/0/kernel"]
    assert_close(*results)


Named = collections.namedtuple("Named", "weight bias")


@dataclasses.dataclass(frozen=True, slots=True)
class Plain:
    weight: object
    bias: object
    label: str = "layer"
    width: int = 2


@flax.struct.dataclass
class Struct:
    weight: object
    bias: object
    dropout: float = flax.struct.field(pytree_node=False, default=0.5)


@jax.tree_util.register_pytree_node_class
class Unnamed:
    def __init__(self, weight, bias):
        self.weight, self.bias = weight, bias

    def tree_flatten(self):
        return (self.weight, self.bias), None

    @classmethod
    def tree_unflatten(cls, _, children):
        return cls(*children)


@pytest.mark.parametrize(
    "kind", [Named, Plain, Struct, Unnamed, collections.OrderedDict, flax.core.FrozenDict]
)
def test_a_tree_keeps_its_type(kind):
    opt = optlab.create("sgd", lr=0.5, ema_decay=0.0, groups=[("layer/(bias|1)", {"lr": 1})])
    params = {"layer": kind(**START)}
    new, state = opt.step(params, params, opt.init(params))
    results = [new, opt.eval_params(new, state)]
    if kind is not Plain:
        results.append(optax.apply_updates(params, as_optax(opt).update(params, state, params)[0]))
    for result in results:
        assert type(result["layer"]) is kind
        assert_close(result, {"layer": kind(weight=START["weight"] / 2, bias=np.zeros(2))})
    if kind is Plain:
        assert (new["layer"].label, new["layer"].width) == ("layer", 2)


def test_derivatives_pass_through_searches_and_eigenvectors():
    def final(name, values):
        opt = create(name, **values, **({"cg_steps": 3} if name == "newton" else {}))
        start = {"w": START["weight"][:2]}
        moved = descend(as_optax(opt), start, 2, objective=objective)[0]
        return moved["w"].sum()

    for name, key in (("newton", "weight_decay"), ("shampoo", "eps")):
        both = jax.jit(jax.value_and_grad(lambda x, n=name, k=key: final(n, {k: x})))
        difference = (both(0.3 + 1e-6)[0] - both(0.3 - 1e-6)[0]) / 2e-6
        assert float(both(0.3)[1]) == pytest.approx(float(difference), rel=1e-5)


def test_a_library_s_arguments_can_be_traced():
    def update(make, decay, eps_root):
        tx = make(learning_rate=0.1, weight_decay=decay, eps_root=eps_root)
        return tx.update(START, tx.init(START), START)[0]

    def ours(**arguments):
        return as_optax("adamw", like="optax", **arguments)

    traced = jax.jit(update, static_argnums=0)
    assert_close(traced(ours, 0.5, 0.1), traced(optax.adamw, 0.5, 0.1))

"""optlab under Flax's linen and nnx, Equinox and Orbax, in JAX's default single precision."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest
from flax import linen, nnx
from helpers import assert_close, assert_identical
from jax_runs import Equinox, Linen, Nnx, batch, named

import optlab
from optlab import groups, schedules
from optlab.jax import as_optax

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
IN_EACH = pytest.mark.parametrize("stack", [Linen, Nnx, Equinox])
LAYERS = {"embed": 0.125, "first": 0.25, "second": 0.5, "head": 1.0}


@pytest.fixture(autouse=True)
def single_precision():
    with jax.enable_x64(False):
        yield


def warmup(peak):
    return schedules.create("warmup", peak, steps=4, start=peak / 5)


def fine_tuning(params, *more):
    layers = groups.layer_decay([f"{name}/.*" for name in LAYERS], 0.5)
    return groups.combine(params, *more, layers, groups.no_decay(params))


def through_orbax(folder, saved, target):
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(folder / "step", saved)
        checkpointer.wait_until_finished()
        return checkpointer.restore(folder / "step", target)


def assert_resumes(run, folder):
    """Three steps, a checkpoint, other weights and a fresh state, and three more after loading."""
    ends = []
    for is_broken in (False, True):
        run.start(0)
        for t in range(6):
            if is_broken and t == 3:
                saved = run.held
                run.start(1)
                run.held = through_orbax(folder, saved, run.held)
            run.step(batch(t))
        ends.append(list(map(np.array, jax.tree.leaves(run.held))))
    assert_identical(*ends)


@IN_EACH
def test_each_layer_moves_at_its_own_share_of_the_warm_up(stack):
    def sgd(params):
        chosen = fine_tuning(params, groups.frozen("first/.*"))
        return as_optax("sgd", lr=warmup(0.5), weight_decay=0.2, groups=chosen)

    run = stack(sgd)
    for t, rate in enumerate([0.1, 0.2, 0.3, 0.4, 0.5, 0.5]):
        before = named(run.params)
        grads, after = named(run.step(batch(t))), named(run.params)
        assert len(after) == 7
        for path, w in before.items():
            layer, kind = path.split("/")
            pull = grads[path] + (0.2 * w if kind == "weight" else 0)
            share = 0 if layer == "first" else LAYERS[layer]
            np.testing.assert_allclose(w - after[path], rate * share * pull, rtol=1e-4, atol=2e-7)
    assert not any(name.startswith("first") for name in run.state["leaves"])


@IN_EACH
def test_muon_takes_the_hidden_layers_and_adamw_the_rest_and_both_resume(stack, tmp_path):
    def muon(params):
        chosen = fine_tuning(params, [("head/.*", {"use_muon": False})])
        return as_optax("muon", lr=warmup(0.5), weight_decay=0.2, groups=chosen)

    run = stack(muon)
    before = named(run.params)
    grads, after = named(run.step(batch(0))), named(run.params)
    for path, w in before.items():
        layer, kind = path.split("/")
        g, rate = grads[path], 0.1 * LAYERS[layer]
        step = (w - after[path]) / rate - (0.2 * w if kind == "weight" else 0)
        if kind == "weight" and layer in ("first", "second"):
            # It keeps the gradient's singular vectors, and takes its singular values to about 1.
            u, _, vt = np.linalg.svd(g)
            seen = u.T @ step @ vt.T
            np.testing.assert_allclose(seen, np.diag(np.diag(seen)), atol=2e-3)
            assert all(0.65 < x < 1.25 for x in np.diag(seen)[:3])
        else:
            np.testing.assert_allclose(step, np.sign(g), atol=2e-3)  # Adam's first step.
    assert_resumes(run, tmp_path)


@IN_EACH
def test_schedule_free_gives_its_average_to_evaluate_and_resumes(stack, tmp_path):
    opt = optlab.create("schedule_free_sgd", lr=warmup(0.5))
    run = stack(lambda _: optax.chain(optax.clip(100.0), as_optax(opt)))
    z, rates, points = named(run.params), np.array([0.1, 0.2, 0.3]), []
    for t, rate in enumerate(rates):
        grads = named(run.step(batch(t)))
        z = {path: x - rate * grads[path] for path, x in z.items()}
        points.append(z)
    average = {path: np.average([z[path] for z in points], 0, rates**2) for path in z}
    evaluated = opt.eval_params(run.params, run.state)
    assert jax.tree.structure(evaluated) == jax.tree.structure(run.params)
    assert_close(named(evaluated), average, 1e-5)
    assert np.abs(named(run.params)["head/bias"] - average["head/bias"]).max() > 1e-3
    assert float(opt.hyperparameters(run.state)["lr"]) == pytest.approx(0.4)
    assert_resumes(run, tmp_path)


def test_the_state_that_nnx_holds_goes_into_optlabs_own_file(tmp_path):
    opt = optlab.create("adam", lr=warmup(0.5))
    run = Nnx(lambda _: as_optax(opt))
    run.step(batch(0))
    optlab.save(tmp_path / "run", opt, run.params, run.state)
    _, params, state = optlab.load(tmp_path / "run", backend="jax", template=run.params)
    assert_identical(named(params), named(run.params))
    assert_identical(opt.state_dict(state), opt.state_dict(run.state))
    assert state["shared"]["step"] == 1


def test_equinox_keeps_what_is_not_a_weight_and_resumes_from_its_own_file(tmp_path):
    run = Equinox(lambda _: optax.chain(as_optax("adamw", lr=warmup(0.5)), optax.ema(0.0)))
    run.state = run.tx.init(run.params)  # optax's own stages take no integers.
    run.step(batch(0))
    eqx.tree_serialise_leaves(tmp_path / "run.eqx", (run.model, run.state))
    run.step(batch(1))
    unbroken = named(run.params)
    run.start(1)
    fresh = run.model, run.tx.init(run.params)
    run.model, run.state = eqx.tree_deserialise_leaves(tmp_path / "run.eqx", fresh)
    run.step(batch(1))
    assert_identical(named(run.params), unbroken)
    model = run.model
    assert (model.activation, model.spare, model.label) == (jnp.tanh, None, "tiny")
    assert type(model.temperature) is float and model.order.tolist() == list(range(6))


def test_sam_sees_the_whole_of_an_equinox_model_and_moves_only_the_part_that_is_filtered():
    class Bowl(eqx.Module):
        w: jax.Array
        fixed: jax.Array
        key: jax.Array
        power: int = 2

    def loss(model):
        return model.fixed * model.w**model.power / 2

    model = Bowl(jnp.ones(()), jnp.ones(()), jax.random.key(0))
    trained = eqx.filter(model, lambda x: x is model.w)
    tx = as_optax("sam_sgd", lr=0.1, sam_rho=0.5)
    with pytest.raises(TypeError, match=r"value_fn=.*TrainState"):
        tx.update(trained, tx.init(trained), model)
    updates, _ = tx.update(trained, tx.init(trained), model, value_fn=loss)
    assert jax.tree.structure(updates) == jax.tree.structure(trained)
    assert float(eqx.apply_updates(model, updates).w) == pytest.approx(0.85)


def test_the_parts_of_a_multi_transform_share_one_list_of_groups():
    params = {name: {"w": jnp.zeros(2)} for name in LAYERS}
    layers = groups.layer_decay([f"{name}/.*" for name in LAYERS], 0.5)
    rates = {"slow": 1.0, "fast": 4.0}
    labels = {name: {"w": "fast" if name in ("first", "second") else "slow"} for name in LAYERS}
    parts = {label: as_optax("sgd", lr=lr, groups=layers) for label, lr in rates.items()}
    tx = optax.multi_transform(parts, labels)
    updates, _ = tx.update(jax.tree.map(jnp.ones_like, params), tx.init(params), params)
    assert [-float(updates[name]["w"][0]) for name in LAYERS] == [0.125, 1, 2, 1]


def test_no_decay_spares_biases_of_several_axes():
    attention = linen.MultiHeadAttention(num_heads=2)
    key = jax.random.key(0)
    for shapes in (
        jax.eval_shape(attention.init, key, np.ones((1, 4), "float32")),
        jax.eval_shape(lambda: eqx.nn.Conv2d(2, 2, 1, key=key)),
        nnx.eval_shape(lambda: nnx.MultiHeadAttention(2, 4, rngs=nnx.Rngs(0))),
    ):
        opt = optlab.create("adamw", groups=groups.no_decay(shapes))
        for path in groups.paths(shapes):
            assert (opt.hyperparameters(path=path)["weight_decay"] == 0) == path.endswith("bias")


@pytest.mark.parametrize(
    ("opt", "dtype"),
    [
        (optlab.create("prodigy", lr=schedules.create("plateau", 1.0, patience=1)), "float32"),
        (optlab.create("noisy_sgd", accumulate=2, ema_decay=0.5), "bfloat16"),
        (optlab.Learner("adam", [(".*bias", "no_update")], ema_decay=0.5), "float32"),
    ],
    ids=["prodigy", "noisy_sgd", "learner"],
)
def test_orbax_restores_the_pure_state_from_its_shapes_alone(opt, dtype, tmp_path):
    @jax.jit
    def step(params, state):
        params, state = opt.step(params, jax.tree.map(jnp.cos, params), state)
        return params, opt.observe(state, 1.0)

    def three_steps(now):
        return step(*step(*step(*now)))

    params = {"layers": [{"kernel": jnp.ones((2, 2), dtype), "bias": jnp.ones(2, dtype)}]}
    halfway = three_steps((params, opt.init(params)))
    shapes = jax.eval_shape(lambda: (params, opt.init(params)))
    assert_identical(three_steps(through_orbax(tmp_path, halfway, shapes)), three_steps(halfway))

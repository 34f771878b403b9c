"""Input that trips other libraries, through the pure API and through `as_optax`."""

import os

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import optax
import pytest
import scipy.sparse
import torch
from helpers import assert_close, assert_identical, random_tree
from jax.experimental import sparse as jax_sparse

import optlab
from optlab import create, schedules, sparse
from optlab.arrays import tree
from optlab.arrays.conversion import dtype_name
from optlab.jax import as_optax

QUICK = {"xla_backend_optimization_level": 0}
EVERY_RULE = pytest.mark.parametrize("name", optlab.list_optimizers())
EVERY_FACE = pytest.mark.parametrize("face", ["numpy", "torch", "jit", "optax"])


def array(face, values, dtype="float32"):
    if face == "torch":
        return torch.tensor(np.array(values)).to(getattr(torch, dtype))
    x = np.array(values).astype(getattr(ml_dtypes, dtype, dtype))
    return x if face == "numpy" else jnp.array(x)


def plain(x):
    """Any array as numpy's widest kind."""
    if torch.is_tensor(x):
        x = x.resolve_conj().to(torch.complex128 if x.is_complex() else torch.float64)
    return np.asarray(x).astype(complex if "complex" in dtype_name(x) else float)


def stepper(face, opt):
    if face != "optax":
        return jax.jit(opt.step) if face == "jit" else opt.step

    def step(params, grads, state):
        updates, state = as_optax(opt).update(grads, state, params)
        assert jax.tree.map(jnp.result_type, updates) == jax.tree.map(jnp.result_type, params)
        return optax.apply_updates(params, updates), state

    return jax.jit(step)


def run(face, opt, w, grads, dtype="float32", state=None):
    w, step = array(face, w, dtype), stepper(face, opt)
    state = state or opt.init(w)
    for g in grads:
        w, state = step(w, array(face, g, dtype), state)
    assert dtype_name(w) == dtype
    return w, state


def bowl(start, grads):
    """An objective whose gradient at `start` is `grads`, and its Hessian, the identity."""

    def objective(params):
        away = {k: params[k] - start[k] for k in params}
        terms = [(plain(grads[k] + x / 2).conj() * plain(x)).real.sum() for k, x in away.items()]
        return 10 + float(sum(terms)), {k: grads[k] + x for k, x in away.items()}

    return {"objective": objective, "hvp": lambda vectors: vectors}


def replay(opt, params, all_grads, state=None):
    state = state or opt.init(params)
    for grads in all_grads:
        params, state = opt.step(params, grads, state, **bowl(params, grads))
    return params, state


def is_finite(values):
    return all(np.isfinite(np.asarray(x)).all() for x in tree.flatten(values).values())


@EVERY_FACE
def test_half_precision(face):
    adam = create("adam", lr=0.125)
    assert [float(run(face, adam, 1, [g], "float16")[0]) for g in (0, 0.001)] == [1, 0.875]

    state = run(face, adam, 1, [1] + [0] * 300, "bfloat16")[1]
    assert adam.state_dict(state)["v"] / 0.001 == pytest.approx(0.7407, abs=1e-4)

    still = create("sgd", lr=0, ema_decay=0.999)
    w, state = run(face, still, 2, [0] * 500, "bfloat16", still.init(array(face, 1, "bfloat16")))
    assert still.state_dict(state)["ema.average"] == pytest.approx(1.394, abs=1e-3)
    assert float(still.eval_params(w, state)) == 1.390625


@EVERY_FACE
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_steps_too_small_for_half_precision_add_up(face, dtype):
    w = run(face, create("sgd", lr=2**-13), [1, -2], [[1, 1]] * 256, dtype)[0]
    assert plain(w).tolist() == [1 - 2**-5, -2 - 2**-5]


@EVERY_FACE
def test_an_overwritten_half_precision_weight_forgets_its_remainder(face):
    opt = create("sgd", lr=0.25)
    state = run(face, opt, [1024, 1024], [[-1, -1]], "bfloat16")[1]
    assert plain(run(face, opt, [0, 1024], [[0, 0]], "bfloat16", state)[0]).tolist() == [0, 1024]


@EVERY_FACE
def test_counts_go_past_what_float32_holds(face):
    opt = create("adam")
    w = array(face, [1.0])
    flat = opt.state_dict(opt.init(w)) | {"t": np.array(2**24), "@step": np.array(2**24)}
    state = run(face, opt, [1.0], [[1.0]] * 3, state=opt.load_state_dict(flat, w))[1]
    assert [opt.state_dict(state)[key] for key in ("t", "@step")] == [2**24 + 3] * 2


@EVERY_FACE
def test_small_cases(face):
    def final(opt, w, grads, dtype="float64"):
        return plain(run(face, opt, w, grads, dtype)[0])

    assert final(create("sgd", lr=1, lookahead_k=2, lookahead_alpha=0.5), 0, [1] * 4) == -2
    lamb = create("lamb", lr=0.1, weight_decay=0)
    assert [final(lamb, 0, [1]), final(lamb, 1, [0])] == pytest.approx([-0.1, 1], 1e-5)
    assert final(create("adam", lr=1), 0, [3 + 4j], "complex64") == pytest.approx(-1 - 1j, 1e-4)
    assert final(create("adam", eps=0, lr=1), [0, 0], [[0, 2]], "float32") == pytest.approx(
        [0, -1], 1e-4
    )


@EVERY_FACE
def test_a_non_finite_gradient_in_one_leaf_skips_the_step(face):
    opt, params = (
        create("adamw", skip_nonfinite=True),
        {k: array(face, [1], "float16") for k in "ab"},
    )
    step = stepper(face, opt)
    before = step(params, params, opt.init(params))
    for bad in (np.nan, np.inf):
        assert_identical(
            step(before[0], params | {"b": array(face, [bad], "float16")}, before[1]), before
        )


@pytest.mark.parametrize("face", ["numpy", "torch", "jax"])
def test_a_loaded_state_shares_nothing(face):
    opt = create("momentum", momentum=0.5)
    w, state = run(face, opt, [0], [[1]])
    flat = opt.state_dict(state)
    theirs = opt.load_state_dict(flat, w)
    assert run(face, opt, [0], [[4]], state=theirs)[1]["leaves"][""]["m"] == 4.5
    flat["m"][:] = 7
    assert state["leaves"][""]["m"] == theirs["leaves"][""]["m"] == 1


def test_schedules_at_their_edges():
    for metric in (-2.0, 2.0):
        opt = create("sgd", lr=schedules.create("plateau", 1.0, factor=0.5, patience=1))
        state, rates = opt.init(np.ones(1)), []
        for _ in range(5):
            state = opt.observe(state, metric)
            rates.append(opt.hyperparameters(state)["lr"])
        assert rates == [1, 1, 0.5, 0.5, 0.25]
    cycle = schedules.create("OneCycleLR", like="torch", max_lr=1.0, total_steps=10, pct_start=0.1)
    assert all(0 < cycle(step) <= 1 for step in range(10))


def test_a_transposed_parameter_and_a_tied_one():
    g = [[0, 1], [0, 0]]
    for face in ("numpy", "torch"):
        w, opt = array(face, np.zeros((2, 2))).T, create("sgd", lr=1)
        params = {"a": w, "b": w}
        new = opt.step(params, dict.fromkeys(params, array(face, g)), opt.init(params))[0]
        assert plain(new["a"]).tolist() == plain(new["b"]).tolist() == [[0, -1], [0, 0]]
        assert not w.any()


def test_autograd_s_tensor_of_zeros_that_has_no_memory():
    w, opt = torch.ones(2), create("adam")
    assert_identical(opt.step(w, torch._efficientzerotensor(2), opt.init(w))[0], w)


def test_a_row_listed_twice_adds_up_and_no_rows_change_nothing():
    def kinds(ids, values):
        ids, values, shape = np.array(ids, int), np.array(values, float), (3, 1)
        at = np.stack([ids, 0 * ids])
        yield "numpy", scipy.sparse.coo_array((values, tuple(at)), shape)
        yield "torch", torch.sparse_coo_tensor(at, values, shape, check_invariants=True)
        for face in ("numpy", "torch", "optax"):
            yield (
                face,
                sparse.Rows(array(face, ids, "int64"), array(face, values[:, None], "float64")),
            )
        yield "optax", jax_sparse.BCOO((jnp.array(values), jnp.array(at.T)), shape=shape)

    opt = create("adagrad", initial_accumulator_value=16, lr=1, eps=0)
    for listed, wanted in ((([1, 1], [1, 2]), -0.6), (([], []), 0)):
        for face, g in kinds(*listed):
            w = array(face, np.zeros((3, 1)), "float64")
            step = opt.step if face != "optax" else as_optax(opt).update
            moved = step(g, opt.init(w), w) if face == "optax" else step(w, g, opt.init(w))
            assert_close(plain(moved[0]).ravel(), np.array([0, wanted, 0]))


SHAPES = {"matrix": (3, 2), "scalar": (), "none": (0,), "no_rows": (0, 2), "kernel": (2, 1, 2)}


def trees(count, dtype="float32", scale=1.0, face="numpy", shapes=SHAPES, seed=0):
    made = [random_tree(seed + i, shapes) for i in range(count)]
    return [{k: array(face, scale * x, dtype) for k, x in each.items()} for each in made]


@EVERY_RULE
def test_every_rule_stays_finite_at_zero_and_at_extremes(name):
    opt = create(name)
    variants = [opt, *(opt.replace(**{k: 0.0}) for k, h in opt.hypers.items() if h.divisor)]
    (params,), (zero,) = trees(1), trees(1, scale=0)
    for opt in variants:
        for start in (params, zero):
            assert is_finite(replay(opt, start, [zero, zero, params, zero]))
    for scale in (1e-30, 1e-21, 1e12):
        assert is_finite(replay(variants[0], params, trees(3, scale=scale)))


@EVERY_RULE
def test_a_rate_of_zero_moves_nothing(name):
    params, *grads = trees(8)
    assert_identical(replay(create(name, lr=0, weight_decay=0.1), params, grads)[0], params)
    opt = create(name, lr=[create(name).settings["lr"]] * 3 + [0], weight_decay=0.1)
    if name.startswith("schedule_free"):  # Its authors' code goes on averaging: test_authors.py.
        opt = opt.replace(follow="paper")
    moved, state = replay(opt, params, grads[:3])
    # FTRL works its weights out afresh from its sums, which can change the last bit.
    assert_close(replay(opt, moved, grads[3:], state)[0], moved, 2e-7 if name == "ftrl" else 0)


@EVERY_RULE
def test_every_range_is_checked_at_construction(name):
    opt, (params, *grads) = create(name), trees(3, shapes={"matrix": (3, 2), "vector": (2,)})
    with pytest.raises(ValueError, match="lr must be"):
        opt.replace(lr=-1)
    # Whatever is accepted at the edge of its range gives finite steps.
    for key, edge in ((k, x) for k, h in opt.hypers.items() for x in h.bounds.values()):
        try:
            changed = opt.replace(**{key: edge})
        except ValueError:
            continue
        assert is_finite(replay(changed, params, grads)), (key, edge)


@EVERY_RULE
def test_every_rule_takes_complex_numbers_as_two_reals(name):
    opt, pairs = create(name), trees(3, "float64", shapes={"w": (3, 2, 2), "scalar": (2,)})
    wanted = replay(opt, pairs[0], pairs[1:])[0]
    for face in ("numpy", "torch"):
        joined = [{k: array(face, x @ [1, 1j], "complex128") for k, x in p.items()} for p in pairs]
        found = replay(opt, joined[0], joined[1:])[0]
        assert_close(found, {k: x @ [1, 1j] for k, x in wanted.items()}, 1e-9)


def scrambled(rng, x):
    """The same values, laid out in another order with gaps between them."""
    order = [int(i) for i in rng.permutation(x.ndim)]
    back = [int(i) for i in np.argsort(order)]
    if torch.is_tensor(x):
        return torch.stack([x.permute(order)] * 2, -1)[..., 0].permute(back)
    strided = np.stack([x.transpose(order)] * 2, -1)[..., 0].transpose(back)
    strided.flags.writeable = False
    return strided


MODIFIERS = {
    "weight_decay": 0.1, "cautious": True, "clip_norm": 0.5, "clip_value": 0.5, "accumulate": 2,
    "lookahead_k": 2, "ema_decay": 0.9, "skip_nonfinite": True,
}  # fmt: skip


@EVERY_RULE
@pytest.mark.parametrize("face", ["numpy", "torch"])
def test_properties_over_shapes_dtypes_layouts_and_hyperparameters(name, face):
    for trial in range(3):
        rng = np.random.default_rng([trial, *name.encode(), *face.encode()])
        shapes = {k: tuple(rng.choice([0, 1, 1, 2, 3, 3, 4], rng.integers(5))) for k in "abc"}
        dtype = str(rng.choice(["float16", "bfloat16", "float32", "float64"]))
        modifiers = {k: x for k, x in MODIFIERS.items() if rng.random() < 0.3}
        if name in ("lbfgs", "newton") and "accumulate" in modifiers:
            modifiers["accumulate"] = 1  # A line search is refused a longer round.
        opt = create(name, **modifiers)
        reals = {
            k: x
            for k, x in opt.settings.items()
            if type(x) is float and 0 < x < 3 and k[:3] != "ns_"
        }
        opt = opt.replace(**{k: x * rng.uniform(0.5, 1) for k, x in reals.items()})
        params, *grads = given = trees(4, dtype, face=face, shapes=shapes, seed=trial)
        before, fresh = tree.map_named(lambda _, x: plain(x), given), opt.init(params)

        moved, state = replay(opt, params, grads, fresh)
        assert_identical(tree.map_named(lambda _, x: plain(x), given), before)
        assert_identical(opt.state_dict(fresh), opt.state_dict(opt.init(params)))
        assert all(
            (x.shape, x.dtype) == (params[k].shape, params[k].dtype) for k, x in moved.items()
        )
        assert is_finite([opt.state_dict(state), [plain(x) for x in moved.values()]])
        layouts = [
            {k: (x.shape, x.dtype) for k, x in opt.state_dict(s).items()} for s in (fresh, state)
        ]
        assert layouts[0] == layouts[1]
        assert all(dtype.itemsize >= 4 for _, dtype in layouts[0].values())

        params, *grads = trees(4, "float64", face=face, shapes=shapes, seed=trial)
        odd = tree.map_named(lambda _, x, rng=rng: scrambled(rng, x), [params, *grads])
        assert_close(replay(opt, odd[0], odd[1:])[0], replay(opt, params, grads)[0], 1e-6)


@EVERY_RULE
def test_every_rule_traces_through_optax_with_odd_shapes_and_mixed_dtypes(name):
    kinds = {"matrix": "bfloat16", "scalar": "float16", "none": "float32", "kernel": "complex64"}
    params = {k: jax.ShapeDtypeStruct(SHAPES[k], dtype) for k, dtype in kinds.items()}
    tx = as_optax(name, **({"history_size": 1} if name == "lbfgs" else {}))

    def loss(params):
        return sum(jnp.abs(w).sum(dtype="float32") for w in params.values())

    def step(params):
        state = tx.init(params)
        return (params, state), tx.update(params, state, params, value_fn=loss)

    before, after = jax.eval_shape(step, params)
    assert after == before


# One rule for each way to meet 0 / 0: roots, powers, norms, ratios, eigenvectors and a tiny ε.
DELICATE = ["adafactor", "adahessian", "lamb", "laprop", "madgrad", "shampoo"]


@pytest.mark.parametrize("name", optlab.list_optimizers() if os.getenv("OPTLAB_SLOW") else DELICATE)
def test_every_hyperparameter_has_a_finite_derivative_at_a_zero_gradient(name):
    opt = create(name)
    start = np.array([[1.0, 2.0], [0.0, 1.0]], "float32")  # Two entries are at the optimum.

    def final(values):
        tx = as_optax(opt.replace(**values))

        def turn(now, scale):
            def loss(w):
                return scale * ((w - 1) ** 2).sum()

            update, state = tx.update(jax.grad(loss)(now[0]), now[1], now[0], value_fn=loss)
            return (now[0] + update, state), None

        scales = jnp.array([0, 1, 0] + [1] * 9, "float32")
        return jax.lax.scan(turn, (start, tx.init(start)), scales)[0][0].sum()

    reals = {k: np.float32(x) for k, x in opt.settings.items() if type(x) is float}
    assert is_finite(jax.jit(jax.grad(final), compiler_options=QUICK)(reals))

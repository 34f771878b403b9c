"""`from_optax` and `to_optax` refuse a run that would not go on as it began."""

import warnings

import jax
import numpy as np
import optax
import pytest
from flax import nnx
from helpers import assert_close, assert_identical, on, random_tree, train
from optax_steps import SHAPES, started

import optlab
from optlab.jax import from_optax, to_optax

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("opt", "tx", "message"),
    [
        (optlab.create("rmsprop"), None, "Only in optax: ε is added under the root"),
        (optlab.create("amsgrad"), None, "Only in optax: The running max.*like='optax'"),
        (optlab.create("adam", weight_decay=0.1), None, "weight_decay is 0.1 here"),
        (optlab.create("adam", ema_decay=0.9), None, "no place for the slot 'ema.average'"),
        (optlab.create("adamw"), optax.adamw(1e-3), "In a trial"),
        (optlab.create("adam"), optax.adam(1e-3, b2=0.99), "In a trial"),
        (optlab.create("adam"), optax.adam(1e-3, eps=1e-7), "In a trial"),
        (optlab.create("adam"), optax.chain(optax.adam(1e-3), optax.ema(0.5)), "keeps a EmaState"),
    ],
)
def test_other_maths_is_refused_unless_forced(opt, tx, message):
    params = random_tree(0, SHAPES)
    params, state = train(opt, params, opt.init(params), 2)
    with pytest.raises(ValueError, match=f"(?s){message}.*force=True"):
        to_optax(opt, state, params, tx=tx)
    forced = to_optax(opt, state, params, tx=tx, force=True)
    assert_identical(optax.tree_utils.tree_get(forced, "nu")["a"], state["leaves"]["a"]["v"])
    message = "lacks a stage" if "weight_decay is" in message else message
    with pytest.raises(ValueError, match=f"(?s){message}"):
        from_optax(opt, forced, params, tx=tx)


@pytest.mark.parametrize(
    ("name", "options", "tx", "message"),
    [
        ("adam", {}, optax.adamw(0.1), "has a stage that adam lacks"),
        ("adamw", {}, optax.lamb(0.1), "has a stage that adamw lacks"),
        ("adam", {}, optax.chain(optax.clip(1.0), optax.adam(0.1)), "has a stage"),
        ("adamw", {}, optax.adam(lambda _: 0.1), "lacks a stage that adamw has"),
        ("lamb", {}, optax.adam(0.1), "lacks a stage"),
        ("adamw", {}, optax.adamw(0.1, mask={"a": True, "b": False}), "no groups"),
        ("adam", {"clip_value": 1.0}, optax.chain(optax.clip(1.0), optax.adam(0.1)), None),
        (
            "adam",
            {"weight_decay": 0.1},
            optax.chain(optax.add_decayed_weights(0.1), optax.adam(0.1)),
            None,
        ),
        (
            "adam",
            {},
            optax.chain(optax.scale_by_adam(), optax.scale_by_schedule(abs), optax.scale(-1)),
            None,
        ),
        ("momentum", {}, optax.chain(optax.trace(0.9), optax.scale(-0.1)), None),
    ],
)
def test_without_the_transformation_its_stages_are_counted(name, options, tx, message):
    opt, params = optlab.create(name, **options), on("jax", random_tree(0, SHAPES))
    if message:
        with pytest.raises(ValueError, match=f"(?s){message}.*tx="):
            from_optax(opt, tx.init(params), params)
    state = from_optax(opt, tx.init(params), params, force=bool(message))
    assert_identical(state["leaves"]["a"]["m"], np.zeros((4, 3)))


@pytest.mark.parametrize("name", ["adamw", "lion"])
def test_a_default_that_is_not_optaxs_needs_the_transformation(name):
    params, tx = on("jax", random_tree(0, SHAPES)), getattr(optax, name)(1e-3)
    ours = optlab.create(name, lr=1e-3)
    with pytest.raises(ValueError, match=r"(?s)weight_decay is .* by default here.*tx="):
        from_optax(ours, tx.init(params), params)
    opt = optlab.create(name, like="optax", learning_rate=1e-3)
    for right in (opt, ours.replace(weight_decay=opt.settings["weight_decay"])):
        assert from_optax(right, tx.init(params), params)["shared"]["step"] == 0


def test_schedules_that_part_only_later_are_refused():
    def cosine(steps):
        body = optlab.schedules.create("cosine", 0.1, steps=steps - 10)
        return optlab.create("adam", lr=optlab.schedules.create("warmup", body, steps=10))

    tx = optax.adam(optax.warmup_cosine_decay_schedule(0.0, 0.1, 10, 1000))
    params, theirs = started(tx)
    assert from_optax(cosine(1000), theirs, params, tx=tx)["shared"]["step"] == 3
    with pytest.raises(ValueError, match="In a trial at step 19"):
        from_optax(cosine(2000), theirs, params, tx=tx)
    opt, tx = optlab.create("adam"), optax.adam(optax.piecewise_constant_schedule(1e-3, {900: 0.1}))
    with pytest.raises(ValueError, match="In a trial at step 1024"):
        to_optax(opt, opt.init(params), params, tx=tx)


def test_step_counts_that_differ_or_are_unknown_are_refused():
    opt, params = optlab.create("adam"), random_tree(0, SHAPES)
    state = train(opt, params, opt.step(params, params | {"b": None}, opt.init(params))[1], 1)[1]
    with pytest.raises(ValueError, match="'b' has taken 1 steps and 'a' 2"):
        to_optax(opt, state, params)
    assert to_optax(opt, state, params, force=True)[0].count == 2
    opt, theirs = optlab.create("momentum", lr=[0.3, 0.2, 0.1]), started(optax.sgd(0.1, 0.9))[1]
    with pytest.raises(ValueError, match=r"no step count.*step="):
        from_optax(opt, theirs, params)
    assert opt.hyperparameters(from_optax(opt, theirs, params, step=3))["lr"] == 0.1


def test_a_state_of_something_else_is_refused_even_if_forced():
    params, theirs = started(optax.adam(0.1))
    injected = optax.inject_hyperparams(optax.adam)(0.1).init(params)
    for name, given, message in [
        ("lion", params, "holds ScaleByAdamState, but lion needs one ScaleByLionState"),
        ("adam", {"a": params["a"]}, "arrays for 'b', which is not in params"),
        ("adam", params | {"c": params["a"]}, "For 'c', optax holds no state"),
        ("adam", params | {"a": params["a"].T}, r"mu of 'a' has shape \(4, 3\).*\(3, 4\)"),
        ("shampoo", params, "as_optax"),
    ]:
        with pytest.raises(ValueError, match=message):
            from_optax(optlab.create(name), theirs, given, force=True)
    with pytest.raises(TypeError, match=r"Call to_optax\(opt, state, params\)"):
        to_optax(optlab.create("adam"), params, optlab.create("adam").init(params))
    with pytest.raises(ValueError, match=r"learning_rate is 0.001 here, and 0.1 in optax"):
        from_optax(optlab.create("adam"), injected, params)


def test_trials_in_single_precision_pass_a_match_and_catch_a_slight_decay():
    opt = optlab.create("adamw")
    params = {"a": np.full((4, 3), 0.01, "float32"), "empty": np.ones(0, "float32")}
    params, state = opt.step(params, params, opt.init(params))
    assert to_optax(opt, state, params, tx=optax.adamw(1e-3, weight_decay=0.01))[0].count == 1
    with pytest.raises(ValueError, match="In a trial"):
        to_optax(opt, state, params, tx=optax.adamw(1e-3))


def test_trials_see_past_rounding():
    opt, w = optlab.create("adam", beta2=0.99999), np.full((4, 3), 0.01, "float32")
    with jax.enable_x64(False):
        to_optax(opt, opt.init(w), w, tx=optax.adam(1e-3, b2=0.99999))
        with pytest.raises(ValueError, match="keeps mu in bfloat16"):
            to_optax(opt, opt.init(w), w, tx=optax.adam(1e-3, b2=0.99999, mu_dtype="bfloat16"))
        w, tx = jax.numpy.asarray(w, "bfloat16"), optax.adam(1e-2)
        from_optax(optlab.create("adam", lr=1e-2), tx.init(w), w, tx=tx)
        with pytest.raises(ValueError, match="In a trial"):
            from_optax(optlab.create("adam"), tx.init(w), w, tx=tx)


def test_the_state_of_flaxs_optimizer_is_tried_and_that_of_another_chain_refused():
    warnings.filterwarnings("ignore", category=DeprecationWarning, module="flax")
    model, tx = nnx.Dict(a=nnx.Param(jax.numpy.ones((4, 3)))), optax.adam(1e-3)
    optimizer, params = nnx.Optimizer(model, tx, wrt=nnx.Param), nnx.state(model, nnx.Param)
    optimizer.update(model, params)
    state = from_optax(optlab.create("adam"), optimizer.opt_state, params, tx=tx)
    assert_close(state["leaves"]["a"]["m"], np.full((4, 3), 0.1))
    with pytest.raises(ValueError, match="tx did not make it"):
        from_optax(optlab.create("adam"), tx.init(params), params, tx=optax.adam(lambda _: 1e-3))


def test_jax_never_narrows_the_state():
    opt, w = optlab.create("adam"), np.ones(2)
    with jax.enable_x64(False), pytest.raises(ValueError, match="jax_enable_x64"):
        to_optax(opt, opt.init(w), w)

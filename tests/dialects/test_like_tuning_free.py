"""The libraries' versions of Polyak's step size, Prodigy, noisy SGD and schedule-free rules."""

import jax
import optax
import pytest
from helpers import BACKENDS, assert_close, assert_identical, on, random_tree
from inputs.curvature import wells
from inputs.tuning_free import descend
from libraries import arrays, recorded

import optlab
from optlab import ops

START = random_tree(1, {"weight": (3, 2), "scalar": ()})


def hill(step):
    """A rate that rises and then falls."""
    return 0.1 * ops.where(step < 2, 1.0, ops.where(step < 5, 3.0, 0.5))


PRODIGY = {"betas": (0.7, 0.8), "eps": 0.1, "estim_lr0": 0.05, "estim_lr_coef": 6.0}
OPTAX_CASES = [
    ("polyak_sgd", {"f_min": -6.0, "max_learning_rate": 0.4}),
    ("polyak_sgd", {"f_min": 1.0, "eps": 20.0}),
    ("polyak_sgd", {"f_min": -1.0, "eps": 2.0, "scaling": hill, "max_learning_rate": 9.0}),
    ("polyak_sgd", {"f_min": 5.0, "variant": "sps+"}),
    ("polyak_sgd", {"f_min": -6.0, "scaling": 1e-9}),
    ("noisy_sgd", {"learning_rate": hill, "eta": 0.0, "key": 1}),
    ("prodigy", {}),
    ("prodigy", PRODIGY | {"learning_rate": hill, "weight_decay": 0.3}),
    ("prodigy", PRODIGY | {"learning_rate": hill, "beta3": 0.5, "safeguard_warmup": True}),
    ("schedule_free_sgd", {"learning_rate": hill, "b1": 0.7, "weight_decay": 0.2}),
    ("schedule_free_sgd", {"learning_rate": 0.25, "warmup_steps": 4, "weight_lr_power": 1.0}),
    ("schedule_free_sgd", {"warmup_steps": 0}),
    ("schedule_free_adamw", {}),
    ("schedule_free_adamw", {"learning_rate": 0.25, "warmup_steps": 4, "weight_decay": 0.2}),
    ("schedule_free_adamw", {"learning_rate": hill, "b1": 0.7, "b2": 0.8, "eps": 0.1}),
]


@pytest.mark.parametrize(("name", "arguments"), OPTAX_CASES)
def test_optax(name, arguments):
    oracle = (getattr(optax, name, None) or getattr(optax.contrib, name))(**arguments)
    params = on("jax", START)
    state = oracle.init(params)
    for _ in range(10):
        loss, grads = wells(params)
        updates, state = oracle.update(grads, state, params, value=loss)
        params = optax.apply_updates(params, updates)
    opt = optlab.create(name, like="optax", **arguments)
    for backend in ("numpy", "torch"):
        ours, our_state = descend(opt, on(backend, START), 10)
        assert_close(ours, params, 1e-10)
    if name.startswith("schedule_free"):
        averaged = optax.contrib.schedule_free_eval_params(state, params)
        assert_close(opt.eval_params(ours, our_state), averaged, 1e-10)


@pytest.mark.parametrize(
    ("name", "like", "arguments"),
    [
        ("prodigy", "optax", OPTAX_CASES[7][1]),
        ("schedule_free_adamw", "optax", {"warmup_steps": 2}),
        ("schedulefreeadamw", "keras", {"warmup_steps": 2, "weight_decay": 0.1}),
    ],
)
def test_quirks_that_change_a_setting_run_under_jit(name, like, arguments):
    opt = optlab.create(name, like=like, **arguments)
    assert_close(jax.jit(lambda p: descend(opt, p, 3)[0])(START), descend(opt, START, 3)[0])


@pytest.mark.parametrize("backend", BACKENDS)
def test_keras_schedule_free_adamw(backend):
    recording = recorded("keras_schedule_free")
    (case,), rates = recording["cases"], recording["rates"]
    opt = optlab.create(case["name"], like="keras", learning_rate=rates, **case["kwargs"])
    params, _ = descend(opt, arrays(recording["start"], backend), len(rates))
    assert_close(params, arrays(case["after"]), case["tolerance"])


def test_optax_noisy_sgd_takes_any_form_of_key():
    def noisy(**key):
        return descend(optlab.create("noisy_sgd", like="optax", learning_rate=0.1, **key), START, 2)

    ours = descend(optlab.create("noisy_sgd", lr=0.1, seed=7), START, 2)
    for key in (7, jax.random.key(7), jax.random.PRNGKey(7)):
        assert_identical(noisy(key=key), ours)
    assert_identical(noisy(seed=7), ours)
    assert_identical(noisy(), noisy(key=0))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("polyak_sgd", {"variant": "max"}),
        ("noisy_sgd", {"seed": 1, "key": 1, "learning_rate": 1}),
        ("prodigy", {"weight_decay_mask": {}}),
        ("schedule_free_sgd", {"warmup_steps": 2, "learning_rate": hill}),
        ("schedule_free_adamw", {"state_dtype": "bfloat16"}),
    ],
)
def test_bad_arguments_are_refused_by_name(name, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        optlab.create(name, like="optax", **arguments)

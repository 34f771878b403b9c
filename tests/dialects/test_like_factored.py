"""Each library's version of Adafactor."""

import jax
import ml_dtypes
import numpy as np
import pytest
from helpers import BACKENDS, assert_close, on
from inputs.with_zeros import TIMM, last
from libraries import assert_timm_case_replays, replay_in_optax, replay_in_torch

import optlab
from optlab.arrays.rounding import rounded


def falling(step):
    return 0.1 / (1.0 + step)


@pytest.mark.parametrize("case", TIMM["cases"], ids=lambda case: case["optimizer"])
def test_timm_with_a_changing_rate_and_zeros(case):
    assert_timm_case_replays(TIMM, case)


@pytest.mark.parametrize(
    "arguments",
    [
        {"min_dim_size_to_factor": 3, "momentum": 0.5, "weight_decay_rate": falling},
        {"min_dim_size_to_factor": 2, "factored": False, "decay_offset": -3},
        {"learning_rate": None, "clipping_threshold": None, "multiply_by_parameter_scale": False},
    ],
)
def test_optax_adafactor(arguments):
    arguments = {"learning_rate": falling, **arguments}
    opt = optlab.create("adafactor", like="optax", **arguments)
    # optax computes the averages' decay in float32.
    assert_close(last(opt), replay_in_optax("adafactor", arguments, TIMM)[-1], 1e-6)


@pytest.mark.parametrize("arguments", [{"eps": (3.0, 0.5)}, {"lr": 0.6, "maximize": True}])
def test_torch_adafactor(arguments):
    opt = optlab.create("adafactor", like="torch", **arguments)
    assert_close(last(opt), replay_in_torch("adafactor", arguments, TIMM)[-1])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_torch_s_floor_is_the_machine_epsilon(dtype):
    opt, w = optlab.create("adafactor", like="torch", lr=1), np.ones(1, dtype)
    assert opt.step(w, w * np.finfo(dtype).eps / 4, opt.init(w))[0] == 0.75


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
def test_rounding_by_arithmetic_is_a_cast(dtype):
    rng = np.random.default_rng(0)
    ties = 1 + np.arange(8) * float(ml_dtypes.finfo(dtype).eps) / 2
    x = np.r_[rng.normal(size=200) * 10 ** rng.uniform(-9, 4, 200), ties, -ties, 0, 8]
    for values in (x, x.astype("float32")):
        for backend in BACKENDS:
            result = rounded(on(backend, values), np.dtype(dtype).name)
            assert_close(result, values.astype(dtype).astype(float), 0)


def mindspore(**arguments):
    return optlab.create("adafactor", like="mindspore", **arguments)


def test_mindspore_warms_up_and_decays_by_the_step_size():
    opt, w = mindspore(warmup_init=True, beta1=None, weight_decay=0.5), np.array([2.0])
    state = opt.init(w)
    for t in (1, 2, 3):
        moved, state = opt.step(w, np.ones(1), state)
        assert_close(moved, w - 1e-6 * t * w * (1 + 0.5 * w))
        w = moved


@pytest.mark.filterwarnings("error")
def test_mindspore_compresses_only_vectors_and_only_between_steps():
    opt = mindspore(compression=True, beta1=0.0, scale_parameter=False)
    params = {"vector": np.zeros(3), "matrix": np.zeros((1, 1))}
    grads = {"vector": np.array([0.1, 1e-5, 300]), "matrix": np.array([[0.1]])}
    params, state = opt.step(params, grads, opt.init(params))
    slots = opt.state_dict(state)
    assert_close(params["vector"], np.full(3, -0.01))
    assert slots["vector/v"].tolist() == [float(np.float16(0.01)), 0, np.inf]
    assert_close(slots["matrix/row"], np.array([[0.01]]))
    assert opt.step(params, grads, state)[0]["vector"][2] == params["vector"][2]


@pytest.mark.parametrize("rates", [[0.5, 2], (0.5, 2), np.array([0.5, 2])])
def test_mindspore_s_list_is_not_scaled_and_runs_out(rates):
    with pytest.warns(UserWarning, match="scale_parameter"):
        opt = mindspore(learning_rate=rates, relative_step=False, beta1=None)
    for step, backend in ((jax.jit(opt.step), "jax"), (opt.step, "numpy")):
        w, g = on(backend, (np.full(1, 9.0), np.ones(1)))
        state = opt.init(w)
        for _ in rates:
            w, state = step(w, g, state)
        assert_close(w, np.array([6.5]))
    with pytest.raises(ValueError, match="2 rates, and this is step 3"):
        opt.step(w, g, state)


MANUAL = {"relative_step": False, "scale_parameter": False}


@pytest.mark.parametrize(
    ("like", "arguments", "named"),
    [
        ("mindspore", {"learning_rate": 0.1}, "relative_step"),
        ("mindspore", MANUAL, "learning_rate"),
        ("mindspore", MANUAL | {"learning_rate": 0.1, "warmup_init": True}, "warmup_init"),
        ("mindspore", MANUAL | {"learning_rate": -0.1}, "learning_rate"),
        ("mindspore", MANUAL | {"learning_rate": [0.1, -0.1]}, r"learning_rate\[1\]"),
        ("mindspore", {"beta1": -0.1}, "beta1"),
        ("mindspore", {"beta1": 1.1}, "beta1"),
        ("mindspore", {"eps": (-1.0, 1e-3)}, "eps"),
        ("mindspore", {"eps": (1e-30,)}, "eps"),
        ("mindspore", {"decay_rate": 0.0}, "decay_rate"),
        ("mindspore", {"decay_rate": 1.0}, "decay_rate"),
        ("mindspore", {"weight_decay": 1.0}, "weight_decay"),
        ("mindspore", {"loss_scale": 0.0}, "loss_scale"),
        ("mindspore", {"clip_threshold": 0.0}, "clip_threshold"),
        ("torch", {"d": 0.5}, "d must"),
        ("torch", {"beta2_decay": 0.8}, "beta2_decay"),
        ("timm", {"lr": 0.1, "warmup_init": True}, "warmup_init"),
        ("optax", {"momentum": 0.9, "dtype_momentum": jax.numpy.bfloat16}, "dtype_momentum"),
        ("optax", {"weight_decay_mask": {"bias": False}}, "weight_decay_mask"),
    ],
)
def test_bad_values_are_refused_by_name(like, arguments, named):
    with pytest.raises(ValueError, match=named):
        optlab.create("adafactor", like=like, **arguments)


@pytest.mark.parametrize(
    "arguments",
    [{name: 1} for name in ("clip_threshold", "scale_parameter", "relative_step", "compression")]
    + [{"decay_rate": None}, {"weight_decay": 0}, {"eps": (1e-30, 1)}],
    ids=str,
)
def test_mindspore_is_strict_about_types(arguments):
    with pytest.raises(TypeError, match=next(iter(arguments))):
        mindspore(**arguments)


@pytest.mark.parametrize(
    ("name", "like", "kept", "ignored"),
    [
        ("adafactor", "mindspore", {}, {"loss_scale": 128.0}),
        ("adafactor", "keras", {}, {"relative_step": False}),
        ("adafactor", "timm", {}, {"caution": True}),
        ("adafactor", "timm", {"lr": 0.1}, {"eps_scale": 1.0}),
        ("adafactorbv", "timm", {"momentum": None}, {"caution": True}),
    ],
)
def test_what_a_library_ignores_is_ignored_with_a_warning(name, like, kept, ignored):
    with pytest.warns(UserWarning, match=next(iter(ignored))):
        opt = optlab.create(name, like=like, **kept, **ignored)
    assert opt == optlab.create(name, like=like, **kept)

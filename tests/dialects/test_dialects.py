"""`like=` against each library: torch.optim and optax live, and the others as recorded."""

import inspect
import pickle

import jax
import numpy as np
import optax
import pytest
import torch
from helpers import BACKENDS, assert_close, on, random_tree
from libraries import RECORDINGS, create, expected, one_of_each_quirk, replay, tolerance

import optlab

CASES = [
    pytest.param(recording, case, id=f"{name}-{case['optimizer']}-{i}")
    for name, recording in RECORDINGS.items()
    for i, case in enumerate(recording["cases"])
    if "optimizer" in case
]


@pytest.mark.filterwarnings("ignore:.*and so does optlab")
@pytest.mark.parametrize(("recording", "case"), CASES)
def test_the_case_replays_on_every_backend(recording, case):
    opt, theirs = create(recording, case), expected(recording, case)
    for backend in BACKENDS:
        ours = list(replay(opt, recording, backend))
        for step, params in theirs.items():
            assert_close(ours[step - 1], params, tolerance(recording, case))


QUIRKY = one_of_each_quirk()


@pytest.mark.parametrize("opt", QUIRKY.values(), ids=QUIRKY)
def test_each_quirk_pickles_resumes_and_runs_under_jit(opt):
    params = on("jax", random_tree(0, {"weight": (4, 4), "bias": (3,)}))
    copy, state = pickle.loads(pickle.dumps(opt)), opt.init(params)
    jitted = jax.jit(copy.step)
    for seed in range(7):
        grads = on("jax", random_tree(seed, {"weight": (4, 4), "bias": (3,)}))
        theirs, _ = jitted(params, grads, copy.load_state_dict(opt.state_dict(state), params))
        params, state = opt.step(params, grads, state)
        assert_close(theirs, params)


@pytest.mark.parametrize(("like", "module"), [("torch", torch.optim), ("optax", optax._src.alias)])
def test_every_name_of_an_installed_library_is_there(like, module):
    def is_optimizer(name, x):
        if like == "torch":
            return isinstance(x, type) and name != "Optimizer"
        return inspect.isfunction(x) and x.__module__ == module.__name__ and hasattr(optax, name)

    names = {name.lower() for name, x in vars(module).items() if is_optimizer(name, x)}
    assert len(names) > 10
    assert names <= set(optlab.list_optimizers(like=like))


def test_timm_has_its_86_names():
    recorded = {case["optimizer"].split("_")[-1] for case in RECORDINGS["timm"]["cases"]}
    names = optlab.list_optimizers(like="timm")
    assert set(names) == recorded | {"adahessian", "kron", "kronc", "kronw"}
    assert len(names) == 86


def test_an_argument_that_timm_drops_is_dropped_with_a_warning():
    with pytest.warns(UserWarning, match="timm ignores eps for sgd"):
        assert optlab.create("sgd", like="timm", eps=1) == optlab.create("sgd", like="timm")


@pytest.mark.parametrize(
    "call",
    [
        lambda: optlab.create("sgd", like="timm", eps=1),
        lambda: optlab.create("sgd", like="optax", learning_rate=0.1, nesterov=True),
        lambda: optlab.run("sgd", "quadratic", 1, like="keras", nesterov=True),
        lambda: optlab.create("sgd", groups=[("nothing", {"weight_decay": 0})]).init(np.ones(2)),
    ],
)
def test_a_warning_points_at_the_callers_line(call):
    with pytest.warns(UserWarning) as caught:
        call()
    assert {(w.filename, w.lineno) for w in caught} == {(__file__, call.__code__.co_firstlineno)}


def decay_of(opt):
    """The share of the weights that a step with no gradient takes off."""
    w = np.full(3, 2.0)
    return float(1 - opt.step(w, 0 * w, opt.init(w))[0][0] / 2)


def test_a_decay_by_the_step_size_is_corrected_too():
    opt = optlab.create("adafactor", like="timm", weight_decay=0.5)
    plain = 0.5 * 0.01 * 2  # The decay, the relative step and the weights' root mean square.
    assert decay_of(opt) == pytest.approx(plain)
    for mode in ("decoupled", "corrected"):
        assert decay_of(opt.replace(decay_mode=mode, peak_lr=0.04)) == pytest.approx(plain / 4)


def test_a_decay_by_a_power_of_the_rate_is_corrected_or_unscaled_too():
    opt = optlab.create(
        "adafactor",
        like="axlearn",
        learning_rate=0.04,
        b1=None,
        b2=0.9,
        multiply_by_parameter_scale=False,
        clipping_threshold=None,
        weight_decay=0.5,
        weight_decay_scale_by_learning_rate_exponent=0.5,
    )
    assert decay_of(opt) == pytest.approx(0.5 * 0.2)
    assert decay_of(opt.replace(peak_lr=0.16)) == pytest.approx(0.5 * 0.2 / 4)
    assert decay_of(opt.replace(decay_mode="unscaled")) == pytest.approx(0.5)

"""Input that trips other libraries, through the pure API and through `as_optax`."""

import numpy as np
import pytest
import torch
from helpers import assert_identical
from inputs.hard import EVERY_FACE, array, plain, run, stepper

from optlab import create, schedules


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

"""Half-precision weights, and step counts beyond float32, lose nothing on any face."""

import numpy as np
import pytest
from inputs.hard import EVERY_FACE, array, plain, run

from optlab import create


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

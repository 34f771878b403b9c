"""timm's AdaHessian, optax's Sophia, and the second-order options that are refused."""

import optax
import pytest
from helpers import assert_close
from inputs.curvature import optax_paths, pair, path, wells
from libraries import arrays, recorded

import optlab
import optlab.torch
from optlab import ops

RECORDING = recorded("timm_adahessian")


@pytest.mark.parametrize(
    ("name", "like", "arguments"),
    [
        ("lbfgs", "torch", {"max_iter": 0}),
        ("lbfgs", "torch", {"line_search_fn": "armijo"}),
        ("lbfgs", "optax", {"linesearch": optax.scale_by_backtracking_linesearch(5)}),
        ("sophia", "optax", {"hessian_diagonal_fn": optax.identity(), "learning_rate": 1}),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(name, like, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        optlab.create(name, like=like, **arguments)


@pytest.mark.parametrize("case", RECORDING["cases"])
@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_timm_adahessian(case, backend):
    opt = optlab.create("adahessian", like="timm", lr=RECORDING["rates"], **case["kwargs"])
    history = path(opt, wells, arrays(RECORDING["start"], backend), len(RECORDING["rates"]))
    assert_close(history[-1], arrays(case["after"]), 1e-9)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"b1": 0.7, "b2": 0.5, "gamma": 2, "update_interval": 3, "weight_decay": 0.1},
        {"b2": 0.5, "gamma": 2, "update_interval": 1, "clip_threshold": 0.4},
        {"b2": 0.5, "gamma": 2, "update_interval": 2, "clip_threshold": None, "eps": 0.5},
    ],
)
def test_optax_sophia(arguments):
    arguments = arguments | {"learning_rate": lambda step: 0.1 * ops.where(step < 4, 1.0, 0.5)}
    oracle, opt = (
        optax.contrib.sophia(**arguments),
        optlab.create("sophia", like="optax", **arguments),
    )
    runs = optax_paths(oracle, wells, [pair(3)], 12, obj_fn=lambda p: wells(p)[0])
    for start, expected in runs:
        assert_close(path(opt, wells, start, 12), expected, 1e-9)

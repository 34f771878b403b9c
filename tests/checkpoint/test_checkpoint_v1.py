"""Every release must open what optlab 0.1.0 saved. Never write these files again, only add others.

checkpoint_v1.safetensors is a composite learner after five turns of `turn`. It has groups, a frozen
leaf, a plateau, Lookahead, both averages, a random rule, a dialect's quirks, specs, a row-wise
table, and awkward keys, dtypes and shapes. checkpoint_v1.json has the parameters that 0.1.0 reached
five turns later, and every name that a file of that release can hold.
"""

import collections
import json
import pathlib

import numpy as np
import pytest

import optlab
from optlab import config
from optlab.arrays import tree
from optlab.core.modifiers import KEYWORDS
from optlab.core.registry import RULES

FILE = pathlib.Path(__file__).parents[1] / "data" / "checkpoint_v1.safetensors"


def turn(learner, params, state):
    grads = tree.map_named(lambda _, w: None if w is None or w.dtype.kind == "i" else w * w, params)
    grads["table"][1] = 0
    params, state = learner.step(params, grads, state)
    return params, learner.observe(state, 1.0)


def numbers(values):
    arrays = {
        k: np.array(x, complex).ravel() for k, x in tree.flatten(values).items() if x is not None
    }
    return {k: [*x.real, *x.imag] if x.imag.any() else [*x.real] for k, x in arrays.items()}


def names(saved):
    def slots(name):
        opt = optlab.create(name, **RULES[name].former_settings(saved.get(name, ())))
        return list(opt.state_dict(opt.init(np.ones((2, 2)))))

    return {
        "slots": {name: slots(name) for name in RULES},
        "rules and quirks": {name: sorted(cls.hypers) for name, cls in config._quirks().items()},
        "schedules": {name: sorted(cls.hypers) for name, cls in config._SCHEDULES.items()},
        "modifiers": {"": sorted(KEYWORDS)},
    }


@pytest.fixture(scope="module")
def recorded():
    return json.loads(FILE.with_suffix(".json").read_text())


def test_a_version_1_file_resumes_as_it_did(recorded):
    learner, params, state = optlab.load(FILE)
    assert (optlab.inspect(FILE).version, optlab.inspect(FILE).step) == (1, 5)
    assert list(params) == ["table", "a/b.c", 7, "名前", ("x", 1), "head", "frozen", "count"]
    assert type(params["名前"]) is collections.OrderedDict and params[7][1] is None
    assert [w.dtype.name for w in params["名前"].values()] == ["bfloat16", "complex128", "float32"]
    assert params["a/b.c"].flags.f_contiguous
    for _ in range(5):
        params, state = turn(learner, params, state)
    reached = numbers({"params": params, "average": learner.averaged(state)})
    assert reached.keys() == recorded["reached"].keys()
    for name, expected in recorded["reached"].items():
        # The half-precision leaf is part of the clipped norm, so all share float32's rounding.
        np.testing.assert_allclose(reached[name], expected, rtol=1e-6, err_msg=name)


def test_every_name_that_a_file_can_hold_is_still_known(recorded):
    now = names(recorded["rules and quirks"])
    assert {name: now["slots"][name] for name in recorded["slots"]} == recorded["slots"]
    for table in ("rules and quirks", "schedules", "modifiers"):
        for name, settings in recorded[table].items():
            assert set(settings) <= set(now[table][name]), name

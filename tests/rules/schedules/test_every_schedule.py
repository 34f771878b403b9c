"""What holds of every schedule: jit, JSON, pickle and copied code. And what is refused."""

import dataclasses
import json
import math
import pickle

import jax
import numpy as np
import pytest
from inputs.schedules import close, values
from schedule_cases import SCHEDULES

import optlab
from optlab.core.schedules import Schedule
from optlab.rules.schedules import base
from optlab.schedules import create, from_config, to_config
from optlab.viz.explorer import snippets
from optlab.viz.explorer.knobs import knobs, turned

EVERY = pytest.mark.parametrize("schedule", SCHEDULES.values(), ids=SCHEDULES)


def test_the_cases_have_every_kind_of_schedule():
    finite = from_config({"name": "finite_table", "values": [0.1]})  # It cannot run as they do.
    used = json.dumps([to_config(schedule) for schedule in (*SCHEDULES.values(), finite)])
    assert [name for name in base.SCHEDULES if f'"name": "{name}"' not in used] == []


@EVERY
def test_jit_agrees_with_python_even_on_int32_steps(schedule):
    close(jax.jit(jax.vmap(schedule))(np.arange(100, dtype="int32")), values(schedule, 100))
    assert {type(schedule(step)) for step in range(30)} == {float}


@EVERY
def test_schedules_survive_json_and_pickle(schedule):
    config = to_config(schedule)
    assert json.loads(json.dumps(config, allow_nan=False)) == config
    for copy in (from_config(config), pickle.loads(pickle.dumps(schedule))):
        assert copy == schedule and hash(copy) == hash(schedule)
        assert [copy(step) for step in (9, 2, 30)] == [schedule(step) for step in (9, 2, 30)]
    with pytest.raises(AttributeError, match="immutable"):
        schedule.value = 1


class Halving(Schedule):
    value: float = optlab.hyper(0.1)

    def at(self, step, memory):
        return self.value / 2**step


@pytest.mark.parametrize("schedule", [*SCHEDULES.values(), Halving()], ids=[*SCHEDULES, "own"])
def test_copied_code_rebuilds_the_schedule_with_its_knobs_turned(schedule):
    opt = optlab.create("sgd", lr=schedule)
    found = [dataclasses.replace(k, trait=k.label) for k in knobs(opt)]
    new = {k.label: k.value + 1 if isinstance(k.value, int) else k.value * 0.9 for k in found}
    assert len(new) == len(found) and all(k.control() for k in found)
    source = snippets.fill(snippets.optimizer_source(opt, found), new.get)
    assert eval(source) == turned(opt, {k.path: new[k.label] for k in found}) != opt


def test_a_factor_does_not_get_the_slider_of_the_rate():
    opt = optlab.create("sgd", lr=SCHEDULES["product"])
    assert [k.label for k in knobs(opt) if k.hyper.slider == opt.hypers["lr"].slider] == [
        "lr",
        "cosine_end",
    ]


PLATEAU = create("plateau", 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: create("join", [1, 2], boundaries=[]), ValueError, "2 parts and 0 boundaries"),
        (lambda: create("join", [1, 2, 3], boundaries=[2, 1]), ValueError, "rising order"),
        (lambda: create("interpolate", [1, 2], knots=[1]), ValueError, "one knot"),
        (lambda: create("product", 2), ValueError, "must be a list"),
        (lambda: create("product", []), ValueError, "empty"),
        (lambda: create("product", [PLATEAU, PLATEAU]), ValueError, "only one plateau"),
        (lambda: create("restarts", 1), ValueError, "'repeat'"),
        (lambda: to_config(create("warmup", math.exp, steps=2)), ValueError, "Python code.*exp"),
        (lambda: to_config(Halving()), ValueError, "Halving"),
        (lambda: to_config(3), TypeError, "Expected a schedule"),
        (lambda: from_config([]), ValueError, "dict with a 'name'"),
        (lambda: from_config({"name": "math.exp"}), ValueError, "no schedule named"),
        (lambda: from_config({"name": "constant", "value": math.exp}), ValueError, "only JSON"),
        (lambda: from_config({"name": "table", "values": 3}), ValueError, "one list"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()

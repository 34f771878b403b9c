"""Learners and AXLearn's Adafactor against runs recorded from AXLearn."""

import functools
import json
import pathlib
import re

import jax
import numpy as np
import pytest
from helpers import BACKENDS, assert_close, on

import optlab
from optlab import ops
from optlab.arrays import tree
from optlab.training.state import entries

DATA = pathlib.Path(__file__).parent / "data"
COMPOSITE, ADAFACTOR = (
    json.loads((DATA / f"axlearn_{name}.json").read_text()) for name in ("composite", "adafactor")
)
CASES = pytest.mark.parametrize(
    "case", COMPOSITE["cases"], ids=lambda case: f"{case['name']}-{case['ema_decay']}"
)
SLOTS = {"trace": "m", "mu": "m", "nu": "v"}


def nested(flat, convert=lambda x: np.array(x, np.float32)):
    result = {}
    for path, x in flat.items():
        half, name = path.split("/")
        result.setdefault(half, {})[name] = convert(x)
    return result


SPECS = nested(COMPOSITE["param_specs"], lambda spec: optlab.ParameterSpec(dtype="float32", **spec))


def half(config, **keywords):
    return optlab.Learner(
        optlab.create(config["optimizer"], like="axlearn", **config["kwargs"]),
        per_variable_summaries=config["enable_per_variable_summaries"],
        **{"update_rules": config["update_rules"]} | keywords,
    )


def build(case):
    learners = {name: half(config) for name, config in case["learners"].items()}
    return optlab.CompositeLearner(learners, case["rules"], case["ema_decay"], ema_debias=False)


def our_key(key):
    """AXLearn keeps a tree for each slot, in each stage of a chain. We keep slots for each leaf."""
    if key.startswith("ema/"):
        return key.replace("ema/ema/", "ema/average/")
    home, slot, path = re.fullmatch(r"(\w+/optimizer)/\d/(\w+)/?(.*)", key).groups()
    return f"{home}/@step" if slot == "count" else f"{home}/{path}/{SLOTS.get(slot, slot)}"


def comparable(state):
    return {k: x for k, x in entries(state).items() if not re.search(r"/(t|norm|spec\.\w+)$", k)}


def assert_step(step, params, state, summaries):
    assert_close(params, nested(step["params_after"]), 1e-5)
    theirs = {our_key(key): np.array(x) for key, x in step["state_after"].items()}
    assert_close(comparable(state), theirs, 1e-5)
    assert_close(summaries, step["summaries"], 1e-5)


def compiled(backend, function):
    return jax.jit(function) if backend == "jax" else function


def on_backends(cases, backends):
    """Every case on each backend, but on JAX, which is slow to compile, only the last."""
    pairs = [(c, b) for b in backends for c in (cases[-1:] if b == "jax" else cases)]
    return pytest.mark.parametrize(("case", "backend"), pairs)


@on_backends(COMPOSITE["cases"], BACKENDS)
def test_update_replays(case, backend):
    learner, params = build(case), on(backend, nested(case["params"]))
    state = compiled(backend, lambda params: learner.init(params, SPECS))(params)
    update = compiled(backend, learner.update)
    for step in case["steps"]:
        grads = learner.mask(on(backend, nested(step["grads"])))
        updates = on(backend, nested(step["state_updates"]))
        params, state, summaries = update(params, grads, state, updates)
        assert_step(step, params, state, summaries)


@on_backends([c for c in COMPOSITE["cases"] if "loss" in c["steps"][0]], ["torch", "jax"])
def test_forward_and_backward_replays(case, backend):
    def fn(params, inputs):
        slopes = tree.flatten(inputs["grads"])
        loss = sum(ops.dot(w, slopes[name]) for name, w in tree.flatten(params).items())
        return loss, {"twice": 2 * loss}, inputs["state_updates"]

    learner, params = build(case), on(backend, nested(case["params"]))
    state = compiled(backend, lambda params: learner.init(params, SPECS))(params)
    train = compiled(backend, functools.partial(learner.forward_and_backward, fn))
    for step in case["steps"]:
        inputs = {key: on(backend, nested(step[key])) for key in ("grads", "state_updates")}
        params, state, summaries, loss, aux = train(inputs, params, state)
        assert_step(step, params, state, summaries)
        assert_close([loss, aux["twice"]], [step["loss"], 2 * step["loss"]], 1e-5)


@CASES
def test_partition_specs_are_axlearns(case):
    theirs = case["state_partition_specs"]
    assert comparable(build(case).state_partition_specs(SPECS)) == {
        our_key(key): optlab.ParameterSpec(**spec) for key, spec in theirs.items()
    }


@pytest.mark.parametrize("name", ["encoder", "decoder"])
def test_each_half_is_a_learner_of_its_own(name):
    case = COMPOSITE["cases"][1]
    whole, alone = build(case), half(case["learners"][name], ema_decay=0.9, ema_debias=False)
    step, params = case["steps"][0], nested(case["params"])
    arguments = params, nested(step["grads"]), nested(step["state_updates"]), SPECS

    def run(learner, params, grads, updates, specs):
        result = learner.update(params, grads, learner.init(params, specs), updates)
        return *result, learner.state_partition_specs(specs)

    params, state, summaries, specs = run(whole, *arguments)
    own, own_state, own_summaries, own_specs = run(alone, *({name: x[name]} for x in arguments))
    assert_close(own[name], params[name], 0)
    assert_close(own_state["optimizer"], state[name]["optimizer"], 0)
    assert_close(alone.averaged(own_state)[name], whole.averaged(state)[name], 0)
    assert own_specs["optimizer"] == specs[name]["optimizer"]
    assert {f"{name}/{key}": x for key, x in own_summaries.items()} == {
        key: x for key, x in summaries.items() if key.startswith(name)
    }


@on_backends(sorted(ADAFACTOR["cases"], key=lambda case: len(case["kwargs"])), BACKENDS)
def test_adafactor_replays(case, backend):
    def arrays(lists):
        return on(backend, {name: np.array(x) for name, x in lists.items()})

    specs = {
        k: optlab.ParameterSpec(factorization=x) for k, x in ADAFACTOR["factorization"].items()
    }
    opt, params = optlab.create("adafactor", like="axlearn", **case["kwargs"]), ADAFACTOR["params"]
    params = arrays(params)
    state = compiled(backend, lambda params: opt.init(params, specs))(params)
    step = compiled(backend, opt.step)
    for t, grads in enumerate(ADAFACTOR["grads"], 1):
        params, state = step(params, arrays(grads), state)
        if str(t) in case["after"]:
            assert_close(params, arrays(case["after"][str(t)]), 1e-5)

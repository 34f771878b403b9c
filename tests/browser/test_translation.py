"""The generated JavaScript against Python, in the browser."""

import itertools
import json
import math

import numpy as np
import pytest
from helpers import OPTIMIZERS
from libraries import one_of_each_quirk
from translating import assert_steps_agree, close, programs_of

import optlab
from optlab import ops
from optlab.arrays.random import key_of
from optlab.codegen import javascript, operators
from optlab.codegen.trace import argument, entries


@pytest.mark.parametrize("opt", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_every_step_of_every_optimizer(js, opt):
    view = optlab.explore(opt, optlab.problem("rosenbrock", noise=0.3, seed=5), 30, (-0.5, 0.5))
    program = view._spec["tracks"][0]["program"]
    # Moved after tracing, so that a value baked into the program would show.
    for trait in program["inputs"]:
        value = getattr(view, trait)
        setattr(view, trait, value + 1 if isinstance(value, int) else 0.9 * value or 0.01)
    for flags in itertools.product((False, True), repeat=len(program["switches"])):
        for trait, on in zip(program["switches"], flags, strict=True):
            setattr(view, trait, on)
        assert_steps_agree(js, view)


QUIRKY = one_of_each_quirk()


@pytest.mark.parametrize("opt", QUIRKY.values(), ids=QUIRKY)
def test_every_quirk(js, opt):
    assert_steps_agree(js, optlab.explore(opt, optlab.problem("saddle", noise=0.3), 8))


@pytest.mark.parametrize("name", ["adafactor", "adamp", "muon", "shampoo", "soap", "kron"])
def test_matrix_rules_on_the_matrix_problem(js, name):
    assert_steps_agree(
        js, optlab.explore(name, optlab.problem("matrix", noise=0.3, condition=4), 12)
    )


def own_function(x, y):
    v = np.array([x, y])
    return (
        math.sin(x) * np.exp(-(y**2))
        + np.where(x > 0, x**3, -x)
        + np.linalg.norm(v)
        + np.sum(np.cos(v))
    )


@pytest.mark.parametrize("problem", [*optlab.list_problems("landscape"), own_function])
def test_every_landscape(js, problem):
    view = optlab.explore("adam", problem, steps=20)
    for trait in view._spec["landscapes"][view.problem]["program"]["inputs"]:
        setattr(view, trait, 7)
    assert_steps_agree(js, view)


def test_a_readers_rule_in_plain_numpy(js):
    class Mine(optlab.Rule):
        lr: float = 0.01

        def init(self, w):
            return {"m": np.zeros_like(w), "travelled": 0.0}

        def update(self, w, g, t, m, travelled):
            same, old = m, m.copy()
            m *= 0.5
            m = same + np.clip(g, -3, None) / np.linalg.norm(g) - old * ((g > 0) + (g > 1)) / 4
            m += g.mean() / (1 + abs(g).max())
            return self.lr * m * (g @ m > 0) / (1 + travelled), {
                "m": m,
                "travelled": travelled + ops.norm(m),
            }

    assert_steps_agree(js, optlab.explore(Mine, steps=20))


@pytest.mark.parametrize("name", sorted(operators.OPERATORS.keys() - {"where"}))
def test_every_operation(js, name):
    function, logical = getattr(np, name), name.startswith(("bitwise", "logical", "invert"))

    def apply(x):
        x = x > 0 if logical else x
        return function(*(x[0], x[1])[: function.nin])

    source = javascript.function(["x"], [entries(apply(argument("x", (2,)))).item()])
    for x in ([0.3, 0.7], [-0.7, 0.3], [0.5, 0.5], [0.9, -2.0]):
        with np.errstate(invalid="ignore"):
            expected = float(apply(np.array(x)))
        actual = js("([source, x]) => +compile(source)(x)[0]", [source, x])
        np.testing.assert_allclose(actual, expected, rtol=1e-12)


@pytest.mark.parametrize("seed", [0, 1, -7])
@pytest.mark.parametrize("step", [0, 99_999, 2**31])
def test_noise(js, seed, step):
    drawn = js("([key, step]) => normals(key, step, 2)", [key_of(seed), step])
    close(drawn, optlab.problem("saddle", noise=1, seed=seed).noise_at(step))


WHOLE_RUN = """({ variant, h, source, shape, options }) =>
    walk(variant, h, objectiveOf(source, shape), options).map((row) => row.slice(0, 2))"""


@pytest.mark.parametrize("drop", [[], ["m"], ["v", "t"], ["@step", "lookahead.slow"]])
def test_a_resumed_run(js, drop):
    problem = optlab.problem("quadratic", noise=0.5)
    view = optlab.explore_resume("lookahead_adam", problem, 20, cut=7, drop=drop, lr=[0.2, 0.1])
    options = json.loads(json.dumps(view.settings)) | {"key": view._spec["key"]}
    close(js(WHOLE_RUN, programs_of(view) | {"options": options}), view.runs["resumed"].path)

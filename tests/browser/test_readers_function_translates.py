"""A reader's function in the browser, against the same function on floats."""

import math

import numpy as np
import pytest
from readers_functions import FAR_OUT, POINTS, SATURATED, TRANSLATED

import optlab
from optlab import ops
from optlab.codegen import javascript
from optlab.codegen.trace import argument, entries
from optlab.codegen.vectors import Vector, on_grid
from optlab.viz import page
from optlab.viz.explorer import programs


@pytest.fixture(scope="module")
def in_javascript(browser):
    tab = browser.new_page()
    tab.add_script_tag(content=page.bundle("arrays.js"))

    def evaluate(source, *rows):
        each = f"(rows) => rows.map((w) => ({source})(w, []).map((x) => x.length ? [...x] : x))"
        return np.array(tab.evaluate(each, [list(row) for row in rows]), float)

    return evaluate


@pytest.mark.parametrize("f", TRANSLATED)
def test_values_gradients_and_contours(in_javascript, f):
    problem = optlab.problem(f, start=POINTS[0])
    found = in_javascript(programs.landscape_program(problem, [])["source"], *POINTS)
    np.testing.assert_allclose(found, [[f(*p), *problem.gradient(p)] for p in POINTS], atol=1e-12)
    xs, ys = np.linspace(-0.63, 1.1, 5), np.linspace(-0.8, 1.3, 4)
    found = in_javascript(javascript.function([], [on_grid(problem.f, xs, ys).node]), [])
    expected = [f(x, y) for y in ys.tolist() for x in xs.tolist()]
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-12)


@pytest.mark.parametrize("flat", SATURATED)
def test_a_part_that_overflows_adds_no_slope(in_javascript, flat):
    problem = optlab.problem(lambda x, y: x * x + y * y + flat(x))
    found = in_javascript(programs.landscape_program(problem, [])["source"], *FAR_OUT)
    np.testing.assert_allclose(found[:, 1:], 2 * np.array(FAR_OUT))


@pytest.mark.parametrize("name", ["erf", "erfc"])
def test_the_translated_error_function_has_every_digit(in_javascript, name):
    problem = optlab.problem(lambda x, y: getattr(math, name)(x))
    xs = [*np.linspace(-6, 6, 97).tolist(), 1e-9, 1.999, 20.0, 1e200]
    found = in_javascript(programs.landscape_program(problem, [])["source"], *([x, 0] for x in xs))
    np.testing.assert_allclose(found[:, 0], [getattr(math, name)(x) for x in xs], rtol=2e-13)


def test_a_trace_keeps_the_axis_of_a_stack_and_pythons_division(in_javascript):
    w = argument("w", (2,))
    outputs = [
        *entries(np.stack([w, 2 * w], 1)).flat,
        *entries(ops.stack([w[0] // w[1], w[0] % w[1]])),
    ]
    rows = [(1, 0.1), (-1, 0.1), (1, -0.25), (-0.7, -0.3)]
    expected = [[a, 2 * a, b, 2 * b, a // b, a % b] for a, b in rows]
    assert in_javascript(javascript.function(["w"], outputs), *rows).tolist() == expected


def test_a_live_figures_long_masks_add_and_multiply_as_numpys_do(in_javascript):
    def totals(k):
        mask = np.linspace(-1, 1, 15) * k > -0.5
        return np.stack([np.sum(mask * mask + mask), np.sum(mask[::-1] + mask), mask @ mask])

    source = javascript.function(["w"], totals(Vector.of(argument("w", ()))).entries.tolist())
    assert in_javascript(source, [1.0]).tolist() == [totals(1.0).tolist()] == [[11, 15, 1]]

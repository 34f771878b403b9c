"""Every row of the table of operators gives what numpy gives, in each language."""

import itertools
import json
import math
import shutil
import subprocess

import numba
import numpy as np
import pytest

from optlab.codegen import javascript, python
from optlab.codegen.fused import machine_code
from optlab.codegen.operators import NUMBA, OPERATORS
from optlab.codegen.trace import Node, outermost

ORDINARY = [0.3, -0.7, 0.5, 2.5, -1.5, 1.0, -2.0, 0.1, 0.0]
POINTS = np.array([*itertools.product([*ORDINARY, math.inf, -math.inf, math.nan], repeat=2)])
X, Y = (Node("input", (), ("row", i)) for i in range(2))


def arguments(op, x, y, is_positive):
    if op == "where":
        return is_positive(x), x, y
    given = (x, y)[: getattr(np, op).nin]
    return tuple(map(is_positive, given)) if op.startswith(("bitwise", "invert")) else given


def node(op):
    return Node(op, arguments(op, X, Y, lambda x: Node("greater", (x, 0.0))))


def numpys(op, dtype=float):
    with np.errstate(all="ignore"):
        return getattr(np, op)(*arguments(op, *POINTS.T.astype(dtype), lambda x: x > 0))


def assert_is_numpys(op, found, dtype=float, where=...):
    found, expected = (np.array(x, float)[where] for x in (found, numpys(op, dtype)))
    np.testing.assert_allclose(found, expected, rtol=4 * np.finfo(dtype).eps, err_msg=op)


@pytest.mark.parametrize("op", OPERATORS)
def test_python_on_arrays(op):
    with np.errstate(all="ignore"):
        (found,) = python.on_arrays([node(op)], 2, 0, 0)(POINTS.T, (), [()])
    assert_is_numpys(op, found)


@pytest.mark.parametrize("op", OPERATORS)
def test_python_on_floats_ends_the_walk_only_where_numpy_is_not_finite(op):
    walk = python.on_floats([X, Y], 0, [node(op)], True)
    records = [[] for _ in POINTS]
    with np.errstate(all="ignore"):
        for point, record in zip(POINTS.tolist(), records, strict=True):
            walk(point, [()], record)
    ended = np.array([not record for record in records])
    assert not np.isfinite(numpys(op)[ended]).any()
    assert_is_numpys(op, [record[0] if record else 0 for record in records], where=~ended)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_numba(dtype):
    printer, nodes = python.Printer(NUMBA), [*map(node, NUMBA)]
    lines = printer.statements(outermost(nodes))
    results = python.listed(f"float64({printer.name(x)})" for x in nodes)
    source = "\n".join(["def f(row0, row1):", *python.indented([*lines, f"return {results}"])])
    f = numba.njit(error_model="numpy")(machine_code.defined(source, dtype)["f"])
    points = POINTS.astype(dtype)
    for op, found in zip(NUMBA, np.array([f(*point) for point in points]).T, strict=True):
        assert_is_numpys(op, found, dtype)


def test_tanh_in_float32_is_right_to_the_last_place():
    f = numba.vectorize(machine_code.defined("def f(x): return tanh(x)", "float32")["f"])
    x = np.float32([*np.linspace(-12, 12, 20_001), *np.logspace(-40, 38, 500)])
    np.testing.assert_array_max_ulp(f(x), np.tanh(x.astype(float)).astype("float32"), 1)


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_javascript():
    function = javascript.function(["row"], [*map(node, OPERATORS)])
    script = f"console.log({json.dumps(POINTS.tolist())}.flatMap({function}).map(Number).join())"
    printed = subprocess.run(["node"], input=script, capture_output=True, text=True, check=True)
    results = np.array(printed.stdout.split(","), float).reshape(len(POINTS), -1)
    for op, found in zip(OPERATORS, results.T, strict=True):
        # JavaScript's 1 ** Infinity is NaN, where C's is 1.
        differs = (op == "power") & (abs(POINTS[:, 0]) == 1) & ~np.isfinite(POINTS[:, 1])
        assert_is_numpys(op, found, where=~differs)

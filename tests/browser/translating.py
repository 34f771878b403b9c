"""Comparing an explorer's generated JavaScript with Python."""

import json

import numpy as np

from optlab.lab.run.rows import row
from optlab.lab.run.run import walk


def close(actual, expected):
    np.testing.assert_allclose(
        np.array(actual, float), np.array(expected, float), 1e-12, 1e-12, equal_nan=False
    )


def programs_of(view):
    """What the browser needs to run the figure's first optimizer on its landscape."""
    track = view._spec["tracks"][0]["program"]
    landscape = view._spec["landscapes"][view.problem]["program"]
    switches = "".join(str(int(getattr(view, trait))) for trait in track["switches"])
    needed = {
        "variant": track["variants"][switches],
        "h": [getattr(view, trait) for trait in track["inputs"]],
        "source": landscape,
        "shape": [getattr(view, trait) for trait in landscape["inputs"]],
    }
    return json.loads(json.dumps(needed))


def assert_steps_agree(js, view):
    """Each step starts from Python's previous one, since whole paths can part on rounding alone."""
    (run,) = view.runs.values()
    rows = [list(map(float, row(f))) for f in walk(run.optimizer, run.problem, view.steps)]
    assert len(rows) > 3
    generated = js(
        """({ variant, h, source, shape, rows, noise, key }) => {
            const f = objectiveOf(source, shape);
            const draw = (step) => normals(key, step, variant.layout.w[1]).map((z) => noise * z);
            const advance = compile(variant.advance);
            const steps = rows.slice(0, -1).map((row, i) => advance(row, h, f, draw(i)));
            return [compile(variant.begin)(column(rows[0], variant.layout.w), h, f), ...steps];
        }""",
        programs_of(view) | {"rows": rows, "noise": view.noise, "key": view._spec["key"]},
    )
    close(generated, rows)

"""A playground link leaves out the sliders that were not moved, so their values are fixed.

data/released_controls.json has the controls of the playground of optlab 0.1.0. Never write it
again. If a slider is to start elsewhere, put its released value in `LINK_VALUES`.
"""

import json
import pathlib

import pytest

from optlab.viz.explorer.knobs import for_exploring, knobs
from optlab.viz.link_values import LINK_VALUES

RELEASED = json.loads(
    (pathlib.Path(__file__).parents[1] / "data/released_controls.json").read_text()
)


@pytest.mark.parametrize("name", RELEASED)
def test_sliders_start_where_released_links_leave_them(name):
    starts = {knob.label: knob.value for knob in knobs(for_exploring(name, {}))}
    assert all(starts[label] != old for label, old in LINK_VALUES.get(name, {}).items())
    starts |= LINK_VALUES.get(name, {})
    assert {label: starts[label] for label in RELEASED[name]} == RELEASED[name]

"""The JSON from which the browser builds a figure. That of a run is in track.py."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from optlab.arrays.random import key_of
from optlab.core.quirks import summary
from optlab.lab.run.frames import Frame
from optlab.lab.run.rows import layout, row
from optlab.plots.style import CHARTS, TERRAIN
from optlab.plots.terrain import heights, widened
from optlab.problems.base import Problem
from optlab.problems.formula import LETTER, Formula
from optlab.problems.landscapes import Custom, Landscape, Window
from optlab.viz import controls
from optlab.viz.explorer import formulas, programs, schedule_menu, snippets
from optlab.viz.explorer.grounds import FORMULA, Grounds
from optlab.viz.explorer.knobs import Knob
from optlab.viz.explorer.tuning import SEARCH
from optlab.viz.explorer.view import VIEW

STYLES = ("explorer", "map", "cards", "formula", "equations")
"""The style sheets of an explorer."""


def _jsonable(numbers: Iterable[Any]) -> list[float | None]:
    return [float(x) if math.isfinite(x) else None for x in numbers]


def figure(grounds: Grounds, panels: Sequence[str], steps: Knob, scheduled: bool) -> dict[str, Any]:
    """All of a figure but its runs. If `scheduled`, they have a menu of schedules."""
    return {
        "landscapes": {
            name: landscape(each, grounds.knobs[name], grounds.noise, grounds.fitted.get(name))
            for name, each in grounds.problems.items()
        },
        "language": formulas.language() if FORMULA in grounds.problems else None,
        "schedules": schedule_menu.programs() if scheduled else {},
        "panels": list(panels),
        "charts": CHARTS,
        "terrain": TERRAIN,
        "view": VIEW,
        "search": SEARCH,
        "controls": [steps.control(), grounds.noise.control()],
        "key": key_of(grounds.first.seed),
    }


def landscape(
    surface: Problem, knobs: Sequence[Knob], noise: Knob, fitted: Window | None
) -> dict[str, Any]:
    """One landscape: its program, or else its heights, with its view and its controls."""
    how: dict[str, Any]
    if isinstance(surface, Formula):  # The page reads the formula itself, since it may change.
        how = {"letter": controls.slider("", "", LETTER) | {"value": LETTER.default}}
    else:
        how = programs.or_reason(surface.title, lambda: programs.landscape_program(surface, knobs))
    if isinstance(surface, Landscape):
        given, window = surface.has_given_window, fitted or surface.window
        window = window if given else widened(window, np.array([surface.start]))
        how |= {"window": window, "given": given, "minima": surface.minima}
        if "kernel" in how:
            how["heights"] = _jsonable(_shortened(heights(surface, window, 120)))
    source = snippets.landscape_source(surface, [noise, *knobs])
    return how | {
        "title": "Your formula" if isinstance(surface, Formula) else surface.title,
        "lesson": "" if isinstance(surface, Custom) else summary(type(surface)).replace("`", ""),
        "start": surface.start,
        "controls": [knob.control() for knob in knobs],
        "code": ["import optlab\n\n", *source, "\n"],
    }


def _shortened(grid: np.ndarray) -> list[float]:
    """The heights with few digits, but enough to show their differences above any offset."""
    known = grid[np.isfinite(grid)]
    spread = np.ptp(np.quantile(known, [0, 0.1])) if known.size else 0
    offset = abs(np.quantile(known, 0.1)) / spread if spread else 1
    digits = 5 + math.ceil(math.log10(max(offset, 1)))
    return [float(f"{z:.{digits}g}") for z in grid.flat]


def computed_run(walk: Iterator[Frame], steps: int) -> dict[str, Any]:
    """A run from the kernel, in the rows that the browser would have computed."""
    frames = []
    try:
        while True:
            frames.append(next(walk))
    except StopIteration as end:
        unsound = end.value
    # JSON has one null for NaN and the infinities, and only NaN means undefined.
    last = unsound and _jsonable(np.nan_to_num(np.array(row(unsound), float), nan=np.nan))
    rows = [_jsonable(row(frame)) for frame in frames]
    return {"rows": rows, "last": last, "layout": layout(unsound or frames[0]), "steps": steps}

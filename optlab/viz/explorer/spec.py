"""The JSON from which the browser builds a figure."""

import fnmatch
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from optlab.codegen.trace import Untranslatable
from optlab.core.optimizer import Optimizer
from optlab.lab.run.frames import Frame
from optlab.lab.run.rows import layout, row
from optlab.plots.style import style
from optlab.plots.terrain import heights, widened
from optlab.problems.base import Problem
from optlab.problems.landscapes import Landscape
from optlab.viz.explorer import programs, snippets
from optlab.viz.explorer.arrows import slot_roles
from optlab.viz.explorer.knobs import Knob, turned


def _program_or_reason(name: str, translate: Callable[[], Any]) -> dict[str, Any]:
    try:
        return {"program": translate()}
    except Untranslatable as error:
        return {"kernel": f"{name} is not translated for the browser, because {error}."}


def _jsonable(numbers: Iterable[Any]) -> list[float | None]:
    return [float(x) if math.isfinite(x) else None for x in numbers]


def track(
    index: int,
    label: str,
    opt: Optimizer,
    knobs: Sequence[Knob],
    sliders: Sequence[str] | None,
    shape: programs.Shape,
) -> dict[str, Any]:
    """One optimizer: how to compute its run, how to draw it, and its controls."""
    patterns = ["*"] if sliders is None else sliders
    shown = [k for k in knobs if any(fnmatch.fnmatchcase(k.label, p) for p in patterns)]
    with_every_slot = turned(opt, {k.path: True for k in knobs if k.hyper.kind is bool})
    return {
        **_program_or_reason(label, lambda: programs.optimizer_program(opt, knobs, shape)),
        **style(index)._asdict(),
        "label": label,
        "controls": [knob.control() for knob in shown],
        "roles": slot_roles(with_every_slot) if shape == (2,) else {},
    }


def landscape(surface: Problem, knobs: Sequence[Knob], noise: Knob) -> dict[str, Any]:
    """One landscape: its program, or else its heights, with its view and its controls."""
    how = _program_or_reason(surface.title, lambda: programs.landscape_program(surface, knobs))
    if isinstance(surface, Landscape):
        window = widened(surface.window, np.array([surface.start]))
        given = surface.window != surface.hypers["window"].default
        how |= {"window": window, "given": given, "minima": surface.minima}
        if "kernel" in how:
            grid = heights(surface, window, 120)
            how["heights"] = _jsonable(float(f"{z:.5g}") for z in grid.flat)
    source = snippets.landscape_source(surface, [noise, *knobs])
    return how | {
        "title": surface.title,
        "start": surface.start,
        "controls": [knob.control() for knob in knobs],
        "code": ["import optlab\n\n", *source, "\n"],
    }


def computed_run(frames: Sequence[Frame], steps: int) -> dict[str, Any]:
    """A run from the kernel, in the rows that the browser would have computed."""
    rows = [_jsonable(row(frame)) for frame in frames]
    return {"rows": rows, "layout": layout(frames[0]) if frames else {}, "steps": steps}

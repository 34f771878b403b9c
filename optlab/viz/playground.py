"""The playground: a static page with every optimizer and landscape, whose settings are its URL."""

import dataclasses
import json
import os
import pathlib
from typing import Any

import numpy as np

from optlab.arrays.random import key_of
from optlab.dialects.catalog import get_optimizer_info, list_optimizers
from optlab.plots.style import CHARTS, TERRAIN, style
from optlab.problems.catalog import list_problems, problem
from optlab.problems.landscapes import Landscape
from optlab.viz import page
from optlab.viz.explorer import programs, snippets, spec
from optlab.viz.explorer.explore import for_exploring
from optlab.viz.explorer.figure import STEPS
from optlab.viz.explorer.knobs import Knob, knobs

_MOST_OPTIMIZERS = 10

# Lower than the explorer's limit, so that no link can stall the page.
_STEPS = dataclasses.replace(STEPS, bounds={"at_least": 1, "at_most": 10_000})


def write_playground(folder: str | os.PathLike[str], home: str | None = None) -> pathlib.Path:
    """Write the page into `folder`, and return its path. It needs no server and no network.

    `home` is the address of a page to link back to. Each optimizer has its program in a script
    beside the page, which is loaded when it is picked.
    """
    names = list_optimizers()
    landscapes = {name: problem(name) for name in list_problems("landscape")}
    root = pathlib.Path(folder)
    (root / "programs").mkdir(parents=True, exist_ok=True)
    for shape in {np.shape(landscape.start) for landscape in landscapes.values()}:
        for name in names:
            # A script, since a page from file:// may neither fetch data nor import a module.
            data = json.dumps(_optimizer(name, shape), separators=(",", ":"), allow_nan=False)
            path = root / "programs" / f"{name}-{np.prod(shape)}.js"
            page.write(path, f"document.currentScript.optimizer = {data};\n")

    first = landscapes["rosenbrock"]
    noise = next(_with_trait(knob, "") for knob in knobs(first) if knob.label == "noise")
    catalog = {
        "home": home,
        "terrain": TERRAIN,
        "optimizers": {name: get_optimizer_info(name).summary for name in names},
        "first": ["momentum", "adam"],
        "styles": [style(i)._asdict() for i in range(_MOST_OPTIMIZERS)],
        "landscapes": {name: _landscape(each, noise) for name, each in landscapes.items()},
        "problem": first.name,
        "controls": [_control(Knob((), _STEPS, _STEPS.default, "steps", "steps")), _control(noise)],
        "charts": {"loss": CHARTS["loss"]},
        "key": key_of(first.seed),
    }
    css = "".join(page.static(f"{name}.css") for name in ("widget", "explorer", "map", "playground"))
    figure, path = page.fragment(catalog, "playground.js", css), root / "index.html"
    page.write(path, page.document("optlab playground", figure))
    return path


def _with_trait(knob: Knob, prefix: str) -> Knob:
    return dataclasses.replace(knob, trait=prefix + knob.label)


def _control(knob: Knob) -> dict[str, Any]:
    return knob.control() | {"value": knob.value}


def _optimizer(name: str, shape: programs.Shape) -> dict[str, Any]:
    """A track whose traits have no prefix yet, since a page can hold an optimizer twice."""
    opt = for_exploring(name, {})
    found = programs.variable(opt, [_with_trait(knob, "") for knob in knobs(opt)], shape)
    track = spec.track(0, name, opt, found, None, shape)
    return track | {
        "controls": list(map(_control, found)),
        "code": snippets.optimizer_source(opt, found),
    }


def _landscape(landscape: Any, noise: Knob) -> dict[str, Any]:
    own = [knob for knob in knobs(landscape) if knob.label not in ("noise", "seed")]
    own = [_with_trait(knob, f"{landscape.name}_") for knob in own]
    extra = {"controls": list(map(_control, own)), "map": isinstance(landscape, Landscape)}
    return spec.landscape(landscape, own, noise) | extra

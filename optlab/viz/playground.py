"""The playground: static pages with every optimizer, on landscapes and on a network.

A page's settings are its URL.
"""

import dataclasses
import json
import os
import pathlib
from typing import Any

import numpy as np

from optlab.codegen.operators import JAVASCRIPT
from optlab.dialects.catalog import create, get_optimizer_info, list_optimizers
from optlab.lab.run.frames import LIMIT
from optlab.plots.style import style
from optlab.problems.catalog import problem
from optlab.problems.matrix import Matrix
from optlab.problems.plane import Spirals
from optlab.viz import page
from optlab.viz.editing.source import opening_line, source_of
from optlab.viz.explorer import addons, programs, spec
from optlab.viz.explorer.comparison import Comparison
from optlab.viz.explorer.figure import STEPS
from optlab.viz.explorer.grounds import EXAMPLE, Grounds
from optlab.viz.explorer.knobs import Knob, for_exploring
from optlab.viz.explorer.switches import MODES
from optlab.viz.explorer.track import Track
from optlab.viz.link_values import LINK_VALUES
from optlab.viz.network import spec as network
from optlab.viz.network.starts import for_network
from optlab.viz.network.steps import NetworkTrack
from optlab.viz.network.task import Task

_MOST_OPTIMIZERS = 10
_PAGES = {"Landscapes": "index.html", "Network": "network.html"}

# Lower than the explorer's limit, so that no link can stall the page.
_STEPS = dataclasses.replace(STEPS, bounds={"at_least": 1, "at_most": 10_000})


def write_playground(
    folder: str | os.PathLike[str], home: str | None = None, python: str | None = None
) -> pathlib.Path:
    """Write the pages into `folder`, and return the first one's path. They need no server.

    `home` is the address of a page to link back to. Each version of each optimizer has its program
    in a script beside the page, which is loaded when it is picked. `python` is the address of a
    built book's folder python/, such as "../python/". With it, a reader can edit the rules.
    """
    names, grounds = list_optimizers(), _grounds()
    root = pathlib.Path(folder)
    (root / "programs").mkdir(parents=True, exist_ok=True)
    for shape in {np.shape(ground.start) for ground in grounds.problems.values()}:
        versions = {name: _write_optimizer(root / "programs", name, shape) for name in names}
    for name in names if python else ():
        original = {
            "source": source_of(name),
            "opening": opening_line(name),
            "settings": list(for_exploring(name, {}).settings),
        }
        _write_script(root / "programs" / f"{name}-source.js", original)

    panels = ["path", "loss"]
    catalog = spec.figure(grounds, panels, Knob((), _STEPS, _STEPS.default, "steps", "steps"), True)
    common = {
        "home": home,
        "pages": _PAGES,
        "optimizers": {name: get_optimizer_info(name).summary for name in names},
    }
    _write_network(root, common)
    catalog |= common | {
        "page": "Landscapes",
        "editing": editing_facts(python) if python else None,
        "versions": versions,
        "starts": {
            name: {label: for_exploring(name, {}).settings[label] for label in linked}
            for name, linked in LINK_VALUES.items()
        },
        "first": ["momentum", "adam"],
        "styles": [style(i)._asdict() for i in range(_MOST_OPTIMIZERS)],
        "problem": grounds.name,
        "example": EXAMPLE,
        "code": Comparison({}, panels).source(grounds.first),
    }
    css = page.styles(*spec.STYLES, "playground", "rule_editor")
    figure, path = page.fragment(catalog, "playground.js", css), root / _PAGES["Landscapes"]
    page.write(path, page.document("optlab playground", figure))
    return path


def _write_network(root: pathlib.Path, common: dict[str, Any]) -> None:
    """A page of its own, so that neither page loads the other's code."""
    task, names = Task(Spirals()), list(common["optimizers"])
    for name in names:
        track = NetworkTrack(for_network(name, {}), task.architectures, "@_{}".format, True)
        _write_script(root / "programs" / f"{name}-{track.like}-network.js", track.spec(name))
    catalog = network.figure(task, list(network.CHARTS), True) | common
    catalog |= {
        "page": "Network",
        "first": ["momentum", "adam", "muon"],
        "styles": [style(i)._asdict() for i in range(network.MOST_RUNS)],
    }
    css = page.styles(*network.STYLES, "playground")
    figure = page.fragment(catalog, "network_playground.js", css)
    page.write(root / _PAGES["Network"], page.document("optlab playground: a network", figure))


def _grounds() -> Grounds:
    grounds = Grounds(problem("rosenbrock"), takes_formulas=True)
    grounds.problems[Matrix.name] = Matrix()
    grounds.name_knobs("{}_{}".format)
    return grounds


def _write_optimizer(folder: pathlib.Path, name: str, shape: programs.Shape) -> list[str]:
    """Write each version's script, and return their names.

    A page can hold an optimizer twice, so "@" stands for what its traits will start with. Each
    control's value is what a link means by leaving it out.
    """
    ours = Track(
        for_exploring(name, LINK_VALUES.get(name, {})), shape, "@_{}".format, open_ended=True
    )
    tracks = [ours, *map(ours.version, ours.libraries)]
    for track in tracks:
        _write_script(folder / f"{name}-{track.like}-{np.prod(shape)}.js", track.spec(name))
    return [track.like for track in tracks]


def editing_facts(python: str) -> dict[str, Any]:
    """What the page needs to race an edited rule, and must not take from that rule."""
    scheduling = addons.schedule_knobs(create("sgd"))
    return {
        "python": python.removesuffix("/") + "/",
        "operators": JAVASCRIPT,
        "limit": LIMIT,
        "modes": MODES,
        "scheduling": [k.control() | {"trait": k.label, "label": k.path[0]} for k in scheduling],
        "spare_style": style(_MOST_OPTIMIZERS)._asdict(),
    }


def _write_script(path: pathlib.Path, value: Any) -> None:
    """A script, since a page from file:// may neither fetch data nor import a module."""
    data = json.dumps(value, separators=(",", ":"), allow_nan=False)
    page.write(path, f"document.currentScript.optimizer = {data};\n")

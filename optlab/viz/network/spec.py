"""The JSON from which the browser builds a network's figure, all but its runs."""

from collections.abc import Sequence
from typing import Any

from optlab.codegen.tensors import ELEMENTWISE
from optlab.lab.run.frames import LIMIT
from optlab.viz import page
from optlab.viz.explorer import schedule_menu
from optlab.viz.explorer.snippets import Template, hole
from optlab.viz.network.task import Task

STYLES = ("explorer", "cards", "network")
MOST_RUNS = 4

CHARTS = {
    "loss": "training loss",
    "validation": "validation loss",
    "sharpness": "sharpness",
    "update_ratio": "update / weight",
}

NO_POINTS = "# There are no points to train on. Draw some first.\n"

READINGS = 100
"""How often a run is measured, which is also when a plateau schedule sees the validation loss."""


def reading_gap(steps: int) -> int:
    return max(steps // READINGS, 1)


def source(optimizers: Template) -> Template:
    """Python that trains the same runs. `options` and `every` are made from the other traits."""
    return [
        *("import optlab\n\nproblem = optlab.problem(", hole("problem"), hole("options"), ")\n"),
        *("optimizers = {\n", *optimizers, "}\nruns = [\n"),
        *("    optlab.run(opt, problem, steps=", hole("steps"), ", validate_every=", hole("every")),
        ")\n    for opt in optimizers.values()\n]\n",
        *("optlab.explore(optimizers, problem, steps=", hole("steps"), ")\n"),
    ]


def figure(task: Task, panels: Sequence[str], scheduled: bool) -> dict[str, Any]:
    """If `scheduled`, the runs have a menu of schedules."""
    return task.spec() | {
        "charts": {panel: CHARTS[panel] for panel in panels},
        "schedules": schedule_menu.programs() if scheduled else {},
        "operators": ELEMENTWISE,
        "limit": LIMIT,
        "readings": READINGS,
        "worker": page.plain_script("network_worker.js"),
        "code": source([{"runs": True}]),
        "code_without_points": NO_POINTS,
    }

"""`optlab.explore`: from what a reader writes to a figure of a landscape, or of a network."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from optlab.core.optimizer import Optimizer
from optlab.core.registry import OptimizerLike
from optlab.errors import nearest
from optlab.lab.run.run import keywords_of, with_start
from optlab.plots.style import KINDS, distinct
from optlab.problems import catalog
from optlab.problems.catalog import PLANES, ProblemLike
from optlab.problems.plane import PATTERNS, Plane, Points
from optlab.viz.explorer.comparison import Comparison, default_panels
from optlab.viz.explorer.figure import STEPS, Explorer
from optlab.viz.explorer.knobs import for_exploring
from optlab.viz.network.figure import NetworkExplorer
from optlab.viz.network.spec import CHARTS
from optlab.viz.network.starts import for_network


def explore(
    optimizers: OptimizerLike | Sequence[OptimizerLike] | Mapping[str, OptimizerLike] = (
        "momentum",
        "adam",
    ),
    problem: ProblemLike = "rosenbrock",
    steps: int | None = None,
    start: Sequence[float] | None = None,
    *,
    panels: Sequence[str] | None = None,
    sliders: Sequence[str] | None = None,
    **hyperparameters: Any,
) -> Explorer | NetworkExplorer:
    """A live figure of optimizers on a landscape, or on a small network. A dict's keys are labels.

    On a landscape, `steps` is by default 500, and `panels` picks from "path", "lr", "loss" and
    "gap". On "spirals", "moons", "circles" or "points", up to four optimizers train a network for
    2,000 steps, and `panels` picks from "loss", "validation", "sharpness" and "update_ratio".

    `sliders` keeps only the optimizers' sliders with these names (wildcards work). Other keywords
    go to `create`, for every optimizer.
    """
    if isinstance(optimizers, Mapping):
        given: list[Any] = list(optimizers.values())
    else:
        given = list(optimizers) if isinstance(optimizers, list | tuple) else [optimizers]
    if not given:
        raise ValueError('There are no optimizers to explore. Pass some, such as ["adam"].')
    ground = _network(problem, start) if catalog.is_model(problem) else with_start(problem, start)
    with keywords_of(explore, ground):
        built = [starting(ground, each, hyperparameters) for each in given]
    names = optimizers if isinstance(optimizers, Mapping) else [opt.label for opt in built]
    labelled = dict(zip(distinct(map(str, names)), built, strict=True))
    sliders = [sliders] if isinstance(sliders, str) else sliders
    if isinstance(ground, Plane):
        charts = _checked(list(CHARTS) if panels is None else panels, CHARTS)
        return NetworkExplorer(labelled, ground, steps, charts, sliders)
    panels = _checked(default_panels(labelled, ground) if panels is None else panels, KINDS)
    steps = STEPS.default if steps is None else steps
    return Explorer(Comparison(labelled, panels, sliders), ground, steps)


def starting(problem: Any, optimizer: OptimizerLike, keywords: Mapping[str, Any]) -> Optimizer:
    """The optimizer. Given only its name, it starts at settings that suit this kind of problem."""
    return (for_network if isinstance(problem, Plane) else for_exploring)(optimizer, keywords)


def _network(problem: ProblemLike, start: Sequence[float] | None) -> Plane:
    model = catalog.problem(problem)
    if type(model) not in (*PATTERNS, Points):
        raise ValueError(
            "This model has too many parameters to draw as a landscape. Train it with optlab.run, "
            f"or explore a network that trains in the page: {', '.join(map(repr, PLANES))}. For "
            'points of your own, pass optlab.problem("points", data=(xy, labels)).'
        )
    if start is not None:
        raise TypeError("A network's first weights come from the problem's seed. Leave start out.")
    return model


def _checked(panels: Sequence[str], known: Collection[str]) -> Sequence[str]:
    panels = [panels] if isinstance(panels, str) else panels
    if unknown := [panel for panel in panels or [""] if panel not in known]:
        raise ValueError(f"There is no panel named {unknown[0]!r}. {nearest(unknown[0], known)}")
    return panels

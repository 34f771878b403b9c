"""The explorer: optimizers on a landscape, with a slider for each hyperparameter."""

import math
from collections.abc import Container, Mapping
from typing import TYPE_CHECKING, Any

import traitlets

from optlab.arrays.random import key_of
from optlab.core.hyper import Hyper
from optlab.core.optimizer import Optimizer
from optlab.lab.result import Run, plot
from optlab.lab.run.run import run
from optlab.plots.style import CHARTS, TERRAIN
from optlab.problems.base import Problem
from optlab.problems.landscapes import LANDSCAPES, Custom, Landscape
from optlab.viz import page
from optlab.viz.explorer import snippets, spec
from optlab.viz.explorer.comparison import Comparison
from optlab.viz.explorer.knobs import Knob, add_knob, knobs, turned_to
from optlab.viz.widget import Widget, failure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STEPS = Hyper(
    500, int, "Length of each run.", {"at_least": 1, "at_most": 100_000}, slider=(10, 5000, "log")
)

VIEW = {"window": None, "kind": "path", "camera": (-60, 35)}


class Explorer(Widget):
    """What `optlab.explore` returns: an ipywidgets widget.

    Every control is a trait that Python can read, set, observe and link: `problem`, `start`,
    `steps`, `playhead`, `noise`, and one such as `adam_lr` for each slider. `settings` lists them.
    """

    problem: str
    start: tuple[float, float]
    steps: int
    playhead: int

    _spec = traitlets.Dict().tag(sync=True, in_page=True)
    _computed = traitlets.Dict().tag(sync=True, in_page=True)
    """The runs that the browser cannot compute, by label, and the settings that they are for."""

    _from_browser: Container[str] = ()
    """The traits that the browser is setting at this moment."""

    def __init__(self, comparison: Comparison, landscape: Problem, steps: int) -> None:
        super().__init__("explorer")
        self._css += page.static("map.css")
        if "path" in comparison.panels and not isinstance(landscape, Landscape):
            raise ValueError(f"{landscape.title} has no path to draw. Leave out the panel 'path'.")
        self._comparison = comparison
        first = landscape.title if isinstance(landscape, Custom) else landscape.name
        shared = {"noise": landscape.noise, "seed": landscape.seed}
        # Optimizers are translated for one shape of parameter, so only problems of it are offered.
        others = LANDSCAPES if isinstance(landscape, Landscape) else {}
        self._landscapes: dict[str, Problem] = {name: cls(**shared) for name, cls in others.items()}
        self._landscapes[first] = landscape
        for opt in comparison.optimizers.values():
            run(opt, landscape, steps=1)  # A mistake in a reader's code is raised here, in Python.

        self.add_control("problem", first, Hyper(first, str, choices=tuple(self._landscapes)).check)
        self.add_control("start", landscape.start, lambda _, at: landscape.replace(start=at).start)
        length = add_knob(self, Knob((), STEPS, STEPS.check("steps", steps), "steps"), "steps")
        self.add_control("playhead", self.steps, self._check_step)
        noise = next(knob for knob in knobs(landscape) if knob.label == "noise")
        self._noise = add_knob(self, noise, "noise")
        self._landscape_knobs = {
            name: [
                add_knob(self, k, f"{name}_{k.label}") for k in knobs(each) if k.label not in shared
            ]
            for name, each in self._landscapes.items()
        }
        tracks = comparison.add_tracks(self)
        for name, value in VIEW.items():
            self.add_control(name, value, lambda _, x: x)
        self._spec = {
            "terrain": TERRAIN,
            "tracks": tracks,
            "landscapes": {
                name: spec.landscape(each, self._landscape_knobs[name], self._noise)
                for name, each in self._landscapes.items()
            },
            "map": "path" in comparison.panels,
            "charts": {kind: CHARTS[kind] for kind in comparison.panels if kind in CHARTS},
            "controls": [length.control(), self._noise.control()],
            "traits": list(self.settings),
            "key": key_of(landscape.seed),
            "code": comparison.source(landscape),
        }
        self._compute()
        self.observe(self._follow_problem, "problem")
        self.observe(self._follow_steps, "steps")
        self.observe(self._compute, [name for name in self.settings if name not in (*VIEW, "playhead")])

    @property
    def optimizers(self) -> dict[str, Optimizer]:
        """The optimizers as the sliders now have them, by label."""
        compared = self._comparison
        return {label: compared.optimizer(label, self.settings) for label in compared.optimizers}

    @property
    def runs(self) -> dict[str, Run]:
        """The runs in the figure, computed in Python, by label."""
        compared, landscape = self._comparison, self._landscape()
        return {k: compared.run(k, landscape, self.settings) for k in compared.optimizers}

    @property
    def code(self) -> str:
        """Python that makes this figure again: the text of "Copy as Python"."""
        template = self._spec["landscapes"][self.problem]["code"] + self._spec["code"]
        return snippets.fill(template, lambda name: getattr(self, name))

    def plot(self, ax: "Axes | None" = None, kind: str | None = None) -> "Axes":
        """One panel in matplotlib: `optlab.plot` for the current runs."""
        return plot(self.runs, ax=ax, kind=kind)

    def page_title(self) -> str:
        return f"{', '.join(self._comparison.optimizers)} on {self._landscape().title}"

    def short_title(self) -> str:
        return f"{', '.join(self._comparison.optimizers)} on {self.problem}"

    def set_state(self, sync_data: Mapping[str, Any]) -> None:
        self._from_browser = sync_data
        try:
            super().set_state(sync_data)
        finally:
            self._from_browser = ()

    def _check_step(self, name: str, value: Any) -> Any:
        # The browser sends `steps` and `playhead` together, in no fixed order.
        last = math.inf if self._from_browser else self.steps
        return Hyper(0, int, bounds={"at_least": 0, "at_most": last}).check(name, value)

    def _follow_problem(self, change: Any) -> None:
        # The browser sends the start along with the problem.
        if "start" not in self._from_browser:
            self.start = self._landscapes[self.problem].start

    def _follow_steps(self, change: Any) -> None:
        if self.playhead >= min(change.old, change.new):
            self.playhead = change.new

    def _landscape(self) -> Problem:
        own = [self._noise, *self._landscape_knobs[self.problem]]
        landscape = turned_to(self._landscapes[self.problem], own, self.settings)
        return landscape.replace(start=self.start)

    def _compute(self, change: Any = None) -> None:
        """Compute the runs that the browser cannot."""
        everything = "kernel" in self._spec["landscapes"][self.problem]
        computed = {}
        settings = {k: x for k, x in self.settings.items() if k not in (*VIEW, "playhead")}
        for label in (t["label"] for t in self._spec["tracks"] if everything or "kernel" in t):
            try:
                frames = list(self._comparison.walk(label, self._landscape(), settings))
                computed[label] = spec.computed_run(frames, self.steps)
            except Exception as error:
                if change is None:
                    raise
                computed[label] = failure(error)
        self._computed = {"runs": computed, "settings": settings} if computed else {}

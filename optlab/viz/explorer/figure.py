"""The explorer: optimizers on a landscape, with a slider for each hyperparameter."""

import dataclasses
import fnmatch
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import anywidget
import numpy as np
import traitlets

from optlab.arrays.random import key_of
from optlab.core.hyper import Hyper
from optlab.core.optimizer import Optimizer
from optlab.core.schedules import Schedule
from optlab.errors import nearest
from optlab.lab.run.frames import Frame
from optlab.lab.run.result import Run, plot
from optlab.lab.run.run import run, walk
from optlab.plots.style import CHARTS, distinct
from optlab.problems.base import Problem
from optlab.problems.landscapes import LANDSCAPES, Custom, Landscape
from optlab.viz import page
from optlab.viz.explorer import programs, snippets, spec
from optlab.viz.explorer.knobs import Knob, knobs, turned
from optlab.viz.explorer.snippets import Template, hole

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STEPS = Hyper(
    500, int, "Length of each run.", {"at_least": 1, "at_most": 100_000}, slider=(10, 5000, "log")
)


class Checked(traitlets.TraitType):
    """A trait that is sent to the browser, and whose every value goes through `check`."""

    def __init__(self, value: Any, check: Any) -> None:
        super().__init__(value)
        self.check = check
        self.tag(sync=True)

    def validate(self, widget: Any, value: Any) -> Any:
        return self.check(self.name, value)


class Explorer(anywidget.AnyWidget):
    """What `optlab.explore` returns: an ipywidgets widget.

    Every control is a trait that Python can read, set, observe and link: `problem`, `start`,
    `steps`, `playhead`, `noise`, and one such as `adam_lr` for each slider. `settings` lists them.
    """

    _esm = page.bundle("widget.js")
    _css = page.static("explorer.css")

    problem: str
    start: tuple[float, float]
    steps: int
    playhead: int

    _spec = traitlets.Dict().tag(sync=True)
    _computed = traitlets.Dict().tag(sync=True)
    """The runs that the browser cannot compute, by label, and the settings that they are for."""

    def __init__(
        self,
        optimizers: Mapping[str, Optimizer],
        landscape: Problem,
        steps: int,
        panels: Sequence[str],
        sliders: Sequence[str] | None,
    ) -> None:
        super().__init__(layout={"width": "100%", "min_width": "0"})
        if "path" in panels and not isinstance(landscape, Landscape):
            raise ValueError(f"{landscape.title} has no path to draw. Leave out the panel 'path'.")
        self._optimizers, self._panels, self._sliders = dict(optimizers), list(panels), sliders
        first = landscape.title if isinstance(landscape, Custom) else landscape.name
        shared = {"noise": landscape.noise, "seed": landscape.seed}
        # Optimizers are translated for one shape of parameter, so only problems of it are offered.
        others = LANDSCAPES if isinstance(landscape, Landscape) else {}
        self._landscapes: dict[str, Problem] = {name: cls(**shared) for name, cls in others.items()}
        self._landscapes[first] = landscape
        self._names: list[str] = []
        for opt in optimizers.values():
            run(opt, landscape, steps=1)  # A mistake in a reader's code is raised here, in Python.

        self._add("problem", first, Hyper(first, str, choices=tuple(self._landscapes)).check)
        self._add("start", landscape.start, lambda _, at: landscape.replace(start=at).start)
        self._steps = self._add_knob(Knob((), STEPS, STEPS.check("steps", steps), "steps"), "steps")
        self._add("playhead", self.steps, self._check_step)
        noise = next(knob for knob in knobs(landscape) if knob.label == "noise")
        self._noise = self._add_knob(noise, "noise")
        self._landscape_knobs = {
            name: [
                self._add_knob(k, f"{name}_{k.label}") for k in knobs(each) if k.label not in shared
            ]
            for name, each in self._landscapes.items()
        }
        self._knobs: dict[str, list[Knob]] = {}
        self._spec = self._describe()
        self._check_sliders()
        self._compute()
        self.observe(self._follow_problem, "problem")
        self.observe(self._follow_steps, "steps")
        self.observe(self._compute, [name for name in self._names if name != "playhead"])

    # What Python sees

    @property
    def settings(self) -> dict[str, Any]:
        """The current value of every control, by the name of its trait."""
        return {name: getattr(self, name) for name in self._names}

    @property
    def optimizers(self) -> dict[str, Optimizer]:
        """The optimizers as the sliders now have them, by label."""
        return {k: self._turned(opt, self._knobs[k]) for k, opt in self._optimizers.items()}

    @property
    def runs(self) -> dict[str, Run]:
        """The runs in the figure, computed in Python, by label."""
        landscape = self._landscape()
        return {label: self._run(label, opt, landscape) for label, opt in self.optimizers.items()}

    @property
    def code(self) -> str:
        """Python that makes this figure again: the text of "Copy as Python"."""
        template = self._spec["landscapes"][self.problem]["code"] + self._spec["code"]
        return snippets.fill(template, lambda name: getattr(self, name))

    def plot(self, ax: "Axes | None" = None, kind: str | None = None) -> "Axes":
        """One panel in matplotlib: `optlab.plot` for the current runs."""
        return plot(self.runs, ax=ax, kind=kind)

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file in which the figure is live with no kernel and no network."""
        title = f"{', '.join(self._optimizers)} on {self._landscape().title}"
        page.write(path, page.document(title, self._values()))

    def __repr__(self) -> str:
        names = ", ".join(self._optimizers)
        return f"<Live figure: {names} on {self.problem}. Run this cell in a notebook to see it.>"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        # Jupyter shows the widget. Pages with no kernel, such as the book, show the HTML.
        data, metadata = super()._repr_mimebundle_(**options)
        return data | {
            "text/plain": repr(self),
            "text/html": page.fragment(self._values()),
        }, metadata

    def __setattr__(self, name: str, value: Any) -> None:
        if (
            not (name.startswith("_") or hasattr(type(self), name) or name in vars(self))
            and self._spec
        ):
            raise AttributeError(
                f"This figure has no setting {name!r}. {nearest(name, self._names)}"
            )
        super().__setattr__(name, value)

    # Traits

    def _add(self, name: str, value: Any, check: Any) -> None:
        self.add_traits(**{name: Checked(value, check)})
        self._names.append(name)

    def _add_knob(self, knob: Knob, name: str) -> Knob:
        name = re.sub(r"\W+", "_", name.lower()).strip("_")
        (name,) = distinct([name if name.isidentifier() else f"run_{name}"], "_", dir(self))
        self._add(name, knob.value, knob.hyper.check)
        return dataclasses.replace(knob, trait=name)

    def _check_step(self, name: str, value: Any) -> Any:
        # The browser sends `steps` and `playhead` together, in no fixed order.
        last = math.inf if self._property_lock else self.steps
        return Hyper(0, int, bounds={"at_least": 0, "at_most": last}).check(name, value)

    def _follow_problem(self, change: Any) -> None:
        if (
            "start" not in self._property_lock
        ):  # The browser sends the start along with the problem.
            self.start = self._landscapes[self.problem].start

    def _follow_steps(self, change: Any) -> None:
        if self.playhead >= min(change.old, change.new):
            self.playhead = change.new

    def _turned(self, owner: Any, knobs: Sequence[Knob]) -> Any:
        return turned(owner, {knob.path: getattr(self, knob.trait) for knob in knobs})

    def _landscape(self) -> Problem:
        knobs = [self._noise, *self._landscape_knobs[self.problem]]
        return self._turned(self._landscapes[self.problem], knobs).replace(start=self.start)

    # What the browser sees

    def _values(self) -> dict[str, Any]:
        return self.settings | {"_spec": self._spec, "_computed": self._computed}

    def _describe(self) -> dict[str, Any]:
        tracks = [self._describe_track(i, *item) for i, item in enumerate(self._optimizers.items())]
        return {
            "tracks": tracks,
            "landscapes": {
                name: spec.landscape(each, self._landscape_knobs[name], self._noise)
                for name, each in self._landscapes.items()
            },
            "map": "path" in self._panels,
            "charts": {kind: CHARTS[kind] for kind in self._panels if kind in CHARTS},
            "controls": [self._steps.control(), self._noise.control()],
            "traits": self._names,
            "key": key_of(self._landscape().seed),
            "code": self._source(),
        }

    def _describe_track(self, index: int, label: str, opt: Optimizer) -> dict[str, Any]:
        found = programs.variable(opt, list(knobs(opt)), np.shape(self.start))
        self._knobs[label] = [self._add_knob(k, f"{self._prefix(label)}_{k.label}") for k in found]
        return spec.track(
            index, label, opt, self._knobs[label], self._sliders, np.shape(self.start)
        )

    def _prefix(self, label: str) -> str:
        """What the names of an optimizer's traits start with."""
        return label

    def _check_sliders(self) -> None:
        labels = {knob.label for found in self._knobs.values() for knob in found}
        for pattern in self._sliders or ():
            if not fnmatch.filter(labels, pattern):
                raise ValueError(f"No slider is named {pattern!r}. {nearest(pattern, labels)}")

    def _source(self) -> Template:
        parts: Template = ["optimizers = {\n"]
        for label, opt in self._optimizers.items():
            parts += [
                f"    {label!r}: ",
                *snippets.optimizer_source(opt, self._knobs[label]),
                ",\n",
            ]
        parts += ["}\nview = optlab.explore(optimizers, problem, steps=", hole("steps")]
        parts += [", start=", hole("start")]
        if self._panels != default_panels(self._optimizers, self._landscapes[self.problem]):
            parts.append(f", panels={self._panels!r}")
        if self._sliders is not None:
            parts.append(f", sliders={list(self._sliders)!r}")
        return [*parts, ")\nview\n"]

    # What the kernel computes

    def _run(self, label: str, opt: Optimizer, landscape: Problem) -> Run:
        return run(opt, landscape, self.steps)

    def _walk(self, label: str, opt: Optimizer, landscape: Problem) -> Iterator[Frame]:
        return walk(opt, landscape, self.steps)

    def _compute(self, change: Any = None) -> None:
        everything = "kernel" in self._spec["landscapes"][self.problem]
        computed = {}
        for label in (t["label"] for t in self._spec["tracks"] if everything or "kernel" in t):
            try:
                frames = list(self._walk(label, self.optimizers[label], self._landscape()))
                computed[label] = spec.computed_run(frames, self.steps)
            except Exception as error:
                if change is None:
                    raise
                # Raised from a slider, it would reach only Jupyter's log.
                computed[label] = {"error": f"{type(error).__name__}: {error}"}
        settings = {name: value for name, value in self.settings.items() if name != "playhead"}
        self._computed = {"runs": computed, "settings": settings} if computed else {}


def default_panels(optimizers: Mapping[str, Optimizer], problem: Problem) -> list[str]:
    scheduled = any(isinstance(opt.settings.get("lr"), Schedule) for opt in optimizers.values())
    wanted = {"path": isinstance(problem, Landscape), "lr": scheduled, "loss": True}
    return [panel for panel in wanted if wanted[panel]]

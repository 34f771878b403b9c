"""Which runs an explorer shows: their sliders, their programs and the Python that makes them."""

import fnmatch
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from optlab.core.optimizer import Optimizer
from optlab.core.schedules import Schedule
from optlab.errors import nearest
from optlab.lab.result import Run
from optlab.lab.run.frames import Frame
from optlab.lab.run.run import run, walk
from optlab.problems.base import Problem
from optlab.problems.landscapes import Landscape
from optlab.viz.explorer import programs, snippets, spec
from optlab.viz.explorer.knobs import Knob, add_knob, knobs, turned_to
from optlab.viz.explorer.snippets import Template, hole
from optlab.viz.widget import Widget

Settings = Mapping[str, Any]
"""The values of a figure's controls, by their traits."""


class Comparison:
    """One run for each optimizer, by label."""

    def __init__(
        self,
        optimizers: Mapping[str, Optimizer],
        panels: Sequence[str],
        sliders: Sequence[str] | None = None,
    ) -> None:
        self.optimizers, self.panels, self.sliders = dict(optimizers), list(panels), sliders
        self.knobs: dict[str, list[Knob]] = {}

    def add_tracks(self, view: Widget) -> list[dict[str, Any]]:
        """Give the figure the runs' controls, and return what the browser needs for each run."""
        tracks, shape = [], np.shape(view.settings["start"])
        for index, (label, opt) in enumerate(self.optimizers.items()):
            found = programs.variable(opt, list(knobs(opt)), shape)
            own = [add_knob(view, knob, f"{self.prefix(label)}_{knob.label}") for knob in found]
            tracks.append(spec.track(index, label, opt, own, self.sliders, shape))
            self.knobs[label] = own
        labels = {knob.label for own in self.knobs.values() for knob in own}
        if unknown := [each for each in self.sliders or () if not fnmatch.filter(labels, each)]:
            raise ValueError(f"No slider is named {unknown[0]!r}. {nearest(unknown[0], labels)}")
        return tracks

    def prefix(self, label: str) -> str:
        """What the names of an optimizer's traits start with."""
        return label

    def optimizer(self, label: str, settings: Settings) -> Optimizer:
        return turned_to(self.optimizers[label], self.knobs[label], settings)

    def run(self, label: str, landscape: Problem, settings: Settings) -> Run:
        return run(self.optimizer(label, settings), landscape, settings["steps"])

    def walk(self, label: str, landscape: Problem, settings: Settings) -> Iterator[Frame]:
        return walk(self.optimizer(label, settings), landscape, settings["steps"])

    def source(self, landscape: Problem) -> Template:
        parts: Template = ["optimizers = {\n"]
        for label, opt in self.optimizers.items():
            created = snippets.optimizer_source(opt, self.knobs[label])
            parts += [f"    {label!r}: ", *created, ",\n"]
        parts += ["}\nview = optlab.explore(optimizers, problem, steps=", hole("steps")]
        parts += [", start=", hole("start")]
        if self.panels != default_panels(self.optimizers, landscape):
            parts.append(f", panels={self.panels!r}")
        if self.sliders is not None:
            parts.append(f", sliders={list(self.sliders)!r}")
        return [*parts, ")\nview\n"]


def default_panels(optimizers: Mapping[str, Optimizer], problem: Problem) -> list[str]:
    scheduled = any(isinstance(opt.settings.get("lr"), Schedule) for opt in optimizers.values())
    wanted = {"path": isinstance(problem, Landscape), "lr": scheduled, "loss": True}
    return [panel for panel in wanted if wanted[panel]]

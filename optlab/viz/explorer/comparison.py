"""Which runs an explorer shows: their controls, their programs and the Python that makes them."""

import fnmatch
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from optlab.core.optimizer import Optimizer
from optlab.core.schedules import Schedule
from optlab.errors import nearest
from optlab.lab.result import Run
from optlab.lab.run.frames import Frame
from optlab.lab.run.run import perform, walk
from optlab.plots.style import style
from optlab.problems.base import Problem
from optlab.problems.landscapes import Landscape
from optlab.viz.explorer import snippets
from optlab.viz.explorer.snippets import Template, hole
from optlab.viz.explorer.track import Settings, Track
from optlab.viz.explorer.traits import Traits
from optlab.viz.widget import Widget


class Comparison:
    """One run for each optimizer, by label."""

    def __init__(
        self,
        optimizers: Mapping[str, Optimizer],
        panels: Sequence[str],
        sliders: Sequence[str] | None = None,
    ) -> None:
        self.optimizers, self.panels, self.sliders = dict(optimizers), list(panels), sliders
        self.tracks: dict[str, Track] = {}

    @property
    def is_open_ended(self) -> bool:
        """Whether readers can add to the runs. An author who picks the sliders wants no others."""
        return self.sliders is None

    @property
    def labels(self) -> list[str]:
        return list(self.optimizers)

    def add_tracks(self, view: Widget, traits: Traits) -> list[dict[str, Any]]:
        """Give the figure the runs' controls, and return what the browser needs for each run."""
        shape = np.shape(view.settings["start"])
        for label, opt in self.optimizers.items():
            trait_of = functools.partial(traits.name, self.prefix(label))
            self.tracks[label] = Track(opt, shape, trait_of, self.is_open_ended)
        traits.add([knob for track in self.tracks.values() for knob in track.all_knobs])
        check_sliders(self.sliders, self.tracks.values())
        return [self._spec(label, track) for label, track in self.tracks.items()]

    def versions(self) -> dict[str, dict[str, Any]]:
        """What the browser needs for every version of each run, by label and then by library."""
        return {
            label: {like: self._spec(label, track.version(like)) for like in menu.hyper.choices}
            for label, track in self.tracks.items()
            for menu in track.menu
        }

    def follow_versions(self, traits: Traits, settings: Settings) -> dict[str, dict[str, Any]]:
        """Change each run to the version that its menu names. Gives the new specs, by label."""
        wanted = {k: settings[menu.trait] for k, x in self.tracks.items() for menu in x.menu}
        outdated = [label for label, like in wanted.items() if like != self.tracks[label].like]
        for label in outdated:
            old, new = self.tracks[label], self.tracks[label].version(wanted[label])
            self.tracks[label] = new
            traits.hand_over(old.all_knobs, new.all_knobs)
        return {label: self._spec(label, self.tracks[label]) for label in outdated}

    def _spec(self, label: str, track: Track) -> dict[str, Any]:
        return track.spec(label, self.sliders) | style(self.labels.index(label))._asdict()

    def prefix(self, label: str) -> str:
        """What the names of an optimizer's traits start with."""
        return label

    def optimizer(self, label: str, settings: Settings) -> Optimizer:
        return self.tracks[label].optimizer(settings)

    def run(self, label: str, landscape: Problem, settings: Settings) -> Run:
        return perform(self.optimizer(label, settings), landscape, settings["steps"])

    def walk(self, label: str, landscape: Problem, settings: Settings) -> Iterator[Frame]:
        return walk(self.optimizer(label, settings), landscape, settings["steps"])

    def source(self, landscape: Problem, settings: Settings | None = None) -> Template:
        """Without `settings`, the page writes the optimizers, from the code of its tracks."""
        lines: Template = [{"runs": True}]
        if settings is not None:
            lines = snippets.by_label({k: self.optimizer(k, settings) for k in self.tracks})
        parts = ["optimizers = {\n", *lines, "}\nview = optlab.explore(optimizers, problem"]
        parts += [", steps=", hole("steps"), ", start=", hole("start")]
        if self.panels != default_panels(self.optimizers, landscape):
            parts.append(f", panels={self.panels!r}")
        if self.sliders is not None:
            parts.append(f", sliders={list(self.sliders)!r}")
        return [*parts, ")\n"]


def check_sliders(patterns: Sequence[str] | None, tracks: Iterable[Track]) -> None:
    labels = {knob.label for track in tracks for knob in track.knobs}
    if unknown := [each for each in patterns or () if not fnmatch.filter(labels, each)]:
        raise ValueError(f"No slider is named {unknown[0]!r}. {nearest(unknown[0], labels)}")


def default_panels(optimizers: Mapping[str, Optimizer], problem: Problem) -> list[str]:
    scheduled = any(isinstance(opt.settings.get("lr"), Schedule) for opt in optimizers.values())
    wanted = {"path": isinstance(problem, Landscape), "lr": scheduled, "loss": True}
    return [panel for panel in wanted if wanted[panel]]

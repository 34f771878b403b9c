"""The explorer for checkpoints: move the cut, drop an entry, and watch the run leave."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from optlab.core.hyper import Hyper
from optlab.core.optimizer import Optimizer
from optlab.core.registry import OptimizerLike
from optlab.lab.run.frames import Frame
from optlab.lab.run.resume import check_keys, walk_resumed
from optlab.lab.run.run import Run, keywords_of, record, with_start
from optlab.plots.style import style
from optlab.problems.base import Problem
from optlab.problems.catalog import ProblemLike
from optlab.problems.landscapes import Landscape
from optlab.viz.explorer import snippets
from optlab.viz.explorer.comparison import Comparison
from optlab.viz.explorer.figure import STEPS, Explorer
from optlab.viz.explorer.knobs import Knob, for_exploring
from optlab.viz.explorer.snippets import Template, hole
from optlab.viz.explorer.track import Settings
from optlab.viz.explorer.traits import Traits
from optlab.viz.widget import Widget

_WHOLE, _RESUMED = "uninterrupted", "resumed"


class _Resumption(Comparison):
    """A run, and a copy that is saved and loaded. It adds the controls `cut` and `drop`."""

    def __init__(
        self, opt: Optimizer, landscape: Problem, steps: int, cut: int, drop: Sequence[str]
    ) -> None:
        self.keys = list(opt.state_dict(opt.init(np.array(landscape.start))))
        Hyper(0, int, bounds={"at_least": 0, "at_most": steps}).check("cut", cut)
        self.first_cut, self.first_drop = cut, self._check_drop("drop", drop)
        panels = ["path", "gap", "loss"] if isinstance(landscape, Landscape) else ["gap", "loss"]
        super().__init__({_WHOLE: opt}, panels)

    def _check_drop(self, name: str, keys: Any) -> list[str]:
        keys = [keys] if isinstance(keys, str) else list(keys)
        check_keys(keys, self.keys)
        return keys

    @property
    def is_open_ended(self) -> bool:
        return False  # An added modifier would change the entries that can be dropped.

    @property
    def labels(self) -> list[str]:
        return [_WHOLE, _RESUMED]

    def add_tracks(self, view: Widget, traits: Traits) -> list[dict[str, Any]]:
        doc, bounds = "The step after which the run is saved and loaded.", {"at_least": 0.0}
        declared = Hyper(0, int, doc, bounds, slider=(0, view.settings["steps"], "linear"))
        cut = Knob((), declared, declared.check("cut", self.first_cut), "cut", "cut")
        drop = self.first_drop, self._check_drop
        view.add_controls({"cut": (cut.value, declared.check), "drop": drop})
        (whole,) = super().add_tracks(view, traits)
        whole["heading"] = f"{self.optimizers[_WHOLE].name}, in both runs"
        control = cut.control() | {"ends_at": "steps"}
        own = {"label": _RESUMED, "heading": _RESUMED, "controls": [control], "rate": None}
        return [whole, whole | style(1)._asdict() | own | {"dash": (3, 2), "keys": self.keys}]

    def optimizer(self, label: str, settings: Settings) -> Optimizer:
        return super().optimizer(_WHOLE, settings)  # One set of sliders drives both runs.

    def prefix(self, label: str) -> str:
        return self.optimizers[label].name

    def run(self, label: str, landscape: Problem, settings: Settings) -> Run:
        frames = self.walk(label, landscape, settings)
        return record(self.optimizer(label, settings), landscape, settings["steps"], frames)

    def walk(self, label: str, landscape: Problem, settings: Settings) -> Iterator[Frame]:
        if label == _WHOLE:
            return super().walk(label, landscape, settings)
        opt = self.optimizer(label, settings)
        return walk_resumed(opt, landscape, settings["steps"], settings["cut"], settings["drop"])

    def source(self, landscape: Problem, settings: Settings | None = None) -> Template:
        opt = snippets.optimizer_source(self.optimizers[_WHOLE], self.tracks[_WHOLE].knobs)
        holes = (hole("steps"), hole("start"), hole("cut", at_most="steps"), hole("drop"))
        keywords = [part for each in holes for part in (f", {each['trait']}=", each)]
        call = ["optlab.explore_resume(opt, problem", *keywords, ")"]
        return ["opt = ", *opt, "\nview = ", *call, "\n"]


def explore_resume(
    optimizer: OptimizerLike = "adam",
    problem: ProblemLike = "rosenbrock",
    steps: int = 500,
    start: Sequence[float] | None = None,
    *,
    cut: int | None = None,
    drop: Sequence[str] = (),
    **hyperparameters: Any,
) -> Explorer:
    """A live figure of a run beside a copy that is saved and loaded after `cut` steps.

    The state dict's entries named in `drop` are lost on the way, and restart as from `init`.
    """
    landscape, steps = with_start(problem, start), STEPS.check("steps", steps)
    with keywords_of(explore_resume, landscape):
        opt = for_exploring(optimizer, hyperparameters)
    cut = steps // 5 if cut is None else cut
    return Explorer(_Resumption(opt, landscape, steps, cut, drop), landscape, steps)

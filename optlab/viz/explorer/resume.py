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
from optlab.viz.explorer.explore import for_exploring
from optlab.viz.explorer.figure import STEPS, Explorer
from optlab.viz.explorer.knobs import Knob
from optlab.viz.explorer.snippets import Template, hole

_WHOLE, _RESUMED = "uninterrupted", "resumed"


class ResumeExplorer(Explorer):
    """What `optlab.explore_resume` returns: an explorer that also has `cut` and `drop`."""

    def __init__(
        self, opt: Optimizer, landscape: Problem, steps: int, cut: int, drop: Sequence[str]
    ) -> None:
        self._keys = list(opt.state_dict(opt.init(np.array(landscape.start))))
        Hyper(0, int, bounds={"at_least": 0, "at_most": steps}).check("cut", cut)
        self._first_cut, self._first_drop = cut, self._check_drop("drop", drop)
        panels = ["path", "gap", "loss"] if isinstance(landscape, Landscape) else ["gap", "loss"]
        super().__init__({_WHOLE: opt}, landscape, steps, panels, None)

    def _check_drop(self, name: str, keys: Any) -> list[str]:
        keys = [keys] if isinstance(keys, str) else list(keys)
        check_keys(keys, self._keys)
        return keys

    def _describe(self) -> dict[str, Any]:
        doc, bounds = "The step after which the run is saved and loaded.", {"at_least": 0.0}
        declared = Hyper(0, int, doc, bounds, slider=(0, self.steps, "linear"))
        cut = self._add_knob(
            Knob((), declared, declared.check("cut", self._first_cut), "cut"), "cut"
        )
        self._add("drop", self._first_drop, self._check_drop)
        spec = super()._describe()
        # One optimizer and one set of sliders drive both runs.
        self._optimizers[_RESUMED] = self._optimizers[_WHOLE]
        self._knobs[_RESUMED] = self._knobs[_WHOLE]
        whole = spec["tracks"][0]
        whole["heading"] = f"{self._optimizers[_WHOLE].name}, in both runs"
        resumed = whole | style(1)._replace(dash=(3, 2))._asdict()
        resumed |= {
            "label": _RESUMED,
            "heading": _RESUMED,
            "controls": [cut.control()],
            "keys": self._keys,
        }
        return spec | {"tracks": [whole, resumed]}

    def _prefix(self, label: str) -> str:
        return self._optimizers[label].name

    def _source(self) -> Template:
        opt = snippets.optimizer_source(self._optimizers[_WHOLE], self._knobs[_WHOLE])
        holes = (hole("steps"), hole("start"), hole("cut", at_most="steps"), hole("drop"))
        keywords = [part for each in holes for part in (f", {each['trait']}=", each)]
        return [
            "opt = ",
            *opt,
            "\nview = optlab.explore_resume(opt, problem",
            *keywords,
            ")\nview\n",
        ]

    def _run(self, label: str, opt: Optimizer, landscape: Problem) -> Run:
        return record(opt, landscape, self.steps, self._walk(label, opt, landscape))

    def _walk(self, label: str, opt: Optimizer, landscape: Problem) -> Iterator[Frame]:
        if label == _WHOLE:
            return super()._walk(label, opt, landscape)
        return walk_resumed(opt, landscape, self.steps, self.cut, self.drop)


def explore_resume(
    optimizer: OptimizerLike = "adam",
    problem: ProblemLike = "rosenbrock",
    steps: int = 500,
    start: Sequence[float] | None = None,
    *,
    cut: int | None = None,
    drop: Sequence[str] = (),
    **hyperparameters: Any,
) -> ResumeExplorer:
    """A live figure of a run beside a copy that is saved and loaded after `cut` steps.

    The state dict's entries named in `drop` are lost on the way, and restart as from `init`.
    """
    landscape, steps = with_start(problem, start), STEPS.check("steps", steps)
    with keywords_of(explore_resume, landscape):
        opt = for_exploring(optimizer, hyperparameters)
    return ResumeExplorer(opt, landscape, steps, steps // 5 if cut is None else cut, drop)

"""The figure: a small network that each optimizer trains in the page, beside its instruments."""

import functools
from collections.abc import Mapping, Sequence

import traitlets

from optlab.core.hyper import Hyper
from optlab.core.optimizer import Optimizer
from optlab.lab.result import Run
from optlab.lab.run.run import perform
from optlab.plots.style import style
from optlab.problems.plane import Plane, Points
from optlab.viz.explorer import snippets
from optlab.viz.explorer.comparison import check_sliders
from optlab.viz.explorer.traits import Traits
from optlab.viz.network import spec
from optlab.viz.network.steps import NetworkTrack
from optlab.viz.network.task import Task
from optlab.viz.widget import Widget

_PLAYHEAD = Hyper(0, int, bounds={"at_least": 0})


class NetworkExplorer(Widget):
    """What `optlab.explore` returns for points in a plane: an ipywidgets widget.

    Every control is a trait that Python can read, set, observe and link: `problem`, `points`,
    `width`, `depth`, `batch_size`, `steps`, `playhead`, and one such as `adam_lr` for each slider.
    `settings` lists them.
    """

    problem: str
    points: list[list[float]]
    steps: int
    playhead: int

    _spec = traitlets.Dict().tag(sync=True, in_page=True)

    def __init__(
        self,
        optimizers: Mapping[str, Optimizer],
        model: Plane,
        steps: int | None,
        panels: Sequence[str],
        sliders: Sequence[str] | None,
    ) -> None:
        if len(optimizers) > spec.MOST_RUNS:
            raise ValueError(
                f"{spec.MOST_RUNS} networks fit side by side, not {len(optimizers)}. Pass fewer "
                "optimizers, or compare them all with optlab.race."
            )
        super().__init__("network", spec.STYLES)
        # A group picks parameters by name, so its optimizer is traced on this very network.
        self._task = Task(model, steps, is_fixed=any(opt.groups for opt in optimizers.values()))
        chosen = Hyper(list(optimizers)[-1], str, choices=tuple(optimizers))
        looks = {"playhead": (0, _PLAYHEAD.check), "chosen": (chosen.default, chosen.check)}
        self.add_controls(self._task.controls() | looks)
        traits, layers = Traits(self), self._task.architectures
        self._tracks = {
            label: NetworkTrack(opt, layers, functools.partial(traits.name, label), sliders is None)
            for label, opt in optimizers.items()
        }
        check_sliders(sliders, self._tracks.values())
        traits.add([knob for track in self._tracks.values() for knob in track.all_knobs])
        tracks = [
            track.spec(label, sliders) | style(i)._asdict()
            for i, (label, track) in enumerate(self._tracks.items())
        ]
        self._spec = spec.figure(self._task, panels, sliders is None) | {
            "tracks": tracks,
            "traits": list(self.settings),
        }

    @property
    def model(self) -> Plane:
        """The problem as the controls now have it."""
        return self._task.model(self.settings)

    @property
    def optimizers(self) -> dict[str, Optimizer]:
        """The optimizers as the controls now have them, by label."""
        return {label: track.optimizer(self.settings) for label, track in self._tracks.items()}

    @property
    def runs(self) -> dict[str, Run]:
        """The runs in the figure, trained to their end in Python, by label."""
        model, every = self.model, spec.reading_gap(self.steps)
        return {
            label: perform(opt, model, self.steps, validate_every=every)
            for label, opt in self.optimizers.items()
        }

    @property
    def code(self) -> str:
        """Python that trains the same runs: the text of "Copy as Python"."""
        if self.problem == Points.name and not self.points:
            return spec.NO_POINTS
        options = self._task.options(self.settings).items()
        written = {
            "options": "".join(f", {key}={x!r}" for key, x in options),
            "every": str(spec.reading_gap(self.steps)),
        }
        template = spec.source(snippets.by_label(self.optimizers))
        return snippets.fill(template, functools.partial(getattr, self), written)

    def page_title(self) -> str:
        return f"{', '.join(self._tracks)} on {self.problem}"

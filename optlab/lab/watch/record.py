"""All that a watch has seen of one run, in numpy, whichever framework measured it."""

import numpy as np

from optlab.lab.watch.findings import Finding
from optlab.lab.watch.growth import Growth
from optlab.lab.watch.history import History
from optlab.lab.watch.nonfinite import first_nonfinite
from optlab.lab.watch.readings import Layer, Sample, Steps
from optlab.lab.watch.spikes import Spikes
from optlab.lab.watch.stalls import Stalls


class Record:
    def __init__(self) -> None:
        self.layers: list[Layer] = []
        self.history, self.last_step = History(), 0
        self.nonfinite: Finding | None = None
        self.notes: list[Finding] = []
        """What was found in other ways than by reading the steps."""
        self._spikes, self._growth, self._stalls = Spikes(), Growth(), Stalls()

    @property
    def findings(self) -> list[Finding]:
        found = [*self._spikes.findings, *self._growth.findings, *self._stalls.findings]
        found += [*self.notes, self.nonfinite] if self.nonfinite else self.notes
        return sorted(found, key=lambda finding: finding.step)

    def set_layers(self, layers: list[Layer]) -> None:
        """Those that were known before must keep their places."""
        if layers != self.layers:
            self.layers = layers
            self._stalls.set_layers(layers)

    @np.errstate(all="ignore")  # A run that has diverged is recorded like any other.
    def add(
        self,
        steps: Steps,
        sample: Sample | None,
        rate: np.ndarray | None = None,
        is_frozen: np.ndarray | None = None,
    ) -> None:
        """Take in the next steps. `sample`, and each layer's `rate`, are of the last of them."""
        last, n = len(steps.step) - 1, len(self.layers)
        notable = set(self._spikes.look(steps, self.layers))
        if not self.nonfinite:
            self.nonfinite = first_nonfinite(steps, sample, self.layers, self.last_step == 0)
            if self.nonfinite:
                notable.add(int(np.searchsorted(steps.step, self.nonfinite.step)))
        for row in sorted(notable | ({last} if sample else set())):
            self.history.add(steps, row, sample if row == last else None, row in notable)
        self.last_step = int(steps.step[last])

        is_sound = np.isfinite(steps.grad_norm + steps.weight_norm).all(axis=1)
        if is_sound.any():
            self._stalls.follow(sound := steps.part(is_sound))
            self._growth.follow(sound, self.layers)
        if sample and is_sound[last]:
            rate = np.full(n, np.nan) if rate is None else rate
            self._stalls.judge(
                sound, sample, rate, np.zeros(n, bool) if is_frozen is None else is_frozen
            )

"""What every watch offers its reader: a history, findings and pictures."""

from typing import TYPE_CHECKING, Any

import numpy as np

from optlab.errors import require
from optlab.lab.watch import summary
from optlab.lab.watch.dashboard import Dashboard
from optlab.lab.watch.findings import Finding
from optlab.lab.watch.history import negligible
from optlab.lab.watch.record import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Watch:
    """The record that `optlab.watch` keeps. A copy or a pickle of it holds the record alone."""

    def __init__(self, label: str, every: int, dashboard: bool) -> None:
        self.label, self.every = label, every
        self.seen = Record()
        self.dashboard = Dashboard(self) if dashboard else None

    def catch_up(self) -> None:
        """Bring any readings that wait on a device into the record."""

    def show_progress(self) -> None:
        if self.dashboard:
            self.dashboard.update()

    @property
    def history(self) -> dict[str, Any]:
        """numpy arrays, with an entry for each sampled step and for each peak of a spike.

        "step" and "loss" are arrays. "grad_norm", "weight_norm", "update_ratio" and "angle" are
        dicts, with an array for each layer. What was not measured is NaN.
        """
        self.catch_up()
        return self.seen.history.arrays([layer.name for layer in self.seen.layers])

    @property
    def findings(self) -> list[Finding]:
        """What has gone wrong so far, in the order of the steps. A healthy run has none."""
        self.catch_up()
        return self.seen.findings

    def plot(
        self, ax: "Axes | None" = None, kind: str | None = None, layers: str = "*"
    ) -> "Axes | np.ndarray":
        """Draw the history on a new figure, and return the array of its axes.

        With a key of `history` as `kind`, draw that alone, on `ax` if it is given. `layers` is a
        pattern such as "*.weight". Up to ten layers are lines, and more are the rows of an image.
        """
        require("matplotlib")
        from optlab.plots.watch import plot_history

        marks = [finding.step for finding in self.findings]
        history = self.history
        return plot_history(history, marks, negligible(history, self.seen.layers), ax, kind, layers)

    def __repr__(self) -> str:
        self.catch_up()
        return summary.as_text(self.label, self.seen)

    def _repr_html_(self) -> str:
        self.catch_up()
        return summary.as_html(self.label, self.seen)

    def __reduce__(self) -> tuple[Any, ...]:
        self.catch_up()
        return Watch, (self.label, self.every, False), {"seen": self.seen}

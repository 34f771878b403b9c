"""Keeps a watch's summary up to date under the notebook cell that is training."""

import time
from typing import Any

from optlab.lab.progress import ipython

_PAUSE = 1.0
"""The fewest seconds between two drawings."""


class Dashboard:
    """It is plain HTML and no widget, so a reopened notebook shows it as it was last drawn."""

    def __init__(self, watch: Any) -> None:
        self._watch = watch
        self._output: Any = None
        self._due = 0.0

    def update(self) -> None:
        """Draw it, if this is a notebook and the time has come."""
        began = time.monotonic()
        if began < self._due or not hasattr(ipython(), "kernel"):
            return
        if self._output is None:
            from IPython.display import display

            self._output = display(display_id=True)
            ipython().events.register("post_run_cell", self._finish)
        self._output.update(self._watch)
        # However many layers there are, drawing takes at most a hundredth of the time.
        self._due = began + max(_PAUSE, 100 * (time.monotonic() - began))

    def _finish(self, cell: Any) -> None:
        """Draw the last step, also after an error or an interrupt. Another cell gets its own."""
        ipython().events.unregister("post_run_cell", self._finish)
        if cell is not None and cell.result is self._watch:
            self._output.update({}, raw=True)  # The cell has just shown it.
        else:
            self._output.update(self._watch)
        self._output, self._due = None, 0.0

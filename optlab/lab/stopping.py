"""What Ctrl-C, or a notebook's stop button, does to runs, sweeps and races.

They catch the interrupt to return their work so far, so it cannot end a loop around them. In a
notebook the rest of the cell is therefore stopped too: its runs and sweeps take no steps,
and catch no further interrupt.
"""

from optlab.errors import warn
from optlab.lab.progress import ipython
from optlab.lab.result import Run

SKIPPED = "This cell was stopped, so its later runs and sweeps take no steps."


class Interrupted(KeyboardInterrupt):
    """An interrupt that carries the record of the steps that were taken."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run


def stop_cell(message: str) -> None:
    """Say what was kept, and stop the rest of the cell."""
    if shell := ipython():
        shell.events.register("post_execute", _end_cell)
    warn(message)


def is_cell_stopped() -> bool:
    shell = ipython()
    return bool(shell) and _end_cell in shell.events.callbacks["post_execute"]


def _end_cell() -> None:
    ipython().events.unregister("post_execute", _end_cell)

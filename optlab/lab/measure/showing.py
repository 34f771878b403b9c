"""What the instruments share in checking their arguments and showing their results."""

from types import ModuleType
from typing import Any

from optlab.core.hyper import Hyper
from optlab.errors import require

COUNT = Hyper(1, int, bounds={"at_least": 1})


def heading(result: Any) -> str:
    """What was measured: the problem, and its data if it has any."""
    return f"{result.title}, over {result.over}" if result.over else result.title


def figures() -> ModuleType:
    """The drawing code. Measuring needs no matplotlib, so only a plot loads it."""
    require("matplotlib")
    from optlab.plots import measures

    return measures

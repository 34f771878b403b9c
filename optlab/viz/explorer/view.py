"""The traits that say how a figure is looked at. They change no run."""

from collections.abc import Sequence
from typing import Any

from optlab.core.hyper import Hyper
from optlab.problems.landscapes import as_point, as_window
from optlab.viz.widget import Check

VIEW = {"window": None, "kind": "path", "camera": (-60.0, 35.0)}
"""Where each starts. With no window, the map shows the landscape's own."""

KINDS = ("path", "surface")


def _check_window(name: str, value: Any) -> Any:
    return None if value is None else tuple(as_window(value))


def _check_camera(name: str, value: Any) -> Any:
    azimuth, elevation = as_point(name, value)
    if not 0 <= elevation <= 90:
        raise ValueError(f"{name} is (azimuth, elevation), with an elevation from 0 to 90 degrees.")
    return azimuth, elevation


def view_controls(labels: Sequence[str]) -> dict[str, tuple[Any, Check]]:
    """Each trait's first value and its check. `chosen` is the run whose state is shown."""
    return {
        "window": (VIEW["window"], _check_window),
        "kind": (VIEW["kind"], Hyper("", str, choices=KINDS).check),
        "camera": (VIEW["camera"], _check_camera),
        "chosen": (labels[-1], Hyper("", str, choices=tuple(labels)).check),
    }

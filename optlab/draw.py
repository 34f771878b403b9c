"""The parts of a live figure: controls for `optlab.live`, and what its function can return."""

from optlab.codegen.loops import scan
from optlab.lab.run.live import normal
from optlab.viz.live.controls import choice, pattern, slider
from optlab.viz.live.lookups import matches, pick
from optlab.viz.live.parts import (
    arrow,
    band,
    bars,
    contours,
    heatmap,
    hline,
    landscape,
    line,
    panel,
    points,
    table,
    text,
    vline,
)

__all__ = [
    "arrow",
    "band",
    "bars",
    "choice",
    "contours",
    "heatmap",
    "hline",
    "landscape",
    "line",
    "matches",
    "normal",
    "panel",
    "pattern",
    "pick",
    "points",
    "scan",
    "slider",
    "table",
    "text",
    "vline",
]

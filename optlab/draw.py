"""The parts of a live figure: controls for `optlab.live`, and what its function can return."""

from optlab.codegen.loops import scan as scan
from optlab.lab.run.live import normal as normal
from optlab.viz.live.controls import choice as choice
from optlab.viz.live.controls import pattern as pattern
from optlab.viz.live.controls import slider as slider
from optlab.viz.live.lookups import matches as matches
from optlab.viz.live.lookups import pick as pick
from optlab.viz.live.parts import arrow as arrow
from optlab.viz.live.parts import band as band
from optlab.viz.live.parts import bars as bars
from optlab.viz.live.parts import contours as contours
from optlab.viz.live.parts import heatmap as heatmap
from optlab.viz.live.parts import hline as hline
from optlab.viz.live.parts import landscape as landscape
from optlab.viz.live.parts import line as line
from optlab.viz.live.parts import panel as panel
from optlab.viz.live.parts import points as points
from optlab.viz.live.parts import table as table
from optlab.viz.live.parts import text as text
from optlab.viz.live.parts import vline as vline

"""A landscape in matplotlib, as a map or as a surface, for paths to be drawn on."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap, to_rgb, to_rgba
from matplotlib.patches import Patch

from optlab.plots.style import TERRAIN
from optlab.plots.terrain import HeightScale
from optlab.problems.landscapes import Window

_HATCH = "///"


class Ground:
    """A square grid of heights over a window, bottom row first, with NaN where there is none."""

    def __init__(self, grid: np.ndarray, window: Window) -> None:
        self.x, self.y = np.meshgrid(*(np.linspace(*edges, len(grid)) for edges in window))
        self.undefined = np.isnan(grid)
        self.scale = HeightScale.of(grid)
        self.levels = self.scale.level(grid)

    def draw_map(self, ax: Axes, with_bar: bool) -> None:
        """Without a colour bar, which needs room beside the axes, the contours are labelled."""
        self._hatch(ax)
        if self.undefined.all():
            return
        x, y, edges = self.x, self.y, self.scale.edges
        bands = ax.contourf(x, y, self.levels, edges, cmap=_colours())
        lines = ax.contour(
            x, y, self.levels, edges[1:-1], colors=[_ink(0.25)], linewidths=0.6, linestyles="solid"
        )
        texts = _height_texts(self.scale)
        if with_bar:
            bar = ax.figure.colorbar(bands, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label="loss")
            bar.set_ticks(list(edges[::2]), labels=texts[::2], fontsize="small")
        else:
            names = dict(zip(edges, texts, strict=True))
            ax.clabel(lines, edges[1:-1:3], fmt=names, colors=[_ink(0.75)], fontsize="x-small")

    def draw_surface(self, ax: Any) -> None:
        """Height is drawn on the scale of the colours, and its ticks give the loss."""
        x, y, edges = self.x, self.y, self.scale.edges
        self._hatch(ax, offset=edges[0])
        if not self.undefined.all():
            shading = {"cmap": _colours(), "vmin": edges[0], "vmax": edges[-1]}
            mesh = {"rcount": len(x), "ccount": len(x), "linewidth": 0, "antialiased": False}
            ax.plot_surface(x, y, self.levels, zorder=1, **shading, **mesh)
            ax.plot_wireframe(x, y, self.levels, rcount=15, ccount=15, color=_ink(0.25), lw=0.5)
        every = 2 if ax.bbox.height > 3 * ax.figure.dpi else 7  # Small axes have room for three.
        ax.set_zticks(edges[::every], _height_texts(self.scale)[::every], ha="left")
        ax.set_zlim(edges[0], edges[-1])
        ax.set_zlabel("loss", labelpad=24)

    def keys(self) -> list[Patch]:
        """What the legend has to explain."""
        hatched = Patch(facecolor="none", edgecolor=_ink(0.4), hatch=_HATCH, label="undefined")
        return [hatched] if self.undefined.any() else []

    def _hatch(self, ax: Any, **options: float) -> None:
        if self.undefined.any():
            with plt.rc_context({"hatch.color": _ink(0.4), "hatch.linewidth": 0.6}):
                look = {"colors": "none", "hatches": [_HATCH], "zorder": 0.5}
                ax.contourf(self.x, self.y, 1.0 * self.undefined, [0.5, 1.5], **look, **options)


def _ink(alpha: float) -> tuple[float, float, float, float]:
    return to_rgba(plt.rcParams["text.color"], alpha)


def _colours() -> Colormap:
    is_dark = np.mean(to_rgb(plt.rcParams["text.color"])) > 0.5
    return LinearSegmentedColormap.from_list("terrain", TERRAIN["dark" if is_dark else "light"])


def _height_texts(scale: HeightScale) -> list[str]:
    """The loss at each edge of a band, with the digits that tell it from its neighbours."""
    losses, texts = scale.height(scale.edges), []
    for loss, gap in zip(losses, np.gradient(losses), strict=True):
        digits = math.floor(math.log10(abs(loss) / gap)) + 2 if loss and gap else 2
        rounded = float(f"{loss:.{max(digits, 2)}g}")
        texts.append(f"{rounded:.{max(digits, 5)}g}".replace("-", "−"))
    return [f"≤ {texts[0]}", *texts[1:-1], f"≥ {texts[-1]}"]

"""What a live figure is drawn with: marks, the panels that hold them, and tables."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from optlab import errors
from optlab.arrays.backend import Array, backend_of
from optlab.arrays.conversion import to_numpy
from optlab.codegen import javascript, verify
from optlab.codegen.loops import is_in_figure
from optlab.codegen.trace import Traced, Untranslatable, translating
from optlab.codegen.vectors import Vector, is_tracing, on_grid
from optlab.codegen.verify.evaluate import evaluate
from optlab.plots.terrain import heights
from optlab.problems.catalog import ProblemLike, problem
from optlab.problems.landscapes import Landscape
from optlab.viz.live.habits import STYLE, explained

Color: TypeAlias = int | str | None
Limits: TypeAlias = tuple[Any, Any] | None

_WORDS = ("label", "text", "caption", "title", "xlabel", "ylabel")
_SWITCHES = ("dash", "dots", "sort", "log", "xlog", "ylog", "square")


@dataclasses.dataclass(frozen=True)
class Part:
    """A mark, a panel or a table. Its options hold arrays, text and further parts."""

    kind: str
    options: dict[str, Any]


def numbers(name: str, x: Any) -> Array:
    """x as a float array, or as a vector if any of it is traced."""
    if _is_traced(x):
        return Vector.of(x)
    try:
        return np.asarray(to_numpy(x) if backend_of(x) == "torch" else x, dtype=float)
    except (TypeError, ValueError):
        message = f"{name} must be a number or an array of numbers, not {x!r}."
        raise TypeError(f"{message} {STYLE}" if isinstance(x, str) else message) from None


def _is_traced(x: Any) -> bool:
    if isinstance(x, np.ndarray):
        return x.dtype == object and any(map(_is_traced, x.flat))
    return isinstance(x, Traced) or (isinstance(x, list | tuple) and any(map(_is_traced, x)))


def _mark(kind: str, arrays: dict[str, Any], color: Color = None, **options: Any) -> Part:
    color = int(color) if isinstance(color, np.integer) else color
    named = isinstance(color, str) and re.fullmatch(r"ink|grey|#[0-9a-fA-F]{6}", color)
    if not (color is None or named or (isinstance(color, int) and color >= 0)):
        raise ValueError(f"color must be 0, 1, 2 ..., 'ink', 'grey' or '#rrggbb', not {color!r}.")
    given = {name: numbers(f"{kind}'s {name}", x) for name, x in arrays.items() if x is not None}
    return Part(kind, given | _normalized(options) | {"color": color})


def _normalized(options: dict[str, Any]) -> dict[str, Any]:
    """Words as strings, and switches as bools: the browser would take any array for true."""
    kinds = dict.fromkeys(_WORDS, str) | dict.fromkeys(_SWITCHES, bool)
    return {k: kinds[k](x) if k in kinds and x is not None else x for k, x in options.items()}


def _series(kind: str, x: Any, ys: dict[str, Any], color: Color, **options: Any) -> Part:
    mark = _mark(kind, {"x": x} | ys, color, **options)
    shapes = {k: mark.options[k].shape or (1,) for k in ("x", *ys) if k in mark.options}
    longest = max(shapes.values(), key=len)
    if len(longest) > 2 or any(shape not in (longest, longest[:1]) for shape in shapes.values()):
        raise ValueError(f"{kind} needs arrays of one length and at most two axes, not {shapes}.")
    return mark


@explained
def line(
    x: Array,
    y: Array = None,
    *,
    label: str | None = None,
    color: Color = None,
    dash: bool = False,
    width: float = 1.75,
    alpha: float = 1.0,
    dots: bool = False,
) -> Part:
    """A line through (x, y), or through x against its index. Each column of a matrix is a line.

    `color` is a place in the palette, "ink", "grey" or "#rrggbb". NaN leaves a gap.
    """
    x, y = (None, x) if y is None else (x, y)
    style = {"label": label, "dash": dash, "width": width, "alpha": alpha, "dots": dots}
    return _series("line", x, {"y": y}, color, **style)


@explained
def points(
    x: Array,
    y: Array,
    *,
    label: str | None = None,
    color: Color = None,
    size: float = 4.5,
    alpha: float = 1.0,
) -> Part:
    """A marker, of radius `size` in pixels, at each (x, y)."""
    return _series("points", x, {"y": y}, color, label=label, size=size, alpha=alpha)


@explained
def band(
    x: Array, low: Array, high: Array, *, label: str | None = None, color: Color = None
) -> Part:
    """The shaded region between two curves."""
    return _series("band", x, {"y": low, "y2": high}, color, label=label)


@explained
def hline(y: Array, *, label: str | None = None, color: Color = "ink") -> Part:
    """A dashed level line, with its label written on it."""
    return _mark("hline", {"y": y}, color, text=label)


@explained
def vline(x: Array, *, label: str | None = None, color: Color = "ink") -> Part:
    """A dashed upright line, with its label written on it."""
    return _mark("vline", {"x": x}, color, text=label)


@explained
def arrow(start: Array, end: Array, *, label: str | None = None, color: Color = "ink") -> Part:
    """An arrow from one (x, y) to another."""
    return _mark("arrow", {"x": [start[0], end[0]], "y": [start[1], end[1]]}, color, label=label)


@explained
def text(x: Array, y: Array, words: str, *, align: str = "center") -> Part:
    """Words at (x, y). `align` is "left", "center" or "right"."""
    return _mark("text", {"x": x, "y": y}, "ink", text=words, align=align)


@explained
def bars(
    names: Sequence[str],
    values: Array,
    *,
    low: Array = None,
    high: Array = None,
    colors: Sequence[int] | Array = None,
    sort: bool = False,
) -> Part:
    """A level bar for each name, alone in its panel, with a whisker from `low` to `high`.

    `colors` are places in the palette. `sort` puts the smallest value on top.
    """
    names = [str(name) for name in names]
    arrays = {"x": values, "low": low, "high": high, "colors": colors}
    mark = _mark("bars", arrays, 0, names=names, sort=sort)
    for name in arrays.keys() & mark.options.keys():
        if mark.options[name].shape != (len(names),):
            raise ValueError(f"bars needs one number for each of its {len(names)} names.")
    return mark


def _grid(kind: str, x: Array, y: Array, z: Array, **options: Any) -> Part:
    mark = _mark(kind, {"x": x, "y": y, "z": z}, "ink", **options)
    x, y, z = (mark.options[name] for name in "xyz")
    if z.shape != (y.size, x.size) or x.ndim != 1 or y.ndim != 1:
        raise ValueError(
            f"{kind} needs z of shape (len(y), len(x)), but x, y and z have shapes {x.shape}, "
            f"{y.shape} and {z.shape}."
        )
    return mark


@explained
def heatmap(
    x: Array, y: Array, z: Array, *, label: str = "", limits: Limits = None, log: bool = False
) -> Part:
    """A cell at each (x[j], y[i]), coloured by z[i, j]. A cell that is not finite is left blank.

    x and y are evenly spaced along their axes. `limits` fixes the ends of the colour scale.
    """
    return _grid("heatmap", x, y, z, caption=label, limits=_limits("limits", limits), log=log)


def contours(x: Array, y: Array, z: Array) -> Part:
    """Grey shading and contour lines of z[i, j] at (x[j], y[i]), on an even, square grid."""
    mark = _grid("contours", x, y, z)
    if mark.options["x"].size != mark.options["y"].size:
        raise ValueError("contours needs as many values of x as of y.")
    return mark


def landscape(source: ProblemLike, window: Any = None) -> list[Part]:
    """A problem's contours and minima, over its own window or ((left, right), (bottom, top))."""
    surface = problem(source, **({} if window is None else {"window": window}))
    if not isinstance(surface, Landscape):
        raise ValueError(f"{surface.title} is not a function of (x, y), so it has no contours.")
    try:  # The formula is far shorter than its values.
        x, y = (np.linspace(*edges, 140) for edges in surface.window)
        z = _formula(surface, x, y)
    except Untranslatable as error:
        errors.log("live", "The heights of %s are stored, because %s", surface.title, error)
        x, y = (np.linspace(*edges, 70) for edges in surface.window)
        z = heights(surface, surface.window, 70)
    stars = [_mark("star", {"x": a, "y": b}, "ink") for a, b in surface.minima]
    return [contours(x, y, z), *stars]


@translating()
def _formula(surface: Landscape, x: np.ndarray, y: np.ndarray) -> Array:
    def plain(at: tuple[int, int]) -> list[Any]:
        return [surface.f(x[at[1]], y[at[0]])]

    def translated(z: Vector, at: tuple[int, int]) -> list[Any]:
        return evaluate([z[at].node], {})

    trace = functools.partial(on_grid, surface.f, x, y)
    if not is_in_figure():
        z = verify.check([surface], trace, [(0, 0), (-1, 99), (60, 75)], plain, translated)
    else:  # The figure's own check covers it, if that sees the function run on plain numbers.
        z = trace()
        if not is_tracing():
            plain((0, 0))
    javascript.function([], [z.node])
    return z


def _limits(name: str, limits: Limits) -> Array:
    if limits is None:
        return None
    ends = numbers(name, limits)
    if ends.shape != (2,) or (isinstance(ends, np.ndarray) and not ends[0] < ends[1]):
        raise ValueError(f"{name} must be (low, high) with low < high, not {limits!r}.")
    return ends


def flattened(parts: Iterable[Any]) -> list[Any]:
    """The parts, with lists opened and None left out."""
    nested = (flattened(p) if isinstance(p, list) else [p] for p in parts if p is not None)
    return [part for group in nested for part in group]


@explained
def panel(
    *marks: Part | list[Part] | None,
    title: str = "",
    x: str = "",
    y: str = "",
    xlim: Limits = None,
    ylim: Limits = None,
    xlog: bool = False,
    ylog: bool = False,
    square: bool = False,
    click: tuple[str | None, str | None] | None = None,
) -> Part:
    """A pair of axes, labelled `x` and `y`, with marks drawn in order. Limits not given fit them.

    `click` names the sliders that a click or a drag sets to the pointer's x and y.
    """
    drawn = flattened(marks)
    for mark in drawn:
        if not isinstance(mark, Part) or mark.kind in ("panel", "table"):
            raise TypeError(f"A panel holds marks such as draw.line(x, y), not {mark!r}.")
        if mark.kind in ("heatmap", "contours"):
            _check_even(mark, "x", xlog)
            _check_even(mark, "y", ylog)
    if not (isinstance(x, str) and isinstance(y, str)):
        raise TypeError("A panel's x and y are the axes' labels. The data go in draw.line(x, y).")
    if click is not None and (isinstance(click, str) or len(click) != 2):
        raise ValueError(
            f'click needs a name or None for each axis, as in ("lr", None): {click!r}.'
        )
    limits = {"xlim": _limits("xlim", xlim), "ylim": _limits("ylim", ylim)}
    for name, log in (("xlim", xlog), ("ylim", ylog)):
        if log and isinstance(limits[name], np.ndarray) and limits[name][0] <= 0:
            raise ValueError(f"{name} must be above 0 on a logarithmic axis.")
    axes = {"xlabel": x, "ylabel": y, "xlog": xlog, "ylog": ylog, "square": square}
    return Part(
        "panel", _normalized({"marks": drawn, "title": title, "click": click} | axes | limits)
    )


def _check_even(grid: Part, axis: str, log: bool) -> None:
    """A grid is drawn as an image, so each value must fall in its own cell of that."""
    values = grid.options[axis]
    if isinstance(values, np.ndarray) and values.size > 2:
        values = np.log(values) if log else values
        even, cell = np.linspace(values[0], values[-1], values.size, retstep=True)
        if not (abs(values - even) <= abs(cell) / 2).all():
            raise ValueError(
                f"The {axis} of {grid.kind} must be evenly spaced along its axis. Use linspace, or "
                f"geomspace in a panel with {axis}log=True."
            )


def _cell(x: Any) -> str:
    if isinstance(x, str | int | np.integer | np.bool_):
        return str(x)
    return "" if x is None else f"{x:.4g}"


@explained
def table(header: Sequence[str], rows: Iterable[Sequence[Any]], *, title: str = "") -> Part:
    """A table of words and numbers. It takes a panel's place."""
    cells = [[*map(_cell, row)] for row in rows]
    return Part("table", {"header": [*map(str, header)], "rows": cells, "title": str(title)})

"""The dashboard's small charts, as SVG. They need neither a script nor matplotlib."""

import html
import math

import numpy as np

from optlab.plots.style import WATCHED, style

_WIDTH, _HEIGHT = 270, 150
_LEFT, _RIGHT, _TOP, _BOTTOM = 40, 266, 22, 132
_MOST_LINES = 120
_MOST_POINTS = 6000
"""In one chart. Each drawing is sent to the browser, and the last is saved with the notebook."""

_FIRST_TO_LAST = np.array([(68, 102, 221), (0, 170, 150), (235, 160, 0)])


def layer_colours(names: list[str]) -> dict[str, str]:
    """A few layers have the book's colours. More run from blue, the first, to orange, the last."""
    if len(names) <= 6:
        return {name: style(i).colour for i, name in enumerate(names)}
    depth = np.linspace(0, 2, len(names))
    mixed = np.array([np.interp(depth, [0, 1, 2], channel) for channel in _FIRST_TO_LAST.T], int)
    return {
        name: "#{:02x}{:02x}{:02x}".format(*rgb) for name, rgb in zip(names, mixed.T, strict=True)
    }


def chart(
    quantity: str,
    steps: np.ndarray,
    curves: dict[str, np.ndarray],
    colours: dict[str, str],
    marks: list[int],
) -> str:
    """A line for each curve, and an upright one at each of the steps in `marks`."""
    names = list(curves)[:: math.ceil(len(curves) / _MOST_LINES)]
    heights, ticks = _scaled(quantity, np.array([curves[name] for name in names]))
    ends = [steps[0], max(steps[-1], steps[0] + 1)]
    x = np.interp(steps, ends, [_LEFT, _RIGHT])
    parts = [
        _text(_LEFT, 13, "start", WATCHED[quantity]),
        _text(_LEFT, _HEIGHT - 4, "start", f"step {ends[0]:,}"),
        _text(_RIGHT, _HEIGHT - 4, "end", f"{ends[1]:,}"),
    ]
    for height, label in ticks:
        y = _BOTTOM + height * (_TOP - _BOTTOM)
        parts.append(f'<path d="M{_LEFT} {y:.0f}H{_RIGHT}" stroke="currentColor" opacity="0.2"/>')
        parts.append(_text(_LEFT - 4, y + 4, "end", label))
    for at in np.unique(np.interp(marks, ends, [_LEFT, _RIGHT]).round()):
        parts.append(f'<path d="M{at} {_TOP}V{_BOTTOM}" stroke="#D55E00" stroke-dasharray="3 3"/>')
    width = 1.4 if len(names) <= 12 else 0.7
    for name, height in zip(names, heights, strict=True):
        kept = _peaks(height, min(_MOST_POINTS // len(names), _RIGHT - _LEFT))
        y = _BOTTOM + height[kept] * (_TOP - _BOTTOM)
        points = " ".join(map("{:.0f},{:.0f}".format, x[kept].tolist(), y.tolist()))
        parts.append(
            f'<polyline points="{points}" fill="none" stroke-width="{width}" '
            f'stroke-linejoin="round" stroke="{colours.get(name, "currentColor")}">'
            f"<title>{html.escape(name)}</title></polyline>"
        )
    return (
        f'<svg width="{_WIDTH}" viewBox="0 0 {_WIDTH} {_HEIGHT}" style="max-width:100%" '
        f'role="img" aria-label="{WATCHED[quantity]}" '
        f'font-size="11" fill="currentColor">{"".join(parts)}</svg>'
    )


def _text(x: float, y: float, anchor: str, text: str) -> str:
    return f'<text x="{x}" y="{y:.0f}" text-anchor="{anchor}">{text}</text>'


def _scaled(quantity: str, values: np.ndarray) -> tuple[np.ndarray, list[tuple[float, str]]]:
    """Each value's height from 0 to 1, or NaN if it cannot be drawn; and the labelled heights."""
    values = np.where(np.isfinite(values), values, np.nan)
    if quantity == "angle":
        return values / 180, [(0, "0"), (0.5, "90"), (1, "180")]
    is_linear = (values < 0).any()
    if not is_linear:
        values = np.log10(np.where(values > 0, values, np.nan))
    if np.isnan(values).all():
        return values, []
    low, high = np.nanmin(values), np.nanmax(values)
    if is_linear or 0 < high - low < 1:
        ticks = np.linspace(low, high, 3)
        labels = [f"{x if is_linear else 10**x:.3g}" for x in ticks]
    else:
        low, high = math.floor(low), math.floor(high) + 1
        ticks = np.arange(low, high + 1, math.ceil((high - low) / 4))
        labels = [f"1e{x}" for x in ticks]
    span = (high - low) or 1
    return (values - low) / span, list(zip((ticks - low) / span, labels, strict=True))


def _peaks(heights: np.ndarray, count: int) -> np.ndarray:
    """The place of the highest point in each of `count` stretches, so that no spike is dropped."""
    places = np.flatnonzero(~np.isnan(heights))
    if len(places) <= count:
        return places
    length = math.ceil(len(places) / count)
    stretches = np.pad(places, (0, -len(places) % length), "edge").reshape(-1, length)
    return stretches[np.arange(len(stretches)), heights[stretches].argmax(axis=1)]

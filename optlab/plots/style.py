"""How runs are told apart, in every kind of figure: by colour, and also by marker and dash."""

from collections.abc import Iterable
from typing import NamedTuple

# From Okabe and Ito's palette for colour-blind readers. Its yellow is too faint for a thin line.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_MARKERS = ("o", "s", "^", "D", "v")
_DASHES = ((), (4, 2), (1, 1.5))

TERRAIN = {
    "light": ("#fffdf0", "#e3f2cf", "#b5dfcd", "#9cc3dc", "#9c9dd0"),
    "dark": ("#0e1024", "#172a4d", "#1b4556", "#33594c", "#666636"),
}
"""A landscape's colours, from low ground to high. Their lightness runs one way, so they need no
colour vision, and low ground, where paths spend their time, is nearest to the paper."""

CHARTS = {"lr": "learning rate", "loss": "loss", "gap": "distance apart"}
"""The quantities that can be drawn against the step, with their axis labels."""

KINDS = ("path", *CHARTS)

WATCHED = {
    "loss": "loss",
    "grad_norm": "gradient norm",
    "update_ratio": "update / weight",
    "weight_norm": "weight norm",
    "angle": "angle between steps (°)",
}
"""The quantities that a watch records, with their labels."""


class Style(NamedTuple):
    colour: str
    marker: str
    dash: tuple[float, ...]


def style(index: int) -> Style:
    lap, place = divmod(index, len(_COLOURS))
    return Style(_COLOURS[place], _MARKERS[index % len(_MARKERS)], _DASHES[lap % len(_DASHES)])


def distinct(names: Iterable[str], separator: str = " ", taken: Iterable[str] = ()) -> list[str]:
    """The names, with a number added to any that repeats."""
    seen, result = set(taken), []
    for name in names:
        candidate, count = name, 1
        while candidate in seen:
            count += 1
            candidate = f"{name}{separator}{count}"
        seen.add(candidate)
        result.append(candidate)
    return result


def verbatim(label: str) -> str:
    """A label that matplotlib will not read as maths."""
    return label.replace("$", r"\$")

"""What to write in a live figure, in place of what matplotlib has taught."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from optlab.errors import nearest

_P = ParamSpec("_P")
_T = TypeVar("_T")

STYLE = "A style is given by keywords, as in draw.line(x, y, color=1, dash=True, dots=True)."

PANEL_KEYWORDS = {"xlabel": "x", "ylabel": "y", "xscale": "xlog", "yscale": "ylog"} | {
    name: name for name in ("title", "xlim", "ylim", "xlog", "ylog")
}
"""Keywords that are meant for the axes, each with its name in `draw.panel`."""

_MARK_KEYWORDS = {
    "c": "color",
    "linestyle": "dash",
    "ls": "dash",
    "linewidth": "width",
    "lw": "width",
    "marker": "dots",
    "s": "size",
    "markersize": "size",
}


def explained(part: Callable[_P, _T]) -> Callable[_P, _T]:
    """`part`, with errors that say what to write for an argument that it does not take."""
    own = inspect.signature(part).parameters
    places = [p for p in own.values() if p.kind is not p.KEYWORD_ONLY]
    keywords = [name for name, p in own.items() if p.kind is not p.VAR_POSITIONAL]

    @functools.wraps(part)
    def checked(*args: _P.args, **options: _P.kwargs) -> _T:
        head = f"draw.{part.__name__}"
        if name := min(options.keys() - keywords, default=None):
            raise TypeError(f"{head} has no keyword {name!r}. {_mend(name, keywords)}")
        if len(args) > len(places) and places[0].kind is not places[0].VAR_POSITIONAL:
            first, rest = keywords[: len(places)], keywords[len(places) :]
            raise TypeError(
                f"{head} takes {', '.join(first)} by position, and not {args[len(places)]!r} too. "
                f"Give the rest by keyword: {'=, '.join(rest)}=."
            )
        return part(*args, **options)

    return checked


def _mend(name: str, keywords: list[str]) -> str:
    if name in PANEL_KEYWORDS:
        return f"Write draw.panel(marks, {PANEL_KEYWORDS[name]}=...)."
    if _MARK_KEYWORDS.get(name) in keywords:
        return f"Write {_MARK_KEYWORDS[name]}= for it."
    return nearest(name, keywords)

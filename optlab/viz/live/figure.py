"""The widget that `optlab.live` returns."""

import os
from collections.abc import Callable
from typing import Any

import anywidget
import traitlets

from optlab.errors import nearest
from optlab.viz import page
from optlab.viz.explorer.figure import Checked
from optlab.viz.live.controls import Control, controls_of
from optlab.viz.live.scenes import Scenes, specification

_PAGE = {"entry": "live_page.js", "css": page.static("live.css")}


class LiveFigure(anywidget.AnyWidget):
    """An ipywidgets widget. Each control is a trait, named after its argument."""

    _esm = page.bundle("live_widget.js")
    _css = page.static("explorer.css") + _PAGE["css"]

    _spec = traitlets.Dict().tag(sync=True)
    _exact = traitlets.Dict().tag(sync=True)
    """For a function that the browser cannot run: the kernel's scene, with its settings."""

    def __init__(self, function: Callable[..., Any], controls: dict[str, Control]) -> None:
        super().__init__(layout={"width": "100%", "min_width": "0"})
        self._function, self._controls = function, controls
        # An argument such as `layout` or `keys` must not hide the widget's own attribute.
        self._traits_of = {k: k + "_" * (k in dir(self)) for k in controls}
        traits = {self._traits_of[k]: Checked(c.value, c.check) for k, c in controls.items()}
        self.add_traits(**traits)
        self._spec = specification(function, controls) | {"traits": self._traits_of}
        if self.sampled:
            self.observe(self._compute, list(traits))

    @property
    def settings(self) -> dict[str, Any]:
        """The current value of every control, by the name of its argument."""
        return {name: getattr(self, trait) for name, trait in self._traits_of.items()}

    @property
    def sampled(self) -> str | None:
        """Why the browser cannot run the function, and picks among samples of it. Else None."""
        return self._spec["sampled"]

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file in which the figure is live with no kernel and no network."""
        text = page.document(self._title(), self._values(), **_PAGE)
        page.write(path, text)

    def _compute(self, _: Any) -> None:
        scenes = Scenes(self._function, self._controls)
        result: dict[str, Any]
        try:
            result = {"scene": scenes.scene(self.settings, []), "pool": scenes.pool}
        except Exception as error:  # An observer has no cell in which to show a traceback.
            result = {"error": f"{type(error).__name__}: {error}"}
        self._exact = result | {"settings": self.settings}

    def _title(self) -> str:
        name = getattr(self._function, "__name__", "figure")
        return name.replace("_", " ") if name.isidentifier() else "figure"

    def _values(self) -> dict[str, Any]:
        return {trait: getattr(self, trait) for trait in ("_spec", *self._traits_of.values())}

    def __repr__(self) -> str:
        return f"<Live figure: {self._title()}. Run this cell in a notebook to see it.>"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        # Jupyter shows the widget. Pages with no kernel, such as the book, show the HTML.
        data, metadata = super()._repr_mimebundle_(**options)
        html = page.fragment(self._values(), **_PAGE)
        return data | {"text/plain": repr(self), "text/html": html}, metadata

    def __setattr__(self, name: str, value: Any) -> None:
        known = name.startswith("_") or hasattr(type(self), name) or name in vars(self)
        if not known and self._spec:
            mend = nearest(name, self._traits_of.values())
            raise AttributeError(f"This figure has no setting {name!r}. {mend}")
        super().__setattr__(name, value)


def live(function: Callable[..., Any], /, **controls: Any) -> LiveFigure:
    """A figure of what `function` returns, with a control for each keyword.

    A control is `(low, high)` or `(low, high, "log")` for a slider, a list of values, a bool for a
    switch, or one from `optlab.draw`. It starts at the argument's default.

    The function returns a curve, a pair `(x, y)`, a run, a dict of those by label, or panels,
    tables and strings from `optlab.draw`. It is translated for the browser, so the figure stays
    live with no kernel. If it cannot be, a page with no kernel picks among samples of it.
    """
    if not callable(function):
        raise TypeError(f"live needs a function as its first argument, not {function!r}.")
    return LiveFigure(function, controls_of(function, controls))

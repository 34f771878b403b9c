"""The widget that `optlab.live` returns."""

from collections.abc import Callable
from typing import Any

import traitlets

from optlab.viz.live.controls import Control, controls_of
from optlab.viz.live.scenes import Scenes, specification
from optlab.viz.widget import Widget, failure


class LiveFigure(Widget):
    """An ipywidgets widget. Each control is a trait, named after its argument."""

    _spec = traitlets.Dict().tag(sync=True, in_page=True)
    _exact = traitlets.Dict().tag(sync=True, in_page=True)
    """For a function that the browser cannot run: the kernel's scene, with its settings."""

    def __init__(self, function: Callable[..., Any], controls: dict[str, Control]) -> None:
        super().__init__("live", ["live"])
        self._function, self._controls = function, controls
        traits = self.add_controls({name: (c.value, c.check) for name, c in controls.items()})
        self._spec = specification(function, controls) | {"traits": traits, "first": self.settings}
        if self.sampled:
            self.observe(self._compute, list(traits.values()))

    @property
    def sampled(self) -> str | None:
        """Why the browser cannot run the function, and picks among samples of it. Else None."""
        return self._spec["sampled"]

    def _compute(self, _: Any) -> None:
        scenes = Scenes(self._function, self._controls)
        result: dict[str, Any]
        try:
            result = {"scene": scenes.scene(self.settings), "pool": scenes.pool}
        except Exception as error:
            result = failure(error)
        self._exact = result | {"settings": self.settings}

    def page_title(self) -> str:
        name = getattr(self._function, "__name__", "figure")
        return name.replace("_", " ") if name.isidentifier() else "figure"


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

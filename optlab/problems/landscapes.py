"""Functions of (x, y). Each is written once, with no derivative."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import numpy as np

from optlab.arrays.backend import Array, is_symbolic
from optlab.arrays.conversion import to_numpy
from optlab.codegen.trace import Untranslatable
from optlab.codegen.verify.rehearsal import Rehearsal, current
from optlab.core.hyper import hyper, opaque
from optlab.errors import log
from optlab.ops import cos, exp, sin, where
from optlab.problems.base import Problem
from optlab.problems.dual import Dual, SaturatingDual, hessian_product, value_and_gradient
from optlab.problems.math_module import with_array_math
from optlab.problems.number import on_numbers

Point: TypeAlias = tuple[float, float]
Window: TypeAlias = tuple[Point, Point]


def as_point(name: str, value: Any) -> Point:
    try:
        x, y = value
        if not isinstance(value, str) and math.isfinite(x) and math.isfinite(y):
            return float(x), float(y)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{name} must be two finite numbers, such as (1.5, -2), not {value!r}.")


class _GivenWindow(tuple[Point, Point]):
    """A window that a reader chose, which may equal the default and must still be kept."""


def as_window(value: Any) -> Window:
    try:
        xs, ys = (as_point("window", edges) for edges in value)
        if xs[0] < xs[1] and ys[0] < ys[1]:
            return _GivenWindow((xs, ys))
    except (TypeError, ValueError):
        pass
    raise ValueError(f"window must be ((left, right), (bottom, top)), each rising, not {value!r}.")


class Landscape(Problem):
    """A function of (x, y) to minimise, with the start and the view that suit it."""

    minima: ClassVar[tuple[Point, ...]] = ()
    dual: ClassVar[type[Dual]] = Dual

    start: Point = opaque((-2.0, 2.0))
    window: Window = opaque(((-3.0, 3.0), (-3.0, 3.0)))

    def check_setting(self, name: str, value: Any) -> Any:
        if name == "start":
            return as_point(name, value)
        if name == "window":
            default = self.hypers[name].default
            return default if value is None or value is default else as_window(value)
        return super().check_setting(name, value)

    @property
    def has_given_window(self) -> bool:
        """Whether `window=` was passed. Figures then show exactly that."""
        return isinstance(self.window, _GivenWindow) or self.window != self.hypers["window"].default

    def f(self, x: Array, y: Array) -> Array:
        raise NotImplementedError

    def loss(self, w: Array) -> Array:
        """The value at w, a pair of numbers or a vector of any backend."""
        w = _as_vector(w)
        return self.f(w[0], w[1])

    def objective(self, w: Array) -> tuple[Array, Array]:
        """The value and the exact gradient at w, without noise."""
        return value_and_gradient(self.f, _as_vector(w), self.dual)

    def hvp(self, w: Array, v: Array) -> Array:
        """The exact Hessian at w, times v."""
        return hessian_product(self.f, _as_vector(w), _as_vector(v), self.dual)


def _as_vector(w: Any) -> Array:
    if not hasattr(w, "shape") or (isinstance(w, np.ndarray) and w.dtype.kind != "f"):
        w = np.asarray(w, dtype=float)
    if tuple(w.shape) != (2,):
        raise ValueError(f"A point has shape (2,), for x and y, not {tuple(w.shape)}.")
    return w


class Rosenbrock(Landscape):
    """A narrow valley that bends: easy to fall into, slow to follow."""

    name = "rosenbrock"
    minima = ((1.0, 1.0),)
    start = (-1.0, 2.5)
    window = ((-2.0, 2.0), (-1.0, 3.0))

    def f(self, x: Array, y: Array) -> Array:
        return (1 - x) ** 2 + 100 * (y - x**2) ** 2


class Quadratic(Landscape):
    """A bowl with curvatures 1 and `condition`. Its flat axis is `rotation` degrees from x."""

    name = "quadratic"
    minima = ((0.0, 0.0),)
    start = (-2.5, 1.5)
    condition: float = hyper(
        25.0, "Steep curvature over flat.", at_least=1, slider=(1, 1000, "log")
    )
    rotation: float = hyper(0.0, "Degrees from the x axis to the flat axis.", slider=(-90, 90))

    def f(self, x: Array, y: Array) -> Array:
        c, s = cos(self.rotation * math.pi / 180), sin(self.rotation * math.pi / 180)
        return ((c * x + s * y) ** 2 + self.condition * (c * y - s * x) ** 2) / 2


class Beale(Landscape):
    """Flat valleys between steep corners. Only one valley holds the minimum."""

    name = "beale"
    minima = ((3.0, 0.5),)
    start = (1.0, 1.5)
    window = ((-4.5, 4.5), (-4.5, 4.5))

    def f(self, x: Array, y: Array) -> Array:
        return (1.5 - x + x * y) ** 2 + (2.25 - x + x * y**2) ** 2 + (2.625 - x + x * y**3) ** 2


class Himmelblau(Landscape):
    """Four equally good minima. The start and the rule decide which is found."""

    name = "himmelblau"
    minima = (
        (3.0, 2.0),
        (-2.805118086952745, 3.131312518250573),
        (-3.779310253377747, -3.283185991286170),
        (3.584428340330492, -1.848126526964404),
    )
    start = (-0.2, -4.2)
    window = ((-5.0, 5.0), (-5.0, 5.0))

    def f(self, x: Array, y: Array) -> Array:
        return (x**2 + y - 11) ** 2 + (x + y**2 - 7) ** 2


class Saddle(Landscape):
    """A saddle at the origin, like x² - y², with a minimum on either side to escape to."""

    name = "saddle"
    minima = ((0.0, 1.0), (0.0, -1.0))
    start = (-1.7, 0.001)
    window = ((-2.0, 2.0), (-2.0, 2.0))

    def f(self, x: Array, y: Array) -> Array:
        return x**2 + (y**2 - 1) ** 2 / 2


class Rastrigin(Landscape):
    """A bowl covered in local minima."""

    name = "rastrigin"
    minima = ((0.0, 0.0),)
    start = (-2.4, 2.45)

    def f(self, x: Array, y: Array) -> Array:
        return 20 + x**2 - 10 * cos(2 * math.pi * x) + y**2 - 10 * cos(2 * math.pi * y)


class Plateau(Landscape):
    """A well in nearly flat ground. Steps that follow the gradient's size crawl; Adam's do not."""

    name = "plateau"
    minima = ((0.0, 0.0),)
    start = (-2.5, 2.0)
    width: float = hyper(1.0, "Width of the well.", above=0, slider=(0.3, 3, "log"))

    def f(self, x: Array, y: Array) -> Array:
        return 10 * (1 - exp(-(x**2 + 2 * y**2) / (2 * self.width**2)))


class SharpFlat(Landscape):
    """Two equally low minima. Small steps stay in the sharp one; noise or a high rate leaves it."""

    name = "sharp_flat"
    minima = ((-0.75, 0.0), (0.75, 0.0))
    start = (-1.8, 0.5)
    window = ((-2.0, 2.0), (-2.0, 2.0))
    sharpness: float = hyper(
        100.0, "Curvature of the left minimum. The right has 1.", at_least=1, slider=(1, 1e3, "log")
    )

    @property
    def title(self) -> str:
        return "Sharp and flat"

    def f(self, x: Array, y: Array) -> Array:
        sharp = self.sharpness * ((x + 0.75) ** 2 + y**2) / 2
        flat = ((x - 0.75) ** 2 + y**2) / 2
        return sharp * flat / (sharp + flat)  # Close to the lower of the two bowls, and smooth.


class Kink(Landscape):
    """The gradient does not shrink near the minimum, so a run settles only if its rate decays."""

    name = "kink"
    minima = ((0.0, 0.0),)
    start = (-2.5, 1.5)
    slope: float = hyper(10.0, "Slope along y. Along x it is 3.", above=0, slider=(1, 100, "log"))

    def f(self, x: Array, y: Array) -> Array:
        return 3 * abs(x) + self.slope * abs(y)


class Cliff(Landscape):
    """One huge gradient flings momentum far away and slows Adam for long after. Clip it."""

    name = "cliff"
    minima = ((1.5, 0.0),)
    start = (-2.5, 2.0)
    height: float = hyper(1000.0, "Height of the cliff.", at_least=0, slider=(1, 1e4, "log"))

    def f(self, x: Array, y: Array) -> Array:
        u = (x + 1.5) / 0.075
        small = exp(where(u > 0, -u, u))
        drop = where(u > 0, small, 1.0) / (1 + small)  # 1 / (1 + exp(u)), which would overflow.
        return (x - 1.5) ** 2 + y**2 + self.height * drop


class Custom(Landscape):
    """A reader's own function of (x, y)."""

    name = "custom"
    dual = SaturatingDual
    function: Callable[[Array, Array], Array] = opaque()

    @property
    def title(self) -> str:
        name = getattr(self.function, "__name__", "")
        return name if name.isidentifier() else "my_function"

    @functools.cached_property
    def _function(self) -> Callable[[Array, Array], Array]:
        return with_array_math(self.function)

    def __getstate__(self) -> dict[str, Any]:
        # Pickle finds a function by its name, which does not lead to our copy.
        return {name: value for name, value in vars(self).items() if name != "_function"}

    def f(self, x: Array, y: Array) -> Array:
        if isinstance(x, float) and isinstance(y, float):
            # Where Python raises or gives a complex number, numpy gives an infinity or a NaN.
            try:
                value = self._function(float(x), float(y))
                if not isinstance(value, complex):
                    return np.float64(value) if type(value) in (int, float) else value
            except (ArithmeticError, AttributeError, TypeError) as error:
                log("problem", "On floats, %s raised %r", self.title, error)
            x, y = np.float64(x), np.float64(y)
        return on_numbers(self._function, x, y)

    def suitable_start(self) -> Point:
        """A start inside the window, where the function is finite if there is such a place."""
        starts = [self.start, (2.0, 2.0)]  # Logarithms and roots need the second.
        if self.has_given_window:
            (left, right), (bottom, top) = self.window
            starts = [(x, y) for x, y in starts if left < x < right and bottom < y < top]
            shares = (0.15, 0.85, 0.35, 0.65, 0.5, 0.25, 0.75, 0.45, 0.55, 0.05, 0.95)
            for across, down in itertools.product(shares, shares):
                starts.append((left + across * (right - left), top - down * (top - bottom)))
        return next((at for at in starts if not self.is_undefined(at)), starts[0])

    def is_undefined(self, at: Point) -> bool:
        with np.errstate(all="ignore"):
            value = self.loss(at)
        is_float = not is_symbolic(value) and np.asarray(value).dtype.kind == "f"
        return is_float and not np.isfinite(value).all()

    def objective(self, w: Array) -> tuple[Array, Array]:
        if not (is_symbolic(w) or current.get()) and self._tells_numbers_from_floats:
            at = tuple(to_numpy(w).tolist())
            self.check_meaning(at, self.loss(at))
        return super().objective(w)

    @functools.cached_property
    def _tells_numbers_from_floats(self) -> bool:
        """Whether it takes two paths, which may agree at the start and part later."""
        try:
            on_floats = Rehearsal([self], lambda: self.loss(self.start))
            on_ours = Rehearsal([self], lambda: self.objective(self.start))
        except Untranslatable as error:
            log("problem", "%s is checked only at its start, because %s", self.title, error)
            return False
        return on_floats.paths != on_ours.paths

    def check_meaning(self, at: Point, on_floats: float) -> None:
        """Refuse a function whose gradient would be that of another, as `isinstance` can cause."""
        try:
            with np.errstate(all="ignore"):
                ours = super().objective(at)[0]
                if not np.isfinite(on_floats) or np.isclose(ours, on_floats, rtol=1e-5, atol=1e-8):
                    return
                again = self.loss(at), super().objective(at)[0]
        except Exception as error:  # It can still be drawn, and a run will raise this again.
            return log("problem", "%s has no gradient at %s: %s", self.title, at, error)
        if np.array_equal(again, (on_floats, ours), equal_nan=True):  # Else it is random.
            raise TypeError(
                f"At {at}, {self.title} is {on_floats:.6g} on floats but {ours:.6g} on the "
                "numbers that carry its derivatives. Write it without tests of type, complex "
                "numbers, or changes in place to part of an array."
            )


_CLASSICS = (Rosenbrock, Quadratic, Beale, Himmelblau, Saddle, Rastrigin)
LANDSCAPES = {cls.name: cls for cls in (*_CLASSICS, Plateau, SharpFlat, Kink, Cliff)}

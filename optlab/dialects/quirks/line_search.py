"""The line searches that libraries give L-BFGS.

Both seek the strong Wolfe conditions in two phases: lengthen the step until two points bracket an
acceptable one, then narrow the bracket. They differ in which length they try next.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from optlab.arrays.backend import Array
from optlab.arrays.bundle import repeat
from optlab.core.hyper import hyper
from optlab.core.quirks import quirk
from optlab.core.rule import Objective
from optlab.ops import abs, clip, dot, isfinite, max, maximum, minimum, ratio, sqrt, where
from optlab.rules.lbfgs import LBFGS

_Turn = tuple[Array, tuple[Any, ...]]


class Point(NamedTuple):
    """A length along the line, with the loss and its slope there."""

    at: Array
    loss: Array
    slope: Array
    g: Array = 0.0
    """The gradient, for a search that keeps it."""


def _line(
    w: Array, d: Array, objective: Objective, keep_gradient: bool = False
) -> Callable[[Array], Point]:
    def look(at: Array) -> Point:
        loss, g = objective(w - at * d)
        return Point(at, loss, -dot(g, d), g if keep_gradient else 0.0)

    return look


def _pick(condition: Array, yes: Point, no: Point) -> Point:
    return Point(*(where(condition, a, b) for a, b in zip(yes, no, strict=True)))


def _narrowed(
    low: Point, high: Point, new: Point, worse: Array, closed: Array
) -> tuple[Point, Point, Array]:
    """The best point and the far end after seeing `new`, and whether the far end moved."""
    turned = new.slope * where(closed, high.at - low.at, 1.0) >= 0
    return _pick(worse, low, new), _pick(worse, new, _pick(turned, low, high)), worse | turned


@quirk("LBFGS.CubicSearch")
class CubicSearch(LBFGS):
    """The line search follows cubics through the losses and slopes at two points."""

    trials: int = hyper(25, "Most evaluations in one line search.", at_least=1)

    def search(self, w: Array, g: Array, d: Array, loss: Array, objective: Objective) -> Array:
        return cubic_search(w, g, d, loss, objective, self.lr, self.trials, self.trials)[0].at


def cubic_search(
    w: Array,
    g: Array,
    d: Array,
    loss: Array,
    objective: Objective,
    first: Array,
    trials: Array,
    limit: int,
) -> tuple[Point, Array]:
    """The point found, and the evaluations spent. `trials` may be traced; `limit` bounds it."""
    look, reach = _line(w, d, objective, keep_gradient=True), max(abs(d))
    start = Point(0.0, loss, -dot(g, d), g)

    def attempt(at: Array, count: Array, closed: Array, edged: Array, *ends: Point) -> _Turn:
        new, (last, high), closed = look(at), ends, closed > 0
        fell = new.loss <= loss + 1e-4 * at * start.slope
        worse = where(fell, (closed | (count > 1)) & (new.loss >= last.loss), True)
        found = where(worse, False, abs(new.slope) <= -0.9 * start.slope)
        low, high, moved = _narrowed(last, high, new, worse, closed)
        swap = where(found, False, (closed | moved) & (high.loss < low.loss))
        low, high = _pick(swap, high, low), _pick(swap, low, high)
        # With no bracket by the last trial, it is kept if it is any lower than the start.
        spent = count + 1 >= trials
        low = _pick(spent, _pick(closed, low, _pick(new.loss < loss, new, start)), low)

        closed = closed | moved
        left, right = minimum(low.at, high.at), maximum(low.at, high.at)
        inside, margin = _cubic(low, high, left, right), 0.1 * (right - left)
        # A second trial running close to an end, or one right on it, is moved inwards.
        room = minimum(right - inside, inside - left)
        near = closed & (room < margin)
        push = near & ((edged > 0) | (room <= 0))
        inside = where(push, clip(inside, left + margin, right - margin), inside)
        beyond = _cubic(last, new, at + 0.01 * (at - last.at), 10 * at)
        done = found | spent | (closed & ((right - left) * reach < 1e-9))
        flags = where(closed, 1.0, 0.0), where(push, 0.0, where(near, 1.0, 0.0))
        return done, (where(closed, inside, beyond), count + 1, *flags, low, high)

    _, count, _, _, best, _ = repeat(attempt, (first, 0.0, 0.0, 0.0, start, start), limit)
    return best, count


def _cubic(a: Point, b: Point, left: Array, right: Array) -> Array:
    """Where the cubic through two points is lowest, within bounds; their middle if nowhere."""
    a, b = _pick(a.at <= b.at, a, b), _pick(a.at <= b.at, b, a)
    bend = a.slope + b.slope - 3 * ratio(b.loss - a.loss, b.at - a.at, 0.0)
    square = bend**2 - a.slope * b.slope
    root = sqrt(maximum(square, 0.0))
    back = ratio(b.slope + root - bend, b.slope - a.slope + 2 * root, -1e30)
    lowest = clip(b.at - (b.at - a.at) * back, left, right)
    return where((square >= 0) & isfinite(lowest), lowest, (left + right) / 2)


@quirk("LBFGS.ZoomSearch")
class ZoomSearch(LBFGS):
    """The line search doubles the step, and then follows cubics or parabolas through the losses."""

    def search(self, w: Array, g: Array, d: Array, loss: Array, objective: Objective) -> Array:
        d = self.lr * d
        look, start = _line(w, d, objective), Point(0.0, loss, -dot(g, d))

        def attempt(at: Array, count: Array, closed: Array, _: Array, *points: Point) -> _Turn:
            new, (last, far, safe), closed = look(at), points, closed > 0
            # Near a minimum the fall is lost in rounding, so the slope may vouch for it instead.
            level = (new.slope <= -0.9998 * start.slope) & (new.loss - loss <= 1e-6 * abs(loss))
            fell = (new.loss - loss <= 1e-4 * at * start.slope) | level
            found = fell & (abs(new.slope) <= 0.9 * abs(start.slope))
            worse = where(fell, (count > 0) & (new.loss >= last.loss), True)
            low, high, moved = _narrowed(last, far, new, worse, closed)
            third = _pick(closed, _pick(moved, far, last), low)
            safe = _pick(fell & where(closed, new.loss < safe.loss, True), new, safe)

            stuck = closed & (abs(far.at - last.at) <= 1e-5) & (safe.at > 0)
            retreat = (safe.at > 0) | where(isfinite(new.loss + new.slope), False, True)
            result = where(found, at, where(retreat, safe.at, at))
            closed = closed | moved
            at = where(closed, _between(low, high, third), 2 * at)
            return found | stuck, (at, count + 1, where(closed, 1.0, 0.0), result, low, high, safe)

        return self.lr * repeat(attempt, (1.0, 0.0, 0.0, 0.0, start, start, start), 20)[3]


def _between(low: Point, high: Point, third: Point) -> Array:
    """The lowest point of a cubic, or else of a parabola, if well inside; or else the middle."""
    b, c = high.at - low.at, third.at - low.at
    # With x measured from `low`, the cubic is its tangent plus x² (square + cube x).
    at_b = ratio(high.loss - low.loss - low.slope * b, b**2, 0.0)
    at_c = ratio(third.loss - low.loss - low.slope * c, c**2, 0.0)
    cube = ratio(at_b - at_c, b - c, 0.0)
    square = at_b - cube * b
    radical = square**2 - 3 * cube * low.slope
    cubic = ratio(sqrt(maximum(radical, 0.0)) - square, 3 * cube, 0.0)
    parabola = ratio(-low.slope, 2 * at_b, 0.0)
    x = where(abs(parabola - b / 2) < 0.4 * abs(b), parabola, b / 2)
    return low.at + where((c != 0) & (radical >= 0) & (abs(cubic - b / 2) < 0.3 * abs(b)), cubic, x)

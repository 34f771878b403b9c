"""Exact derivatives of a Python function, by carrying them through its arithmetic."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NoReturn

from optlab.arrays import ops
from optlab.arrays.backend import Array, Proxy, call
from optlab.problems import error_function


class LostDerivative(TypeError):
    """A value that carries derivatives was asked to be a plain float."""


def evaluate(name: str, *args: Any) -> Array:
    """`call`, which here also knows the two functions that numpy lacks."""
    if name in ("erf", "erfc") and not isinstance(args[0], Dual):
        return error_function.evaluate(name, *args)
    return call(name, *args)


def _power_slope(r: Array, a: Array, b: Array) -> Array:
    if isinstance(b, int | float) and b >= 1:
        return b * a ** (b - 1)
    if isinstance(b, int | float) and b < 0:
        return 1 / a, b * r
    # 0 at the tip of a cone, as for sqrt.
    tip = (a == 0) & (b < 1)
    return ops.where(tip, 0.0, b * ops.where(tip, 1.0, a) ** (b - 1))


def _over_squares(top: Array, a: Array, b: Array) -> Array:
    """top / (a² + b²), with 0 at the origin and at infinity."""
    length = call("hypot", a, b)
    return ops.where(ops.isfinite(length), ops.ratio(ops.ratio(top, length, 0.0), length, 0.0), 0.0)


# For each function, its derivative in each argument, given the result r and the arguments.
# A pair stands for its product, where that could underflow before it meets a large slope.
SLOPES: dict[str, tuple[Callable[..., Array], ...]] = {
    "add": (lambda r, a, b: 1.0, lambda r, a, b: 1.0),
    "subtract": (lambda r, a, b: 1.0, lambda r, a, b: -1.0),
    "multiply": (lambda r, a, b: b, lambda r, a, b: a),
    "divide": (lambda r, a, b: 1 / b, lambda r, a, b: (1 / b, -r)),
    "power": (_power_slope, lambda r, a, b: r * ops.log(ops.where(r == 0, 1.0, a))),
    "remainder": (lambda r, a, b: 1.0, lambda r, a, b: -(a // b)),
    "hypot": (lambda r, a, b: ops.ratio(a, r, 0.0), lambda r, a, b: ops.ratio(b, r, 0.0)),
    "arctan2": (lambda r, a, b: _over_squares(b, a, b), lambda r, a, b: _over_squares(-a, a, b)),
    "logaddexp": (lambda r, a, b: ops.exp(a - r), lambda r, a, b: ops.exp(b - r)),
    "positive": (lambda r, a: 1.0,),
    "negative": (lambda r, a: -1.0,),
    "absolute": (lambda r, a: ops.sign(a),),
    "square": (lambda r, a: 2 * a,),
    # 0 at the tip of a cone, as for abs.
    "sqrt": (lambda r, a: ops.ratio(0.5, r, 0.0),),
    "exp": (lambda r, a: r,),
    "expm1": (lambda r, a: ops.exp(a),),
    "log": (lambda r, a: 1 / a,),
    "log1p": (lambda r, a: 1 / (1 + a),),
    "log2": (lambda r, a: 1 / (a * math.log(2)),),
    "log10": (lambda r, a: 1 / (a * math.log(10)),),
    "sin": (lambda r, a: ops.cos(a),),
    "cos": (lambda r, a: -ops.sin(a),),
    "tan": (lambda r, a: 1 + r * r,),
    "sinh": (lambda r, a: call("cosh", a),),
    "cosh": (lambda r, a: call("sinh", a),),
    "tanh": (lambda r, a: 1 - r * r,),
    "arcsin": (lambda r, a: 1 / ops.sqrt(1 - a * a),),
    "arccos": (lambda r, a: -1 / ops.sqrt(1 - a * a),),
    "arctan": (lambda r, a: 1 / (1 + a * a),),
    "arcsinh": (lambda r, a: 1 / call("hypot", a, 1.0),),
    "arccosh": (lambda r, a: 1 / (ops.sqrt(a - 1) * ops.sqrt(a + 1)),),
    "arctanh": (lambda r, a: 1 / (1 - a * a),),
    "erf": (lambda r, a: 2 / math.sqrt(math.pi) * ops.exp(-a * a),),
    "erfc": (lambda r, a: -2 / math.sqrt(math.pi) * ops.exp(-a * a),),
}
TESTS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "isfinite")
STEPS = ("sign", "floor", "ceil", "floor_divide", "zeros_like", "ones_like")


class Dual(Proxy):
    """A number or an array with its derivatives, by input, on any backend or traced."""

    rank = 4

    def __init__(self, value: Array, slopes: dict[int, Array]) -> None:
        self.value, self.slopes = value, slopes

    @classmethod
    def apply(cls, name: str, *args: Any, **options: Any) -> Any:
        if name in ("sum", "mean", "reshape"):
            return args[0].through(lambda x: call(name, x, **options))
        values = [arg.value if isinstance(arg, Dual) else arg for arg in args]
        result = evaluate(name, *values)
        if name in TESTS or name in STEPS:
            return result
        given = [arg.slopes if isinstance(arg, Dual) else {} for arg in args]
        inputs = sorted(set().union(*given))
        if name == "where":
            # Chosen, not weighted: the branch not taken may hold a NaN.
            _, a, b = given
            chosen = {i: ops.where(values[0], a.get(i, 0.0), b.get(i, 0.0)) for i in inputs}
            return cls(result, chosen)
        if name == "stack":
            zero = ops.zeros_like(values[0])
            rows = {i: ops.stack([zero + each.get(i, 0.0) for each in given]) for i in inputs}
            return cls(result, rows)
        slopes: dict[int, Array] = {}
        for each, derivative in zip(given, SLOPES[name], strict=True):
            factor = derivative(result, *values) if each else None
            for i, slope in each.items():
                term = cls.chain(factor, slope)
                slopes[i] = slopes[i] + term if i in slopes else term
        return cls(result, slopes)

    @staticmethod
    def chain(factor: Array, slope: Array) -> Array:
        """The chain rule."""
        return (math.prod(factor) if isinstance(factor, tuple) else factor) * slope

    def through(self, linear: Callable[[Array], Array]) -> "Dual":
        """The result of a linear function, which does to the slopes what it does to the value."""
        zeros = ops.zeros_like(self.value)
        slopes = {i: linear(zeros + slope) for i, slope in self.slopes.items()}
        return type(self)(linear(self.value), slopes)

    def __getitem__(self, index: Any) -> "Dual":
        return self.through(operator.itemgetter(index))

    def __float__(self) -> NoReturn:
        raise LostDerivative(
            "The function turns x or y into a plain float, which would lose its derivative. "
            "Use numpy's functions on them, in place of float() or the math module's."
        )


class SaturatingDual(Dual):
    """For a function whose parts may overflow while it stays finite, as 1 / (1 + exp(800)) does.

    Where a part is flat, no slope passes through it, not even an infinite one. The tests for this
    would slow the built-in landscapes, which have no such parts.
    """

    @staticmethod
    def chain(factor: Array, slope: Array) -> Array:
        if not isinstance(factor, tuple):
            return _times(factor, slope)
        in_turn = _times(factor[1], _times(factor[0], slope))
        return ops.where(_is_finite(in_turn), in_turn, _times(_times(*factor), slope))


def _times(a: Array, b: Array) -> Array:
    """a * b, in which 0 times anything is 0."""
    product = a * b
    if any(type(x) in (int, float) and x for x in (a, b)):
        return product
    return ops.where((product != product) & ((a == 0) | (b == 0)), 0.0, product)


def _is_finite(x: Array) -> Array:
    value, slopes = _parts(x)
    return functools.reduce(operator.and_, map(ops.isfinite, [value, *slopes.values()]))


def _parts(x: Any) -> tuple[Array, dict[int, Array]]:
    return (x.value, x.slopes) if isinstance(x, Dual) else (x, {})


def without_slopes(x: Any) -> Array:
    return without_slopes(x.value) if isinstance(x, Dual) else x


def value_and_gradient(
    function: Callable[..., Any], w: Array, dual: type[Dual]
) -> tuple[Array, Array]:
    """`function(*w)` and its gradient, on the backend of the vector w."""
    count = w.shape[0]
    value, slopes = _parts(function(*(dual(w[i], {i: 1.0}) for i in range(count))))
    zero = ops.zeros_like(w[0])
    return zero + value, ops.stack([zero + slopes.get(i, 0.0) for i in range(count)])


def hessian_product(function: Callable[..., Any], w: Array, v: Array, dual: type[Dual]) -> Array:
    """The derivative of the gradient along v, by carrying one derivative inside another."""
    count = w.shape[0]
    result = function(*(dual(dual(w[i], {0: v[i]}), {i: 1.0}) for i in range(count)))
    zero = ops.zeros_like(w[0])
    slopes = (_parts(result)[1].get(i, 0.0) for i in range(count))
    return ops.stack([zero + _parts(slope)[1].get(0, 0.0) for slope in slopes])

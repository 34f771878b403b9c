"""numpy's elementwise functions, written with the few that every backend has and `Dual` knows."""

import functools
import math
from collections.abc import Callable

from optlab.arrays import ops
from optlab.arrays.backend import Array, call
from optlab.problems.dual import SLOPES, STEPS, TESTS, evaluate


def _trunc(a: Array) -> Array:
    return ops.sign(a) * ops.floor(ops.abs(a))


def _rint(a: Array) -> Array:
    """The nearest whole number, and the even one of two."""
    low = ops.floor(a)
    return ops.where((a - low > 0.5) | ((a - low == 0.5) & (low % 2 == 1)), low + 1, low)


def _is_negative(a: Array) -> Array:
    """True of -0.0 too."""
    return call("arctan2", a, -1.0) < 0


def _sinc(a: Array) -> Array:
    # Near 0 the quotient's derivative cancels to nothing but rounding.
    angle = math.pi * a
    series = 1 - angle**2 / 6 + angle**4 / 120
    return ops.where(ops.abs(angle) < 1e-3, series, ops.ratio(ops.sin(angle), angle, 1.0))


NUMBERS: dict[str, Callable[..., Array]] = {
    **{name: functools.partial(evaluate, name) for name in (*SLOPES, *STEPS)},
    "maximum": lambda a, b: ops.where((a >= b) | (a != a), a, b),
    "minimum": lambda a, b: ops.where((a <= b) | (a != a), a, b),
    "fmax": lambda a, b: ops.where((a >= b) | (b != b), a, b),
    "fmin": lambda a, b: ops.where((a <= b) | (b != b), a, b),
    "fabs": ops.abs,
    "conjugate": lambda a: a,
    "reciprocal": lambda a: 1 / a,
    "float_power": lambda a, b: a**b,
    "exp2": lambda a: 2.0**a,
    "cbrt": lambda a: ops.sign(a) * ops.abs(a) ** (1 / 3),
    "logaddexp2": lambda a, b: call("logaddexp", a * math.log(2), b * math.log(2)) / math.log(2),
    "radians": lambda a: a * (math.pi / 180),
    "deg2rad": lambda a: a * (math.pi / 180),
    "degrees": lambda a: a * (180 / math.pi),
    "rad2deg": lambda a: a * (180 / math.pi),
    "trunc": _trunc,
    "rint": _rint,
    "fmod": lambda a, b: ops.where(a < 0, -(-a % ops.abs(b)), a % ops.abs(b)),
    "copysign": lambda a, b: ops.where(_is_negative(b), -ops.abs(a), ops.abs(a)),
    "heaviside": lambda a, at_zero: ops.where(a == 0, at_zero, (ops.sign(a) + 1) / 2),
    "sinc": _sinc,
}
"""From numbers to a number."""

TRUTHS: dict[str, Callable[..., Array]] = {
    **{name: functools.partial(call, name) for name in TESTS},
    "isnan": lambda a: a != a,
    "isinf": lambda a: ops.abs(a) == math.inf,
    "signbit": _is_negative,
    "logical_not": lambda a: a == 0,
    "logical_and": lambda a, b: (a != 0) & (b != 0),
    "logical_or": lambda a, b: (a != 0) | (b != 0),
    "logical_xor": lambda a, b: (a != 0) != (b != 0),
}
"""From numbers to True or False."""

ON_TRUTHS = {
    "bitwise_and": "logical_and", "bitwise_or": "logical_or", "bitwise_xor": "logical_xor",
    "invert": "logical_not", "add": "logical_or", "multiply": "logical_and",
    "maximum": "logical_or", "minimum": "logical_and",
}  # fmt: skip
"""What numpy does when every argument is True or False."""

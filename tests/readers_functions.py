"""Functions of (x, y) as readers write them. Called on floats, each is its own reference."""

import math

import numpy as np
import pandas as pd

from optlab import ops

DATA = np.array([1.0, -2.0, 0.5])
POINTS = [(0.7, 1.3), (-0.6, 0.35), (1.2, -0.8)]


def imports_math(x, y):
    import math
    from math import cos

    return math.sin(x) * cos(y)


def changes_in_place(x, y):
    r = same = DATA * x
    r += y
    return np.sum(same**2)


TRANSLATED = [
    lambda x, y: ((x > 0) + (y > 0)) * x * y,
    lambda x, y: ((x > 0) - (y > 0) - (x > 1) * 0.1) * x + -(y > 0) * y,
    lambda x, y: ((x > 0) & ~(y > 3)) * x * y + ((x < 0) & ~(y < 0)) * y,
    lambda x, y: (~(x > 0) & (y > 0)) * x + ((x > 0) ^ (y > 0)) * y,
    lambda x, y: np.sum([x > 0, y > 0]) * x + np.logical_and(x, y) * y,
    lambda x, y: np.sum((DATA * x > 0) + (DATA * y > 0)) * x + np.mean(DATA * x > 0.5) * y,
    lambda x, y: np.select([x < 0, y < 0], [x * x, x * y], default=y**3),
    lambda x, y: math.erf(x * y) + math.erfc(3 * x) + math.erf(-4 * y),
    imports_math,
    changes_in_place,
    lambda x, y: math.hypot(x, y, 2) + math.dist((x, y), (1, 2)) + math.log(3 + x, 2 + y),
    lambda x, y: math.fsum([x, x * y]) + math.prod([x, y], start=2) + math.gamma(2.5) * x,
    lambda x, y: math.acosh(2 + x) + math.asinh(y) + math.atanh(x / 2) + math.cbrt(x),
    lambda x, y: math.fmod(x, 0.5) + x % -0.5 + math.copysign(x, y) + math.trunc(3 * x) * y,
    lambda x, y: (
        (1 + 0 * x) // 0.1 * x + round(3 * x) * y + np.round(y + 0.01, 1) * x + divmod(x, 0.25)[1]
    ),
    lambda x, y: np.clip(x, None, 1) + np.clip(y, a_min=0, a_max=1) + (DATA * x).clip(0).sum(),
    lambda x, y: np.sinc(x) + np.heaviside(y, 0.5) * x + np.exp2(y) + np.fmax(x, np.nan),
    lambda x, y: np.linalg.norm(DATA * x + y, 1) + np.linalg.norm(DATA * x + y),
    lambda x, y: np.dot(DATA * x, y)[1] + np.dot([1, 2, 3], DATA * y) + (DATA * x)[::-1][0],
    lambda x, y: np.stack([DATA * x, DATA * y], 1)[0, 1] + np.mean([DATA * x, DATA + y]),
    lambda x, y: np.var(DATA * x + y, ddof=1) + np.prod(DATA + x) + np.cumsum(DATA * y)[1],
    lambda x, y: np.sum(DATA * x, where=DATA > 0, initial=2) + np.polyval([x, 2, 1], y),
    lambda x, y: np.sum(np.outer(DATA * x, DATA + y), axis=0, keepdims=True)[0, 1],
    lambda x, y: np.sum(np.array([x, y])[:, None] * (DATA * x)) + np.eye(3)[0] @ (DATA * y),
    lambda x, y: np.sum(np.concatenate([DATA * x, [y]]) ** 2) + len(DATA * x) * y,
    lambda x, y: ops.dot(ops.stack([x, y]), ops.stack([y, 2.0])) + ops.clip(x, 0, 1),
]
COMPUTED = [
    lambda x, y: np.where([x > 0, y > 0], [x, y], 0).sum() + ((pd.Series(DATA) * x - y) ** 2).sum(),
    lambda x, y: ((np.sin(x) > 0) + (np.sin(y) > 0)) * x,
    lambda x, y: np.sum([np.sin(x) > 0, np.sin(y) > 0]) * x,
    lambda x, y: DATA[DATA * x > 0].sum() * y + (DATA * y)[DATA * x > 0].sum(),
    lambda x, y: DATA[math.floor(x)] * y + int(3 * y) * x + round(x, 1) * y + float(x > 0),
    lambda x, y: np.max(DATA * x) + np.median(DATA * y) + np.linalg.norm(DATA * x, np.inf),
    lambda x, y: np.piecewise(x, [x < 0, x >= 0], [lambda t: t * t, lambda t: 3 * t]) * y,
    lambda x, y: ops.norm(DATA * x + y) + ops.max(DATA * x) + ops.rms(ops.stack([x, y])),
]


SATURATED = [
    lambda x: 1 / (1 + np.exp(-400 * x)),
    lambda x: (1 + math.exp(-400 * x)) ** -1,
    lambda x: np.exp(-np.exp(-400 * x)),
    lambda x: 1 / np.cosh(400 * x),
    lambda x: np.tanh(np.exp(-400 * x)) + np.arctan(np.sinh(400 * x)),
    lambda x: np.arctan2(np.exp(-400 * x), 2) + np.exp(-400 * x) ** x,
    lambda x: 1 / (1 + x**2000),
    lambda x: np.arcsin(np.clip(x, -1, 1)),
]


# At -1.77, exp is finite and its slope is not. At -1.75, only the second derivative is not.
FAR_OUT = [(x, 2.0) for x in (-2.0, -1.77, -1.75)]

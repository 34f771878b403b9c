"""Random arrays that are equal on every backend, and however they are split among devices.

Nothing here has hidden state. An entry is a function of the seed, the `name`, the `step` and its
place in the whole array, so a run resumes exactly and each device can draw its own `region` alone.
"""

import math
import numbers
import operator
import secrets
import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from optlab.arrays import random as generator
from optlab.arrays.backend import Array, check_backend, is_symbolic
from optlab.arrays.tree import Tree, join
from optlab.core.specs import as_dtype
from optlab.errors import log, require

__all__ = [
    "CoinFlip",
    "coin_flip",
    "initial_values",
    "integers",
    "normal",
    "permutation",
    "resolve_seed",
    "uniform",
]

Shape: TypeAlias = int | Sequence[int]
Region: TypeAlias = slice | Sequence[slice] | None

_LEVELS = 2**23  # How many values one draw of the generator can take.


def resolve_seed(seed: int | None) -> int:
    """The seed itself, which may be any integer, or a fresh one for None."""
    if seed is None:
        return secrets.randbits(63)
    if isinstance(seed, bool) or not isinstance(seed, numbers.Integral):
        raise ValueError(f"seed must be an integer, or None for a fresh one, not {seed!r}.")
    return int(seed)


def uniform(
    seed: int | None,
    shape: Shape = (),
    low: float = 0.0,
    high: float = 1.0,
    *,
    name: str = "",
    step: Array = 0,
    region: Region = None,
    backend: str = "numpy",
    dtype: Any = None,
) -> Array:
    """Numbers spread evenly between `low` and `high`.

    Each `name` and `step` has its own numbers, and `step` may be traced by JAX. `region` is a slice
    for each leading axis: only that part of the array is drawn. `dtype` is by default float64, or
    float32 where JAX has 64 bits off.
    """
    if not -math.inf < low <= high < math.inf:
        raise ValueError(f"low and high must be finite and in order, not {low!r} and {high!r}.")
    (u,) = _draw(seed, shape, name, step, region, (1,))
    return to_backend(low + (high - low) * u, backend, _floating(dtype, backend))


def normal(
    seed: int | None,
    shape: Shape = (),
    mean: float = 0.0,
    std: float = 1.0,
    *,
    name: str = "",
    step: Array = 0,
    region: Region = None,
    backend: str = "numpy",
    dtype: Any = None,
) -> Array:
    """Normally distributed numbers. The keywords are those of `uniform`."""
    if not (math.isfinite(mean) and 0 <= std < math.inf):
        raise ValueError(f"mean must be finite and std at least 0, not {mean!r} and {std!r}.")
    z = generator.box_muller(*_draw(seed, shape, name, step, region, (2, 3)))
    return to_backend(mean + std * z, backend, _floating(dtype, backend))


def coin_flip(
    seed: int | None,
    shape: Shape = (),
    probability: float = 0.5,
    *,
    name: str = "",
    step: Array = 0,
    region: Region = None,
    backend: str = "numpy",
) -> Array:
    """Ones with the given probability, else zeros, as int8. The keywords are those of `uniform`.

    A probability of 0 or less gives only zeros, and 1 or more only ones.
    """
    if not isinstance(probability, numbers.Real) or math.isnan(probability):
        raise ValueError(f"probability must be a number, not {probability!r}.")
    # A threshold that float32 holds exactly, so that no flip depends on the precision.
    threshold = round(min(max(float(probability), 0.0), 1.0) * _LEVELS) / _LEVELS
    (u,) = _draw(seed, shape, name, step, region, (4,))
    return to_backend(u < threshold, backend, "int8")


def integers(
    seed: int | None,
    shape: Shape,
    high: int,
    *,
    name: str = "",
    step: int = 0,
    region: Region = None,
    backend: str = "numpy",
) -> Array:
    """Whole numbers from 0 to `high` - 1, all equally likely. `step` cannot be traced."""
    if not (_is_count(high) and 1 <= high <= 2**31):
        raise ValueError(f"high must be a whole number from 1 to 2**31, not {high!r}.")
    if is_symbolic(step):
        raise TypeError("integers cannot take a traced step. Draw outside jit, and pass them in.")
    coarse, fine = _draw(seed, shape, name, step, region, (5, 6))
    u = coarse + (fine - 0.5) / _LEVELS
    return to_backend(np.asarray(u * high).astype(np.int64), backend)


def permutation(
    seed: int | None, n: int, *, name: str = "", step: Array = 0, backend: str = "numpy"
) -> Array:
    """The numbers 0 to n - 1 in a random order. The keywords are those of `uniform`."""
    if not _is_count(n):
        raise ValueError(f"n must be a whole number that is at least 0, not {n!r}.")
    # One draw alone would tie within a few thousand entries, and a tie keeps its order.
    draws = _draw(seed, n, name, step, None, (7, 8))
    return to_backend(_library(step).lexsort(draws), backend)


def initial_values(
    seed: int | None,
    shapes: Tree,
    value: float | None = None,
    *,
    backend: str = "numpy",
    dtype: Any = None,
) -> Tree:
    """Parameters for dicts and lists of shapes, or of things with a `.shape` and a `.dtype`.

    Every entry is `value` if that is given. Otherwise an array with two axes or more is normal,
    with a variance of 1 over the size of all its axes but the first, and any other is zero. An
    array's numbers depend on its path, and not on the other arrays.
    """
    if not (value is None or (isinstance(value, numbers.Real) and math.isfinite(value))):
        raise ValueError(f"value must be a finite number, or None for random ones, not {value!r}.")
    seed = resolve_seed(seed)
    if value is None or "float" in as_dtype(dtype).name:  # A constant may be a whole number.
        _floating(dtype, backend)

    def fill(path: str, node: Any) -> Tree:
        if node is None:
            return None
        if fields := getattr(node, "_fields", None):
            return type(node)(*(fill(join(path, key), getattr(node, key)) for key in fields))
        if isinstance(node, Mapping):
            return {key: fill(join(path, str(key)), child) for key, child in node.items()}
        if isinstance(node, list | tuple) and node and not any(map(np.isscalar, node)):
            return type(node)(fill(join(path, str(i)), child) for i, child in enumerate(node))
        shape = _shape(getattr(node, "shape", node))
        if value is None and len(shape) > 1:
            x = normal(seed, shape, std=max(math.prod(shape[1:]), 1) ** -0.5, name=path)
        else:
            x = np.full(shape, float(value or 0))
        return to_backend(x, backend, getattr(node, "dtype", None) if dtype is None else dtype)

    return fill("", shapes)


class CoinFlip:
    """OneFlow's stream of flips: each call gives `batch_size` new ones, as `coin_flip` does.

    Set `step`, the number of calls so far, to resume the stream.
    """

    def __init__(
        self,
        batch_size: int = 1,
        random_seed: int | None = None,
        probability: float = 0.5,
        *,
        backend: str = "numpy",
    ) -> None:
        coin_flip(0, (batch_size,), probability, region=slice(0), backend=backend)  # Its checks.
        self.batch_size, self.random_seed = batch_size, resolve_seed(random_seed)
        self.probability, self.backend, self.step = probability, backend, 0

    def __call__(self, region: Region = None) -> Array:
        flips = coin_flip(
            self.random_seed,
            (self.batch_size,),
            self.probability,
            step=self.step,
            region=region,
            backend=self.backend,
        )
        self.step += 1
        return flips


def to_backend(x: Array, backend: str, dtype: Any = None) -> Array:
    """A numpy array as a backend's own. What JAX is tracing stays with JAX."""
    check_backend(backend)
    dtype = None if dtype is None else as_dtype(dtype)
    if is_symbolic(x):
        return x if dtype is None else x.astype(dtype)
    # Rounded here, once, so that every backend holds the same bits.
    x = np.asarray(x, dtype)
    if backend == "torch":
        torch = require("torch", "torch")
        if x.dtype.kind == "V":  # torch cannot read numpy's bfloat16.
            return torch.tensor(x.astype(np.float32)).to(getattr(torch, x.dtype.name))
        return torch.from_numpy(x.copy())
    return require("jax", "jax").numpy.asarray(x) if backend == "jax" else x


def _floating(dtype: Any, backend: str) -> Any:
    """The dtype that was asked for, once the backend is known to give it."""
    if dtype is None:
        return None
    if "float" not in (wanted := as_dtype(dtype)).name:
        raise ValueError(f"dtype must be a floating-point one, not {dtype!r}. See `integers`.")
    if backend == "jax" and require("jax", "jax").dtypes.canonicalize_dtype(wanted) != wanted:
        raise ValueError(f"JAX would round {wanted}. Turn on jax_enable_x64, or leave dtype out.")
    return wanted


def _library(step: Array) -> Any:
    return sys.modules["jax"].numpy if is_symbolic(step) else np


def _is_count(n: Any) -> bool:
    """Whether n is a whole number from 0 up, of Python's or of any backend's."""
    try:
        return operator.index(n) >= 0
    except TypeError as error:
        log("random", "This is not a count: %s", error)
        return False


def _shape(shape: Any) -> tuple[int, ...]:
    sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if not all(map(_is_count, sizes)):
        raise ValueError(f"A shape is whole numbers that are at least 0, not {shape!r}.")
    return tuple(map(int, sizes))


def _draw(
    seed: int | None, shape: Shape, name: str, step: Array, region: Region, streams: Sequence[int]
) -> list[Array]:
    """One uniform array for each stream. No two public functions share a stream."""
    xp, sizes = _library(step), _shape(shape)
    if math.prod(sizes) > 2**32:
        raise ValueError(f"The shape {sizes} has over 2**32 entries. Draw it under several names.")
    if xp is np and not (_is_count(step) and int(step) < 2**32):
        raise ValueError(f"step must be a whole number from 0 to 2**32 - 1, not {step!r}.")
    slices = () if region is None else tuple(region) if isinstance(region, Sequence) else (region,)
    if len(slices) > len(sizes) or not all(isinstance(s, slice) for s in slices):
        raise ValueError(f"region must be a slice for each axis of {sizes}, not {region!r}.")
    index = xp.zeros((), xp.uint32)
    for size, part in zip(sizes, (*slices, *[slice(None)] * len(sizes)), strict=False):
        places = xp.arange(*part.indices(size)).astype(xp.uint32)
        index = index[..., None] * xp.uint32(size % 2**32) + places
    key = generator.key_of(resolve_seed(seed), name)
    key, t = (xp.full(1, x, xp.uint32) for x in (key, int(step) if xp is np else step))
    counters = (xp.full(1, stream, xp.uint32) for stream in streams)
    draws = (generator.uniform(key, t, stream, index.ravel(), xp.uint32) for stream in counters)
    return [u.reshape(index.shape) for u in draws]

"""Random numbers as a function of a key and counters: the same on every backend, and on resuming.

`viz/static/runtime.js` has the browser's generator, and a test holds the two equal.
"""

import hashlib
import math
import sys
from typing import Any

import numpy as np

from optlab.arrays import ops
from optlab.arrays.backend import Array, backend_of, call, is_transformed
from optlab.arrays.bundle import Bundle, part
from optlab.arrays.conversion import like

KEY = "random.key"
_SPACING = 2.0**-24


def key_of(seed: int, name: str = "") -> int:
    """Any integer, with a parameter's name, as a key that fits an int32."""
    return int.from_bytes(hashlib.sha256(f"{int(seed)}/{name}".encode()).digest()[:4], "big") >> 1


def scramble(x: Any, word: Any) -> Any:
    """A bijection of 32-bit integers in which each input bit moves about half the output's."""
    x = (x ^ x >> 16) * word(0x7FEB352D) & word(0xFFFFFFFF)
    x = (x ^ x >> 15) * word(0x846CA68B) & word(0xFFFFFFFF)
    return x ^ x >> 16


def uniform(
    key: Any, t: Any, stream: Any, index: Any, word: Any = int, spacing: Any = _SPACING
) -> Any:
    """A number strictly between 0 and 1, of 23 bits so that float32 holds it exactly.

    The arguments are Python integers, or arrays of integers, and `word` makes a constant for them.
    The result has the precision of `spacing`.
    """
    for counter in (t, stream, index):
        key = scramble(key ^ scramble(counter + word(0x9E3779B9) & word(0xFFFFFFFF), word), word)
    return ((key >> 9) * 2 + 1) * spacing


def box_muller(u: Array, v: Array) -> Array:
    """A standard normal number from two uniform ones."""
    return ops.sqrt(-2 * ops.log(u)) * ops.cos(2 * math.pi * v)


class Random:
    """What a rule's `update` gets as `random`. Each call gives fresh numbers.

    They depend on the rule's `seed`, the parameter's name, the step and the order of the calls.
    """

    def __init__(self, key: Array, t: Array) -> None:
        self._key, self._t, self._calls = key, t, 0

    def uniform(self, model: Array) -> Array:
        """Numbers between 0 and 1, in an array like `model`."""
        self._calls += 1
        if isinstance(model, Bundle):
            keys = [(part(self._key, i), part(self._t, i)) for i in range(len(model.parts))]
            return Bundle(draw(*k, self._calls, x) for k, x in zip(keys, model.parts, strict=True))
        return draw(self._key, self._t, self._calls, model)

    def normal(self, model: Array) -> Array:
        """Standard normal numbers, in an array like `model`."""
        return box_muller(self.uniform(model), self.uniform(model))


def draw(key: Array, t: Array, stream: int, model: Array) -> Array:
    """The uniform numbers of one call of one step, in an array like `model` and on its device.

    `key` and `t` are Python integers, or integer arrays with no axes.
    """
    torch = sys.modules.get("torch")  # torch.compile cannot see through `backend_of`.
    if torch and torch.is_tensor(model) and (is_transformed() or not model.is_cpu):
        return _draw_in_torch(key, t, stream, model)
    backend, shape = backend_of(model), tuple(model.shape)
    if backend == "proxy":
        index = np.arange(math.prod(shape)).reshape(shape)
        return call("uniform", ops.zeros_like(model) + key, t, stream, index)
    xp = sys.modules["jax"].numpy if backend == "jax" else np
    key, t, stream = (xp.asarray(x).astype(xp.uint32).reshape(1) for x in (key, t, stream))
    index = xp.arange(math.prod(shape), dtype=xp.uint32)
    return like(uniform(key, t, stream, index, xp.uint32).reshape(shape), model)


def _draw_in_torch(key: Array, t: Array, stream: int, model: Array) -> Array:
    """In int64, since torch cannot shift or add uint32."""
    torch = sys.modules["torch"]
    key, t = (x.long() if torch.is_tensor(x) else x for x in (key, t))
    index = torch.arange(model.numel(), device=model.device).view(model.shape)
    spacing = torch.full((), _SPACING, dtype=model.dtype, device=model.device)
    return uniform(key, t, stream, index, _signed, spacing)


def _signed(word: int) -> int:
    """The nearest constant to zero with the same low 32 bits, so that no product overflows int64.

    The mask of all 32 bits is the exception: it must clear the higher ones.
    """
    return word - 2**32 if 2**31 <= word < 0xFFFFFFFF else word

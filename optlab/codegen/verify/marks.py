"""A mark is how one object stands now. It tells whether the object has changed, and undoes that."""

import array
import collections
import copy
import functools
import gc
import operator
import pickle
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import xxhash

from optlab.arrays.backend import Array, backend_of
from optlab.arrays.conversion import as_numpy, like

CONTAINERS = (dict, list, set, collections.deque, bytearray, array.array)
_ABSENT = object()


class Mark(NamedTuple):
    owner: Any
    change: Callable[[], str | None]
    """What has been done to the owner, if anything has."""
    undo: Callable[[], Any]


def _mark(owner: Any, look: Callable[[], Any], undo: Callable[[], Any], what: str = "") -> Mark:
    then, what = look(), what or f"it changes a {type(owner).__name__} outside itself"
    return Mark(owner, lambda: None if look() == then else what, undo)


def of_container(x: Any) -> Mark:
    old = copy.copy(x)  # It also keeps the entries alive, so that their ids tell them apart.

    def identities() -> Any:
        if isinstance(x, bytearray | array.array):
            return bytes(x)
        return [*map(id, x), *map(id, x.values() if isinstance(x, dict) else ())]

    def refill() -> None:
        if isinstance(x, dict | set | collections.deque):
            x.clear()
            x.extend(old) if isinstance(x, collections.deque) else x.update(old)
        else:
            x[:] = old

    return _mark(x, identities, refill)


def of_cell(x: types.CellType) -> Mark:
    put = functools.partial(setattr, x, "cell_contents", *gc.get_referents(x)[:1] or [None])
    return _mark(x, lambda: [*map(id, gc.get_referents(x))], put, "it assigns to a nonlocal")


def of_array(x: Array, copies: bool) -> Mark:
    """Unless it `copies` the array, it can tell of a change but not undo it."""
    plain = x.detach() if backend_of(x) == "torch" else x
    old = like(plain, plain, copy=True) if copies else None

    def digest() -> int:
        flat: Any = as_numpy(plain).ravel("K")
        return xxhash.xxh3_64_intdigest(flat.tobytes() if flat.dtype.hasobject else flat.view("B"))

    return _mark(x, digest, lambda: copies and operator.setitem(plain, ..., old))


def is_generator(x: Any) -> bool:
    torch = sys.modules.get("torch")
    is_torchs = torch is not None and type(x) is torch.Generator
    return is_torchs or isinstance(x, np.random.Generator | np.random.RandomState)


def of_generator(x: Any) -> Mark:
    look: Callable[[], bytes] = functools.partial(pickle.dumps, x)
    if isinstance(x, np.random.Generator):
        put = functools.partial(setattr, x.bit_generator, "state", x.bit_generator.state)
    elif isinstance(x, np.random.RandomState):
        put = functools.partial(x.set_state, x.get_state(legacy=False))
    else:
        put = functools.partial(x.set_state, x.get_state())
        look = lambda: x.get_state().numpy().tobytes()  # noqa: E731
    return _mark(x, look, put, "it draws its own random numbers")


def of_names(owner: Any, look: Callable[[], Any], then: Any, keys: Iterable[str] | None) -> Mark:
    """Globals, or the attributes of a class or an object: those among `keys`, or else all."""
    base: Any = type if isinstance(owner, type) else object  # Past any `__setattr__` of its own.
    put, drop = base.__setattr__, base.__delattr__
    if isinstance(owner, dict):
        put, drop = operator.setitem, operator.delitem

    def changed() -> list[str]:
        now = look()
        names = now.keys() | then.keys() if keys is None else keys
        return sorted(k for k in names if now.get(k, _ABSENT) is not then.get(k, _ABSENT))

    def undo() -> None:
        for key in changed():
            put(owner, key, then[key]) if key in then else drop(owner, key)

    return Mark(owner, lambda: next((f"it assigns to {k}" for k in changed()), None), undo)

"""All that a reader's code can reach, as it was before the code ran, so that it can be put back.

It grows as the code runs: a function's globals and closure are taken in when it is first called.
"""

import abc
import array
import builtins
import collections
import copy
import functools
import gc
import importlib
import inspect
import math
import operator
import os
import pickle
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from optlab import errors
from optlab.arrays.backend import BACKENDS, backend_of
from optlab.arrays.conversion import like, to_numpy
from optlab.core.hyper import Record

CONTAINERS = (dict, list, set, collections.deque, bytearray, array.array)
_SCALARS = (int, float, complex, bytes, type(None), np.generic, types.CodeType, types.FrameType)
_WRITTEN_IN_C = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_CACHE = type(functools.cache(abs))
_ABSENT = object()

_FUNCTIONS = {
    abs, all, any, callable, chr, divmod, format, getattr, globals, hasattr, hash, id, isinstance,
    issubclass, iter, len, max, min, next, ord, pow, repr, round, setattr, sorted, sum, vars,
    builtins.__build_class__, functools.reduce,
}  # fmt: skip
_MODULES = [math, inspect.getmodule(operator.add), getattr(np.zeros, "__self__", np)]
_DATA = (*CONTAINERS, tuple, frozenset, str, bytes, int, float, range, slice, re.Pattern, re.Match)


@functools.lru_cache(4096)
def is_library_file(path: str) -> bool:
    """Whether a file is optlab's, an array library's, or Python's for `import` or `isinstance`."""
    modules = errors, *map(sys.modules.get, (*BACKENDS, "jaxlib"))
    folders = tuple(os.path.dirname(m.__file__ or "") + os.sep for m in modules if m)
    own = [f.__code__.co_filename for f in (importlib.__import__, abc.abstractmethod)]
    return path.startswith(folders) or path in own


def is_library(x: Any) -> bool:
    """Whether a module, a class or a function was defined in such a file."""
    if isinstance(x, types.FunctionType):
        return is_library_file(x.__code__.co_filename)
    return is_library_file(getattr(inspect.getmodule(x), "__file__", None) or "")


def only_computes(function: Any) -> bool:
    """Whether a function written in C is known to change nothing that a snapshot would miss."""
    owner = function.__self__
    kind = owner if isinstance(owner, type) else type(owner)
    is_data = issubclass(kind, _DATA) or backend_of(owner) != "python"
    return is_data or function in _FUNCTIONS or any(owner is module for module in _MODULES)


class Snapshot:
    """What `roots` hold. Unless it `keeps` copies, it only finds the reader's code among that."""

    def __init__(self, roots: Iterable[Any], keeps: bool = True) -> None:
        self.codes: dict[int, list[types.FunctionType]] = {}
        """The reader's functions by the id of their code. Code inside another has none."""
        self.obstacle: str | None = None
        """Why not everything could be put back."""
        self._keeps, self._undos = keeps, list[Callable[[], str | None]]()
        self._caches: list[tuple[Any, int]] = []
        self._met: dict[tuple[int, bool], Any] = {}
        self._called: set[int] = set()
        self._names: set[str] = set()
        self._namespaces: list[Mapping[str, Any]] = []
        self._pending = [(x, True) for x in roots]
        if keeps:
            self._keep(np.random.get_state.__self__)  # type: ignore[attr-defined]
        self._spread()

    def enter(self, frame: types.FrameType) -> None:
        """Take in what a call that is about to begin can name."""
        if id(code := frame.f_code) not in self._called:
            self._called.add(id(code))
            self._name(name for each in _nested(code) for name in (*each.co_names, *each.co_consts))
            self._pending += [(sys.modules.get(name), False) for name in code.co_names]
            for function in self.codes.get(id(code), ()):
                self._open(function)
            self._globals(frame.f_globals)
            self._spread()

    def restore(self) -> str | None:
        """Put everything back. Says what the code did to it, if it did anything."""
        return next(filter(None, [undo() for undo in self._undos]), None)

    def clear_caches(self) -> None:
        """To fill a `functools.cache` is no fault, but no stand-in may stay in one."""
        for cache, misses in self._caches:
            if cache.cache_info().misses != misses:
                cache.cache_clear()

    def _spread(self) -> None:
        while self._pending:
            x, is_ours = self._pending.pop()
            if isinstance(x, str):
                self._name(() if is_ours else (x,))  # It may be the key in a getattr.
            elif not isinstance(x, _SCALARS) and (id(x), is_ours) not in self._met:
                self._met[id(x), is_ours] = x
                self._visit(x, is_ours)

    def _visit(self, x: Any, is_ours: bool) -> None:
        """Inside one of our objects, dicts and lists are caches that we may fill."""
        kind, parts = type(x), []
        if kind is types.FunctionType and not is_library(x):
            self.codes |= {
                id(each): [] for each in _nested(x.__code__) if id(each) not in self.codes
            }
            self.codes[id(x.__code__)].append(x)
            if id(x.__code__) in self._called:
                self._open(x)
        elif kind is types.FunctionType:
            parts, is_ours = [*(x.__closure__ or ())], True
        elif isinstance(x, types.ModuleType):
            self._globals({} if is_library(x) else vars(x))
        elif isinstance(x, type):
            if not (x.__flags__ & _WRITTEN_IN_C or is_library(x)):
                self._namespace(x, lambda: dict(vars(x)), self._names)
                methods = [m for m in vars(x).values() if callable(m) or hasattr(m, "__get__")]
                parts, is_ours = methods, False
            parts += x.__bases__
        elif backend_of(x) in BACKENDS:
            self._keep(x)
        elif kind is _CACHE:
            self._caches.append((x, x.cache_info().misses))
            parts = [x.__wrapped__]
        elif (
            kind.__flags__ & _WRITTEN_IN_C
            or is_library(kind)
            or isinstance(x, (tuple, *CONTAINERS))
        ):
            if not is_ours or is_library(kind):
                self._keep(x)
            parts, is_ours = gc.get_referents(x), is_ours or is_library(kind)
        else:
            self._namespace(x, functools.partial(_attributes, x), None)
            parts, is_ours = [kind, *(x.settings.values() if isinstance(x, Record) else ())], False
        if not is_ours and isinstance(x, Iterator):
            self.obstacle = f"it holds a {kind.__name__}, which cannot be wound back"
        # Python tells a rehearsal of no call that C makes.
        if kind is functools.partial and inspect.isbuiltin(x.func) and not only_computes(x.func):
            self.obstacle = f"it calls {x.func.__qualname__}"
        self._pending += [(part, is_ours) for part in parts]

    def _open(self, function: types.FunctionType) -> None:
        self._globals(function.__globals__)
        held = function.__closure__, function.__defaults__, function.__kwdefaults__, vars(function)
        self._pending += [(x, False) for x in held]

    def _globals(self, names: dict[str, Any]) -> None:
        if (id(names), False) not in self._met:
            self._met[id(names), False] = names
            self._namespace(names, names.copy, self._names)

    def _name(self, names: Iterable[Any]) -> None:
        """A trainer or a module holds much else, so only what the code names is followed."""
        new = {name for name in names if isinstance(name, str)} - self._names
        self._names |= new
        self._pending += [(held[k], False) for held in self._namespaces for k in new if k in held]

    def _namespace(self, owner: Any, look: Callable[[], Any], keys: set[str] | None) -> None:
        self._namespaces.append(then := look())
        self._pending += [(then[k], False) for k in then.keys() & self._names]
        self._undos.append(lambda: _reassign(owner, look(), then, keys))

    def _keep(self, x: Any) -> None:
        if self._keeps and (undo := _undo_for(x)):
            self._undos.append(undo)


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _attributes(x: Any) -> dict[str, Any]:
    state: Any = object.__getstate__(x)
    own, slots = state if isinstance(state, tuple) else (state, None)
    return (own or {}) | (slots or {})


def _reassign(owner: Any, now: Any, then: Any, keys: Iterable[str] | None) -> str | None:
    keys = now.keys() | then.keys() if keys is None else keys
    changed = sorted(k for k in keys if now.get(k, _ABSENT) is not then.get(k, _ABSENT))
    base: Any = type if isinstance(owner, type) else object  # Past any `__setattr__` of its own.
    put, drop = base.__setattr__, base.__delattr__
    if isinstance(owner, dict):
        put, drop = operator.setitem, operator.delitem
    for key in changed:
        put(owner, key, then[key]) if key in then else drop(owner, key)
    return f"it assigns to {changed[0]}" if changed else None


def _undo_for(x: Any) -> Callable[[], str | None] | None:
    """The function that puts x back as it is now, if x is of a kind that can change."""

    def undoing(look: Callable[[], Any], put: Callable[[], Any], what: str) -> Any:
        def undo() -> str | None:
            if look() == then:
                return None
            put()
            return what

        then = look()
        return undo

    changes = f"it changes a {type(x).__name__} outside itself"
    if isinstance(x, CONTAINERS):
        old = copy.copy(x)  # It also keeps the entries alive, so that their ids tell them apart.
        return undoing(lambda: _identities(x), lambda: _refill(x, old), changes)
    if isinstance(x, types.CellType):
        held = gc.get_referents(x)
        put = functools.partial(setattr, x, "cell_contents", *held[:1] or [None])
        return undoing(lambda: [*map(id, gc.get_referents(x))], put, "it assigns to a nonlocal")
    if backend_of(x) in ("numpy", "torch"):
        x = x.detach() if backend_of(x) == "torch" else x
        old = like(x, x, copy=True)
        return undoing(
            lambda: to_numpy(x).tobytes(), lambda: operator.setitem(x, ..., old), changes
        )
    if isinstance(x, np.random.Generator | np.random.RandomState):
        if isinstance(x, np.random.Generator):
            put = functools.partial(setattr, x.bit_generator, "state", x.bit_generator.state)
        else:
            put = functools.partial(x.set_state, x.get_state(legacy=False))
        return undoing(lambda: pickle.dumps(x), put, "it draws its own random numbers")
    return None


def _identities(x: Any) -> Any:
    if isinstance(x, bytearray | array.array):
        return bytes(x)
    return [*map(id, x), *map(id, x.values() if isinstance(x, dict) else ())]


def _refill(x: Any, old: Any) -> None:
    if isinstance(x, dict | set | collections.deque):
        x.clear()
        x.extend(old) if isinstance(x, collections.deque) else x.update(old)
    else:
        x[:] = old

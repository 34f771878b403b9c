"""All that a reader's code can reach, as it was before the code ran, so that it can be put back.

It grows as the code runs: a function's globals and closure are taken in when it is first called.
"""

import abc
import builtins
import functools
import gc
import importlib
import inspect
import math
import operator
import os
import re
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from optlab import errors
from optlab.arrays.backend import BACKENDS, backend_of, is_symbolic
from optlab.codegen.verify import marks
from optlab.codegen.verify.marks import CONTAINERS
from optlab.core.hyper import Record

_SCALARS = (int, float, complex, bytes, type(None), np.generic, types.CodeType, types.FrameType)
_WRITTEN_IN_C = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_CACHE = type(functools.cache(abs))
_CODE = (type, types.FunctionType)
_LOCKS = (type(threading.Lock()), type(threading.RLock()))

_MOST_BYTES = 2**26
"""How much of arrays is copied. A dataset may well be within reach of a rule."""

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
    folders = tuple(_folder_of(m) for m in modules if m)
    own = [f.__code__.co_filename for f in (importlib.__import__, abc.abstractmethod)]
    return path.startswith(folders) or path in own


def is_library(x: Any) -> bool:
    """Whether a module, a class or a function was defined in such a file."""
    return is_library_file(_file_of(x))


def is_optlabs_file(path: str) -> bool:
    return path.startswith(_folder_of(errors))


def _file_of(x: Any) -> str:
    if isinstance(x, types.FunctionType):
        return x.__code__.co_filename
    return getattr(inspect.getmodule(x), "__file__", None) or ""


@functools.cache
def _folder_of(module: types.ModuleType) -> str:
    return os.path.dirname(module.__file__ or "") + os.sep


def only_computes(function: Any) -> bool:
    """Whether a function written in C is known to change nothing that a snapshot would miss."""
    owner = function.__self__
    kind = owner if isinstance(owner, type) else type(owner)
    if issubclass(kind, _LOCKS):
        return function.__name__ == "__exit__"  # Python does not tell of a `with`'s `__enter__`.
    is_data = issubclass(kind, _DATA) or backend_of(owner) != "python"
    return is_data or function in _FUNCTIONS or any(owner is module for module in _MODULES)


class Snapshot:
    """What `roots` hold. Unless it is `whole`, it marks no array and no random generator."""

    def __init__(self, roots: Iterable[Any], whole: bool = True) -> None:
        self.codes: dict[int, list[types.FunctionType]] = {}
        """The reader's functions by the id of their code. Code inside another has none."""
        self.obstacle: str | None = None
        """Why not everything could be put back."""
        self.marks: list[marks.Mark] = []
        self.cached: set[types.CodeType] = set()
        """The functions whose results a `functools.cache` keeps."""
        self._whole, self._bytes = whole, 0
        self._met: dict[tuple[int, bool], Any] = {}
        self._modules: dict[int, Any] = {}
        self._called: set[int] = set()
        self._names: set[str] = set()
        self._namespaces: list[Mapping[str, Any]] = []
        self._pending = [(x, True) for x in roots]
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

    def holds_stand_in(self) -> bool:
        return any(map(is_symbolic, self._met.values()))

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
        if self._whole:
            self._pending.append((_generator_behind(x), False))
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
        elif isinstance(x, dict) and "__builtins__" in x:  # A notebook's globals hold its kernel.
            self._globals(x)
        elif isinstance(x, type):
            if not (x.__flags__ & _WRITTEN_IN_C or is_library(x)):
                self._namespace(x, lambda: dict(vars(x)), self._names)
                methods = [m for m in vars(x).values() if callable(m) or hasattr(m, "__get__")]
                parts, is_ours = methods, False
            elif issubclass(x, Record):  # A reader may have replaced one of its methods.
                parts = [m for m in vars(x).values() if inspect.isfunction(m) and not is_library(m)]
            parts += x.__bases__
        elif backend_of(x) in BACKENDS:
            self._keep(x)
        elif kind is _CACHE:
            self.cached.add(getattr(x.__wrapped__, "__code__", None))  # type: ignore[arg-type]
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
        if id(names) not in self._modules:
            self._modules[id(names)] = names
            self._namespace(names, names.copy, self._names)

    def _name(self, names: Iterable[Any]) -> None:
        """A trainer or a module holds much else, so only what the code names is followed."""
        new = {name for name in names if isinstance(name, str)} - self._names
        self._names |= new
        self._pending += [(np.random, False)] * ("random" in new)
        self._pending += [(held[k], False) for held in self._namespaces for k in new if k in held]

    def _namespace(self, owner: Any, look: Callable[[], Any], keys: set[str] | None) -> None:
        self._namespaces.append(then := look())
        self._pending += [(then[k], False) for k in then.keys() & self._names]
        self.marks.append(marks.of_names(owner, look, then, keys))

    def _keep(self, x: Any) -> None:
        if isinstance(x, CONTAINERS):
            self.marks.append(marks.of_container(x))
        elif isinstance(x, types.CellType):
            self.marks.append(marks.of_cell(x))
        elif self._whole and backend_of(x) in ("numpy", "torch"):
            copies = self._bytes + x.nbytes <= _MOST_BYTES
            self._bytes += copies * x.nbytes
            self.marks.append(marks.of_array(x, copies))
        elif self._whole and marks.is_generator(x):
            self.marks.append(marks.of_generator(x))


def _generator_behind(x: Any) -> Any:
    """The global generator that x can draw from. Any other is left to the threads that use it."""
    if x is np.random:
        return np.random.get_state.__self__  # type: ignore[attr-defined]
    torch, is_code = sys.modules.get("torch"), inspect.ismodule(x) or isinstance(x, _CODE)
    if torch and _file_of(x if is_code else type(x)).startswith(_folder_of(torch)):
        return torch.default_generator
    return None


def _attributes(x: Any) -> dict[str, Any]:
    state: Any = object.__getstate__(x)
    own, slots = state if isinstance(state, tuple) else (state, None)
    return (own or {}) | (slots or {})


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)

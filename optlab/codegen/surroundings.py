"""What a reader's code can reach, and so whether one trace of it can stand for every call.

A trace calls each function once. That is wrong for code that prints, keeps a log or draws its own
random numbers, and it goes stale when a value that the code reads is changed. In doubt, the answer
here is the slow one.
"""

import collections
import dis
import functools
import itertools
import math
import operator
import sys
import types
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from optlab.arrays.backend import backend_of
from optlab.arrays.conversion import to_numpy
from optlab.core.hyper import Record

_EFFECTS = {
    "print", "display", "breakpoint", "append", "extend", "insert", "pop", "write", "warn", "info",
    "debug", "random", "next",
    "isinstance", "hasattr", "type",  # These can tell a stand-in from an array.
}  # fmt: skip
_KNOWN = ("optlab", "builtins", "numpy", "math", "_operator", "_functools")
_HOOKS = {"__call__", "__getitem__", "__getattr__", "__wrapped__"}
_MUTABLE = (dict, list, set, collections.deque, np.ndarray)
_MOST = 1024
"""The most objects that are followed, and the most entries of one that are watched."""

_Look = Callable[[], Sequence[Any] | bytes]
"""Gives what an object holds now: other objects, or an array's bytes."""


class Surroundings:
    """The functions from outside optlab that `roots` hold or inherit, and all that those name.

    `unused` are methods of a record that the trace will not call.
    """

    def __init__(self, roots: Iterable[Any], unused: Collection[str] = ()) -> None:
        self._roots, self._unused = list(roots), {"hypers", "modifiers", *unused}
        self._names = set(_HOOKS)
        self.has_code = False
        self.effect: str | None = None
        """Why the code must run on every step, if it must."""
        count = 0
        # A function that is met late may name an attribute of an object that was met early.
        while count < len(self._names) and not self.effect:
            count = len(self._names)
            try:
                self.effect = self._walk()
            except Exception as error:
                self.effect = f"it reaches something that cannot be inspected: {error}"

    def have_changed(self) -> bool:
        return self._is_partial or not all(_is_same(look(), then) for look, then in self._seen)

    def _walk(self) -> str | None:
        self._seen: list[tuple[_Look, Any]] = []
        self._is_partial = sets_an_item = False
        pending, met = list(self._roots), {}
        while pending:
            x = pending.pop()
            if id(x) in met or isinstance(x, int | float | str | types.CodeType | None):
                continue
            met[id(x)] = x
            if len(met) > _MOST:
                return "it reaches too many objects to check"
            if _package(x).startswith(("numpy.random", "random", "_random")):
                return "it draws its own random numbers"
            if isinstance(x, types.BuiltinFunctionType) and _is_readers(x):
                return f"it calls {x.__name__}"
            if look := self._look(x):
                self._seen.append((look, parts := look()))
                pending += () if isinstance(parts, bytes) else parts
            if isinstance(x, types.FunctionType) and _is_readers(x):
                code, self.has_code = _read(x.__code__), True
                if code.effect:
                    return f"{x.__name__} {code.effect}"
                self._names |= code.names
                sets_an_item |= code.sets_an_item
        if sets_an_item and any(isinstance(x, _MUTABLE) for x in met.values()):
            return "it may assign to an item of something outside it"
        return None

    def _look(self, x: Any) -> _Look | None:
        if isinstance(x, Record):
            return lambda: (type(x), *x.settings.values())
        if isinstance(x, types.FunctionType):
            return functools.partial(_named_by, x) if _is_readers(x) else None
        if isinstance(x, functools.partial):
            return lambda: (x.func, *x.args, *x.keywords.values())
        if isinstance(x, types.MethodType | staticmethod | classmethod):
            return lambda: (x.__func__, getattr(x, "__self__", None))
        if isinstance(x, property | functools.cached_property):
            return lambda: (x.fget if isinstance(x, property) else x.func,)
        if backend_of(x) in ("numpy", "torch"):
            is_small = self._fits(math.prod(x.shape))
            return (lambda: to_numpy(x).tobytes()) if is_small else None
        if isinstance(x, (*_MUTABLE, tuple)):
            if not self._fits(len(x)):
                return None
            return lambda: (type(x), *x, *(x.values() if isinstance(x, dict) else ()))
        is_namespace = isinstance(x, types.SimpleNamespace)
        return self._attributes(x) if is_namespace or _is_readers(x) else None

    def _fits(self, size: int) -> bool:
        self._is_partial |= size > _MOST
        return size <= _MOST

    def _attributes(self, x: Any) -> _Look:
        """Only those that the code names, since a trainer or a module holds much else."""
        held, names = getattr(x, "__dict__", {}), list(self._names)
        if isinstance(x, type):
            if issubclass(x, Record):  # optlab calls these, so the reader's code need not.
                names += [k for k in held if k not in self._unused and not k.startswith("__")]
            return lambda: (*x.__bases__, *held, *map(held.get, names))
        kind = type(x)
        slots = [k for k in names if isinstance(getattr(kind, k, 0), types.MemberDescriptorType)]
        return lambda: (kind, *map(held.get, names), *(getattr(x, k, None) for k in slots))


def _is_same(now: Any, then: Any) -> bool:
    if isinstance(now, bytes):
        return bool(now == then)
    return len(now) == len(then) and all(map(operator.is_, now, then))


def _package(x: Any) -> str:
    if isinstance(x, types.ModuleType):
        return x.__name__
    if isinstance(x, types.FunctionType):  # Not `__module__`, which a decorator copies.
        return str(x.__globals__.get("__name__"))
    is_named = isinstance(x, type | types.BuiltinFunctionType)
    return str((x if is_named else type(x)).__module__)


def _is_readers(x: Any) -> bool:
    return _package(x).partition(".")[0] not in _KNOWN


def _named_by(function: types.FunctionType) -> tuple[Any, ...]:
    """A function's code, which a reload replaces, its globals, imports, closure and defaults."""
    code, empty = _read(function.__code__), types.CellType()
    return (
        function.__code__,
        *map(function.__globals__.get, code.globals),
        *map(sys.modules.get, code.imports),
        *[cell.cell_contents for cell in function.__closure__ or () if cell != empty],
        *(function.__defaults__ or ()),
        *(function.__kwdefaults__ or {}).values(),
    )


class _Code(NamedTuple):
    """What a function's bytecode shows, that of the functions inside it included."""

    names: frozenset[str]
    globals: tuple[str, ...]
    imports: tuple[str, ...]
    sets_an_item: bool
    effect: str | None


@functools.lru_cache(1024)
def _read(code: types.CodeType) -> _Code:
    codes = list(_nested(code))
    steps = [step for each in codes for step in dis.get_instructions(each)]
    names = {name for each in codes for name in each.co_names}

    def operands(*ops: str) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(step.argval for step in steps if step.opname in ops))

    stored = operands("STORE_GLOBAL", "STORE_ATTR")
    stored += tuple(name for name in operands("STORE_DEREF") if name in code.co_freevars)
    effects = [f"uses {name}" for name in sorted(names & _EFFECTS)]
    effects += [f"assigns to {name}" for name in stored]
    # A handler would hide the error by which a stand-in says that it cannot follow.
    pairs = itertools.pairwise(step.opname for step in steps)
    if any(a == "PUSH_EXC_INFO" and b != "WITH_EXCEPT_START" for a, b in pairs):
        effects.append("handles an exception")
    texts = {x for x in operands("LOAD_CONST") if isinstance(x, str) and x.isidentifier()}
    return _Code(
        frozenset(names | texts),
        operands("LOAD_GLOBAL"),
        operands("IMPORT_NAME"),
        bool(operands("STORE_SUBSCR", "STORE_SLICE")),
        next(iter(effects), None),
    )


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)

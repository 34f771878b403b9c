"""Let a reader's function say `math.sin`, which takes only floats, and still be differentiated."""

import builtins
import functools
import math
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from optlab.arrays.backend import Proxy
from optlab.errors import log
from optlab.problems.number import Number, on_numbers

_SAME = (
    "sqrt cbrt exp exp2 expm1 log1p log2 log10 sin cos tan sinh cosh tanh erf erfc floor ceil "
    "trunc fabs fmod copysign degrees radians isfinite isinf isnan"
)
_RENAMED = {
    "pow": "power", "asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2",
    "asinh": "arcsinh", "acosh": "arccosh", "atanh": "arctanh",
}  # fmt: skip


def _logarithm(x: Any, base: Any = None) -> Any:
    return Number.apply("log", x) if base is None else _logarithm(x) / _logarithm(base)


def _hypot(*sides: Any) -> Any:
    return functools.reduce(functools.partial(Number.apply, "hypot"), sides, 0.0)


def _for_any_number(real: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    def function(*args: Any) -> Any:
        if any(isinstance(arg, Number) for arg in args):
            return ours(*args)
        if any(isinstance(arg, Proxy) for arg in args):  # A live figure's slider.
            return on_numbers(ours, *args)
        try:
            return real(*args)
        except (OverflowError, ValueError) as error:  # A run can report an infinity or a NaN.
            log("problems", "numpy takes over from math: %s", error)
            return float(on_numbers(ours, *map(np.float64, args)))

    return function


def _fsum(terms: Any) -> Any:
    terms = list(terms)
    return sum(terms, 0.0) if any(isinstance(x, Proxy) for x in terms) else math.fsum(terms)


def _dist(p: Any, q: Any) -> Any:
    return _FUNCTIONS["hypot"](*(a - b for a, b in zip(p, q, strict=True)))


_OURS: dict[str, Callable[..., Any]] = {"log": _logarithm, "hypot": _hypot}
_OURS |= {
    k: functools.partial(Number.apply, _RENAMED.get(k, k)) for k in [*_SAME.split(), *_RENAMED]
}
_FUNCTIONS = {name: _for_any_number(getattr(math, name), ours) for name, ours in _OURS.items()}
_FUNCTIONS |= {"fsum": _fsum, "dist": _dist}
_MODULE = types.SimpleNamespace(**(vars(math) | _FUNCTIONS))


def _is_from_math(x: Any) -> bool:
    return isinstance(x, types.BuiltinFunctionType) and x.__self__ is math


def _names_math(function: types.FunctionType) -> bool:
    """Whether a helper from another module uses `math` itself."""
    names = function.__code__.co_names
    found = map(function.__globals__.get, names)
    return "math" in names or any(x is math or _is_from_math(x) for x in found)


class _Globals(dict[str, Any]):
    """A live view of a module's names, in which `math` is ours, in helper functions too."""

    def __init__(self, names: dict[str, Any]) -> None:
        own = vars(builtins) | {"__import__": self._import}
        super().__init__(__builtins__=own, __name__=names.get("__name__"))
        self.names = names

    def __missing__(self, name: str) -> Any:
        return self.swapped(self.names[name])

    def _import(self, name: str, _: Any = None, *rest: Any, **options: Any) -> Any:
        return self.swapped(builtins.__import__(name, self.names, *rest, **options))

    def call(self, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        """Python assigns to a `global` in this view, so it is handed on to the module."""
        try:
            return function(*args, **options)
        finally:
            for name in self.keys() - {"__builtins__", "__name__"}:
                self.names[name] = self.pop(name)

    def swapped(self, found: Any) -> Any:
        if found is math:
            return _MODULE
        if _is_from_math(found):
            return _FUNCTIONS.get(found.__name__, found)
        if not isinstance(found, types.FunctionType):
            return found
        if found.__globals__ is not self.names:
            return with_array_math(found) if _names_math(found) else found
        cells = found.__closure__ and tuple(map(self._cell, found.__closure__))
        defaults = found.__defaults__ and tuple(map(self.swapped, found.__defaults__))
        copy = types.FunctionType(found.__code__, self, None, defaults, cells)
        copy.__kwdefaults__, copy.__dict__ = found.__kwdefaults__, found.__dict__
        return copy

    def _cell(self, cell: types.CellType) -> types.CellType:
        held = cell.cell_contents
        if isinstance(held, types.FunctionType):
            # Swapped when it is called, since a function can be in its own closure.
            return types.CellType(lambda *args, **named: self.swapped(held)(*args, **named))
        return cell if self.swapped(held) is held else types.CellType(self.swapped(held))


def with_array_math(function: Any) -> Any:
    """A copy of `function` that finds our `math` under that name. The original is not changed."""
    if isinstance(function, functools.partial):
        return functools.partial(
            with_array_math(function.func), *function.args, **function.keywords
        )
    if isinstance(function, types.MethodType):
        return functools.partial(with_array_math(function.__func__), function.__self__)
    if isinstance(function, types.FunctionType):
        names = _Globals(function.__globals__)
        return functools.partial(names.call, names.swapped(function))
    if isinstance(type(function).__call__, types.FunctionType):
        return with_array_math(function.__call__)
    return _Globals({}).swapped(function)

"""Mark a function that the compiler records as one operation, and later calls on real arrays.

So it keeps what it does for each backend, and may branch on its arguments' values.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

_F = TypeVar("_F", bound=Callable[..., Any])


def one_operation(shapes: Callable[..., Any]) -> Callable[[_F], _F]:
    """For a function of matrices. `shapes` takes theirs to the result's, or to a list of those."""

    def record(recorder: Any, function: Any, *arrays: Any) -> Any:
        if arrays[0].ndim != 2:  # The shapes are those of a single matrix.
            return function(*arrays)
        return recorder.record_call(function, arrays, (), shapes(*(x.shape for x in arrays)))

    return functools.partial(_recorded, record)


def one_constant(shape: Callable[[Any], Any]) -> Callable[[_F], _F]:
    """For a function of a size and a model, of which it reads no entry."""

    def record(recorder: Any, function: Any, size: Any, _: Any) -> Any:
        size = tuple(size) if isinstance(size, list) else size
        return recorder.record_call(function, (), (size,), shape(size))

    return functools.partial(_recorded, record)


def _recorded(record: Callable[..., Any], function: Any) -> Any:
    @functools.wraps(function)
    def recorded(*args: Any, **named: Any) -> Any:
        if named:
            args = inspect.signature(function).bind(*args, **named).args
        for x in args:
            if hasattr(type(x), "record_call"):
                return record(x, function, *args)
        return function(*args)

    return recorded

"""Problems by name, or from a reader's function."""

import importlib
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from optlab.arrays.backend import Array, is_symbolic
from optlab.errors import nearest
from optlab.problems.base import Problem
from optlab.problems.landscapes import LANDSCAPES, Custom
from optlab.problems.matrix import Matrix
from optlab.problems.model import Model

# Each is loaded on first use: together they take longer to import than a landscape takes to run.
MODELS = {
    "linear": ("supervised", "Linear"),
    "logistic": ("supervised", "Logistic"),
    "mlp": ("supervised", "MLP"),
    "gru": ("text", "GRU"),
    "transformer": ("text", "Transformer"),
    "click": ("click", "Click"),
}
_SMALL: dict[str, type[Problem]] = {**LANDSCAPES, Matrix.name: Matrix}
PROBLEMS = (*_SMALL, *MODELS)
ProblemLike: TypeAlias = str | Problem | Model | Callable[[Array, Array], Array]


def problem(source: ProblemLike, /, **options: Any) -> Any:
    """Build a problem from its name or from your own function of (x, y).

    All take `seed`. Landscapes take `noise` and `start`, and functions of (x, y) take `window`.
    """
    if isinstance(source, Problem | Model):
        return source.replace(**options) if options else source
    if isinstance(source, str):
        if source.lower() not in PROBLEMS:
            raise ValueError(f"There is no problem named {source!r}. {nearest(source, PROBLEMS)}")
        if not is_model(source):
            return _SMALL[source.lower()](**options)
        module, name = MODELS[source.lower()]
        return getattr(importlib.import_module(f"optlab.problems.{module}"), name)(**options)
    if not callable(source):
        raise TypeError(f"Expected a problem's name or a function of (x, y), not {source!r}.")
    custom = Custom(function=source, **options)
    try:
        inspect.signature(source).bind(0.0, 0.0)
    except TypeError:
        raise TypeError(f"{custom.title} must take two numbers: def f(x, y): ...") from None
    except ValueError:
        pass  # A function written in C has no signature to read.
    with np.errstate(all="ignore"):
        value = custom.loss(custom.start)
    if is_symbolic(value) and np.shape(value) == ():  # It depends on a live figure's slider.
        return custom
    if np.shape(value) != () or np.asarray(value).dtype.kind not in "fiu":
        raise TypeError(f"{custom.title} must return one real number, not {value!r}.")
    if "start" not in options and not np.isfinite(value):
        return problem(source, start=(2.0, 2.0), **options)  # Logarithms and roots need this.
    _check_meaning(custom, value)
    return custom


def _check_meaning(custom: Custom, on_floats: float) -> None:
    """Refuse a function that tells optlab's numbers from floats, as `isinstance` does."""
    try:
        with np.errstate(all="ignore"):
            ours = custom.objective(custom.start)[0]
            if not np.isfinite(on_floats) or np.isclose(ours, on_floats, rtol=1e-5, atol=1e-8):
                return
            again = custom.loss(custom.start), custom.objective(custom.start)[0]
    except Exception:
        return  # It can still be drawn, and a run will say why it has no gradient.
    if np.array_equal(again, (on_floats, ours), equal_nan=True):  # Else it draws random numbers.
        raise TypeError(
            f"At {custom.start}, {custom.title} is {on_floats:.6g} on floats but {ours:.6g} on the "
            "numbers that carry its derivatives. Write it without tests of type, complex numbers, "
            "or changes in place to part of an array."
        )


def is_model(source: ProblemLike) -> bool:
    """Whether a problem, or the one of that name, is a model."""
    return source.lower() in MODELS if isinstance(source, str) else isinstance(source, Model)


def list_problems(kind: str | None = None) -> list[str]:
    """The names that `problem` takes, sorted: all, or only those of "landscape" or "model"."""
    kinds = ("landscape", "model")
    if kind is not None and kind not in kinds:
        raise ValueError(f"There is no kind of problem named {kind!r}. {nearest(kind, kinds)}")
    return sorted(name for name in PROBLEMS if kind in (None, kinds[is_model(name)]))

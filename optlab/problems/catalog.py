"""Problems by name, or from a reader's formula or function."""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from optlab.arrays.backend import Array, is_symbolic
from optlab.errors import log, nearest
from optlab.problems import own
from optlab.problems.base import Problem
from optlab.problems.landscapes import LANDSCAPES, Custom
from optlab.problems.matrix import Matrix
from optlab.problems.model import Model

PLANES = ("spirals", "moons", "circles", "points")
MODELS = ("linear", "logistic", "mlp", "gru", "transformer", "click", *PLANES)
_SMALL: dict[str, type[Problem]] = {**LANDSCAPES, Matrix.name: Matrix}
PROBLEMS = (*_SMALL, *MODELS)
ProblemLike: TypeAlias = str | Problem | Model | Callable[[Array, Array], Array]


def problem(source: ProblemLike, /, **options: Any) -> Any:
    """Build a problem from its name, a formula such as "x^2 + a y^2", or a function of (x, y).

    All take `seed`. Landscapes take `noise` and `start`, and functions of (x, y) take `window`.
    A formula also takes a value for each of its letters.

    A torch module takes `data`, `loss`, `batch_size` and `validation`. A JAX function of
    (params, batch) takes `params` in place of `loss`.
    """
    if isinstance(source, Problem | Model):
        return source.replace(**options) if options else source
    if isinstance(source, str):
        if source.lower() in PROBLEMS:
            return (_SMALL.get(source.lower()) or _model_class(source.lower()))(**options)
        return _formula(source, options)
    if own.is_own(source, options):
        return own.own_model(source, options)
    if not callable(source):
        raise TypeError(f"Expected a problem's name or a function of (x, y), not {source!r}.")
    custom = Custom(function=source, **options)
    try:
        inspect.signature(source).bind(0.0, 0.0)
    except TypeError:
        raise TypeError(f"{custom.title} must take two numbers: def f(x, y): ...") from None
    except ValueError as error:  # A function written in C has no signature to read.
        log("problem", "The arguments of %s are not checked: %s", custom.title, error)
    try:
        if "start" not in options:
            custom = custom.replace(start=custom.suitable_start())
        with np.errstate(all="ignore"):
            value = custom.loss(custom.start)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        error.add_note(f"It was given two numbers. For a network, pass {own.JAX_CALL}.")
        raise
    if is_symbolic(value) and np.shape(value) == ():  # It depends on a live figure's slider.
        return custom
    if np.shape(value) != () or np.asarray(value).dtype.kind not in "fiu":
        raise TypeError(f"{custom.title} must return one real number, not {value!r}.")
    custom.check_meaning(custom.start, value)
    return custom


def _formula(text: str, options: dict[str, Any]) -> Custom:
    from optlab.problems.formula import Formula, is_formula

    if not is_formula(text):
        raise ValueError(f"There is no problem named {text!r}. {nearest(text, PROBLEMS)}")
    formula = Formula(text, **options)
    return formula if "start" in options else formula.replace(start=formula.suitable_start())


def _model_class(name: str) -> type[Model]:
    # Together these take longer to import than a landscape takes to run.
    from optlab.problems.click import Click
    from optlab.problems.plane import PATTERNS, Points
    from optlab.problems.supervised import MLP, Linear, Logistic
    from optlab.problems.text import GRU, Transformer

    return (Linear, Logistic, MLP, GRU, Transformer, Click, *PATTERNS, Points)[MODELS.index(name)]


def is_model(source: ProblemLike) -> bool:
    """Whether a problem, or the one of that name, is a model."""
    if isinstance(source, str):
        return source.lower() in MODELS
    return isinstance(source, Model) or own.is_own(source, {})


def list_problems(kind: str | None = None) -> list[str]:
    """The names that `problem` takes, sorted: all, or only those of "landscape" or "model"."""
    kinds = ("landscape", "model")
    if kind is not None and kind not in kinds:
        raise ValueError(f"There is no kind of problem named {kind!r}. {nearest(kind, kinds)}")
    return sorted(name for name in PROBLEMS if kind in (None, kinds[is_model(name)]))

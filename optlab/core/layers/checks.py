"""Checks on the parameters and gradients that a caller passes."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from optlab.arrays.backend import Array, backend_of
from optlab.arrays.conversion import dtype_name
from optlab.arrays.tree import where_is
from optlab.core.specs import has_marks

_WORKING = (np.dtype("float64"), np.dtype("float32"))
_ON_NUMPY = frozenset({np.ndarray, int, float})

# JAX and the code generator take numpy arrays as their own.
_MIXED = {("jax", "numpy"), ("proxy", "numpy"), ("numpy", "proxy")}


def are_ordinary(params: dict[str, Any], grads: dict[str, Any], state: Any) -> bool:
    """Whether all are numpy's real arrays and fit, with nothing to refuse or convert."""
    held = state.get("leaves") if type(state) is dict and len(state) == 2 else None
    if not (type(held) is dict and params and params.keys() == grads.keys() == held.keys()):
        return False
    for name, w in params.items():
        g, slots = grads[name], held[name]
        if not (type(w) is type(g) is np.ndarray and w.dtype in _WORKING and w.size):
            return False
        if w.dtype != g.dtype or w.shape != g.shape or has_marks(tuple(slots)):
            return False
        if not _ON_NUMPY.issuperset(map(type, slots.values())):
            return False
    return True


def _as_array(x: Any) -> Any:
    return np.asarray(x) if isinstance(x, float | complex) else x


def parameters(
    flat: dict[str, Any], frozen: Callable[[str], bool] | None = None
) -> dict[str, Array]:
    """The parameters by name, all floating-point arrays of one backend. Frozen ones drop out."""
    leaves = {name: _as_array(w) for name, w in flat.items() if w is not None}
    if not leaves:
        raise ValueError("There are no parameters. Pass an array, or a dict or list of arrays.")
    if frozen:
        leaves = {name: w for name, w in leaves.items() if not frozen(name)}
    first = next(iter(leaves), "")
    for name, w in leaves.items():
        if backend_of(w) == "python":
            raise TypeError(
                f"The parameter at {where_is(name)} is of type {type(w).__name__}. Pass numpy, "
                "torch or JAX arrays, alone or in dicts, lists and tuples."
            )
        if not dtype_name(w).startswith(("float", "bfloat", "complex")):
            raise TypeError(
                f"The parameter at {where_is(name)} has dtype {dtype_name(w)}, which cannot take "
                "small steps. Convert it to floating point."
            )
        if backend_of(w) != backend_of(leaves[first]):
            raise TypeError(
                f"The parameter at {name!r} is from {backend_of(w)}, but the one at {first!r} is "
                f"from {backend_of(leaves[first])}. Use one library for all of them."
            )
    return leaves


def gradients(
    given: dict[str, Any], leaves: dict[str, Array], frozen: Callable[[str], bool] | None = None
) -> dict[str, Array]:
    """The gradients by name, as dense arrays that fit `leaves`."""
    return {k: fitting(k, leaves[k], g) for k, g in matched(given, leaves, frozen).items()}


def matched(
    given: dict[str, Any], leaves: dict[str, Array], frozen: Callable[[str], bool] | None = None
) -> dict[str, Array]:
    """The gradients by name, matched with `leaves`. A None drops out, with all that is under it."""
    found = {name: _as_array(g) for name, g in given.items() if g is not None}
    if frozen:
        found = {name: g for name, g in found.items() if not frozen(name)}
    for name in sorted(leaves.keys() - given.keys()):
        labels = name.split("/")
        parents = ("/".join(labels[:n]) for n in range(len(labels)))
        if not any(given.get(parent, ...) is None for parent in parents):
            raise ValueError(
                f"The parameter at {where_is(name)} has no gradient; there are gradients at "
                f"{_some(found)}. Give them the parameters' structure, with None for any to skip."
            )
    if strays := [name for name in found if name not in leaves]:
        raise ValueError(
            f"The gradient at {where_is(strays[0])} has no parameter; there are parameters at "
            f"{_some(leaves)}. Give the gradients the parameters' structure."
        )
    return found


def dense(g: Any, w: Array) -> Any:
    """A sparse gradient as the array that it stands for. Entries listed twice add up."""
    backend = backend_of(g)
    if backend == "torch":
        return g if g.layout is sys.modules["torch"].strided else g.to_dense()
    if backend == "python" and hasattr(g, "dense_like"):
        return g.dense_like(w)
    if backend == "python" and hasattr(g, "todense"):  # scipy's and JAX's
        return g.toarray() if hasattr(g, "toarray") else g.todense()
    return g


def fitting(name: str, w: Array, g: Any) -> Array:
    """g as a dense array, once it is known to be a gradient that w can have."""
    g = dense(g, w)
    if type(g) is type(w) and g.shape == w.shape and g.dtype == w.dtype:
        return g
    place, pair = where_is(name), (backend_of(w), backend_of(g))
    if pair[0] != pair[1] and pair not in _MIXED:
        raise TypeError(
            f"The gradient at {place} is a {backend_of(g)} {type(g).__name__}, but its parameter "
            f"is a {backend_of(w)} array. Convert the gradient."
        )
    if tuple(g.shape) != tuple(w.shape):
        raise ValueError(
            f"The gradient at {place} has shape {tuple(g.shape)}, but its parameter has shape "
            f"{tuple(w.shape)}. They must be equal."
        )
    if "complex" in dtype_name(g) and "complex" not in dtype_name(w):
        raise TypeError(
            f"The gradient at {place} is complex, but its parameter is real. Pass its real part."
        )
    return g


def _some(leaves: dict[str, Array]) -> str:
    names = [where_is(name) for name in leaves]
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "") or "no place"

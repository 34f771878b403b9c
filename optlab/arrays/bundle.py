"""All the arrays of a tree, acting as one long vector."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from optlab.arrays import ops
from optlab.arrays.backend import Array, Proxy, backend_of, call


class Bundle(Proxy):
    """Arithmetic acts on each part, and `sum` and `max` reduce over all of them.

    This is how code written for one array takes sums over the whole tree (L-BFGS, SAM, global
    clipping), with no copy into a flat vector and with its state still kept leaf by leaf.
    """

    rank = 5

    def __init__(self, parts: Iterable[Array]) -> None:
        self.parts = list(parts)

    @classmethod
    def apply(cls, name: str, *args: Any, **options: Any) -> Any:
        count = next(len(arg.parts) for arg in args if isinstance(arg, Bundle))
        parts = [call(name, *(part(arg, i) for arg in args), **options) for i in range(count)]
        if name not in ("sum", "max", "mean") or "axis" in options:
            return Bundle(parts)
        if any(map(_stands_for_many, parts)):  # Only they know how many leaves there are.
            if name == "mean":
                return call("sum", args[0]) / call("sum", ops.ones_like(args[0]))
            return call("across", *parts, by=name)
        if name == "mean":
            return call("sum", args[0]) / sum(math.prod(x.shape) for x in args[0].parts)
        total = parts[0]
        for other in parts[1:]:
            total = call("add" if name == "sum" else "maximum", total, other)
        return total

    def __getitem__(self, index: Any) -> "Bundle":
        return Bundle(x[index] for x in self.parts)

    def __bool__(self) -> bool:
        raise TypeError("A whole tree has no single truth value. Branch with optlab.ops.where.")


def _stands_for_many(x: Any) -> bool:
    return isinstance(x, Proxy) and x.stands_for_many


def part(x: Any, i: int) -> Any:
    """Leaf i's share of x. What is not a bundle is common to all leaves."""
    return x.parts[i] if isinstance(x, Bundle) else x


def repeat(body: Callable[..., tuple[Array, ops.Carry]], carry: ops.Carry, limit: int) -> ops.Carry:
    """`ops.repeat`, for a carry that holds bundles and tuples as well as scalars."""

    def turn(*flat: Array) -> tuple[Array, ops.Carry]:
        done, new = body(*_rebuilt(carry, iter(flat)))
        return done, tuple(_flattened(new))

    return _rebuilt(carry, iter(ops.repeat(turn, tuple(_flattened(carry)), limit)))


def refresh(due: Bundle, compute: Callable[[], Bundle], old: Bundle) -> Bundle:
    """`where(due, compute(), old)` with one truth value a leaf. Skips `compute` if none is true."""
    any_due = ops.max(ops.where(due, 1, 0)) > 0

    def by_place(x: Bundle) -> dict[Any, Array]:
        return dict(enumerate(x.parts))

    new = ops.when(any_due, lambda: by_place(ops.where(due, compute(), old)), by_place(old))
    return Bundle(new.values())


def _pieces(x: Any) -> Iterable[Any] | None:
    """What x must be split into for `ops.repeat`. A trace of entries carries only scalars."""
    if isinstance(x, Bundle):
        return x.parts
    is_split = backend_of(x) == "proxy" and x.ndim and not x.stands_for_many
    return x if isinstance(x, tuple) or is_split else None


def _flattened(x: Any) -> list[Array]:
    pieces = _pieces(x)
    return [x] if pieces is None else [leaf for piece in pieces for leaf in _flattened(piece)]


def _rebuilt(model: Any, flat: Iterator[Array]) -> Any:
    pieces = _pieces(model)
    if pieces is None:
        return next(flat)
    join: Any = type(model) if isinstance(model, Bundle | tuple) else ops.stack
    join = getattr(join, "_make", join)  # A named tuple takes a list only this way.
    return join([_rebuilt(piece, flat) for piece in pieces])

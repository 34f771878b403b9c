"""Hold a trace of a reader's code against plain Python, before anything relies on it.

A trace calls the code once, on stand-ins. It can take the place of every plain call only if

1. the code changes nothing outside itself, and draws no numbers of its own;
2. it takes the same path on stand-ins as on real values;
3. it catches none of the errors that only real values raise; and
4. the trace gives the same numbers.

Each is found out by running the code. `rehearsal` watches a call, `snapshot` finds all that it
can reach, `marks` put back whatever it changed, and `evaluate` gives a trace's numbers. optlab's
own code is not checked.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from optlab.arrays.conversion import to_numpy
from optlab.codegen.trace import Untranslatable
from optlab.codegen.verify.rehearsal import Path, Rehearsal
from optlab.codegen.verify.snapshot import Snapshot
from optlab.errors import log

_T = TypeVar("_T")

Probe = Callable[[], Sequence[Any]]
"""A plain call of the code. It gives some numbers and arrays."""


def has_readers_code(*roots: Any) -> bool:
    """Whether these objects hold or inherit any Python that is not optlab's own."""
    found = Snapshot(roots, whole=False)
    return bool(found.codes or found.obstacle)


def check(
    roots: Sequence[Any],
    trace: Callable[[], _T],
    points: Iterable[Any],
    plain: Callable[[Any], Sequence[Any]],
    translated: Callable[[_T, Any], Sequence[Any]],
) -> _T:
    """What `trace()` records of the code that `roots` hold, if it passes. Else Untranslatable.

    At each of the points, `translated(record, point)` must give what `plain(point)` gives.
    """
    if not has_readers_code(*roots):
        return trace()
    traced = Rehearsal(roots, trace)
    for point, numbers in compare_paths(traced, points, plain):
        compare_numbers(numbers, functools.partial(translated, traced.result, point))
    return traced.result


def compare_paths(
    traced: Rehearsal, points: Iterable[Any], plain: Callable[[Any], _T]
) -> list[tuple[Any, _T]]:
    """Checks 2 and 3. Returns those points at which plain Python has a result, each with it."""
    results, taken = list[tuple[Any, _T]](), set[Path]()
    for point in points:
        try:
            real = Rehearsal(traced.roots, functools.partial(plain, point))
        except Untranslatable as error:
            if not (results and isinstance(error.__cause__, ArithmeticError | ValueError)):
                raise
            log("verify", "A probe is outside the code's domain: %s", error.__cause__)
            continue
        results.append((point, real.result))
        taken |= real.paths
    calls = {path.call for path in traced.paths}
    # A real value may overflow half way. If that is caught, the catcher's own path differs.
    ended = {path for path in taken if path.call in calls and not path.raised}
    if odd := (traced.paths - taken) | (ended - traced.paths):
        name = min(path.name for path in odd)
        raise Untranslatable(f"{name} takes another path on real values than on optlab's stand-ins")
    for code, line in traced.guarded_lines:
        if traced.survives_error(code, line):
            raise Untranslatable(f"{code.co_name} catches errors that only real values raise")
    return results


def compare_numbers(plain: Sequence[Any], translated: Probe, tolerance: float = 1e-7) -> None:
    """Check 4, to within rounding of each array's largest entry."""
    with np.errstate(all="ignore"):
        try:
            pairs = [*zip(map(_flat, plain), map(_flat, translated()), strict=True)]
        except (ArithmeticError, LookupError, ValueError) as error:
            raise Untranslatable(f"its translation raised {error!r}") from error
        for a, b in pairs:
            scale = np.abs(a[np.isfinite(a)]).max(initial=0)
            if a.shape != b.shape or not np.allclose(a, b, 0, tolerance * scale, equal_nan=True):
                raise Untranslatable("its translation gives other numbers than Python does")


def _flat(x: Any) -> np.ndarray:
    return to_numpy(x).astype(float).ravel()

"""The numbers that a learner reports on each step, under AXLearn's names."""

import math
from collections.abc import Collection
from typing import Any

from optlab.arrays import ops, tree
from optlab.arrays.backend import Array, backend_of
from optlab.arrays.bundle import Bundle
from optlab.arrays.conversion import cast
from optlab.core import precision
from optlab.core.layers.checks import dense
from optlab.core.optimizer import Optimizer
from optlab.core.state import Leaves, State
from optlab.rules.adafactor import Adafactor
from optlab.training.inputs import is_float

AXLEARNS_LEAST_RMS = 1e-3


def checked(choice: Any) -> bool | tuple[str, ...]:
    if isinstance(choice, bool):
        return choice
    if not (isinstance(choice, list | tuple) and all(isinstance(path, str) for path in choice)):
        raise ValueError(
            f"per_variable_summaries must be True, False or a list of paths, not {choice!r}."
        )
    return tuple(choice)


def of_optimizer(opt: Optimizer, before: State, after: State, stepped: Collection[str]) -> Leaves:
    t = before["shared"]["step"] + 1
    found = {"lr_schedule_step": t, "schedule_step": t}
    if (lr := opt.hyperparameters(before).get("lr")) is not None:
        # AXLearn's Adafactor changes the sign in a later stage.
        sign = 1 if issubclass(opt.base, Adafactor) else -1
        found |= {"learning_rate": lr, "schedule_scale": sign * lr}
    for slot in getattr(opt.rule, "reported", ()):
        for name in after["leaves"].keys() & set(stepped):
            found[tree.join(tree.path(name), slot)] = after["leaves"][name][slot]
    return {f"optimizer/{key}": x for key, x in found.items()}


def of_variables(
    opt: Optimizer, choice: bool | tuple[str, ...], params: Leaves, grads: Leaves
) -> Leaves:
    if not choice:
        return {}
    entries = {name: _entries(g, params[name]) for name, g in grads.items()}
    if choice is not True:
        return {f"grad_norm/{path}": _norm_under(path, entries) for path in choice}
    kinds = {"param_rms": {k: _entries(w, w) for k, w in params.items()}, "grad_rms": entries}
    least = AXLEARNS_LEAST_RMS if opt.like == "axlearn" else 0.0
    return {
        f"{kind}/{tree.path(name)}".rstrip("/"): ops.maximum(_rms(x, params[name]), least)
        for kind, arrays in kinds.items()
        for name, x in arrays.items()
    }


def _entries(x: Any, w: Array) -> Array:
    """x as a real array. Of a sparse tensor, only what it stores."""
    x = x.coalesce().values() if backend_of(x) == "torch" and x.is_sparse else dense(x, w)
    return precision.widen(x, w) if is_float(w) else cast(x, "float32")


def _rms(entries: Array, w: Array) -> Array:
    """The root mean square over all of w's places, which may be more than `entries` has."""
    stored = math.prod(entries.shape)
    return ops.rms(entries) * math.sqrt(stored / math.prod(w.shape)) if stored else ops.sum(entries)


def _norm_under(subtree: str, entries: Leaves) -> Array:
    prefix = subtree.rstrip("/") + "/" if subtree else ""
    chosen = [x for name, x in entries.items() if f"{tree.path(name)}/".startswith(prefix)]
    return ops.norm(Bundle(chosen)) if chosen else 0.0

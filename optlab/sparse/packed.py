"""The row update as OneFlow's embedding operators take it, with weights and slots side by side."""

import numpy as np

from optlab.arrays import ops
from optlab.arrays.backend import Array, is_symbolic
from optlab.arrays.conversion import like
from optlab.core.builtin import builtin
from optlab.core.hyper import Hyper, hyper
from optlab.core.optimizer import Optimizer
from optlab.core.precision import detached
from optlab.dialects.quirks.adam import UncorrectedM, UncorrectedV
from optlab.rules.adam import Adam, AdamW
from optlab.sparse.indexing import floats, library, widened
from optlab.sparse.rows import Rows
from optlab.sparse.rowwise import RowWise, one_number

_STEP = Hyper(1, int, bounds={"at_least": 1})
_COLUMNS = {"FTRL": ("n", "z")}
"""Where OneFlow's order of the slots is not the rule's own."""


def update_packed(
    opt: Optimizer,
    rows: Array,
    grads: Array,
    t: Array,
    *,
    num_unique: Array = None,
    c1: Array = None,
    c2: Array = None,
    scale: Array = 1.0,
    down_scale_by: Array = None,
    skip_if: Array = False,
) -> Array:
    """Step number `t`, from 1, for rows that a store outside optlab keeps.

    `grads` has E columns, and `rows` has E for the weights and E for each slot: Adam [w|m|v],
    AdaGrad [w|n], FTRL [w|n|z]. Rows after the first `num_unique` come back as they were.
    Adam divides m by `c1` and v by `c2`, if given, in place of its own corrections. The other
    keywords are those of `RowWise.step`.
    """
    opt = RowWise(opt)
    if given := {k: one_number(k, c) for k, c in {"c1": c1, "c2": c2}.items() if c is not None}:
        opt.dense = _corrected(opt.dense, given)
    rows, grads = floats(rows, "rows"), floats(grads, "grads")
    t = _STEP.check("t", one_number("t", t))
    if rows.ndim != 2 or grads.ndim != 2 or len(rows) != len(grads):
        raise ValueError(
            f"rows has shape {tuple(rows.shape)} and grads {tuple(grads.shape)}. Pass two "
            "matrices with the same number of rows."
        )
    count, width = grads.shape
    wide = widened(rows)
    state = opt.init(wide[:, :width])
    slots = state["leaves"][""]
    names = _COLUMNS.get(opt.base.__name__) or tuple(k for k in slots if k != "t")
    if any(np.shape(slots[k]) != (count, width) for k in names):
        raise ValueError(f"{opt.label} has slots that are not rows. Use its own step.")
    if rows.shape[1] != width * (1 + len(names)):
        raise ValueError(
            f"{opt.label} packs [{'|'.join(('w', *names))}], so gradients of {width} columns need "
            f"rows of {width * (1 + len(names))}, not {rows.shape[1]}."
        )
    slots |= {k: wide[:, i * width : (i + 1) * width] for i, k in enumerate(names, 1)}
    slots["t"] = state["shared"]["step"] = like(t - 1, slots["t"])

    limit = Hyper(0, int, bounds={"at_least": 0, "at_most": count})
    valid = count if num_unique is None else one_number("num_unique", num_unique)
    valid = limit.check("num_unique", valid)
    options = {"scale": scale, "down_scale_by": down_scale_by, "skip_if": skip_if}
    if is_symbolic(valid):
        is_valid = (np.arange(count) < valid)[:, None]
        g = Rows(np.arange(count), ops.where(is_valid, grads, 0))
    else:
        g = Rows(np.arange(valid), grads[:valid])
    w, state = opt.step(wide[:, :width], g, state, **options)
    new = library(rows).concatenate([w, *(state["leaves"][""][k] for k in names)], 1)
    new = like(new, detached(rows))
    return ops.where(is_valid, new, rows) if is_symbolic(valid) else new


@builtin
class _Divided(Adam):
    """m and v are divided by the caller's numbers."""

    c1: float = hyper(1.0, above=0)
    c2: float = hyper(1.0, above=0)

    def direction(self, g: Array, t: Array, m_hat: Array, v: Array) -> Array:
        return super().direction(g, t, m_hat / self.c1, v / self.c2)


def _corrected(opt: Optimizer, given: dict[str, Array]) -> Optimizer:
    """Adam with the given bias corrections in place of its own."""
    if opt.base not in (Adam, AdamW):
        raise TypeError(f"c1 and c2 are Adam's bias corrections. Leave them out for {opt.label}.")
    undone = ({"c1": UncorrectedM, "c2": UncorrectedV}[key] for key in given)
    quirks = tuple(dict.fromkeys([*opt.quirks, *undone, _Divided]))
    return Optimizer(opt.name, opt.base, opt.keywords | given, quirks, opt.like, opt.arguments)

"""torch's L-BFGS."""

from typing import Any

from optlab.dialects.library import Recipe, choice, recipe
from optlab.dialects.quirks.curvature import RestsOnSmallGradient, RestsOnSmallSlope
from optlab.dialects.quirks.iterations import ManyIterations
from optlab.dialects.quirks.line_search import CubicSearch
from optlab.dialects.torch import torch
from optlab.rules.lbfgs import LBFGS


@torch.optimizer("lbfgs")
def lbfgs(
    lr: Any = 1.0,
    max_iter: int | None = 20,
    max_eval: int | None = None,
    tolerance_grad: Any = 1e-7,
    tolerance_change: Any = 1e-9,
    history_size: int = 100,
    line_search_fn: str | None = None,
) -> Recipe:
    """A `max_iter` of None is 1, with no limit from `max_eval` unless that is given."""
    choice("line_search_fn", line_search_fn, None, "strong_wolfe")
    made = recipe(
        LBFGS,
        RestsOnSmallGradient,
        lr=lr,
        history_size=history_size,
        line_search=line_search_fn is not None,
        tolerance_grad=tolerance_grad,
        tolerance_change=tolerance_change,
    )
    if max_iter is not None:
        max_iter = ManyIterations.hypers["max_iter"].check("max_iter", max_iter)
    if max_eval is None:
        max_eval = 25 if max_iter is None else max_iter * 5 // 4
    if max_iter not in (None, 1):
        return made.plus(ManyIterations, max_iter=max_iter, max_eval=max_eval)
    # One iteration needs no objective, unless it searches.
    made = made.plus(RestsOnSmallSlope)
    return made if line_search_fn is None else made.plus(CubicSearch, trials=max_eval)

"""optax's L-BFGS and Sophia."""

from typing import Any

from optlab.dialects.library import Recipe, like_adam, recipe
from optlab.dialects.optax import decayed, optax
from optlab.dialects.quirks import curvature as quirks
from optlab.dialects.quirks.line_search import ZoomSearch
from optlab.rules.hutchinson import Sophia
from optlab.rules.lbfgs import LBFGS


@optax.optimizer("lbfgs")
def lbfgs(
    learning_rate: Any = None,
    memory_size: int = 10,
    scale_init_precond: bool = True,
    linesearch: Any = "zoom",
) -> Recipe:
    """The name "zoom" stands for the default search, which in optax is an object."""
    if linesearch is not None and linesearch != "zoom":
        raise ValueError(
            "optlab does not implement a linesearch of your own for optax's lbfgs. Leave "
            "linesearch out for optax's default zoom search, or pass None for no search."
        )
    return recipe(
        LBFGS,
        quirks.KeepsEveryPair,
        quirks.EuclideanFirstStep if scale_init_precond else quirks.UnscaledStart,
        linesearch and ZoomSearch,
        lr=1.0 if learning_rate is None else learning_rate,
        history_size=memory_size,
        line_search=linesearch is not None,
    )


@optax.optimizer(
    "sophia",
    refused={
        "weight_decay_mask": None,
        "hessian_diagonal_fn": None,
        "mu_dtype": None,
        "verbose": False,
        "print_win_rate_every_n_steps": 0,
    },
)
def sophia(
    learning_rate: Any,
    b1: Any = 0.965,
    b2: Any = 0.99,
    eps: Any = 1e-8,
    weight_decay: Any = 1e-4,
    gamma: Any = 0.01,
    clip_threshold: Any = 1.0,
    update_interval: int = 10,
) -> Recipe:
    """The random signs are optlab's, so this matches optax where the Hessian is diagonal."""
    made = like_adam(Sophia, learning_rate, b1, b2, eps)
    made = made.plus(quirks.CorrectedMomentum, quirks.LateDiagonal)
    if clip_threshold != 1:
        made = made.plus(quirks.OtherClip, clip_threshold=clip_threshold)
    return decayed(made, weight_decay).plus(gamma=gamma, update_interval=update_interval)

"""optax's aliases, and part of optax.contrib."""

from typing import Any

from optlab.dialects.library import Library, Recipe
from optlab.dialects.quirks.adam import EpsilonUnderRoot

optax = Library("optax", "0.2.9")


def under_root(made: Recipe, eps_root: Any) -> Recipe:
    return made.plus(EpsilonUnderRoot, eps_root=eps_root) if eps_root else made


def decayed(made: Recipe, weight_decay: Any) -> Recipe:
    return made.plus(weight_decay=weight_decay or None, decay_mode="decoupled")

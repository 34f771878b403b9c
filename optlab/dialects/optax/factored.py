"""optax's Adafactor and SM3."""

from typing import Any

import numpy as np

from optlab.dialects.library import Recipe, recipe
from optlab.dialects.optax import optax
from optlab.dialects.quirks import factored as quirks
from optlab.rules.adafactor import SM3, Adafactor


@optax.optimizer("adafactor", refused={"weight_decay_mask": None})
def adafactor(
    learning_rate: Any = None,
    min_dim_size_to_factor: Any = 128,
    decay_rate: Any = 0.8,
    decay_offset: Any = 0,
    multiply_by_parameter_scale: Any = True,
    clipping_threshold: Any = 1.0,
    momentum: Any = None,
    dtype_momentum: Any = "float32",
    weight_decay_rate: Any = None,
    eps: Any = 1e-30,
    factored: Any = True,
) -> Recipe:
    if momentum and (str(dtype_momentum) == "bfloat16" or np.dtype(dtype_momentum).itemsize < 4):
        raise ValueError(
            f"optlab does not implement dtype_momentum={dtype_momentum!r} for optax's adafactor. "
            "Use float32 or float64."
        )
    made = recipe(
        Adafactor,
        quirks.UncappedRate,
        not multiply_by_parameter_scale and quirks.AbsoluteStep,
        lr=1.0 if learning_rate is None else learning_rate,
        decay_rate=decay_rate,
        eps1=eps,
        weight_decay=weight_decay_rate or None,
        decay_mode="unscaled",
    )
    if factored:
        made = made.plus(quirks.LargestAxes, min_side=min_dim_size_to_factor or 1)
    else:
        made = made.plus(quirks.Unfactored)
    if clipping_threshold is None:
        made = made.plus(quirks.Unclipped)
    else:
        made = made.plus(clip_threshold=clipping_threshold)
    if decay_offset:
        made = made.plus(quirks.OffsetMemory, decay_offset=decay_offset)
    return made.plus(quirks.AveragedStep, momentum=momentum) if momentum else made


@optax.optimizer("sm3")
def sm3(learning_rate: Any, momentum: Any = 0.9, eps: Any = 1e-8) -> Recipe:
    return recipe(SM3, lr=learning_rate, momentum=momentum, eps=eps)

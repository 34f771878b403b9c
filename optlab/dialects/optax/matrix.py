"""optax.contrib.muon."""

from typing import Any

import numpy as np

from optlab.dialects.library import Recipe, choice, recipe
from optlab.dialects.optax import optax
from optlab.dialects.quirks import muon as quirks
from optlab.rules.muon import Muon

_NORMALIZATIONS: dict[str, list[type[Muon]]] = {
    "frobenius": [quirks.EpsilonAddedToNorm],
    "spectral": [quirks.EpsilonAddedToNorm, quirks.SpectralNorm],
    "aol": [quirks.RowRescaling],
    "schatten": [quirks.SchattenNorm],
}


@optax.optimizer(
    "muon",
    refused={"weight_decay_mask": None, "mu_dtype": None, "muon_weight_dimension_numbers": None},
)
def muon(
    learning_rate: Any,
    ns_coeffs: Any = quirks.STANDARD_QUINTIC,
    ns_steps: int = 5,
    beta: Any = 0.95,
    eps: Any = 1e-8,
    weight_decay: Any = 0.0,
    nesterov: bool = True,
    adaptive: bool = False,
    preconditioning: str = "frobenius",
    adam_b1: Any = 0.9,
    adam_b2: Any = 0.999,
    adam_eps_root: Any = 0.0,
    adam_weight_decay: Any = 0.0,
    adam_learning_rate: Any = None,
    consistent_rms: Any = None,
) -> Recipe:
    choice("preconditioning", preconditioning, *_NORMALIZATIONS)
    presets = {"standard": (quirks.STANDARD_QUINTIC,), "dion": quirks.TUNED_QUINTICS}
    table = quirks.coefficient_table("ns_coeffs", ns_coeffs, presets)
    if len(table) > 1 or not (isinstance(ns_coeffs, str) or np.ndim(ns_coeffs) == 1):
        if len(table) > ns_steps:
            raise ValueError(f"ns_coeffs has {len(table)} rows. Raise ns_steps={ns_steps} to that.")
        ns_steps = len(table)  # optax runs each row once, however many steps are asked for.
    made = recipe(
        Muon,
        quirks.OnlyTwoAxes,
        quirks.CorrectedMomentum,
        *_NORMALIZATIONS[preconditioning],
        len(table) > 1 and quirks.CoefficientTable,
        adaptive and quirks.DualNormScale,
        consistent_rms is None and quirks.TransposedScale,
        nesterov and quirks.DozatFallback,
        lr=learning_rate,
        momentum=beta,
        nesterov=nesterov,
        ns_steps=ns_steps,
        **quirks.coefficient_settings(table),
        target_rms=consistent_rms,
        eps=eps,
        beta1=adam_b1,
        beta2=adam_b2,
        weight_decay=weight_decay or None,
    )
    if quirks.EpsilonAddedToNorm in made.quirks:
        made = made.plus(norm_eps=eps)
    if adam_eps_root:
        made = made.plus(quirks.FallbackEpsilonUnderRoot, eps_root=adam_eps_root)
    if adam_learning_rate is not None:
        made = made.plus(quirks.FallbackRate, adam_lr=adam_learning_rate)
    if adam_weight_decay != weight_decay or (weight_decay and adam_learning_rate is not None):
        made = made.plus(quirks.FallbackDecay, adam_weight_decay=adam_weight_decay)
    return made

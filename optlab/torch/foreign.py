"""What the classes of torch and timm call our slots, and their state under our names."""

from collections.abc import Mapping
from typing import Any

import torch

from optlab.core.rule import Rule, Slots
from optlab.dialects.quirks.adam_variants import ConstantMomentum
from optlab.torch.spelling import Group

_ADAM = {"m": "exp_avg", "v": "exp_avg_sq", "v_max": "max_exp_avg_sq"}
SLOTS: dict[str, dict[str, str]] = {
    "Adadelta": {"v": "square_avg", "u": "acc_delta"},
    "Adafactor": {"row": "row_var", "column": "col_var", "v": "variance"},
    "Adagrad": {"v": "sum"},
    "Adam": _ADAM,
    "AdamW": _ADAM,
    "Adamax": {"m": "exp_avg", "u": "exp_inf"},
    "ASGD": {"average": "ax", "eta": "eta"},
    "Muon": {"m": "momentum_buffer"},
    "NAdam": {"m": "exp_avg", "v": "exp_avg_sq", "product": "mu_product"},
    "RAdam": _ADAM,
    "RMSprop": {"v": "square_avg", "m": "momentum_buffer", "g_mean": "grad_avg"},
    "Rprop": {"delta": "step_size", "g_prev": "prev"},
    "SGD": {"m": "momentum_buffer"},
}
"""For each class, torch's name for each of our slots."""

_OURS = {theirs: ours for table in SLOTS.values() for ours, theirs in table.items()}
_OURS |= {"exp_avg_var": "v", "grad_sum_sq": "v", "max_exp_avg_var": "v_max", "x0": "w0"}
_ADAN = _OURS | {"exp_avg_diff": "v", "exp_avg_sq": "n"}

_ONLY_IN_FILES = {
    "exp_avg_lr_1": "mean_lr",
    "last_grad": "g_prev",
    "lookahead_slow_buff": "lookahead.slow",
    "m_schedule": "product",
    "momentum": "m",
    "neg_pre_grad": "g_prev",
}
"""A live state does not answer to these, since a script may have its own use for the name."""

_DERIVED = ("exp_avg_lr_2", "mu", "use_muon")
"""Slots whose values follow from the step and the settings."""


def our_name(key: Any, slots: Slots) -> str | None:
    """The one of `slots` that another library's name stands for, if it is not a slot itself."""
    names = slots.keys()
    ours = (_ADAN if "n" in names else _OURS).get(key)
    return ours if ours in names and key not in names else None


def values(held: Mapping[str, Any]) -> Slots:
    """What one parameter's state holds that we keep too, as real and dense tensors."""
    kept = {key: x for key, x in held.items() if key not in _DERIVED and x is not None}
    return kept | {
        key: torch.view_as_real(x.resolve_conj()) if x.is_complex() else x.to_dense()
        for key, x in kept.items()
        if torch.is_tensor(x)
    }


def renamed(held: Mapping[str, Any], group: Group, rule: Rule, fresh: Slots) -> Slots:
    """One parameter's slots. A name that means nothing here stays, for the caller to refuse."""
    # Some count for the whole group. With no count, 1 says that the first step is past.
    own = {"step": group.get("step", group.get("lookahead_step", 1))}
    if isinstance(rule, ConstantMomentum):
        own["product"] = fresh["product"]  # It is never read.
    for key, x in values(held).items():
        # MARS keeps a gradient even for the vectors that it gives to Adam.
        if key != "last_grad" or "g_prev" in fresh:
            name = our_name(key, fresh) or _ONLY_IN_FILES.get(key, key)
            own[name] = -x if key == "neg_pre_grad" else x
    return own

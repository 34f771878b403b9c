"""The state that torch's or timm's own class saved, under our names, so that its run can resume."""

from collections.abc import Mapping
from typing import Any

import torch

from optlab.core.rule import Rule, Slots
from optlab.dialects.quirks.adam_variants import ConstantMomentum
from optlab.rules.adan import Adan
from optlab.torch.convert.names import MORE_SLOTS, SLOTS
from optlab.torch.spelling import Group

_OURS = {theirs: ours for table in SLOTS.values() for ours, theirs in table.items()} | {
    "exp_avg_lr_1": "mean_lr", "last_grad": "g_prev", "lookahead_slow_buff": "lookahead.slow",
    "m_schedule": "product", "momentum": "m", **MORE_SLOTS,
}  # fmt: skip
_ADAN = {"exp_avg_diff": "v", "exp_avg_sq": "n", "neg_pre_grad": "g_prev"}
_DERIVED = ("exp_avg_lr_2", "mu", "use_muon")
"""Slots whose values follow from the step and the settings."""


def renamed(held: Mapping[str, Any], group: Group, rule: Rule, fresh: Slots) -> Slots:
    """One parameter's slots. A name that means nothing here stays, for the caller to refuse."""
    names = _OURS | _ADAN if isinstance(rule, Adan) else _OURS
    # Some count for the whole group. With no count, 1 says that the first step is past.
    own = {"step": group.get("step", group.get("lookahead_step", 1))}
    if isinstance(rule, ConstantMomentum):
        own["product"] = fresh["product"]  # It is never read.
    for key, x in held.items():
        if key in _DERIVED or x is None:
            continue
        if key == "last_grad" and "g_prev" not in fresh:
            continue  # MARS keeps one even for the vectors that it gives to Adam.
        if torch.is_tensor(x):
            x = torch.view_as_real(x.resolve_conj()) if x.is_complex() else x.to_dense()
        own[names.get(key, key)] = -x if key == "neg_pre_grad" else x
    return own

"""Carry a run out of torch.optim."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from optlab.arrays.backend import check_backend
from optlab.arrays.conversion import dtype_name
from optlab.core import precision
from optlab.core import state as states
from optlab.core.fit import check_slots
from optlab.core.optimizer import Optimizer
from optlab.core.rule import Slots
from optlab.core.state import State
from optlab.dialects.catalog import create
from optlab.exchange import arrays, layout, maths
from optlab.exchange.layout import Rename, Snapshot, Transpose
from optlab.torch import foreign, rates
from optlab.torch import optimizer as face
from optlab.torch.convert import names as spelling
from optlab.torch.convert import pure, saved
from optlab.torch.convert.names import UNCOUNTED
from optlab.torch.planner import plain


def from_torch(
    optimizer: Any,
    model: Any,
    *,
    backend: str = "torch",
    rename: Rename = None,
    transpose: Transpose = None,
    kind: str | type | None = None,
    order: Sequence[str] | None = None,
    step: int | None = None,
    force: bool = False,
) -> Snapshot:
    """`opt, params, state` that go on as a torch.optim optimizer would. All are copies.

    `optimizer` is a live one, its state dict, or the path of that. The weights are `model`'s,
    keyed by `named_parameters()`, and those that the optimizer does not hold are frozen.
    `rename`, `transpose` and `force` are as in `optlab.rearrange`. A scheduler is not part of its
    optimizer, so one that a scheduler drives is refused too, unless `force` is true.

    A state dict does not always show its class, or which parameter is which. If asked, give
    `kind="AdamW"`, or the names in the groups' `order`. `step` is the number of steps so far,
    which SGD and Muon do not count and a schedule would need.
    """
    check_backend(backend)
    named = saved.named_parameters(model)
    step = maths.checked_step(step)
    params = {key: arrays.copied(key, p, backend) for key, p in named.items()}
    hint = ""
    if isinstance(optimizer, face.Optimizer):
        groups, (opt, state) = optimizer.param_groups, pure.as_pure(optimizer, named)
    else:
        source = saved.read(optimizer, named, kind, order)
        groups, opt = source.groups, _optimizer(source, named)
        state = _state(source, named, opt.init(params), step)
        if source.kind in UNCOUNTED and step is None:
            hint = f" {source.kind} keeps no count, so first give its place: step=last_epoch."
    state = opt.load_state_dict(states.entries(state), params)
    if any(map(_is_driven, groups)) and not force:
        raise ValueError(
            "A scheduler drives this optimizer, and its rate would stay where it is now. Pass "
            "force=True, and go on with opt.replace(lr=optlab.schedules.create(..., "
            f"like='torch')).{hint}"
        )
    if rename is None and transpose is None:
        return opt, params, state
    return layout.rearrange(opt, params, state, rename=rename, transpose=transpose, force=force)


def _is_driven(group: Mapping[str, Any]) -> bool:
    """A scheduler leaves `initial_lr` in each group. So do we, in one that has an `lr_scale`."""
    return getattr(group, "is_driven", False) or (
        "initial_lr" in group and group.get(rates.IS_SCALED) is not True
    )


def _optimizer(source: saved.Source, named: Mapping[str, torch.Tensor]) -> Optimizer:
    held = [key for group in source.groups for key in group["params"]]
    if len(set(held)) < len(held):
        twice = next(key for key in held if held.count(key) > 1)
        raise ValueError(f"{twice!r} is listed twice, so torch steps it twice. List it once.")
    names, taken = saved.leaf_names(named), spelling.arguments_of(source.kind)
    used = [group for group in source.groups if group["params"]]
    first, *others = ({k: plain(group[k]) for k in taken if k in group} for group in used)
    groups = [
        (
            layout.pattern_for(names[key] for key in group["params"]),
            {k: x for k, x in own.items() if k not in first or x != first[k]},
        )
        for group, own in zip(used[1:], others, strict=True)
    ]
    if idle := sorted(named.keys() - set(held)):
        groups.append((layout.pattern_for(names[key] for key in idle), {"frozen": True}))
    return create(source.kind, like="torch", **first, **({"groups": groups} if groups else {}))


def _state(
    source: saved.Source, named: Mapping[str, torch.Tensor], fresh: State, step: int | None
) -> State:
    leaves = dict(fresh["leaves"])
    for key, name in saved.leaf_names(named).items():
        if name in leaves and (held := foreign.values(source.state.get(key, {}))):
            leaves[name] = _ours(source.kind, key, held, leaves[name], step)
    most = max(int(slots["t"]) for slots in leaves.values())
    return {"leaves": leaves, "shared": {"step": most if step is None else step}}


def _ours(kind: str, key: str, held: Slots, fresh: Slots, step: int | None) -> Slots:
    """One parameter's slots, from torch's."""
    names = {theirs: ours for ours, theirs in foreign.SLOTS[kind].items() if ours in fresh}
    # A buffer stays behind when its option is turned off.
    held = {k: x for k, x in held.items() if k in names or k not in foreign.SLOTS[kind].values()}
    needed = {k: fresh[names[k]] for k in names} | ({} if kind in UNCOUNTED else {"step": 0})
    mend = f"Pass the trained model. If {kind} is not the class that saved it, name that as kind=."
    check_slots(held, needed, f"The state of {key!r}", mend)
    # With no count, 1 says that the first step, which SGD does not dampen, is past.
    slots = fresh | {"t": int(held.get("step", step or 1))}
    for theirs, slot in names.items():
        x = held[theirs] if torch.is_tensor(held[theirs]) else torch.tensor(np.array(held[theirs]))
        x = x.float() if precision.is_half(x) else x
        slots[slot] = x.to(getattr(torch, dtype_name(fresh[slot]))) if x.ndim == 0 else x
    return slots

"""One of our torch optimizers, as the pure optimizer and state that would go on from it."""

from collections.abc import Mapping

import torch

from optlab.core import groups as grouping
from optlab.core.optimizer import Optimizer as PureOptimizer
from optlab.core.registry import as_group
from optlab.core.specs import ParameterSpec
from optlab.core.state import State, prefixed
from optlab.exchange.layout import pattern_for
from optlab.torch import averaging, rates, scheduled, slots
from optlab.torch.convert.saved import leaf_names, names_of
from optlab.torch.optimizer import Optimizer
from optlab.torch.planner import plain


def as_pure(optimizer: Optimizer, named: Mapping[str, torch.Tensor]) -> tuple[PureOptimizer, State]:
    """For the parameters `named`, of which any that it does not hold are frozen. All is copied."""
    stepper, all_groups = optimizer.stepper, optimizer.param_groups
    if averaging.is_evaluating(all_groups):
        raise ValueError("The model holds the averaged weights. Call optimizer.train() first.")
    optimizer.catch_up()
    optimizer.advance_schedules()
    stepper.plans(all_groups)
    names = leaf_names(named)
    first, groups, memories, idle = None, [], {}, set(named)
    for group in all_groups:
        keys = names_of(group["params"], named)
        if not keys:
            continue
        spelling = stepper.spelling.of_group(group)
        values = {k: x for k, x in group.items() if k in spelling.known}
        values = {k: plain(rates.next_rate(group) if k == "lr" else x) for k, x in values.items()}
        for place, record in scheduled.active_records(group).items():
            schedule = optimizer.schedules[record["source"]]
            scheduled.write(values, place, schedule)
            memories[id(schedule)] = record["memory"]
        # The pure optimizer multiplies a group's scale into its schedule, and into its peak.
        scale = rates.schedule_factor(group)
        if scale and values.get("peak_lr"):
            values["peak_lr"] /= scale
        own = spelling.optimizer(spelling.recipe(values))
        first = first or own
        if own is not first or scale != 1:
            members = grouping.Group(pattern_for(names[key] for key in keys), lr_scale=scale)
            groups.append(as_group(members, first, own))
        idle = idle - set(keys)
    if first is None:
        raise ValueError("The optimizer has no parameters, so there is no run to carry on.")
    if idle:
        groups.append(grouping.Group(pattern_for(names[key] for key in sorted(idle)), frozen=True))
    opt = first.replace(groups=groups, fused=stepper.fused)
    specs = {
        key: ParameterSpec(role=stepper.role(names[key], p, optimizer.state.get(p, {})))
        for key, p in named.items()
    }
    state = opt.init({key: p.detach() for key, p in named.items()}, specs)
    for key, p in named.items():
        if "step" in optimizer.state.get(p, ()):
            name, held = names[key], slots.for_core(optimizer.state[p], stepper.slot_names)
            state["leaves"][name] = slots.filled_from(state["leaves"][name], held, f"{name}/")
    state["shared"] = slots.filled_from(state["shared"], stepper.shared, "")
    for home, schedule in opt.all_schedules().items():
        state["shared"] |= prefixed(memories.get(id(schedule), {}), home)
    return opt, state

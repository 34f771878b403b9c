"""An optimizer that a `ZeroRedundancyOptimizer` has made, for one process's parameters."""

import sys
from typing import Any

from optlab.core.modifiers import Accumulate
from optlab.core.plan import Plan
from optlab.torch import callers
from optlab.torch.param_group import ParamGroup
from optlab.torch.spelling import Group


def maker() -> Any:
    """The `ZeroRedundancyOptimizer` that is making this optimizer or its group, or None."""
    module = sys.modules.get("torch.distributed.optim")
    return module and callers.nearest(
        lambda x: isinstance(x, module.ZeroRedundancyOptimizer), depth=14
    )


def check(plan: Plan, label: str) -> None:
    """Refuse a step that depends on parameters which this process cannot see, or an average."""
    causes = [label] if plan.rule.whole_tree or plan.rule.needs_loss else []
    pooled = [m for m in plan.modifiers if m.whole_tree and not isinstance(m, Accumulate)]
    causes += [next(iter(m.hypers)) for m in pooled]
    if causes:
        clip = " To clip, call torch.nn.utils.clip_grad_norm_." * ("clip_norm" in causes)
        raise ValueError(
            f"{causes[0]} needs all the parameters at once, and ZeroRedundancyOptimizer shows "
            f"each process only its own. Use FSDP2's fully_shard, or plain DDP.{clip}"
        )
    if plan.averages:
        raise ValueError(
            f"{label} keeps an average to evaluate, and ZeroRedundancyOptimizer has no eval() to "
            "put it in the model. Use FSDP2's fully_shard, or plain DDP."
        )


def join(outer: Any, groups: list[Group]) -> None:
    """Let the outer optimizer's copy of our newest group be the one that schedulers take over.

    It copies the values into ours before each step, and back after it.
    """
    i, group = len(groups) - 1, groups[-1]
    values = {k: x for k, x in group.items() if k not in ("params", "param_names")}
    shown = ParamGroup(outer.param_groups[i] | values)
    vars(shown).update(vars(group))
    outer.param_groups[i], groups[i] = shown, dict(group)

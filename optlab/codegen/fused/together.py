"""Compile a step that takes sums across the leaves: a whole-tree rule's, or clipping by norm.

One leaf is traced, and stands for all. `program.run` adds up their shares of each sum.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from optlab.arrays.bundle import Bundle
from optlab.arrays.conversion import like
from optlab.codegen.fused import batches
from optlab.codegen.fused.batches import Batch, Jobs, Runner
from optlab.codegen.fused.memory import Memory
from optlab.core.layers import stack
from optlab.core.modifiers import ClipNorm
from optlab.core.plan import Plan, merged, pools
from optlab.core.rule import Rule, Slots, Update
from optlab.core.state import counted, rule_slots
from optlab.core.step import Call, Result


@dataclasses.dataclass(frozen=True)
class Together:
    """The work that is traced. `varying` are the rule's settings that differ between groups."""

    varying: tuple[str, ...] = ()

    def __call__(self, jobs: Jobs) -> dict[str, Update]:
        columns = zip(*jobs.values(), strict=True)
        plans, params, grads, held = (dict(zip(jobs, x, strict=True)) for x in columns)
        common = {k: x for k, x in next(iter(held.values())).items() if k.startswith("@")}
        shared = {k[1:]: x for k, x in common.items()} | {"step": 0}
        loss, leaves = shared.pop("loss", None), {k: _own(slots) for k, slots in held.items()}
        call = Call(plans, params, grads, {"leaves": leaves, "shared": shared}, loss)
        moved, state = stack.tree(call, self._merged)
        common |= _marked(rule_slots(state["shared"]))
        return {name: (moved[name], state["leaves"][name] | common) for name in jobs}

    def _merged(self, rules: Sequence[Rule]) -> Rule:
        varying = {key: Bundle(getattr(rule, key) for rule in rules) for key in self.varying}
        return rules[0].replace(**varying)


def is_needed(plan: Plan) -> bool:
    """Whether a step by this plan looks at other leaves."""
    return plan.rule.whole_tree or any(m.whole_tree for m in plan.modifiers)


def division(plans: Sequence[Plan]) -> tuple[Together, list[list[int]]] | None:
    """The work for these plans, and the places of those that step together, if it can be traced."""
    rule, everyone = plans[0].rule, [*range(len(plans))]
    found = [x for x in pools(plans) if x.modifier.acts_on == "gradient" and not x.modifier.is_off]
    clipped = [places for modifier, places in found if modifier.whole_tree]
    if any(x.modifier.whole_tree and not isinstance(x.modifier, ClipNorm) for x in found):
        return None
    if not rule.whole_tree:
        rest = sorted(set(everyone).difference(*clipped))
        is_blind = not any(plan.rule.needs_loss for plan in plans)
        return (Together(), [*clipped, rest] if rest else clipped) if is_blind else None
    # Weight decay adds a sum over its own leaves to the loss.
    summed = [places for _, places in found] if rule.needs_loss else clipped
    if any(places != everyone for places in summed):
        return None
    settings = merged([plan.rule for plan in plans]).settings
    return Together(tuple(k for k, x in settings.items() if isinstance(x, Bundle))), [everyone]


def step(
    call: Call, memory: Memory, in_place: bool, run: Runner
) -> tuple[Result | None, list[list[Batch]]]:
    """The call's result and the teams that it ran in, or None with nothing touched."""
    jobs = batches.jobs_of(call)
    distinct = [*{id(job[0]): job[0] for job in jobs.values()}.values()]
    if call.idle or not (divided := division(distinct)):
        return None, []
    work, teams = divided
    ids = [{id(distinct[i]) for i in places} for places in teams]
    names = [[name for name, job in jobs.items() if id(job[0]) in own] for own in ids]
    shared = fresh(call.state["shared"]) if distinct[0].rule.whole_tree else {}
    common = _marked(shared | ({"loss": _plain(call.loss)} if distinct[0].rule.needs_loss else {}))
    jobs = {name: (*job[:3], job[3] | common) for name, job in jobs.items()}
    done, ran = batches.step(jobs, memory, in_place, run, work, names)
    if not done:
        return None, []
    leaves = {name: _own(slots) for name, (_, slots) in done.items()}
    return ({name: w for name, (w, _) in done.items()}, counted(call.state, leaves, shared)), ran


def fresh(shared: Slots) -> Slots:
    """Copies of a rule's shared slots, for a program to overwrite. A log may hold the old ones."""
    return {k: like(x, x, copy=True) for k, x in rule_slots(shared).items()}


def _plain(loss: object) -> object:
    """numpy's own scalars have no memory for a kernel to read."""
    return loss.item() if isinstance(loss, np.generic) else loss


def _marked(shared: Slots) -> Slots:
    return {f"@{k}": x for k, x in shared.items()}


def _own(slots: Slots) -> Slots:
    return {k: x for k, x in slots.items() if not k.startswith("@")}

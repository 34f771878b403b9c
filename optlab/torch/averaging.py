"""Swapping the weights that a rule trains for the average that it offers, and back.

While the model holds the average, a parameter's state holds its training point, so a checkpoint
made then loses nothing.
"""

import weakref
from collections.abc import Iterator
from typing import Any

import torch

from optlab.core.optimizer import weights_to_evaluate
from optlab.core.plan import Plan
from optlab.core.rule import Slots
from optlab.torch import sharded, slots
from optlab.torch.gathering import TorchState
from optlab.torch.spelling import Group
from optlab.torch.stepping import Stepper

MODE = "train_mode"
"""The key, in a group that keeps an average, of whether it is at the training point."""

POINT = "eval.training_point"


def is_evaluating(groups: list[Group]) -> bool:
    return any(group.get(MODE) is False for group in groups)


class Mode:
    """Changes between the two, and sees that no step starts from the average.

    `mark` is that of a state dict that has been loaded since the last step.
    """

    def __init__(self, mark: list[Any] | None = None) -> None:
        self.mark, self._roots = mark, sharded.Roots()
        self._before_eval: _SeenGradients | None = None
        self._taken_at_average: _SeenGradients | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Mode, (self.mark,)

    def eval(self, groups: list[Group], state: TorchState, stepper: Stepper, module: Any) -> None:
        self.check_loaded_weights(groups)
        if not is_evaluating(groups):
            self._before_eval = _SeenGradients(groups)
        _to_average(groups, state, stepper)
        self.follow(groups, module)

    def train(self, groups: list[Group], state: TorchState, stepper: Stepper) -> None:
        to_training_point(groups, state, stepper)
        before, self._before_eval = self._before_eval, None
        # Before the first step, the average is the training point.
        if before and state and not before.are_current(groups):
            self._taken_at_average = _SeenGradients(groups)
        self._roots.release()

    def follow(self, groups: list[Group], module: Any) -> None:
        """Have a sharded module see the weights that it now holds."""
        if is_evaluating(groups):
            self._roots.watch(groups, module)
        else:
            self._roots.release()

    def check_step(self, groups: list[Group], has_closure: bool) -> None:
        if is_evaluating(groups):
            raise RuntimeError(
                "The model holds the averaged weights, which are not the ones to train. Call "
                "optimizer.train(), or leave evaluating(), before the forward pass."
            )
        seen = self._taken_at_average
        if seen and not has_closure and _gradients(groups) and seen.are_current(groups):
            raise RuntimeError(
                "These gradients were taken while the model held the averaged weights. Call "
                "optimizer.train() before the forward pass, not after it."
            )
        self._taken_at_average = None

    def check_loaded_weights(self, groups: list[Group]) -> None:
        if not self.mark:
            return
        index, entry, average = self.mark
        p = [p for group in groups for p in group["params"]][index]
        if entry < p.numel() and not sharded.is_split(p) and p.flatten()[entry].item() == average:
            raise RuntimeError(
                "The model was saved holding the averaged weights, and the optimizer after "
                "train(), so the training point is lost. Save both in the same mode. To go on from "
                "the average, pass force=True to load_state_dict."
            )
        self.mark = None


@torch.no_grad()
def _to_average(groups: list[Group], state: TorchState, stepper: Stepper) -> None:
    for group, plan in zip(groups, stepper.plans(groups), strict=True):
        if not plan.averages:
            continue
        group[MODE] = False
        for p, own in _stepped(group, state):
            if POINT not in own:
                point = p.detach().clone()
                average = _average(point, own, plan, stepper)
                own[POINT] = point
                p.copy_(average)


@torch.no_grad()
def to_training_point(
    groups: list[Group], state: TorchState, stepper: Stepper, carry_edits: bool = True
) -> None:
    """What was done to the average meanwhile is done to the training point, or else stands."""
    for group, plan in zip(groups, stepper.plans(groups), strict=True):
        if group.get(MODE) is not False:
            continue
        for p, own in _stepped(group, state):
            if POINT in own:
                point = own[POINT].to(p)
                average = _average(point, own, plan, stepper)
                if carry_edits:
                    is_known = (p == average) | (p == point)
                    p.copy_(torch.where(is_known, point, point + (p - average)))
                elif torch.equal(p, average):
                    p.copy_(point)
                del own[POINT]
        group[MODE] = True


@torch.no_grad()
def mark(groups: list[Group], state: TorchState, stepper: Stepper) -> list[Any] | None:
    """A parameter's index, an entry's, and its average, where that is far from the training point.

    None while evaluating, when the state holds the training point itself.
    """
    plans = zip(groups, stepper.plans(groups), strict=True)
    listed = ((p, group, plan) for group, plan in plans for p in group["params"])
    for index, (p, group, plan) in enumerate(listed):
        is_readable = p.numel() and not (p.is_meta or p.is_complex() or sharded.is_split(p))
        if group.get(MODE) and "step" in state.get(p, ()) and is_readable:
            average = _average(p.detach(), state[p], plan, stepper).flatten()
            gap, entry = (average - p.flatten()).abs().max(0)
            if gap > 0:
                return [index, entry.item(), average[entry].item()]
    return None


class _SeenGradients:
    """The groups' gradients as they are now, to tell later whether any has been written since."""

    def __init__(self, groups: list[Group]) -> None:
        self._seen = [(weakref.ref(g), g._version) for g in _gradients(groups)]

    def are_current(self, groups: list[Group]) -> bool:
        """Whether there are no others. Dropping a gradient writes none."""
        seen = {(id(ref()), version) for ref, version in self._seen}
        return all((id(g), g._version) in seen for g in _gradients(groups))


def _gradients(groups: list[Group]) -> list[torch.Tensor]:
    return [p.grad for group in groups for p in group["params"] if p.grad is not None]


def _stepped(group: Group, state: TorchState) -> Iterator[tuple[torch.Tensor, Slots]]:
    return ((p, state[p]) for p in group["params"] if "step" in state.get(p, ()))


def _average(point: torch.Tensor, held: Slots, plan: Plan, stepper: Stepper) -> torch.Tensor:
    own = slots.for_core(held, stepper.slot_names)
    own = {key: x.to(point.device) if torch.is_tensor(x) else x for key, x in own.items()}
    return weights_to_evaluate(plan.rule, point, own, stepper.shared)

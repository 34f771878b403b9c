"""The watch for any torch optimizer, through the hooks that torch calls around each step."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch

from optlab.lab.watch.base import Watch
from optlab.lab.watch.losses import Pending
from optlab.lab.watch.nonfinite import nonfinite_loss
from optlab.lab.watch.readings import Sample, Steps, is_sampled
from optlab.lab.watch.record import Record
from optlab.lab.watch.tensors import Tensors, steps_taken


@dataclasses.dataclass
class _Step:
    """What has been measured of one step. It stays on the device until a sampled step."""

    number: int
    is_first: bool
    is_sampled: bool
    is_skipped: Any
    """A tensor from a GradScaler, which leaves it to a fused optimizer to skip its own step."""
    norms: torch.Tensor | None = None
    loss: Any = None
    """What the step itself was given, or what its closure returned."""
    logged: list[Any] = dataclasses.field(default_factory=list)
    has_new_gradient: bool = False
    """Whether it began after the last of `logged`. In a loop that logs late, that was skipped."""
    start: list[torch.Tensor] | None = None
    sample: torch.Tensor | None = None

    def losses(self) -> list[Any]:
        return self.logged or ([] if self.loss is None else [self.loss])


@dataclasses.dataclass
class _Early:
    """For a loop whose first loss came before its first step."""

    operations: int | None = None
    """How many operations autograd had recorded by the last step."""


class TorchWatch(Watch):
    """What `optlab.watch` returns for a torch optimizer or a trainer. `with` detaches it."""

    def __init__(self, label: str, every: int, eps: float | None, dashboard: bool) -> None:
        super().__init__(label, every, dashboard)
        self.undo: list[Callable[[], Any]] = []
        self.awaits_loss = False
        """Whether `log` follows each step, so that a step is not complete before it."""
        self._eps = eps
        self._taken: int | None = None
        self._tensors: Any = None
        self._pending: Any = None
        self._handles: list[Any] = []
        self._now: _Step | None = None
        self._unlogged: _Step | None = None
        self._early: _Early | None = None
        self._waiting: list[_Step] = []
        self._previous: list[torch.Tensor] | None = None

    def attach(self, optimizer: Any, module: torch.nn.Module | None) -> None:
        """Follow this optimizer, in place of any other watch that does."""
        # accelerate's and Lightning's wrappers leave the step to the optimizer that they hold.
        while "_optimizer_step_pre_hooks" not in vars(optimizer):
            optimizer = optimizer.optimizer
        tensors = Tensors(optimizer, module, self._eps)
        self._unhook()
        for hook in list(optimizer._optimizer_step_pre_hooks.values()):
            if isinstance(earlier := getattr(hook, "__self__", None), TorchWatch):
                earlier.detach()
        self.seen, self._tensors, self.label = Record(), tensors, tensors.label
        self._pending = Pending(optimizer)
        self._handles = [
            optimizer.register_step_pre_hook(self._before_step),
            optimizer.register_step_post_hook(self._after_step),
        ]

    def count_from(self, taken: int) -> None:
        """Number the next step as a trainer does, which also counts those that it skips."""
        self._taken = taken

    def log(self, loss: Any) -> None:
        """Give a step's loss, either just before each `optimizer.step()` or just after it.

        A loop that accumulates gradients may give each micro-batch's. The step has their mean.
        """
        if not self._handles:
            return
        loss = _one_number(loss)
        if loss is None:
            raise ValueError("The loss must be one number. For a batch's losses, pass their mean.")
        is_early, step = self._if_logging_early() is not None, None
        if not is_early:
            step, self._unlogged, self.awaits_loss = self._unlogged, None, True
        # To read a skipped step's losses costs nothing: its GradScaler has waited for the device.
        if step is None:
            self._check_losses((self._taken or 0) + 1, self._pending.add(loss, is_early))
            return
        skipped = step.logged if step.has_new_gradient else []
        step.logged = [loss] if step.has_new_gradient else [*step.logged, loss]
        self._check_losses(step.number, skipped)
        if step.is_sampled:
            self.catch_up()
            self.show_progress()

    def _if_logging_early(self) -> _Early | None:
        if not (self._tensors.params or self.awaits_loss):
            self._early = self._early or _Early()
        # With no forward pass since the step, this loss is that step's. So the first one came
        # early only because it was a micro-batch's, or a GradScaler skipped the first step.
        elif self._early and self._early.operations == torch.autograd._get_sequence_nr():
            self._early = None
        return self._early

    def detach(self) -> None:
        """Stop watching, and let go of the model and the optimizer. The record stays."""
        self._unhook()
        while self.undo:
            self.undo.pop()()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.detach()

    def _unhook(self) -> None:
        self.catch_up()
        while self._handles:
            self._handles.pop().remove()
        self._tensors = self._now = self._unlogged = self._previous = self._taken = None
        self._early = self._pending = None

    @torch.compiler.disable
    def _before_step(self, optimizer: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if self._taken is None:  # By now a checkpoint has been loaded, if there is one.
            self._taken = steps_taken(optimizer)
        number, tensors = self._taken + 1, self._tensors
        is_first = not tensors.params
        sampled = is_first or is_sampled(number, self.every)
        logged, has_new_gradient = self._pending.take()
        if has_new_gradient:  # Only the last loss can be this step's.
            self._check_losses(number, logged[:-1])
            logged = logged[-1:]
        if tensors.has_changed():
            self.catch_up()
            tensors.gather()
            self._previous = None
        if not tensors.params:
            return None
        is_skipped = getattr(optimizer, "found_inf", None)
        now = _Step(number, is_first, sampled, is_skipped)
        now.logged, now.has_new_gradient = logged, has_new_gradient
        now.loss = _one_number(keywords.get("loss"))
        # The angle takes two steps, so the one before a sampled step is measured too.
        if sampled or (number + 1) % self.every == 0:
            now.start = tensors.negated()
        self._now = now

        closure = args[1] if len(args) > 1 else keywords.get("closure")
        if not callable(closure):
            now.norms = tensors.norms()
            return None

        @functools.wraps(closure)
        def watched(*args: Any, **keywords: Any) -> Any:
            loss = closure(*args, **keywords)
            if now.norms is None:  # Later calls are a line search's, or SAM's, at other points.
                now.norms, now.loss = tensors.norms(), _one_number(loss)
            return loss

        if len(args) > 1:
            return (args[0], watched, *args[2:]), keywords
        return args, keywords | {"closure": watched}

    @torch.compiler.disable
    def _after_step(self, *_: Any) -> None:
        now, self._now, tensors = self._now, None, self._tensors
        if now is None:  # A subclass's step has called its parent's, and both have the hooks.
            return
        if now.norms is None:
            now.norms = tensors.norms()
        change, now.start = now.start and tensors.change_since(now.start), None
        if now.is_sampled:
            now.sample = tensors.sample(change, self._previous)
        self._previous = change if (now.number + 1) % self.every == 0 else None
        self._taken, self._unlogged = now.number, now
        if self._early:
            self._early.operations = torch.autograd._get_sequence_nr()
        # A loss may yet be logged for this step. If none ever has been, it is not waited for.
        if not (self.awaits_loss or now.is_first):
            self._waiting.append(now)
        if now.is_sampled and any(step.is_sampled for step in self._waiting):
            self.catch_up()
            self.show_progress()
        if self.awaits_loss or now.is_first:
            self._waiting.append(now)

    def catch_up(self) -> None:
        self._add_waiting()
        if self._pending:
            self._check_losses((self._taken or 0) + 1, self._pending.losses)

    def _add_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []
        stretch: list[_Step] = []
        for step in waiting:
            is_skipped = bool(step.is_skipped)
            if not is_skipped:
                stretch.append(step)
            if stretch and (is_skipped or step.is_sampled or step is waiting[-1]):
                self._add(stretch)
                stretch = []
            if is_skipped:
                self._check_losses(step.number, step.losses())

    def _add(self, stretch: list[_Step]) -> None:
        norms = torch.stack([step.norms for step in stretch]).cpu().double().numpy()
        steps = Steps(
            np.array([step.number for step in stretch]),
            np.array([_mean(step.losses()) for step in stretch]),
            np.array([bool(step.losses()) for step in stretch]),
            norms[:, 0],
            norms[:, 1],
        )
        sample = stretch[-1].sample
        self.seen.set_layers(self._tensors.layers())
        self.seen.add(
            steps,
            None if sample is None else Sample(*sample.cpu().double().numpy()),
            *self._tensors.rates_and_frozen(),
        )
        self.seen.notes += self._tensors.left_out(self.seen.last_step)

    def _check_losses(self, step: int, losses: list[Any]) -> None:
        """A skipped step's gradient is meant to overflow now and then, but its loss is not."""
        if losses and not math.isfinite(_mean(losses)):
            self._add_waiting()  # One of them may have come first.
            self.seen.nonfinite = self.seen.nonfinite or nonfinite_loss(step, _mean(losses))


def _mean(losses: list[Any]) -> float:
    return sum(map(float, losses)) / len(losses) if losses else math.nan


def _one_number(loss: Any) -> Any:
    """The loss, safe to keep, or None if it is anything but one number."""
    if torch.is_tensor(loss):
        return loss.detach().clone() if loss.numel() == 1 else None
    return float(loss) if isinstance(loss, int | float | np.number) else None

"""The losses that a loop logs ahead of the step that they belong to."""

import weakref
from typing import Any

import torch


class Pending:
    """Those of a step's micro-batches, or of a step that a GradScaler has skipped.

    The optimizer hears of neither. They differ in what becomes of the gradient: micro-batches add
    to one tensor, and after a skipped step `zero_grad` throws that tensor away.
    """

    def __init__(self, optimizer: Any) -> None:
        self._optimizer = optimizer
        self.losses: list[Any] = []
        self._gradient: weakref.ref[torch.Tensor] | None = None
        """As it was when the last of them was logged."""
        self._spent: weakref.ref[torch.Tensor] | None = None
        """That of the last step."""

    def add(self, loss: Any, is_early: bool) -> list[Any]:
        """Keep the loss, and return the earlier ones if no step will take them."""
        before, self._gradient = self._gradient, self._current()
        # A loop that logs early may do so before a step's first backward pass, when there is no
        # gradient yet, or still that of the last step.
        was_first = is_early and (before is None or before is self._spent)
        dropped: list[Any] = []
        if self._gradient is None or not (self._gradient is before or was_first):
            dropped, self.losses = self.losses, []
        self.losses.append(loss)
        return dropped

    def take(self) -> tuple[list[Any], bool]:
        """For a step that begins: the losses, and whether the gradient is new since the last."""
        if not self.losses:
            return [], False
        losses, self.losses, self._spent = self.losses, [], self._current()
        return losses, self._spent is not self._gradient

    def _current(self) -> weakref.ref[torch.Tensor] | None:
        """One gradient stands for all. Python gives an object the same weak reference each time."""
        grads = (p.grad for group in self._optimizer.param_groups for p in group["params"])
        return next((weakref.ref(grad) for grad in grads if grad is not None), None)

"""How a batch is handed to a torch module, and the module's output to the loss."""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch

from optlab.arrays import tree
from optlab.arrays.tree import Tree
from optlab.problems.own.labels import Labels, are_labels


class Result(NamedTuple):
    loss: torch.Tensor
    output: Any
    target: Any

    def right(self, seen: Labels) -> torch.Tensor | None:
        """Which unmasked labels are right, if the output is a row of scores for each label."""
        _, scores, labels = self
        if not (torch.is_tensor(scores) and are_labels(labels)):
            return None
        if scores.ndim != 2 or scores.shape[1] < 2 or labels.shape != scores.shape[:1]:
            return None
        kept = seen.unmasked(labels.long())
        labels = labels.long()[kept]
        if ((labels < 0) | (labels >= scores.shape[1])).any():
            return None
        return scores.argmax(1)[kept] == labels


class Criterion:
    """A reader's `loss(output, target)`, or None for a module that returns its own loss."""

    def __init__(self, loss: Callable[..., Any] | None) -> None:
        if isinstance(loss, type) or not (loss is None or callable(loss)):
            raise TypeError(
                "loss must be a function of (output, target), such as torch.nn.CrossEntropyLoss() "
                f"or torch.nn.functional.mse_loss, not {loss!r}."
            )
        self._loss, self._takes_module = loss, False
        with contextlib.suppress(ValueError):  # A function written in C has no signature to read.
            self._takes_module = loss is not None and "module" in inspect.signature(loss).parameters

    def __call__(self, module: torch.nn.Module, batch: Tree) -> Result:
        """The last of a batch's parts is the target. A batch of one part is its own target."""
        parts = list(batch) if isinstance(batch, tuple | list) else [batch]
        inputs, target = parts[:-1] or parts, parts[-1]
        output = run_on(module, *inputs)
        if self._loss is None:
            value: Any = output.get("loss") if isinstance(output, Mapping) else output
            if len(parts) > 1 or not _is_number(value):
                raise TypeError(
                    f"{type(module).__name__} does not return its loss. Pass loss=, a function of "
                    "(output, target) such as torch.nn.functional.cross_entropy, or give it the "
                    '"labels" that it needs in a dict.'
                )
        else:
            value = self._loss(output, target, **{"module": module} if self._takes_module else {})
            if not _is_number(value):
                found = f"shape {tuple(value.shape)}" if torch.is_tensor(value) else repr(value)
                raise TypeError(
                    f"The loss must be a tensor with one number, not {found}. Return its .mean()."
                )
        return Result(value.reshape(()), output, target)


def run_on(module: torch.nn.Module, *inputs: Any) -> Any:
    """The module's output. A dict alone holds its keywords."""
    # A module may change its input in place, and one batch may be run many times.
    inputs = tree.map_named(lambda _, x: x.clone() if torch.is_tensor(x) else x, inputs)
    is_named = len(inputs) == 1 and isinstance(inputs[0], Mapping)
    return module(**inputs[0]) if is_named else module(*inputs)


def _is_number(value: Any) -> bool:
    return torch.is_tensor(value) and value.numel() == 1

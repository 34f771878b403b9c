"""Which labels a torch loss averages over, seen by running it.

With masks or class weights, a batch's cross-entropy is not a mean over its examples. So a batch
must weigh as much as its labels do, or a mean over batches would depend on how they were cut.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode


class _Call(NamedTuple):
    labels: torch.Tensor
    settings: dict[str, Any]


class Labels(TorchFunctionMode):
    """Within this block, notes each cross-entropy or negative log-likelihood of whole labels."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: list[_Call] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in (F.cross_entropy, F.nll_loss) and are_labels(args[1]):
            self._calls.append(_Call(args[1], kwargs))
        return func(*args, **kwargs or {})

    @property
    def weight(self) -> float | None:
        """What the loss was divided by, or None unless it took exactly one such mean."""
        if len(self._calls) != 1 or self._calls[0].settings["reduction"] != "mean":
            return None
        kept = self._calls[0].labels.long()
        kept, of_classes = kept[self.unmasked(kept)], self._calls[0].settings["weight"]
        return len(kept) if of_classes is None else of_classes[kept].double().sum().item()

    def unmasked(self, labels: torch.Tensor) -> torch.Tensor:
        """Where the labels are neither torch's mask, -100, nor one that the loss ignored."""
        kept = labels != -100
        for call in self._calls:
            kept &= labels != call.settings["ignore_index"]
        return kept


def are_labels(target: Any) -> bool:
    return torch.is_tensor(target) and not (target.is_floating_point() or target.is_complex())

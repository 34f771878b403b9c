"""The time from `load_state_dict` to the next step.

A scheduler that is made in it writes its first rate over the loaded one. That is right for a new
schedule. If the scheduler's own state is then loaded, the run is being resumed, and the loaded
values are put back.
"""

import copy
from typing import Any

from optlab.torch import rates, scheduled
from optlab.torch.spelling import Group

CYCLED = ("momentum", "betas")
"""What `OneCycleLR` and `CyclicLR` write beside the rate."""

_KEPT = ("lr", "initial_lr", "lr_scale", rates.IS_SCALED, scheduled.KEY, *CYCLED)


class Resume:
    """A group's loaded values, and the schedulers that have been made since."""

    def __init__(self, group: Group) -> None:
        self._loaded = copy.deepcopy({k: x for k, x in group.items() if k in _KEPT})
        self._schedulers: list[Any] = []
        self._epoch = 0
        self._bases: list[Any] = []

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Resume) and self._loaded == other._loaded

    def watch(self, scheduler: Any) -> None:
        self._schedulers.append(scheduler)

    def written(self) -> None:
        """Note where the schedulers stand, as they write a rate."""
        self._epoch, self._bases = self._latest_epoch(), self._lists_of_bases()

    def restore(self, group: Group, ahead: int) -> bool:
        """Put the values back if a scheduler has been loaded since the last write.

        That moves its count, which is `ahead` in the middle of its own step, or replaces its lists.
        """
        pairs = zip(self._lists_of_bases(), self._bases, strict=False)
        is_replaced = any(now is not then and then is not None for now, then in pairs)
        if not (is_replaced or self._latest_epoch() > self._epoch + ahead):
            return False
        dict.update(group, self._loaded)
        return True

    def _latest_epoch(self) -> int:
        # timm's plateau scheduler counts in one of torch's.
        counters = (getattr(each, "lr_scheduler", each) for each in self._schedulers)
        return max((getattr(each, "last_epoch", 0) for each in counters), default=0)

    def _lists_of_bases(self) -> list[Any]:
        # CyclicLR replaces its own as it is made.
        others = (vars(each) for each in self._schedulers if not hasattr(each, "max_lrs"))
        return [own.get("base_lrs", own.get("base_values")) for own in others]

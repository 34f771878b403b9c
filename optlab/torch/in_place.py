"""Writing a step's results into the parameters, and into the tensors that their state holds."""

from collections.abc import Mapping
from typing import Any

import torch

from optlab.core import walker
from optlab.core.arrays import may_alias
from optlab.core.rule import Slots
from optlab.torch import sharded


def write(p: torch.Tensor, slots: Slots, w: torch.Tensor, new: Slots) -> Slots:
    """Copy w into p, and the new slots into the old ones' tensors. Returns the slots."""
    old = [x for x in slots.values() if torch.is_tensor(x)]
    changed = {k: x for k, x in new.items() if torch.is_tensor(x) and x is not slots[k]}
    changed = {k: x for k, x in changed.items() if torch.is_tensor(slots[k])}
    # A rule may hand one slot's old value on to another.
    changed = {k: x.clone() if may_alias(x, *old) else x for k, x in changed.items()}
    if w is not p:
        _copy(p, w)
    return new | {k: _copy(slots[k], x) for k, x in changed.items()}


def _copy(target: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    return target.copy_(sharded.laid_out(x, target))


class LeafByLeaf:
    """The walker's `fast`: the compiled path, and then the plain one for what that leaves.

    Each leaf is written before the next is begun. The walker alone would hold a second copy of all
    the parameters and their state.
    """

    def __init__(self, compiled: Any, in_one_piece: set[str]) -> None:
        self._compiled, self._in_one_piece = compiled, in_one_piece
        if hasattr(compiled, "apart"):
            self.apart = compiled.apart

    def __call__(self, jobs: dict[str, walker.Job]) -> Mapping[str, tuple[torch.Tensor, Slots]]:
        done = self._compiled(jobs) if self._compiled else {}
        if len(done) == len(jobs):
            return done
        done = dict(done)
        for name, (plan, p, g, slots) in jobs.items():
            if name in done:
                continue
            given = p, g, slots
            if name in self._in_one_piece:
                given = sharded.whole(p), sharded.whole(g), sharded.gathered(slots)
            done[name] = p, write(p, slots, *walker.leaf(plan, *given))
        return done

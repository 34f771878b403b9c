"""What the rest of an update does when its optimizers accumulate a gradient or skip a bad one."""

import functools
import operator
from collections.abc import Iterable
from typing import NamedTuple

from optlab.arrays import ops, tree
from optlab.arrays.backend import Array, is_symbolic
from optlab.core.modifiers import Accumulate, SkipNonFinite
from optlab.core.optimizer import Optimizer
from optlab.core.state import Leaves, State
from optlab.training.inputs import as_parameter, is_float


class Pauses(NamedTuple):
    """Two truth values, which may be traced."""

    waited: Array
    """Whether no optimizer took a step. None if there is no optimizer with anything to train."""
    skipped: Array
    """Whether any optimizer refused its gradient."""

    @classmethod
    def of(cls, opt: Optimizer, before: State, after: State) -> "Pauses":
        if not before["leaves"]:
            return cls(None, False)
        kinds = (Accumulate, SkipNonFinite)
        if not any(isinstance(m, kinds) for plan in opt.moving_plans() for m in plan.modifiers):
            return cls(False, False)
        old, new = before["shared"], after["shared"]
        waited = old["step"] == new["step"]
        return cls(waited, waited & (old.get(Accumulate.CALLS) == new.get(Accumulate.CALLS)))

    @classmethod
    def of_all(cls, parts: Iterable["Pauses"]) -> "Pauses":
        waited, skipped = zip(*parts, strict=True)
        busy = [x for x in waited if x is not None]
        return cls(
            functools.reduce(operator.and_, busy) if busy else None,
            functools.reduce(operator.or_, skipped),
        )

    def screened(self, overwrites: Leaves, old: Leaves) -> Leaves:
        """The state updates, less the infinities and NaNs of a batch that was skipped for them."""
        if not (is_symbolic(self.skipped) or self.skipped):
            return overwrites

        def finite(x: Array, w: Array) -> Array:
            kept = ops.where(ops.isfinite(x), x, w)
            kept = ops.where(self.skipped, kept, x) if is_symbolic(self.skipped) else kept
            return as_parameter(kept, w)

        return {k: finite(x, old[k]) if is_float(x) else x for k, x in overwrites.items()}

    def held(self, old: State, new: State) -> State:
        """The average's next state, which stands still while the optimizers do."""
        if not is_symbolic(self.waited):
            return old if self.waited else new
        before = tree.flatten(old)
        pairs = tree.present(new).items()
        return tree.rebuild(new, {k: ops.where(self.waited, before[k], x) for k, x in pairs})

"""Compile the step of any rule, by tracing it: the rule's ten lines become one loop over memory.

`tracing` runs the core's own step on the recording arrays of `graph`. `program` splits the record
into passes, `source` prints each as a loop, and `native` compiles that with numba. On each step,
`batches` finds the programs for the leaves, and `threads` runs them on all cores.

`import optlab` loads this module, so the rest waits until an array is large enough.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

from optlab.arrays.backend import backend_of, is_transformed
from optlab.core.state import counted, updated
from optlab.core.step import Call, Result, Step

_LEAST_WORK = 2**17
"""Entries below which a plain step takes under a millisecond, and compiling would not pay."""

_WORK_OF_A_LEAF = 2**11
"""What the plain path's Python costs for each array, counted in entries."""


@dataclasses.dataclass
class Compiler:
    """The layers that run a step as kernels: any step if `always`, and otherwise a large one.

    With `in_place`, torch's parameters and slots are overwritten and returned.
    """

    always: bool | None
    in_place: bool = False
    batches: Sequence[Any] = ()
    """Those of the last step in place, if it took every leaf and copied no array."""

    def kernels(self, inner: Step, call: Call) -> Result:
        """Step the arrays that can be compiled, and leave the others to `inner`."""
        if not (memory := self._memory(call)):
            return inner(call)
        from optlab.codegen.fused import batches

        done, ran = batches.step(batches.jobs_of(call), memory, self.in_place and memory.is_torch)
        rest = {name: g for name, g in call.grads.items() if name not in done}
        if self.in_place and not (rest or any(batch.has_copies for batch in ran)):
            self.batches = ran
        moved, state = inner(call._replace(grads=rest)) if rest else ({}, counted(call.state, {}))
        moved |= {name: w for name, (w, _) in done.items()}
        return moved, updated(state, {name: slots for name, (_, slots) in done.items()})

    def measured(self, by_leaf: Step, inner: Step, call: Call) -> Result:
        """Once a kernel has measured the gradient's norm, each array can step by itself."""
        if call.loss is None and (memory := self._memory(call)):
            from optlab.codegen.fused import norms

            if plans := norms.one_at_a_time(call, memory):
                return by_leaf(call._replace(plans={**call.plans, **plans}))
        return inner(call)

    def _memory(self, call: Call) -> Any:
        """How to reach the call's arrays, or None if they are for the plain path."""
        if not (self.always or _is_large(call)):
            return None
        backend = backend_of(next(iter(call.params.values()), None))
        if backend not in ("numpy", "torch") or (backend == "torch" and is_transformed()):
            return None
        if not _has_numba():
            return None
        from optlab.codegen.fused import memory

        return memory.Memory() if backend == "numpy" else memory.TorchMemory()


def _is_large(call: Call) -> bool:
    work = len(call.grads) * _WORK_OF_A_LEAF
    for g in call.grads.values():
        work += math.prod(g.shape)
        if work >= _LEAST_WORK:
            return True
    return False


def loads_numba() -> bool:
    """Whether there are numba's kernels to be had. Those in the cache need no import of it."""
    from optlab.codegen.fused import native

    return native.is_available()


_has_numba = functools.cache(loads_numba)

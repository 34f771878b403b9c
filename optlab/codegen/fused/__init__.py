"""Compile the step of any rule, by tracing it: the rule's ten lines become one loop over memory.

`tracing` runs the walker's own step on the recording arrays of `graph`. `program` splits the record
into passes, `source` prints each as a loop, and `native` compiles that with numba. On each step,
`batches` finds the programs for the leaves, and `threads` runs them on all cores.

This module is imported on every first step, so the rest waits until an array is large enough.
"""

import dataclasses
import functools
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

from optlab.core.backend import backend_of, is_transformed

_LEAST_WORK = 2**17
"""Entries below which a plain step takes under a millisecond, and compiling would not pay."""

_WORK_OF_A_LEAF = 2**11
"""What the plain path's Python costs for each array, counted in entries."""


@dataclasses.dataclass
class Accelerator:
    """What the walker takes as `fast`."""

    always: bool
    in_place: bool
    batches: Sequence[Any] = ()
    """Those of the last call, if it took every leaf and copied no array."""

    def __call__(self, jobs: Mapping[str, Any]) -> Mapping[str, Any]:
        """The new weights and slots of the leaves that it takes."""
        if not (memory := self._memory(jobs)):
            return {}
        from optlab.codegen.fused import batches

        done, ran = batches.step(jobs, memory, self.in_place and memory.is_torch)
        is_whole = len(done) == len(jobs) and not any(batch.has_copies for batch in ran)
        self.batches = ran if is_whole else ()
        return done

    def apart(self, jobs: Mapping[str, Any], pools: Any) -> Any:
        """Plans that do what the modifiers in `pools` do, one leaf at a time; or None."""
        if not (memory := self._memory(jobs)):
            return None
        from optlab.codegen.fused import norms

        return norms.apart(jobs, pools, memory)

    def _memory(self, jobs: Mapping[str, Any]) -> Any:
        """How to reach the jobs' arrays, or None if they are for the plain path."""
        backend = backend_of(next(iter(jobs.values()))[1])
        if backend not in ("numpy", "torch") or (backend == "torch" and is_transformed()):
            return None
        if not ((self.always or _is_large(jobs)) and _has_compiler()):
            return None
        from optlab.codegen.fused import memory

        return memory.Memory() if backend == "numpy" else memory.TorchMemory()


def accelerator(fused: bool | None, in_place: bool = False) -> Accelerator | None:
    """None compiles large steps, True all, and False none.

    With `in_place`, torch's parameters and slots are overwritten and returned.
    """
    return None if fused is False else Accelerator(bool(fused), in_place)


def _is_large(jobs: Mapping[str, Any]) -> bool:
    work = len(jobs) * _WORK_OF_A_LEAF
    for job in jobs.values():
        work += math.prod(job[1].shape)
        if work >= _LEAST_WORK:
            return True
    return False


@functools.cache
def _has_compiler() -> bool:
    try:
        import numba  # noqa: F401
    except ImportError as error:
        message = "Steps take the plain path: %s. For speed: pip install numba"
        logging.getLogger("optlab.fused").info(message, error)
        return False
    return True

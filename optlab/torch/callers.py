"""Which of a framework's objects is calling.

A scheduler, a `GradScaler`, a `ZeroRedundancyOptimizer` and a Trainer each know something that the
step depends on, and none of them passes it in. The call stack is the one place to read it from.
"""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any


def nearest(is_wanted: Callable[[Any], bool], depth: int) -> Any:
    """The innermost wanted object whose method is among the last `depth` calls, or None."""
    frame: FrameType | None = sys._getframe(1)
    for _ in range(depth):
        if frame is None:
            break
        if frame.f_code.co_varnames[:1] == ("self",) and is_wanted(x := frame.f_locals.get("self")):
            return x
        frame = frame.f_back
    return None

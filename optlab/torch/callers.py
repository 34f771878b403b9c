"""Which of torch's own objects is calling.

A scheduler, a `GradScaler` and a `ZeroRedundancyOptimizer` each change what an optimizer's numbers
mean, and none of them tells it so. The call stack is the one place where that fact can be read.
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

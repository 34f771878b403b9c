"""Which of torch's own objects is calling.

A scheduler, a `GradScaler` and a `ZeroRedundancyOptimizer` each change what an optimizer's numbers
mean, and none of them tells it so. The call stack is the one place where that fact can be read.
"""

import sys
from types import FrameType
from typing import Any


def nearest(cls: Any, depth: int) -> Any:
    """The innermost instance of `cls` whose method is among the last `depth` calls, or None."""
    frame: FrameType | None = sys._getframe(1)
    for _ in range(depth):
        if frame is None:
            break
        code = frame.f_code
        if code.co_varnames[:1] == ("self",) and isinstance(frame.f_locals.get("self"), cls):
            return frame.f_locals["self"]
        frame = frame.f_back
    return None

"""Why a run ended early."""

from typing import Any

import numpy as np

from optlab.arrays.conversion import to_numpy
from optlab.arrays.tree import map_named
from optlab.errors import log
from optlab.lab.run.frames import LIMIT, advance
from optlab.problems.landscapes import Landscape


def failure(run: Any) -> str:
    """In words, such as "diverged at step 12". It is empty for a run that took all its steps."""
    if run.diverged_at is None:
        return ""
    has_left = isinstance(run.problem, Landscape) and _has_left_domain(run)
    how = "left the function's domain" if has_left else "diverged"
    return f"{how} at step {run.diverged_at}"


def _has_left_domain(run: Any) -> bool:
    """Whether the last step, taken again, lands where the loss is not finite with no overflow."""
    try:
        frame = map_named(lambda _, x: to_numpy(x), {"w": run.params, "state": run.state})
        noise = run.problem.noise_at(run.diverged_at - 1)
        with np.errstate(all="ignore"):
            point = advance(run.optimizer, run.problem, frame, noise)["point"]
        with np.errstate(all="ignore", over="raise"):
            return np.abs(point).max() < LIMIT and not np.isfinite(run.problem.loss(point))
    except Exception as error:  # An overflow, or a reader's rule that does not run on numpy.
        log("run", "The step that ended the run raised %r", error)
        return False

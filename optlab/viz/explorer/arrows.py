"""Find out how each state slot should be drawn, by watching what it does."""

import numpy as np

from optlab.core import state as states
from optlab.core.optimizer import Optimizer
from optlab.lab.run.run import walk
from optlab.problems.landscapes import Custom


def slot_roles(opt: Optimizer) -> dict[str, str]:
    """The role of each slot that is shaped like the point, so a reader's rule need declare none.

    The optimizer takes two steps down a slope of (1, 2), and two down its mirror image.

    - "place": starts at the weights, like Lookahead's slow weights.
    - "uphill" or "downhill": turns round with the slope, like momentum.
    - "square" or "size": ignores its sign, like Adam's v, and grows as its square or not.
    """
    start = (1e-9, 2e-9)

    def probe(sign: float) -> list[dict[str, np.ndarray]]:
        slope = Custom(
            function=lambda x, y: sign * (x + 2 * y) - (x * x + y * y) / 200, start=start
        )
        return [states.entries(frame["state"]) for frame in walk(opt, slope, 2)]

    forward, mirrored = probe(1.0), probe(-1.0)
    roles = {}
    for key, initial in forward[0].items():
        if np.shape(initial) != (2,):
            continue
        a, b = forward[-1][key], mirrored[-1][key]
        if np.array_equal(initial, start):
            roles[key] = "place"
        elif (a * b < 0).all():
            roles[key] = "uphill" if a[0] > 0 else "downhill"
        elif (a > 0).all() and (b > 0).all():
            roles[key] = "size" if 1.5 < a[1] / a[0] < 2.5 else "square"
    return roles

"""A second module of a reader's, for the table in `awkward`."""

import numpy as np

CALLS = 0
LIMIT = 30.0


def clipped_if_array(x):
    return np.clip(x, -LIMIT, LIMIT) if isinstance(x, np.ndarray) else x


def clipped_if_possible(x):
    try:
        return np.clip(np.asarray(x, float), -LIMIT, LIMIT)
    except (TypeError, ValueError):
        return x


def counted(x):
    global CALLS
    CALLS += 1
    return x


def clipped(x):
    return np.clip(x, -LIMIT, LIMIT)

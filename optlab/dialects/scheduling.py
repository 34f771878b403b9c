"""Pieces that several libraries' schedules are put together from.

Our lengths are whole numbers of steps and theirs need not be, so these choose a form that fits.
"""

import math
from typing import Any

from optlab.core.schedules import Schedule, Warmup
from optlab.dialects.library import number
from optlab.dialects.quirks.schedules import SignedPlateau
from optlab.rules.schedules.combine import Join, PerEpoch, Shift, Stretch
from optlab.rules.schedules.cycles import Restarts
from optlab.rules.schedules.decays import Constant, Exponential, Linear, Step


def one_group(name: str, value: Any) -> Any:
    """An argument that may be a list with an entry for each parameter group."""
    if not isinstance(value, list | tuple):
        return value
    if len(value) != 1:
        raise ValueError(
            f"{name} has {len(value)} entries, but a schedule gives one value. "
            "Make a schedule for each group."
        )
    return value[0]


def lasting(steps: float, unit: Any) -> Schedule:
    """A schedule of length 1, made to last `steps`."""
    if steps != int(steps):
        return Stretch(value=unit, by=steps)
    if isinstance(unit, Restarts):
        return unit.replace(value=lasting(steps, unit.value))
    return unit.replace(**{"steps" if "steps" in unit.hypers else "every": steps})


def geometric(value: Any, factor: Any, every: float, staircase: bool) -> Schedule:
    smooth = Exponential(value=value, factor=factor)
    if not staircase:
        return lasting(every, smooth)
    if every == int(every):
        return Step(value=value, every=every, factor=factor)
    return PerEpoch(value=smooth, steps=every)


def delayed(schedule: Schedule, steps: float) -> Schedule:
    if steps <= 0:
        return schedule
    if steps == int(steps):
        return Shift(value=schedule, by=-steps)
    return Join(value=[schedule(0), schedule], boundaries=[steps])


def warmed(schedule: Any, start: Any, target: Any, steps: float) -> Schedule:
    """A line from `start` towards `target`, and after `steps` steps, `schedule` from its step 0."""
    body = schedule if isinstance(schedule, Schedule) else Constant(value=schedule)
    if steps <= 0:
        return body
    first = body(0)
    meets = isinstance(first, float) and math.isclose(first, target, rel_tol=1e-14)
    if meets and steps == int(steps):
        return Warmup(value=schedule, steps=steps, start=start)
    line = lasting(steps, Linear(value=start, steps=1, end=target))
    return Join(value=[line, schedule], boundaries=[steps])


def reduce_lr_on_plateau(
    lr: Any,
    mode: str = "min",
    factor: float = 0.1,
    patience: int = 10,
    threshold: float = 1e-4,
    threshold_mode: str = "rel",
    cooldown: int = 0,
    min_lr: Any = 0,
    eps: float = 1e-8,
) -> Schedule:
    """torch's ReduceLROnPlateau, which is also OneFlow's. `lr` is the optimizer's rate."""
    return SignedPlateau(
        value=number("lr", lr),
        mode=mode,
        factor=factor,
        patience=patience,
        threshold=threshold,
        threshold_mode=threshold_mode,
        cooldown=cooldown,
        minimum=one_group("min_lr", min_lr),
        eps=eps,
    )

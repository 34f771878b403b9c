"""timm.scheduler. `lr` is the rate that a scheduler would read from its optimizer.

The value at step s is timm's at t = s, whether t counts epochs or updates. Each function has the
arguments of one class, and `scheduler_factory` gives it its names.
"""

import functools
from collections.abc import Callable
from typing import Any

from optlab.core.schedules import Schedule
from optlab.dialects.library import choice, count, number
from optlab.dialects.quirks import schedules as quirks
from optlab.dialects.scheduling import delayed, geometric, lasting, warmed
from optlab.rules.schedules import decays
from optlab.rules.schedules.base import step_list
from optlab.rules.schedules.combine import Blend, Clip, Shift
from optlab.rules.schedules.cycles import Restarts


def _cycles(
    unit: decays.Curve, steps: Any, growth: Any, factor: Any, limit: Any, k: Any = 1
) -> Schedule:
    steps = number("t_initial", steps, above=0)
    number("lr_min", unit.end, at_least=0)
    if count("cycle_limit", limit, 0) == 0:
        return decays.Constant(value=unit.end)
    cycles = {"value": unit, "growth": growth, "factor": factor, "cycles": limit}
    if k != 1:
        return lasting(steps, quirks.WarpedRestarts(**cycles, k=k))
    restarts = Restarts(**cycles)
    return lasting(steps, unit if limit == 1 else restarts)


def _warmed(body: Schedule, lr: Any, warmup_t: Any, start: Any, prefix: bool) -> Schedule:
    """Unless it is a prefix, the warm-up takes the place of the first steps."""
    steps = number("warmup_t", warmup_t, at_least=0)
    if steps and not prefix:
        body = Shift(value=body, by=count("warmup_t", steps))
    return warmed(body, start, number("lr", lr), steps)


def cosine(
    lr: float,
    t_initial: int,
    lr_min: float = 0.0,
    cycle_mul: float = 1.0,
    cycle_decay: float = 1.0,
    cycle_limit: int = 1,
    warmup_t: int = 0,
    warmup_lr_init: float = 0.0,
    warmup_prefix: bool = False,
    t_in_epochs: bool = True,
    k_decay: float = 1.0,
) -> Schedule:
    unit = decays.Cosine(value=lr, steps=1, end=lr_min)
    body = _cycles(unit, t_initial, cycle_mul, cycle_decay, cycle_limit, k_decay)
    return _warmed(body, lr, warmup_t, warmup_lr_init, warmup_prefix)


def poly(
    lr: float,
    t_initial: int,
    power: float = 0.5,
    lr_min: float = 0.0,
    cycle_mul: float = 1.0,
    cycle_decay: float = 1.0,
    cycle_limit: int = 1,
    warmup_t: int = 0,
    warmup_lr_init: float = 0.0,
    warmup_prefix: bool = False,
    t_in_epochs: bool = True,
    k_decay: float = 1.0,
) -> Schedule:
    unit = decays.Polynomial(value=lr, steps=1, end=lr_min, power=power)
    body = _cycles(unit, t_initial, cycle_mul, cycle_decay, cycle_limit, k_decay)
    return _warmed(body, lr, warmup_t, warmup_lr_init, warmup_prefix)


def tanh(
    lr: float,
    t_initial: int,
    lb: float = -7.0,
    ub: float = 3.0,
    lr_min: float = 0.0,
    cycle_mul: float = 1.0,
    cycle_decay: float = 1.0,
    cycle_limit: int = 1,
    warmup_t: int = 0,
    warmup_lr_init: float = 0.0,
    warmup_prefix: bool = False,
    t_in_epochs: bool = True,
) -> Schedule:
    low = number("lb", lb, below=number("ub", ub))
    unit = decays.Tanh(value=lr, steps=1, end=lr_min, low=low, high=ub)
    body = _cycles(unit, t_initial, cycle_mul, cycle_decay, cycle_limit)
    # Only here does the warm-up aim at the point of the curve where it ends.
    target = lr if warmup_prefix else body(number("warmup_t", warmup_t, at_least=0))
    return _warmed(body, target, warmup_t, warmup_lr_init, warmup_prefix)


def step(
    lr: float,
    decay_t: float,
    decay_rate: float = 1.0,
    warmup_t: int = 0,
    warmup_lr_init: float = 0.0,
    warmup_prefix: bool = True,
    t_in_epochs: bool = True,
) -> Schedule:
    body = geometric(lr, decay_rate, number("decay_t", decay_t, above=0), staircase=True)
    return _warmed(body, lr, warmup_t, warmup_lr_init, warmup_prefix)


def constant(
    lr: float,
    warmup_t: int = 0,
    warmup_lr_init: float = 0.0,
    warmup_prefix: bool = True,
    t_in_epochs: bool = True,
) -> Schedule:
    return _warmed(decays.Constant(value=lr), lr, warmup_t, warmup_lr_init, True)


def multistep(
    lr: float,
    decay_t: Any,
    decay_rate: float = 1.0,
    warmup_t: int = 0,
    warmup_lr_init: float = 0.0,
    warmup_prefix: bool = True,
    t_in_epochs: bool = True,
) -> Schedule:
    early = [milestone - 1 for milestone in step_list("decay_t", decay_t)]
    body = decays.Multistep(value=lr, milestones=early, factor=decay_rate)
    return _warmed(body, lr, warmup_t, warmup_lr_init, warmup_prefix)


def plateau(
    lr: float,
    decay_rate: float = 0.1,
    patience_t: int = 10,
    threshold: float = 1e-4,
    cooldown_t: int = 0,
    warmup_t: int = 0,
    warmup_lr_init: float = 0.0,
    lr_min: float = 0.0,
    mode: str = "max",
) -> Schedule:
    """The nth observation is timm's `step(n, metric)`."""
    return quirks.WarmPlateau(
        value=number("lr", lr),
        factor=decay_rate,
        patience=patience_t,
        threshold=threshold,
        cooldown=cooldown_t,
        minimum=lr_min,
        mode=mode,
        warmup=warmup_t,
        start=warmup_lr_init,
    )


def wsd(
    lr: float,
    t_initial: int,
    decay_t: int,
    lr_min: float = 0.0,
    stable_fn: str = "constant",
    stable_timescale: float | None = None,
    stable_power: float = 0.5,
    decay_fn: Any = "1-sqrt",
    decay_power: float = 0.5,
    decay_ratio: float = 0.1,
    warmup_t: int = 0,
    warmup_lr_init: float = 0.0,
    t_in_epochs: bool = True,
) -> Schedule:
    steps = number("t_initial", t_initial, above=0)
    decay = number("decay_t", decay_t, above=0, at_most=steps)
    end = number("lr_min", lr_min, at_least=0)
    stable = max(number("lr", lr), end)
    if choice("stable_fn", stable_fn, "constant", "rsqrt", "power") != "constant":
        scale = warmup_t if stable_timescale is None else stable_timescale
        scale = number("stable_timescale, which is warmup_t by default,", scale, above=0)
        unit = decays.InverseTime(value=lr, power=0.5 if stable_fn == "rsqrt" else stable_power)
        stable = Clip(value=lasting(scale, unit), minimum=end)
    curves: dict[str, Callable[..., Schedule]] = {
        "linear": decays.Linear,
        "cosine": decays.Cosine,
        "1-sqrt": quirks.PowerCurve,
        "power": functools.partial(quirks.PowerCurve, power=decay_power),
        "exp": functools.partial(quirks.ExponentialCurve, factor=decay_ratio),
    }
    given = functools.partial(quirks.GivenCurve, curve=decay_fn)
    curve = given if callable(decay_fn) else curves[choice("decay_fn", decay_fn, *curves)]
    weight = curve(value=1.0, steps=1)
    body = Blend(value=stable, end=end, weight=delayed(lasting(decay, weight), steps - decay))
    return _warmed(body, lr, warmup_t, warmup_lr_init, True)


rsqrt = functools.partial(wsd, stable_fn="rsqrt", decay_fn="linear")

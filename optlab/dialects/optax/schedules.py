"""optax.schedules, and optax.contrib's reduce_on_plateau."""

import inspect
import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any

from optlab.core.schedules import Schedule, listed
from optlab.dialects.library import choice, number, warn_ignored
from optlab.dialects.optax import optax
from optlab.dialects.quirks.schedules import AveragingPlateau, PoweredCosine
from optlab.dialects.scheduling import delayed, geometric, lasting, warmed
from optlab.rules.schedules.base import step_list
from optlab.rules.schedules.combine import Clip, Join, Piecewise, Product
from optlab.rules.schedules.cycles import Interpolate
from optlab.rules.schedules.decays import Constant, Cosine, Linear, Polynomial


def _schedule(name: str) -> Callable[[Callable[..., Schedule]], Callable[..., Schedule]]:
    return optax.schedule(name, f"{name}_schedule")


@_schedule("constant")
def constant(value: Any) -> Schedule:
    return Constant(value=value)


@_schedule("polynomial")
def polynomial(
    init_value: Any, end_value: Any, power: Any, transition_steps: int, transition_begin: int = 0
) -> Schedule:
    steps = number("transition_steps", transition_steps)
    if steps <= 0 or power == 0:
        return Constant(value=init_value)
    ends = {"value": init_value, "steps": 1, "end": end_value}
    unit = Linear(**ends) if power == 1 else Polynomial(**ends, power=power)
    return delayed(lasting(steps, unit), number("transition_begin", transition_begin))


@_schedule("linear")
def linear(
    init_value: Any, end_value: Any, transition_steps: int, transition_begin: int = 0
) -> Schedule:
    return polynomial(init_value, end_value, 1, transition_steps, transition_begin)


@optax.schedule("exponential_decay")
def exponential(
    init_value: Any,
    transition_steps: int,
    decay_rate: float,
    transition_begin: int = 0,
    staircase: bool = False,
    end_value: float | None = None,
) -> Schedule:
    steps = number("transition_steps", transition_steps)
    if steps <= 0 or decay_rate == 0:
        return Constant(value=init_value)
    decay = geometric(init_value, decay_rate, steps, staircase)
    decay = delayed(decay, number("transition_begin", transition_begin))
    if end_value is None:
        return decay
    return Clip(value=decay, **{"minimum" if decay_rate < 1 else "maximum": end_value})


@_schedule("cosine_decay")
def cosine(
    init_value: float, decay_steps: int, alpha: float = 0.0, exponent: float = 1.0
) -> Schedule:
    top, steps = number("init_value", init_value), number("decay_steps", decay_steps, above=0)
    if exponent == 0:
        return Constant(value=top)
    ends = {"value": top, "steps": 1, "end": top * number("alpha", alpha)}
    unit = Cosine(**ends) if exponent == 1 else PoweredCosine(**ends, power=exponent)
    return lasting(steps, unit)


def _levels(init_value: Any, boundaries_and_scales: Any) -> tuple[list[float], list[float]]:
    """The boundaries in order, and the value before the first and after each."""
    given = {} if boundaries_and_scales is None else boundaries_and_scales
    if not isinstance(given, Mapping):
        raise ValueError(f"boundaries_and_scales must be a dict of step: scale, not {given!r}.")
    steps = step_list("the boundaries", list(given), rising=False)
    scales = [number("Each scale", scale, at_least=0) for scale in given.values()]
    pairs = sorted(zip(steps, scales, strict=True))
    factors = [number("init_value", init_value), *(scale for _, scale in pairs)]
    return [step for step, _ in pairs], list(itertools.accumulate(factors, operator.mul))


@_schedule("piecewise_constant")
def piecewise_constant(init_value: float, boundaries_and_scales: Any = None) -> Schedule:
    boundaries, levels = _levels(init_value, boundaries_and_scales)
    return Piecewise(value=levels, boundaries=boundaries)


@_schedule("piecewise_interpolate")
def piecewise_interpolate(
    interpolate_type: str, init_value: float, boundaries_and_scales: Any = None
) -> Schedule:
    boundaries, levels = _levels(init_value, boundaries_and_scales)
    shape = choice("interpolate_type", interpolate_type, "linear", "cosine")
    return Interpolate(value=levels, knots=[0, *boundaries], shape=shape)


@_schedule("linear_onecycle")
def linear_onecycle(
    transition_steps: int,
    peak_value: float,
    pct_start: float = 0.3,
    pct_final: float = 0.85,
    div_factor: float = 25.0,
    final_div_factor: float = 1e4,
) -> Schedule:
    steps = number("transition_steps", transition_steps, above=0)
    div = number("div_factor", div_factor, above=0)
    # Where two boundaries coincide the later scale replaces the earlier, as in optax.
    scales = {
        int(number("pct_start", pct_start) * steps): div,
        int(number("pct_final", pct_final) * steps): 1 / div,
        steps: 1 / number("final_div_factor", final_div_factor, above=0),
    }
    return piecewise_interpolate("linear", number("peak_value", peak_value) / div, scales)


@_schedule("cosine_onecycle")
def cosine_onecycle(
    transition_steps: int,
    peak_value: float,
    pct_start: float = 0.3,
    div_factor: float = 25.0,
    final_div_factor: float = 1e4,
) -> Schedule:
    steps = number("transition_steps", transition_steps, above=0)
    div = number("div_factor", div_factor, above=0)
    scales = {
        int(number("pct_start", pct_start) * steps): div,
        int(steps): 1 / (div * number("final_div_factor", final_div_factor, above=0)),
    }
    return piecewise_interpolate("cosine", number("peak_value", peak_value) / div, scales)


@_schedule("warmup_constant")
def warmup_constant(init_value: Any, peak_value: Any, warmup_steps: int) -> Schedule:
    # With no warm-up this stays at init_value, as optax does.
    return linear(init_value, peak_value, warmup_steps)


@_schedule("warmup_cosine_decay")
def warmup_cosine(
    init_value: float,
    peak_value: float,
    warmup_steps: int,
    decay_steps: int,
    end_value: float = 0.0,
    exponent: float = 1.0,
) -> Schedule:
    top, warmup = number("peak_value", peak_value), number("warmup_steps", warmup_steps, at_least=0)
    steps = number("decay_steps, which includes the warm-up,", decay_steps, above=warmup) - warmup
    alpha = number("end_value", end_value) / top if top else 0.0
    return warmed(cosine(top, steps, alpha, exponent), init_value, top, warmup)


@_schedule("warmup_exponential_decay")
def warmup_exponential(
    init_value: float,
    peak_value: float,
    warmup_steps: int,
    transition_steps: int,
    decay_rate: float,
    transition_begin: int = 0,
    staircase: bool = False,
    end_value: float | None = None,
) -> Schedule:
    top, warmup = number("peak_value", peak_value), number("warmup_steps", warmup_steps, at_least=0)
    decay = exponential(top, transition_steps, decay_rate, transition_begin, staircase, end_value)
    return warmed(decay, init_value, top, warmup)


@_schedule("sgdr")
def sgdr(cosine_kwargs: Any) -> Schedule:
    cycles = listed("cosine_kwargs", cosine_kwargs)
    if not all(isinstance(cycle, Mapping) for cycle in cycles):
        known = ", ".join(inspect.signature(warmup_cosine).parameters)
        raise ValueError(f"cosine_kwargs must be a list of dicts, with keys from: {known}.")
    parts = [optax.create_schedule("warmup_cosine_decay", cycle) for cycle in cycles]
    ends = itertools.accumulate(cycle["decay_steps"] for cycle in cycles[:-1])
    return Join(value=parts, boundaries=list(ends))


@optax.schedule("join_schedules", "join")
def join(schedules: Any, boundaries: Any) -> Schedule:
    schedules, boundaries = listed("schedules", schedules), listed("boundaries", boundaries)
    if schedules and len(schedules) != len(boundaries) + 1:
        warn_ignored("optax", "the schedules or boundaries that are left over")
    return Join(value=schedules[: len(boundaries) + 1], boundaries=boundaries[: len(schedules) - 1])


@optax.schedule("reduce_on_plateau", "plateau")
def plateau(
    lr: Any = 1.0,
    factor: float = 0.1,
    patience: int = 10,
    rtol: float = 1e-4,
    atol: float = 0.0,
    cooldown: int = 0,
    accumulation_size: int = 1,
    min_scale: float = 0.0,
) -> Schedule:
    """optax's is a scale on the updates of another optimizer, whose rate is `lr` here."""
    if number("rtol", rtol, at_least=0, at_most=1) == 0 and atol == 0:
        raise ValueError("rtol and atol are both 0. Make at least one of them positive.")
    scale = AveragingPlateau(
        value=1.0,
        factor=factor,
        patience=patience,
        threshold=rtol,
        margin=atol,
        cooldown=cooldown,
        batch=accumulation_size,
        minimum=number("min_scale", min_scale, at_least=0, at_most=1),
    )
    return Product(value=[lr, scale])

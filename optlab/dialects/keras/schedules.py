"""keras.optimizers.schedules."""

import math
from typing import Any

from optlab.core.schedules import Schedule
from optlab.dialects.keras import keras
from optlab.dialects.library import number, warn_ignored
from optlab.dialects.quirks.schedules import FadingRestarts, LengtheningPolynomial
from optlab.dialects.scheduling import geometric, lasting, warmed
from optlab.rules.schedules.base import step_list
from optlab.rules.schedules.combine import PerEpoch, Piecewise
from optlab.rules.schedules.decays import Constant, Cosine, InverseTime, Polynomial


def _length(decay_steps: Any) -> float:
    return number("decay_steps", decay_steps, above=0)


@keras.schedule("ExponentialDecay")
def exponential(
    initial_learning_rate: Any,
    decay_steps: int,
    decay_rate: float,
    staircase: bool = False,
    name: str = "ExponentialDecay",
) -> Schedule:
    return geometric(initial_learning_rate, decay_rate, _length(decay_steps), staircase)


@keras.schedule("PiecewiseConstantDecay")
def piecewise(boundaries: Any, values: Any, name: str = "PiecewiseConstant") -> Schedule:
    # A boundary is the last step of the value before it.
    firsts = [math.floor(last) + 1 for last in step_list("boundaries", boundaries)]
    return Piecewise(value=values, boundaries=firsts)


@keras.schedule("PolynomialDecay")
def polynomial(
    initial_learning_rate: Any,
    decay_steps: int,
    end_learning_rate: float = 1e-4,
    power: float = 1.0,
    cycle: bool = False,
    name: str = "PolynomialDecay",
) -> Schedule:
    if power == 0:
        return Constant(value=initial_learning_rate)
    curve = LengtheningPolynomial if cycle else Polynomial
    unit = curve(value=initial_learning_rate, steps=1, end=end_learning_rate, power=power)
    return lasting(_length(decay_steps), unit)


@keras.schedule("InverseTimeDecay")
def inverse_time(
    initial_learning_rate: Any,
    decay_steps: int,
    decay_rate: float,
    staircase: bool = False,
    name: str = "InverseTimeDecay",
) -> Schedule:
    unit, steps = InverseTime(value=initial_learning_rate, rate=decay_rate), _length(decay_steps)
    return PerEpoch(value=unit, steps=steps) if staircase else lasting(steps, unit)


@keras.schedule("CosineDecay")
def cosine(
    initial_learning_rate: float,
    decay_steps: int,
    alpha: float = 0.0,
    name: str = "CosineDecay",
    warmup_target: float | None = None,
    warmup_steps: int = 0,
) -> Schedule:
    start = top = number("initial_learning_rate", initial_learning_rate)
    if warmup_target is not None:
        top = number("warmup_target", warmup_target)
    elif warmup_steps:
        warn_ignored("Keras", "warmup_steps", "without warmup_target")
        warmup_steps = 0
    unit = Cosine(value=top, steps=1, end=top * number("alpha", alpha))
    warmup = number("warmup_steps", warmup_steps, at_least=0)
    return warmed(lasting(_length(decay_steps), unit), start, top, warmup)


@keras.schedule("CosineDecayRestarts")
def restarts(
    initial_learning_rate: float,
    first_decay_steps: int,
    t_mul: float = 2.0,
    m_mul: float = 1.0,
    alpha: float = 0.0,
    name: str = "SGDRDecay",
) -> Schedule:
    top = number("initial_learning_rate", initial_learning_rate)
    unit = Cosine(value=top, steps=1, end=top * number("alpha", alpha))
    cycles = FadingRestarts(value=unit, growth=t_mul, factor=m_mul)
    return lasting(number("first_decay_steps", first_decay_steps, above=0), cycles)

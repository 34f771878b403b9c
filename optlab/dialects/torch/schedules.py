"""torch.optim.lr_scheduler, and SWALR. `lr` is the rate that they would read from the optimizer.

The value at step s is the rate after s calls of the scheduler's `step()`.
"""

from collections.abc import Callable
from typing import Any

from optlab.core.schedules import Schedule, as_schedule, listed
from optlab.dialects.library import choice, count, number, warn_ignored
from optlab.dialects.quirks import schedules as quirks
from optlab.dialects.scheduling import geometric, lasting, one_group, reduce_lr_on_plateau
from optlab.dialects.torch import torch
from optlab.rules.schedules import decays
from optlab.rules.schedules.base import step_list
from optlab.rules.schedules.combine import Join, PerEpoch, Piecewise, Product, Shift
from optlab.rules.schedules.cycles import Cyclic, Restarts

torch.schedule("ReduceLROnPlateau", "plateau")(reduce_lr_on_plateau)


def _schedule(*names: str) -> Callable[[Callable[..., Schedule]], Callable[..., Schedule]]:
    # A resumed run's step is in the optimizer's state, so there is no last_epoch to set.
    return torch.schedule(*names, refused={"last_epoch": -1})


def _function(name: str, value: Any) -> Schedule:
    function = one_group(name, value)
    schedule = as_schedule(function) if callable(function) else None
    if schedule is None:
        raise ValueError(f"{name} must be a function or a schedule, not {value!r}.")
    return schedule


def _shape(anneal_strategy: str) -> str:
    is_cosine = choice("anneal_strategy", anneal_strategy, "cos", "linear") == "cos"
    return "cosine" if is_cosine else "linear"


@_schedule("LambdaLR", "lambda")
def lambda_lr(lr: Any, lr_lambda: Any) -> Schedule:
    return quirks.OverwritingProduct(value=[lr, _function("lr_lambda", lr_lambda)])


@_schedule("MultiplicativeLR", "multiplicative")
def multiplicative(lr: float, lr_lambda: Any) -> Schedule:
    return quirks.Compound(value=lr, factor=_function("lr_lambda", lr_lambda))


@_schedule("StepLR", "step")
def step(lr: Any, step_size: int, gamma: float = 0.1) -> Schedule:
    return decays.Step(value=lr, every=step_size, factor=gamma)


@_schedule("MultiStepLR", "multistep")
def multistep(lr: Any, milestones: Any, gamma: float = 0.1) -> Schedule:
    steps = step_list("milestones", milestones, rising=False)
    reached = [s for s in steps if isinstance(s, int) and s >= 0]
    if len(reached) < len(steps):
        warn_ignored("torch", "milestones that are negative or not whole")
    return decays.Multistep(value=lr, milestones=reached, factor=gamma)


@_schedule("ConstantLR", "constant")
def constant(lr: Any, factor: float = 1 / 3, total_iters: int = 5) -> Schedule:
    factor = number("factor", factor, at_least=0, at_most=1)
    if count("total_iters", total_iters, 0) == 0:  # The step that undoes the factor never comes.
        return Product(value=[lr, factor])
    return Product(value=[lr, Piecewise(value=[factor, 1.0], boundaries=[total_iters])])


@_schedule("LinearLR", "linear")
def linear(
    lr: Any, start_factor: float = 1 / 3, end_factor: float = 1.0, total_iters: int = 5
) -> Schedule:
    start = number("start_factor", start_factor, above=0, at_most=1)
    end = number("end_factor", end_factor, at_least=0, at_most=1)
    steps = count("total_iters", total_iters, 0)
    return Product(value=[lr, decays.Linear(value=start, steps=steps, end=end) if steps else start])


@_schedule("ExponentialLR", "exponential")
def exponential(lr: Any, gamma: float) -> Schedule:
    return decays.Exponential(value=lr, factor=gamma)


@_schedule("PolynomialLR", "polynomial")
def polynomial(lr: Any, total_iters: int = 5, power: float = 1.0) -> Schedule:
    if total_iters == 0 or power == 0:
        return decays.Constant(value=lr)
    return decays.Polynomial(value=lr, steps=total_iters, power=power)


@_schedule("CosineAnnealingLR", "cosineannealing", "cosine")
def cosine(lr: Any, T_max: int, eta_min: float = 0.0) -> Schedule:
    steps = number("T_max", T_max, above=0)
    return lasting(steps, quirks.EndlessCosine(value=lr, steps=1, end=eta_min))


@_schedule("CosineAnnealingWarmRestarts")
def restarts(lr: Any, T_0: int, T_mult: int = 1, eta_min: float = 0.0) -> Schedule:
    first = decays.Cosine(value=lr, steps=T_0, end=eta_min)
    return Restarts(value=first, growth=count("T_mult", T_mult))


@_schedule("SWALR", "swa")
def swa(lr: Any, swa_lr: Any, anneal_epochs: int = 10, anneal_strategy: str = "cos") -> Schedule:
    end, shape = one_group("swa_lr", swa_lr), _shape(anneal_strategy)
    if count("anneal_epochs", anneal_epochs, 0) == 0:
        return decays.Constant(value=end)
    return quirks.Anneal(value=lr, steps=anneal_epochs, end=end, shape=shape)


def _cycled(rate: Schedule, momentum: Schedule | None, field: str, lr: Any) -> Schedule:
    """torch's cyclic schedulers set both a group's rate and, unless told not to, its momentum."""
    if lr is not None:
        warn_ignored("torch", "the optimizer's lr", "under a cyclic scheduler")
    if choice("field", field, "lr", "momentum") == "lr":
        return rate if momentum is None else quirks.WithMomentum(value=rate, momentum=momentum)
    if momentum is None:
        raise ValueError("With cycle_momentum=False there is no momentum schedule. Use a number.")
    return momentum


@_schedule("CyclicLR", "cyclic")
def cyclic(
    base_lr: Any,
    max_lr: Any,
    step_size_up: int = 2000,
    step_size_down: int | None = None,
    mode: str = "triangular",
    gamma: float = 1.0,
    scale_fn: Any = None,
    scale_mode: str = "cycle",
    cycle_momentum: bool = True,
    base_momentum: Any = 0.8,
    max_momentum: Any = 0.9,
    field: str = "lr",
    lr: Any = None,
) -> Schedule:
    start, turn = one_group("base_lr", base_lr), one_group("max_lr", max_lr)
    wave = Cyclic(value=turn, start=start, up=step_size_up, down=step_size_down)
    period = wave.up + (wave.up if wave.down is None else wave.down)
    if gamma != 1 and (scale_fn is not None or mode != "exp_range"):
        warn_ignored("torch", "gamma", "outside the mode 'exp_range'")
    if scale_fn is not None:
        scale = _function("scale_fn", scale_fn)
        if choice("scale_mode", scale_mode, "cycle", "iterations") == "cycle":
            scale = PerEpoch(value=Shift(value=scale, by=1), steps=period)
        wave = wave.replace(envelope=scale)
    elif choice("mode", mode, "triangular", "triangular2", "exp_range") == "triangular2":
        wave = wave.replace(envelope=geometric(1.0, 0.5, period, staircase=True))
    elif mode == "exp_range":
        wave = wave.replace(envelope=decays.Exponential(value=1.0, factor=gamma))
    if not cycle_momentum:
        return _cycled(wave, None, field, lr)
    low, high = one_group("base_momentum", base_momentum), one_group("max_momentum", max_momentum)
    return _cycled(wave, wave.replace(value=low, start=high), field, lr)


@_schedule("OneCycleLR", "onecycle")
def one_cycle(
    max_lr: Any,
    total_steps: int | None = None,
    epochs: int | None = None,
    steps_per_epoch: int | None = None,
    pct_start: float = 0.3,
    anneal_strategy: str = "cos",
    cycle_momentum: bool = True,
    base_momentum: Any = 0.85,
    max_momentum: Any = 0.95,
    div_factor: float = 25.0,
    final_div_factor: float = 1e4,
    three_phase: bool = False,
    field: str = "lr",
    lr: Any = None,
) -> Schedule:
    if total_steps is None:
        if epochs is None or steps_per_epoch is None:
            raise ValueError(
                "The length is missing. Give total_steps, or epochs and steps_per_epoch."
            )
        total_steps = count("epochs", epochs) * count("steps_per_epoch", steps_per_epoch)
    turn = number("max_lr", one_group("max_lr", max_lr))
    start = turn / number("div_factor", div_factor, above=0)
    end = start / number("final_div_factor", final_div_factor, above=0)
    cycle = quirks.PhasedCycle(
        value=turn,
        steps=total_steps,
        rise=pct_start,
        start=start,
        end=end,
        shape=_shape(anneal_strategy),
        phases="three" if three_phase else "two",
    )
    if not cycle_momentum:
        return _cycled(cycle, None, field, lr)
    low, high = one_group("base_momentum", base_momentum), one_group("max_momentum", max_momentum)
    return _cycled(cycle, cycle.replace(value=low, start=high, end=high), field, lr)


def _schedulers(schedulers: Any) -> list[Schedule]:
    parts = list(listed("schedulers", schedulers))
    if not parts or not all(isinstance(part, Schedule) and not part.init() for part in parts):
        raise ValueError(
            "schedulers must be a list of one or more schedules from optlab.schedules.create, "
            "none of them a plateau."
        )
    return parts


@_schedule("SequentialLR", "sequential")
def sequential(schedulers: Any, milestones: Any) -> Schedule:
    joined = Join(value=_schedulers(schedulers), boundaries=milestones)
    for i, begin in enumerate(joined.boundaries, 1):
        # These two have no closed form in torch, so they go on from the rate that they find.
        parts = list(joined.value)
        if isinstance(parts[i], quirks.Anneal | quirks.Compound) and begin > 0:
            scale = parts[i].factor(0) if isinstance(parts[i], quirks.Compound) else 1.0
            parts[i] = parts[i].replace(value=joined(begin - 1) * scale)
            joined = joined.replace(value=parts)
    return joined


_SCALING = decays.Constant, decays.Step, decays.Multistep, decays.Exponential, quirks.Compound


def _link(part: Schedule) -> tuple[Any, Schedule]:
    """A scheduler's base rate, and its place in a chain: a factor, if it only multiplies."""
    if isinstance(part, quirks.OverwritingProduct):
        return part.value[0], part
    if isinstance(part, Restarts):
        return part.value.value, part
    if isinstance(part, quirks.EndlessCosine):
        return part.value, part
    if isinstance(part, Product):
        return part.value[0], Product(value=part.value[1:] or [1.0])
    if isinstance(part, _SCALING) or (isinstance(part, decays.Polynomial) and part.end == 0):
        return part.settings["value"], part.replace(value=1.0)
    raise ValueError(
        f"optlab does not implement a {part.name!r} schedule inside ChainedScheduler. "
        "To multiply any schedules together, use our own 'product'."
    )


@torch.schedule("ChainedScheduler", "chained")
def chained(schedulers: Any) -> Schedule:
    rates, links = zip(*map(_link, _schedulers(schedulers)), strict=True)
    if len(set(rates)) > 1:
        raise ValueError(f"Chained schedulers share one optimizer. Give them one lr, not {rates}.")
    not_factors = quirks.OverwritingProduct, Restarts, quirks.EndlessCosine
    if any(isinstance(link, not_factors) for link in links):
        return quirks.Chain(value=rates[0], links=links)
    return Product(value=[rates[0], *links])

"""The names of timm's schedulers.

A short one such as "cosine" takes either its class's arguments or those of `create_scheduler_v2`.
"""

import inspect
from collections.abc import Callable
from typing import Any

from optlab.core.schedules import Schedule
from optlab.dialects.library import Entry, count, number, warn_ignored
from optlab.dialects.timm import schedules, timm
from optlab.rules.schedules.base import step_list

# timm's noise comes from torch's random generator, which we cannot reproduce.
_REFUSED = {
    "noise": None, "noise_range_t": None, "noise_type": "normal", "noise_pct": 0.67,
    "noise_std": 1.0, "noise_seed": 42, "initialize": True,
}  # fmt: skip


def _factory(
    sched: str,
    lr: float,
    num_epochs: int = 300,
    decay_epochs: float | None = None,
    decay_milestones: Any = (90, 180, 270),
    cooldown_epochs: int = 0,
    patience_epochs: int = 10,
    decay_rate: float = 0.1,
    min_lr: float = 0.0,
    warmup_lr: float = 1e-5,
    warmup_epochs: int = 0,
    warmup_prefix: bool = False,
    cycle_mul: float = 1.0,
    cycle_decay: float = 0.1,
    cycle_limit: int = 1,
    k_decay: float = 1.0,
    decay_fn: Any = None,
    stable_timescale: float | None = None,
    plateau_mode: str = "max",
    step_on_epochs: bool = True,
    updates_per_epoch: int = 0,
) -> dict[str, Any]:
    """What the factory could pass to a class. `cooldown_epochs` only makes the run longer."""
    if sched == "plateau" and not step_on_epochs:
        raise ValueError("timm's plateau steps once an epoch. Leave step_on_epochs at True.")
    unit = 1 if step_on_epochs else count("updates_per_epoch", updates_per_epoch)
    steps = number("num_epochs", num_epochs) * unit
    warmup = number("warmup_epochs", warmup_epochs) * unit
    if decay_epochs is None:
        decay_epochs = 0.2 if sched in ("wsd", "rsqrt") else 90
    decay = number("decay_epochs", decay_epochs) * unit
    if sched == "multistep":
        decay = [epoch * unit for epoch in step_list("decay_milestones", decay_milestones)]
    if sched in ("wsd", "rsqrt"):
        steps -= 0 if warmup_prefix else warmup
        decay = round(decay_epochs * steps if 0 < decay_epochs < 1 else decay)
    if stable_timescale is not None:
        stable_timescale = number("stable_timescale", stable_timescale) * unit
    return {
        "lr": lr, "t_initial": steps, "decay_t": decay, "decay_rate": decay_rate,
        "power": decay_rate, "lr_min": min_lr, "warmup_t": warmup, "warmup_lr_init": warmup_lr,
        "warmup_prefix": warmup_prefix, "cycle_mul": cycle_mul, "cycle_decay": cycle_decay,
        "cycle_limit": cycle_limit, "k_decay": k_decay, "patience_t": patience_epochs,
        "mode": plateau_mode, "stable_timescale": stable_timescale,
        **({"decay_fn": decay_fn} if decay_fn else {}),
    }  # fmt: skip


_CYCLES = ("min_lr", "cycle_mul", "cycle_decay", "cycle_limit")
_PLATEAU = ("min_lr", "decay_rate", "patience_epochs", "plateau_mode")
_MULTISTEP = ("decay_milestones", "decay_rate")
_WSD = ("min_lr", "decay_epochs", "decay_fn")
_READ_BY_ALL = (
    "lr", "num_epochs", "cooldown_epochs", "warmup_lr", "warmup_epochs", "warmup_prefix",
    "step_on_epochs", "updates_per_epoch",
)  # fmt: skip


def _register(sched: str, cls: str | None, build: Callable[..., Schedule], *reads: str) -> None:
    """List a scheduler under its class and its short name. The factory gives it `reads`."""
    own = inspect.signature(build).parameters
    shared = {k: p for k, p in inspect.signature(_factory).parameters.items() if k != "sched"}
    refused = _REFUSED | ({"noise_seed": None} if build is schedules.plateau else {})

    def by_either(**given: Any) -> Schedule:
        if of_class := sorted(given.keys() - shared.keys()):
            if of_factory := sorted(given.keys() - own.keys()):
                raise TypeError(
                    f"timm's {sched} got {of_class[0]!r}, of its class, and {of_factory[0]!r}, "
                    "of create_scheduler_v2. Use the arguments of one of the two."
                )
            return build(**timm.checked(sched, Entry(build, {}, {}), given))
        for key in sorted(given.keys() - {*_READ_BY_ALL, *reads}):
            warn_ignored("timm", key, f"for {sched}")
        return build(**{k: x for k, x in _factory(sched, **given).items() if k in own})

    optional = [
        inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None)
        for key in {**own, **shared}
    ]
    by_either.__signature__ = inspect.Signature(optional)  # type: ignore[attr-defined]
    timm.schedule(sched, refused=_REFUSED)(by_either)
    if cls:
        timm.schedule(cls, refused=refused)(build)


_register("cosine", "CosineLRScheduler", schedules.cosine, *_CYCLES, "k_decay")
_register("tanh", "TanhLRScheduler", schedules.tanh, *_CYCLES)
_register("poly", "PolyLRScheduler", schedules.poly, *_CYCLES, "k_decay", "decay_rate")
_register("step", "StepLRScheduler", schedules.step, "decay_epochs", "decay_rate")
_register("constant", None, schedules.constant)
_register("multistep", "MultiStepLRScheduler", schedules.multistep, *_MULTISTEP)
_register("plateau", "PlateauLRScheduler", schedules.plateau, *_PLATEAU)
_register("wsd", "WSDLRScheduler", schedules.wsd, *_WSD)
_register("rsqrt", None, schedules.rsqrt, *_WSD, "stable_timescale")

"""A parameter group that notices who drives its rate.

Schedulers work on the group itself, and never call the optimizer. torch's and timm's begin with
`group.setdefault("initial_lr", group["lr"])`, and are then handed the base rate that `rates`
describes. Those that only cut the present rate, such as `ReduceLROnPlateau`, need no base.
"""

import sys
from typing import Any

from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from optlab.torch import callers, rates, scheduled
from optlab.torch.resume import CYCLED, Resume

# The step reads a group many times, and these are quicker than `super()`.
_read: Any = dict.__getitem__
_get: Any = dict.get
_has: Any = dict.__contains__
_write: Any = dict.__setitem__


class ParamGroup(dict[str, Any]):
    """One of `optimizer.param_groups`."""

    is_driven = False
    """Whether a scheduler has taken the base rate."""

    has_given_peak = False
    """Whether `peak_lr` is the caller's choice, and so does not follow a scheduler's peak."""

    _base_is_scaled = False  # The caller has given schedulers scaled rates to work from.
    _own_base: Any = None  # The `initial_lr` that the optimizer put there.
    _read_rate: Any = None  # Who has read `lr`, since the last write or step.
    _read_scale: Any = None  # Who has read `lr_scale`.
    _resume: Resume | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return ParamGroup, (dict(self),), vars(self) | {"_read_rate": None, "_read_scale": None}

    def __getitem__(self, key: str) -> Any:
        if key == "lr" and (self._resume or self._has_factors):
            if self._resume and self._resume.restore(self, ahead=1):
                self.loaded()
            scheduler, code, line = _caller()
            self._serve(scheduler)
            self._read_rate = scheduler or (code, line)
        elif key == "lr_scale":
            scheduler, code, _ = _caller()
            self._read_scale = scheduler or code
        return _read(self, key)

    def get(self, key: str, default: Any = None) -> Any:
        if key == "lr_scale":
            scheduler, code, _ = _caller()
            self._read_scale = scheduler or code
        return _get(self, key, default)

    def __contains__(self, key: object) -> bool:
        if key == "initial_lr":  # A scheduler that is made with `last_epoch` asks this.
            self._serve(_caller()[0])
        return _has(self, key)

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key == "initial_lr":
            self._give_base(_caller()[0])
        return super().setdefault(key, default)

    def update(self, *others: Any, **values: Any) -> None:
        caller = _caller()
        for key, value in dict(*others, **values).items():
            self._set(key, value, *caller)

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "lr_scale" or self._resume or self._has_factors:
            self._set(key, value, *_caller())
        else:  # The rate is the whole of it, so who writes makes no difference.
            self._read_scale = None
            _write(self, key, value)

    def added(self, given: dict[str, Any]) -> None:
        """Note what in a new group was not the caller's."""
        self.has_given_peak = given.get("peak_lr") is not None
        self._own_base = None if "initial_lr" in given else _get(self, "initial_lr")

    def loaded(self, before: dict[str, Any] | None = None) -> None:
        """Give a checkpoint's rate the form that suits the scheduler, or the lack of one."""
        # accelerate's `prepare` saves the optimizer and loads it again.
        if not (self._resume and before and Resume(before) == Resume(self)):
            self._resume = Resume(self)
        if self.is_driven:
            rates.hand_over_schedule(self)
        else:
            rates.take_back_schedule(self)
            rates.hold_scale(self, in_lr=True)

    def finish_resuming(self, is_step: bool) -> None:
        """Finish resuming, before the group is saved or used for a step."""
        if self._resume and self._resume.restore(self, ahead=0):
            self.loaded()
        if is_step:
            self._resume = self._read_rate = self._read_scale = None

    @property
    def _has_factors(self) -> bool:
        return _has(self, rates.IS_SCALED) or _has(self, scheduled.KEY)

    def _serve(self, scheduler: Any) -> None:
        """torch's schedulers that work from a base know of neither the schedule nor the scale."""
        if isinstance(scheduler, LRScheduler) and not isinstance(scheduler, ReduceLROnPlateau):
            self.is_driven = True
            rates.hand_over_schedule(self)
            rates.hold_scale(self, in_lr=self._base_is_scaled)

    def _give_base(self, scheduler: Any) -> None:
        targets = _targets(scheduler) if isinstance(scheduler, LRScheduler) else {}
        # Rates that a scheduler was given group by group are taken as they are.
        is_by_group = len(set(targets.values())) > 1
        self.is_driven, self._read_scale = True, None
        self._base_is_scaled |= is_by_group
        if is_by_group and hasattr(scheduler, "max_lrs") and rates.IS_SCALED in self:
            _write(self, rates.IS_SCALED, True)  # CyclicLR has written its own base.
        rates.hand_over_schedule(self)
        rates.hold_scale(self, in_lr=self._base_is_scaled)
        lr = _get(self, "lr")
        if _get(self, "initial_lr") is self._own_base:
            _write(self, "initial_lr", None if lr is None else lr * 1)
        top = None if "swa_lr" in self else targets.get(id(self))
        if top and _get(self, "peak_lr") is not None and not self.has_given_peak:
            _write(self, "peak_lr", top * (1 if is_by_group else rates.scale_of(self)))
        if scheduler and self._resume:
            self._resume.watch(scheduler)

    def _set(self, key: str, value: Any, scheduler: Any, code: Any, line: int) -> None:
        if key == "lr":
            self._set_rate(value, scheduler, code, line)
        elif key in self.keys() and value is _get(self, key):
            pass
        elif key == "lr_scale":
            self._set_scale(value)
        elif key == "initial_lr" and value is _get(self, "lr") and self._has_factors:
            # A scheduler that is written by hand, and works from the rate as it is shown.
            self.is_driven = True
            self._base_is_scaled = _get(self, rates.IS_SCALED, False)
            rates.hand_over_schedule(self)
            _write(self, key, _get(self, "lr"))
        elif scheduler and key in CYCLED and {key, f"{key}.0"} & {*scheduled.active_records(self)}:
            raise ValueError(
                f"{type(scheduler).__name__} would overwrite {key}, which follows a schedule. "
                "Pass cycle_momentum=False, or give the optimizer a number."
            )
        else:
            _write(self, key, value)

    def _set_rate(self, value: Any, scheduler: Any, code: Any, line: int) -> None:
        self._serve(scheduler)
        is_relative = self._read_rate == (scheduler or (code, line))
        if self._read_scale == (scheduler or code) and rates.IS_SCALED in self:
            _write(self, rates.IS_SCALED, True)  # As timm's do, it has applied the scale.
        self._read_rate = self._read_scale = None
        if self._resume:
            self._resume.written()
        record = scheduled.of_rate(self)
        # `group["lr"] *= 0.5` halves the schedule, where `group["lr"] = 0.5` replaces it.
        if is_relative and record and not record["driven"] and record["value"] and value:
            rates.multiply(self, float(value) / record["value"])
        else:
            _write(self, "lr", value)

    def _set_scale(self, value: Any) -> None:
        new = {"lr": _get(self, "lr"), "lr_scale": value}
        rates.start_scale(new, is_own_rate=False)
        in_lr = _get(self, rates.IS_SCALED, True)
        rates.hold_scale(self, in_lr=False)
        _write(self, "lr_scale", value)
        if new["lr"] is not None:
            if "initial_lr" not in self.keys():
                self._own_base = super().setdefault("initial_lr", _get(self, "lr"))
            _write(self, rates.IS_SCALED, False)
            rates.hold_scale(self, in_lr)


def _targets(scheduler: Any) -> dict[int, float]:
    """The rate that `OneCycleLR`, `CyclicLR` or `SWALR` takes each group to, by its id."""
    groups = scheduler.optimizer.param_groups
    given = [group.get("swa_lr", group.get("max_lr")) for group in groups]
    pairs = zip(groups, getattr(scheduler, "max_lrs", given), strict=True)
    return {id(group): float(x) for group, x in pairs if x is not None}


def _caller() -> tuple[Any, Any, int]:
    """The scheduler, if it is one, the function and the line that are indexing the group."""
    frame = sys._getframe(2)
    return callers.nearest(_is_scheduler, depth=6), frame.f_code, frame.f_lineno


def _is_scheduler(x: Any) -> bool:
    """Those of torch and transformers have the first method, and timm's the second."""
    return hasattr(type(x), "get_last_lr") or hasattr(type(x), "update_groups")

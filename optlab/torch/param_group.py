"""A parameter group that notices when a scheduler takes over its rate.

torch's schedulers and timm's work on the group itself, and never call the optimizer. Both begin
with `group.setdefault("initial_lr", group["lr"])`, but for `ReduceLROnPlateau`, which just reads
and writes `lr`. At the first of these the group hands over its base rate, as `rates` describes.
"""

import sys
from typing import Any

from torch.optim.lr_scheduler import LRScheduler

from optlab.torch import callers, rates, scheduled

_CYCLED = ("momentum", "betas")
"""What `OneCycleLR` and `CyclicLR` write beside the rate."""


class ParamGroup(dict[str, Any]):
    """One of `optimizer.param_groups`."""

    is_driven = False
    """Whether a scheduler has taken over."""

    wants_scaled = True
    """Whether those who write `lr` multiply `lr_scale` in themselves."""

    has_given_peak = False
    """Whether `peak_lr` is the caller's choice, and so does not follow a scheduler's peak."""

    _base_is_scaled = False  # The caller has made the scaled rate the base.
    _is_starting = False  # A scheduler has taken the base, and not yet written a rate.
    _own_base: Any = None  # The `initial_lr` that the optimizer put there.
    _read_at: Any = None  # The line that last read `lr`.
    _resume: "_Resume | None" = None

    def __reduce__(self) -> tuple[Any, ...]:
        return ParamGroup, (dict(self),), vars(self)

    def __getitem__(self, key: str) -> Any:
        if key == "lr" and (self._resume or self._has_factors):
            self._notice_scheduler()
            self._read_at = _line()
            if self._resume:
                self._resume.check(self, ahead=1)
        elif key == "lr_scale":
            self._notice_scaling()
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        if key == "lr_scale":
            self._notice_scaling()
        return super().get(key, default)

    def __contains__(self, key: object) -> bool:
        if key == "initial_lr":
            self._notice_scheduler()
        elif key == "lr_scale":
            self._notice_scaling()
        return super().__contains__(key)

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key == "initial_lr":
            self._give_base(callers.nearest(LRScheduler, 3))
        return super().setdefault(key, default)

    def update(self, *others: Any, **values: Any) -> None:
        for key, value in dict(*others, **values).items():
            self[key] = value

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "lr":
            self._set_rate(value, is_relative=self._read_at == _line())
        elif key in self.keys() and value is super().get(key):
            pass
        elif key == "lr_scale":
            self._set_scale(value)
        elif key == "initial_lr" and value is super().get("lr") and self._has_factors:
            self._base_is_scaled = True  # A scheduler written by hand, from the rate as shown.
            self._hand_over(scaled=True)
            super().__setitem__(key, super().get("lr"))
        else:
            if key in _CYCLED:
                self._refuse_to_cycle(key)
            super().__setitem__(key, value)

    def added(self, given: dict[str, Any]) -> None:
        """Note what in a new group was not the caller's."""
        self.has_given_peak = given.get("peak_lr") is not None
        self._own_base = None if "initial_lr" in given else super().get("initial_lr")

    def loaded(self) -> None:
        """Give a checkpoint's rate the form that the scheduler, if there is one, works with."""
        if self.is_driven:
            self._hand_over(self.wants_scaled)
        self._resume = _Resume(self)

    def stepping(self) -> None:
        if self._resume:
            self._resume.check(self, ahead=0)
            self._resume = None

    @property
    def _has_factors(self) -> bool:
        return rates.IS_SCALED in self or scheduled.KEY in self

    def _hand_over(self, scaled: bool) -> None:
        self.is_driven, self.wants_scaled = True, scaled
        rates.hand_over_schedule(self)
        rates.hold_scale(self, in_lr=scaled)

    def _notice_scheduler(self) -> None:
        if not self.is_driven and callers.nearest(LRScheduler, 5):
            self._hand_over(scaled=False)

    def _notice_scaling(self) -> None:
        """A scheduler that looks for `lr_scale` as it starts, as timm's do, applies it itself."""
        if self._is_starting:
            self._hand_over(scaled=True)

    def _give_base(self, scheduler: Any) -> None:
        targets = _targets(scheduler) if scheduler else {}
        # Rates that a scheduler was given group by group are taken as they are.
        is_by_group = len(set(targets.values())) > 1
        self._hand_over(scaled=self._base_is_scaled or (is_by_group and "swa_lr" in self))
        if is_by_group:
            self.wants_scaled = True
            if rates.IS_SCALED in self:
                super().__setitem__(rates.IS_SCALED, True)
        lr = super().get("lr")
        if super().get("initial_lr") is self._own_base:
            super().__setitem__("initial_lr", None if lr is None else lr * 1)
        self._is_starting = not hasattr(lr, "fill_") or scheduler is None
        top = None if "swa_lr" in self else targets.get(id(self))
        if top and super().get("peak_lr") is not None and not self.has_given_peak:
            super().__setitem__("peak_lr", top * (1 if is_by_group else rates.scale_of(self)))
        if scheduler and self._resume:
            self._resume.schedulers.append(scheduler)

    def _set_rate(self, value: Any, is_relative: bool) -> None:
        if self._has_factors:
            self._notice_scheduler()
        self._is_starting, self._read_at = False, None
        if self._resume:
            self._resume.written()
        record = scheduled.of_rate(self)
        # `group["lr"] *= 0.5` halves the schedule, where `group["lr"] = 0.5` replaces it.
        if is_relative and record and not record["driven"] and record["value"]:
            rates.multiply(self, float(value) / record["value"])
        else:
            super().__setitem__("lr", value)

    def _set_scale(self, value: Any) -> None:
        new = {"lr": super().get("lr"), "lr_scale": value}
        rates.start_scale(new, is_own_rate=False)
        in_lr = super().get(rates.IS_SCALED, self.wants_scaled)
        rates.hold_scale(self, in_lr=False)
        super().__setitem__("lr_scale", value)
        if new["lr"] is not None:
            if "initial_lr" not in self:
                self._own_base = super().setdefault("initial_lr", super().get("lr"))
            super().__setitem__(rates.IS_SCALED, False)
            rates.hold_scale(self, in_lr)

    def _refuse_to_cycle(self, key: str) -> None:
        places = scheduled.acting(self).keys() & {key, f"{key}.0"}
        if places and (scheduler := callers.nearest(LRScheduler, 4)):
            raise ValueError(
                f"{type(scheduler).__name__} would overwrite {key}, which follows a schedule. "
                "Pass cycle_momentum=False, or give the optimizer a number."
            )


class _Resume:
    """The time from `load_state_dict` to the next step.

    A scheduler that is made in it writes its first rate over the loaded one. That is right for a
    new schedule. If the scheduler's own state is then loaded, the run is being resumed, and the
    loaded values are put back.
    """

    def __init__(self, group: ParamGroup) -> None:
        self.schedulers: list[Any] = []
        self._epoch = 0
        kept = {k: x for k, x in group.items() if k in ("lr", "initial_lr", *_CYCLED)}
        self._values = {k: x.clone() if hasattr(x, "clone") else x for k, x in kept.items()}
        self._values |= {k: x for k, x in group.items() if k in ("lr_scale", rates.IS_SCALED)}
        self._records = scheduled.restored(group)

    def written(self) -> None:
        self._epoch = self._latest()

    def check(self, group: ParamGroup, ahead: int) -> None:
        """A scheduler in the middle of its step is one epoch `ahead` of its last write."""
        if self._latest() > self._epoch + ahead:
            self.schedulers = []
            dict.update(group, self._values)
            if self._records:
                dict.update(group, {scheduled.KEY: self._records})
            group.loaded()

    def _latest(self) -> int:
        return max((getattr(each, "last_epoch", 0) for each in self.schedulers), default=0)


def _targets(scheduler: Any) -> dict[int, float]:
    """The rate that `OneCycleLR`, `CyclicLR` or `SWALR` takes each group to, by its id."""
    groups = scheduler.optimizer.param_groups
    given = [group.get("swa_lr", group.get("max_lr")) for group in groups]
    pairs = zip(groups, getattr(scheduler, "max_lrs", given), strict=True)
    return {id(group): float(x) for group, x in pairs if x is not None}


def _line() -> tuple[int, int]:
    """The frame and the line that are indexing the group."""
    frame = sys._getframe(2)
    return id(frame.f_code), frame.f_lineno

"""A group's rate, which is the product of a base, its `lr_scale` and its schedule.

With no scheduler, `lr` holds the whole product. A scheduler is handed the base alone, and the step
multiplies in what `lr` then leaves out. The group records which is which, so that a checkpoint does
too: `lr_is_scaled` for the scale, and "driven" in the record of the schedule.
"""

from types import SimpleNamespace
from typing import Any

import torch

from optlab.core.hyper import hyper
from optlab.torch import scheduled
from optlab.torch.spelling import Group

IS_SCALED = "lr_is_scaled"
_SCALE = hyper(at_least=0)
Watch = SimpleNamespace  # Pickles of 0.1.0 name it.

# These pass by a `ParamGroup`'s notice of who reads and writes it.
_get: Any = dict.get
_set = dict.__setitem__


def next_rate(group: Group) -> Any:
    """The rate that the next step will use."""
    lr = _get(group, "lr")
    if (records := _get(group, scheduled.KEY)) and "lr" in records and records["lr"]["driven"]:
        record = records["lr"]
        lr = record["value"] * (float(lr) / record["peak"])
    return lr * scale_of(group) if _get(group, IS_SCALED) is False else lr


def schedule_factor(group: Group) -> float:
    """What the next step multiplies the value of the rate's schedule by."""
    if not (record := scheduled.of_rate(group)):
        return 1.0
    factor = float(_get(group, "lr")) / record["peak"] if record["driven"] else record["scale"]
    return factor if _get(group, IS_SCALED, True) else factor * scale_of(group)


def scale_of(group: Group) -> float:
    return _SCALE.check("lr_scale", _get(group, "lr_scale", 1.0))


def start_scale(group: Group, is_own_rate: bool) -> None:
    """Multiply `lr_scale` into the rate of a new group, and keep the base as `initial_lr`.

    A group that comes with its own `lr` and an `initial_lr` has been through this, or through one
    of timm's schedulers.
    """
    if "lr_scale" not in group:
        return
    if group.get("lr") is None:
        if scale_of(group) != 1:
            raise ValueError("lr_scale multiplies the rate, and there is none. Pass lr.")
    elif not (is_own_rate and "initial_lr" in group):
        record = scheduled.of_rate(group)
        group.setdefault("initial_lr", record["peak"] if record else group["lr"] * 1)
        group[IS_SCALED] = False
        hold_scale(group, in_lr=True)
    else:
        group.setdefault(IS_SCALED, True)


def hold_scale(group: Group, in_lr: bool) -> None:
    """Move `lr_scale` into `lr` or out of it. The next step's rate stays the same."""
    if _get(group, IS_SCALED, in_lr) == in_lr:
        return
    scale, base = scale_of(group), _get(group, "initial_lr")
    _set(group, IS_SCALED, in_lr)
    if in_lr:
        multiply(group, scale)
    elif (record := scheduled.of_rate(group)) and not record["driven"]:
        record["scale"] = record["scale"] / scale if scale else 1.0
        record["value"] = record["value"] / (scale or 1.0)
        _set(group, "lr", record["value"])
    elif base is not None and (scale == 0 or _get(group, "lr") == base * scale):
        _set(group, "lr", base * 1)  # Dividing would not give the last digit back.
    elif scale:
        _set(group, "lr", _get(group, "lr") / scale)


def multiply(group: Group, factor: float) -> None:
    """Multiply the rate, and any schedule that it shows, from here on."""
    record = scheduled.of_rate(group)
    _set(group, "lr", _get(group, "lr") * factor)
    if record and not record["driven"]:
        record.update(scale=record["scale"] * factor, value=_get(group, "lr"))


def hand_over_schedule(group: Group) -> None:
    """Put the schedule's peak in `lr`, for a scheduler to work from. The rate stays the same."""
    record = scheduled.of_rate(group)
    if record is None:
        _get(group, scheduled.KEY, {}).pop("lr", None)  # A number has taken its place.
    elif not record["driven"]:
        scale = record["scale"]
        _set(group, "lr", record["peak"] * scale)
        record.update(driven=True, scale=1.0, value=record["value"] / (scale or 1.0))


def take_back_schedule(group: Group) -> None:
    """The inverse of `hand_over_schedule`."""
    if (record := scheduled.of_rate(group)) and record["driven"]:
        scale = float(_get(group, "lr")) / record["peak"]
        record.update(driven=False, scale=scale, value=record["value"] * scale)
        _set(group, "lr", record["value"])


def end_schedule(group: Group) -> None:
    """Keep the rate where its schedule has brought it."""
    take_back_schedule(group)
    del group[scheduled.KEY]["lr"]


class SharedTensors:
    """Gives each group its own copy of a tensor setting, which follows the caller's tensor.

    Schedulers change a tensor in place, so groups that held the same one would undo each other.
    """

    def __init__(self) -> None:
        self._followed: list[tuple[Group, str, torch.Tensor]] = []
        self._seen: list[float] = []

    def add(self, group: Group, given: Group, known: frozenset[str]) -> None:
        for key, x in given.items():
            if torch.is_tensor(x) and x.numel() == 1 and key in known:
                self._followed.append((group, key, x))
                self._seen.append(x.item())

    def follow(self) -> None:
        for i, (group, key, x) in enumerate(self._followed):
            if (value := x.item()) != self._seen[i]:
                is_scaled = key == "lr" and _get(group, IS_SCALED)
                _set(group, key, x.detach() * (scale_of(group) if is_scaled else 1))
                self._seen[i] = value

"""optlab's schedules inside parameter groups.

A group holds only numbers, as loggers and `torch.load` expect. The optimizer keeps a list of the
schedules, and under "scheduled" a group has a record for each place that follows one:

    source   the schedule's index in that list
    memory   what the schedule remembers, such as a plateau's best metric
    step     the step that `value` is for
    value    the schedule's value times `scale`. The place shows it, unless the record is `driven`.
    peak     the base that a scheduler is given to work from
    driven   whether a scheduler writes the place, and the step multiplies by value / peak

A schedule stands aside while its place holds a number that somebody else has put there.
"""

import copy
from typing import Any

import numpy as np

from optlab.core.hyper import hyper
from optlab.core.schedules import Schedule, as_schedule, highest, peak, with_momentum
from optlab.torch.spelling import Group

KEY = "scheduled"
Progress = dict[str, Any]
Register = list  # Pickles of 0.1.0 name it.
_NUMBER = hyper()
_get: Any = dict.get  # It passes by a `ParamGroup`'s notice of who reads it.

# The arguments for which a list stands for a tuple, and not for a value at each step.
_SEQUENCES = ("betas", "betas_1d", "eps", "etas", "ns_coefficients", "step_sizes")


def find(group: Group, known: frozenset[str]) -> dict[str, Schedule]:
    """The schedules among a group's values, by place: "lr", or "betas.0" inside a tuple."""
    found = {}
    for key in sorted(known.intersection(group)):
        value = dict.get(group, key)
        parts = enumerate(value) if key == "betas" and isinstance(value, tuple | list) else ()
        for place, x in {key: value, **{f"{key}.{i}": x for i, x in parts}}.items():
            per_step = isinstance(x, list | np.ndarray) and place not in _SEQUENCES
            if (callable(x) or per_step) and (schedule := as_schedule(x)):
                found[place] = schedule
    places = {"momentum": "momentum", "betas": "betas.0"}
    held = [places[key] for key in known & places.keys() if dict.get(group, key) is not None]
    return with_momentum(found, held, beta="betas.0")


def active_records(group: Group) -> dict[str, Progress]:
    """The records of the schedules that are not standing aside, by place."""
    return {at: x for at, x in _get(group, KEY, {}).items() if _is_active(group, at, x)}


def of_rate(group: Group) -> Progress | None:
    record = _get(group, KEY, {}).get("lr")
    return record if record and _is_active(group, "lr", record) else None


def _is_active(group: Group, place: str, record: Progress) -> bool:
    return record["driven"] or _read(group, place) == record["value"]


class Schedules(list[Schedule]):
    """An optimizer's schedules."""

    def start(self, group: Group, known: frozenset[str], step: int, others: list[Group]) -> None:
        """Put numbers in a new group's scheduled places. It joins any that `others` follow."""
        for place, schedule in find(group, known).items():
            if schedule not in self:
                self.append(schedule)
            source = self.index(schedule)
            begun = (x for other in others for x in other.get(KEY, {}).values())
            memory = next((x["memory"] for x in begun if x["source"] == source), schedule.init())
            top = float(peak(schedule) or highest(schedule) or 1) if place == "lr" else 1.0
            record = {"source": source, "memory": dict(memory), "scale": 1.0, "peak": top}
            group.setdefault(KEY, {})[place] = record | {"driven": False}
            self._show(group, place, step)

    def advance(self, group: Group, step: int) -> None:
        """Bring the group's values to `step`."""
        for place, record in _get(group, KEY, {}).items():
            if record["step"] != step and _is_active(group, place, record):
                self._show(group, place, step)

    def observe(self, group: Group, metric: float) -> None:
        for record in group.get(KEY, {}).values():
            memory = self[record["source"]].observe(record["memory"], metric)
            record.update(memory=dict(memory), step=-1)

    def _show(self, group: Group, place: str, step: int) -> None:
        record = _get(group, KEY)[place]
        value = self[record["source"]].at(step, record["memory"])
        if not _NUMBER.admits(value):
            value = _NUMBER.check(f"{place} at step {step}", value)
        record["value"], record["step"] = record["scale"] * value, step
        if not record["driven"]:
            write(group, place, record["value"])


def restored(saved: Group) -> dict[str, Progress]:
    """The records in a state dict's group. Some writers drop what is empty or unknown to them."""
    least = {"driven": False, "memory": {}}
    return {place: least | record for place, record in saved.get(KEY, {}).items()}


def carry_over(group: Group, loaded: Group) -> None:
    """Let the group's schedules go on in `loaded`, which is about to replace its contents."""
    records = copy.deepcopy(group.get(KEY, {}))
    if KEY in loaded:
        saved = loaded.pop(KEY)
        records = {
            place: own | saved[place] | {"source": own["source"], "step": -1}
            for place, own in records.items()
            if place in saved
        }
    else:  # The checkpoint's values were constant, or a scheduler's.
        for place, record in records.items():
            record.update(value=_read(loaded, place), step=-1)
    if KEY in group:
        loaded[KEY] = records


def _read(group: Group, place: str) -> Any:
    key, _, index = place.partition(".")
    value = _get(group, key)
    return value[int(index)] if index else value


def write(group: Group, place: str, value: Any) -> None:
    key, _, index = place.partition(".")
    if index:
        value = tuple(value if i == int(index) else x for i, x in enumerate(group[key]))
    dict.__setitem__(group, key, value)

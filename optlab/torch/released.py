"""What release 0.1.0 pickled of an optimizer, as the groups and the state dict to make it from."""

from typing import Any

from optlab.torch import saving, scheduled
from optlab.torch.spelling import Group


def groups(pickled: dict[str, Any]) -> list[Group]:
    """The groups as a caller would give them, with each schedule back in its place."""
    given = []
    for old in pickled["param_groups"]:
        group = pickled["_stepper"].spelling.of_group(old).updated(dict(old))
        for place, schedule in _schedules(
            pickled["_schedules"], old.get(scheduled.KEY, {})
        ).items():
            scheduled.write(group, place, schedule)
        given.append(group)
    return given


def _schedules(kept: Any, records: dict[str, Any]) -> dict[str, Any]:
    """One group's schedules by place. They are in one list, or beside each group's records."""
    if isinstance(kept, scheduled.Schedules):
        return {place: kept[record["source"]] for place, record in records.items()}
    return next((own for theirs, own in kept if theirs is records), {})


def state_dict(pickled: dict[str, Any]) -> dict[str, Any]:
    """Each parameter serves as its own index."""
    stepper, (first, *others) = pickled["_stepper"], pickled["param_groups"]
    guests = {key for own in pickled["state"].values() for key in own} - stepper.slot_names
    first = first | {saving.SHARED: stepper.shared, saving.GUESTS: guests}
    return {"state": pickled["state"], "param_groups": [first, *others]}

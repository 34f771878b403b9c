"""A race's rates, trials and seeds, checked."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from optlab.core.hyper import Hyper
from optlab.core.schedules import listed
from optlab.errors import nearest
from optlab.lab.race.entrants import Entrant

USUAL_TRIALS = 8

_RATE = Hyper(..., float, bounds={"above": 0})
_TRIALS = Hyper(None, int, bounds={"at_least": 0, "at_most": 1000})
_SEEDS = Hyper(..., int, bounds={"at_least": 0, "at_most": 10_000})
_SEED = Hyper(..., int)


def rates(given: Any, field: Mapping[str, Entrant]) -> dict[str, list[float]]:
    """The rates to try, for each entrant that has a rate. Empty if the race is to search."""
    if given is None:
        return {}
    tuned = [label for label, entrant in field.items() if entrant.own_rate is not None]
    if not isinstance(given, Mapping):
        given = dict.fromkeys(tuned, listed("rates", given))
    given = {str(label): x for label, x in given.items()}
    if unknown := [label for label in given if label not in tuned]:
        raise ValueError(f"No entrant with a rate is {unknown[0]!r}. {nearest(unknown[0], tuned)}")
    if missing := [label for label in tuned if label not in given]:
        raise ValueError(f"rates has no list for {missing[0]!r}. Give one for every entrant.")
    lists = {label: _rates_of(label, field[label], given[label]) for label in tuned}
    if len({len(x) for x in lists.values()}) > 1:
        counts = ", ".join(f"{label} has {len(x)}" for label, x in lists.items())
        raise ValueError(f"Give every entrant the same number of rates: {counts}.")
    return lists


def _rates_of(label: str, entrant: Entrant, given: Any) -> list[float]:
    checked = [_RATE.check("Each of rates", x) for x in listed(f"The rates of {label}", given)]
    if not checked or len(set(checked)) < len(checked):
        raise ValueError(f"rates must hold at least one rate, and none twice, not {checked}.")
    for rate in checked:
        entrant.optimizer.hypers["lr"].check(f"{label}'s lr", rate)
    return checked


def trials(given: int | None, rates: Mapping[str, list[float]]) -> int:
    """How many tuning runs each entrant gets."""
    count = _TRIALS.check("trials", given)
    most = min(map(len, rates.values()), default=None)
    if count is None:
        return most or USUAL_TRIALS
    if most is not None and count > most:
        raise ValueError(f"{count} trials need as many rates, and there are {most}. Give more.")
    return int(count)


def seeds(given: Any, tuning: int) -> list[int]:
    """The seeds to score on. A count gives those that follow the `tuning` seed."""
    if np.ndim(given) == 0:
        return [tuning + 1 + i for i in range(_SEEDS.check("seeds", given))]
    checked = [_SEED.check("Each of seeds", x) for x in given]
    if len(set(checked)) < len(checked):
        raise ValueError(f"A seed that is run twice shows nothing new. List each once: {checked}.")
    if tuning in checked:
        raise ValueError(
            f"Seed {tuning} is the problem's own, on which rates are chosen, so its scores would "
            "be too good. Take it out of seeds, or pass a count."
        )
    return checked

"""The libraries' versions of a rule, which a figure offers in a menu."""

import functools
from typing import NamedTuple

from optlab.core.modifiers import KEYWORDS
from optlab.core.optimizer import Optimizer
from optlab.core.registry import RULES
from optlab.dialects.catalog import create
from optlab.lab.departures import Departure, departures, with_option

OURS = "optlab"

_OPTIONS = {"weight_decay": 0.1, "nesterov": True}
"""Some libraries compute otherwise once one of these is on."""


class Version(NamedTuple):
    optimizer: Optimizer
    notes: list[str]
    """How it departs from ours."""
    fixed: set[str]
    """The settings that get no control, because the library would change more than their value."""


@functools.cache
def _departures(name: str) -> dict[str, Departure]:
    return {each.library: each for each in departures(create(name))}


def libraries(opt: Optimizer) -> list[str]:
    """Those that have the optimizer's rule, if it is one of ours with no schedule or groups."""
    is_ours = not opt.like and opt.base in RULES.values() and not (opt.schedules or opt.groups)
    return list(_departures(opt.name)) if is_ours else []


def version(opt: Optimizer, like: str) -> Version:
    """A library's version with its own defaults, but the rate and what else was chosen in `opt`."""
    if like == OURS:
        return Version(opt, [], set())
    departure, fixed = _departures(opt.name)[like], set()
    theirs = departure.optimizer
    for key, value in _OPTIONS.items():
        probe = with_option(theirs, key, value)
        if probe is None or set(probe.quirks) == set(theirs.quirks):
            continue
        if key == "weight_decay" and _only_adds_decay(probe, theirs):
            theirs = probe.replace(weight_decay=theirs.settings.get(key, 0.0))
        else:
            fixed |= {key, "decay_mode"} if key == "weight_decay" else {key}
    usual = create(opt.name).settings
    chosen = {
        key: x
        for key, x in opt.settings.items()
        if (key == "lr" or key not in usual or x != usual[key])
        and (key in theirs.hypers or key in KEYWORDS)
        and key not in fixed | {"decay_mode", "peak_lr"}
    }
    return Version(theirs.replace(**chosen), departure.notes or ["The same as optlab's."], fixed)


def _only_adds_decay(probe: Optimizer, theirs: Optimizer) -> bool:
    """Whether the library's call with weight decay is its plain one, once the decay is zero."""
    new = probe.settings.keys() - theirs.settings.keys() - KEYWORDS.keys()
    return set(probe.quirks) > set(theirs.quirks) and not new

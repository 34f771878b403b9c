"""How each library's optimizers differ from ours: read from the dialects, and measured."""

import dataclasses
import functools
import warnings
from collections.abc import Iterator
from typing import Any

import optlab
from optlab.core.optimizer import Optimizer
from optlab.core.registry import RULES
from optlab.dialects import LIBRARIES, dialect
from optlab.lab.departures import DECAYS, Departure, departures, other_defaults, unmatched
from optlab.lab.diff import Cause, Diff

from .markup import Files, blocks, prose, rule_link, table

# reference/differences.md states these.
_STEPS, _RATE, _EPS, _DECAY = 14, 0.01, 1e-3, 0.1
_HALVED = optlab.schedules.create("step", _RATE, every=_STEPS // 2, factor=0.5)
_RATES, _DECAYS = ("lr", "learning_rate"), ("weight_decay", "weight_decay_rate")


@dataclasses.dataclass(frozen=True)
class Finding:
    """A gap that opens in one case, and its causes that no earlier case showed."""

    case: str
    diff: Diff
    causes: list[Cause]


@dataclasses.dataclass(frozen=True)
class Version:
    """One library's version of one of our optimizers."""

    departure: Departure
    defaults: dict[str, tuple[Any, Any]]
    findings: list[Finding]

    @property
    def label(self) -> str:
        return f"{self.departure.library} `{self.departure.name}`"

    @property
    def verdict(self) -> str:
        if not self.findings and unmatched(self.departure.optimizer):
            return "inexact"
        if not self.findings:
            return "defaults" if self.defaults else "same"
        first = self.findings[0]
        return f"**step&nbsp;{first.diff.first_step}**" if first.case == "plain" else first.case


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _matched(ours: Optimizer, theirs: Optimizer, lr: Any) -> tuple[Optimizer, Optimizer]:
    """The two with equal numbers, so that only their maths can part them."""
    shared = ours.rule.hypers.keys() & theirs.settings.keys()
    numbers = {key: theirs.settings[key] for key in shared if _is_number(theirs.settings[key])}
    # A large ε shows where it is added.
    both = {key: x for key, x in {"lr": lr, "eps": _EPS}.items() if key in shared}
    if "weight_decay" not in shared:
        numbers["weight_decay"] = theirs.settings.get("weight_decay") or None
    return ours.replace(**numbers | both), theirs.replace(**both)


def _given(theirs: Optimizer, keys: tuple[str, ...], value: float) -> Optimizer | None:
    """Built again with one more argument, if the library takes it by any of these names.

    `replace` would not do, because a dialect picks its quirks by the arguments.
    """
    for key in keys:
        try:
            return optlab.create(theirs.name, like=theirs.like, **theirs.arguments | {key: value})
        except (TypeError, ValueError):
            continue
    return None


def _findings(ours: Optimizer, theirs: Optimizer) -> Iterator[Finding]:
    theirs = _given(theirs, _RATES, _RATE) or theirs
    plain = _given(theirs, _DECAYS, 0.0) or theirs
    cases = [("plain", plain, _RATE), ("decay", _given(theirs, _DECAYS, _DECAY), _RATE)]
    seen: set[str] = set()
    for case, opt, lr in [*cases, ("schedule", plain, _HALVED)]:
        if opt is not None:
            found = optlab.diff(*_matched(ours, opt, lr), steps=_STEPS)
            if new := [cause for cause in found.causes if cause.name not in seen]:
                seen |= {cause.name for cause in new}
                yield Finding(case, found, new)


def _shown(value: Any) -> str:
    return f"{value:g}" if _is_number(value) else f"`{value!r}`"


@functools.cache
def _versions(name: str) -> list[Version]:
    ours = optlab.create(name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of arguments that a library ignores.
        return [
            Version(
                each, other_defaults(ours, each.optimizer), list(_findings(ours, each.optimizer))
            )
            for each in departures(ours)
            # The nearest thing to our larc may be a library's lars, which is compared with ours.
            if each.name == name or each.name not in RULES
        ]


def _why(cause: Cause) -> str:
    if cause.name == "rule":
        return f"It is {cause.b}, not {cause.a}."
    if cause.name == "decay_mode":
        return f"The decay is {DECAYS[cause.b]}; ours is {DECAYS[cause.a]}."
    if cause.name == "follow":
        return f"It follows the {cause.b}, and ours the {cause.a}. {prose(cause.meaning)}"
    if cause.name[0].isupper():  # A quirk, whose docstring says it all.
        return prose(cause.meaning)
    return f"`{cause.name}={cause.b!r}`, where ours is {'off' if cause.a is None else cause.a}."


def _gaps(found: list[Version]) -> str:
    rows = [
        (
            version.label,
            each.case,
            str(min(cause.step for cause in each.causes)),
            f"{each.diff.gaps[-1]:.2g}".replace("e-0", "e&#8209;"),
            " ".join(map(_why, each.causes)),
        )
        for version in found
        for each in version.findings
    ]
    return table(("Version", "Case", "Step", "Gap", "Cause"), rows) if rows else ""


def versions(name: str) -> str:
    """The section of an optimizer's page."""
    found = _versions(name)
    if not found:
        return "None of the [dialects](/manual/libraries.md) has this optimizer."
    notes = [(v.label, prose(" ".join(v.departure.notes)) or "The same.") for v in found]
    more = f"[The measured gaps](#differences-{name.replace('_', '-')}) say what this amounts to."
    return blocks(
        table(("Version", "How it differs from this page"), notes),
        "[`like=`](/manual/libraries.md) gives you any of these. " + more * bool(_gaps(found)),
    )


def files() -> Files:
    found = {name: _versions(name) for name in optlab.list_optimizers() if _versions(name)}
    overview, defaults, gaps = [], [], []
    for name, each in found.items():
        link = rule_link(name)
        verdicts = {version.departure.library: version for version in each}
        overview.append([link, *(verdicts[k].verdict if k in verdicts else "" for k in LIBRARIES)])
        for key in dict.fromkeys(key for version in each for key in version.defaults):
            pairs = {v.departure.library: v.defaults[key] for v in each if key in v.defaults}
            theirs = "; ".join(
                f"{library}&nbsp;{_shown(pair[1])}" for library, pair in pairs.items()
            )
            defaults.append([link, f"`{key}`", _shown(next(iter(pairs.values()))[0]), theirs])
        if rows := _gaps(each):
            gaps += [f"(differences-{name.replace('_', '-')})=\n### {name}", rows]
    followed = ", ".join(f"{name} {dialect(name).version}" for name in LIBRARIES)
    summary = table(("Ours", *LIBRARIES), overview)
    yield "parts/overview.txt", blocks(summary, f"The versions are {followed}.")
    yield "parts/defaults.txt", table(("Optimizer", "Setting", "Ours", "Theirs"), defaults)
    yield "parts/gaps.txt", blocks(*gaps)

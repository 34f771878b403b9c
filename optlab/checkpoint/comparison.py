"""Whether the optimizer given to `load` is the saved one, and what would make it so."""

import copy
import math
from collections.abc import Iterator
from typing import Any

from optlab import config
from optlab.checkpoint import optimizers
from optlab.checkpoint.attempts import attempt
from optlab.checkpoint.metadata import Damaged, field
from optlab.checkpoint.optimizers import Saveable
from optlab.core.optimizer import Optimizer
from optlab.core.state import State

_Difference = tuple[str, Any, Any]
"""A place in a description, what was saved there, and what is there now."""

_SHOWN = 12
_OTHER_FORM = (LookupError, TypeError, ValueError, AttributeError)
"""What a description of another form than the optimizer raises. The comparison will show it."""


def check(contents: dict[str, Any], opt: Saveable, state: State) -> None:
    """Refuse an optimizer with which the run would not go on as it was."""
    force = "To change the run on purpose, pass force=True."
    if _mismatches(contents["optimizer"], opt):
        raise Damaged(
            f"was saved with another optimizer. {advice(contents['optimizer'], opt)} {force}"
        )
    saved, now = field(contents, "next", dict), optimizers.next_values(opt, state)
    for key in sorted(saved.keys() & now.keys()):
        if not math.isclose(field(saved, key, float), now[key], rel_tol=1e-5):
            raise Damaged(
                f"was saved with another schedule: the next {key} was {saved[key]:.6g} and is "
                f"{now[key]:.6g}. Pass the function that it was saved with. {force}"
            )


def advice(described: dict[str, Any], opt: Saveable) -> str:
    """How `opt` differs from the saved optimizer, and how to go on with the run."""
    found = _mismatches(described, opt)
    if not found:
        return "Load it with the optimizer that it was saved with."
    lines = [f"{where} was {a!r:.60} and is {b!r:.60}" for where, a, b in found[:_SHOWN]]
    if not optimizers.code_in(described):
        mend = "Leave opt= out, and the file gives its own."
    elif not (calls := _replacements(described, opt)):
        mend = "Create opt as it was. If a default has changed, the changelog has the arguments."
    elif isinstance(opt, Optimizer):
        mend = f"Pass opt={calls[0]}."
    else:
        mend = f"Build the learner with {' and '.join(calls)}."
    return f"Its {'; '.join(lines)}. {mend}"


def _pairs(described: Any, opt: Saveable, name: str = "opt") -> Iterator[tuple[str, Any, Any]]:
    """Each optimizer within `opt`, after what to call it and its part of the description."""
    if isinstance(opt, Optimizer):
        yield name, described, opt
    elif "optimizer" in (given := opt.as_arguments()):
        name = "optimizer" if name == "opt" else name
        yield from _pairs(described["optimizer"], given["optimizer"], name)
    else:
        for key, part in described["learners"]:
            yield from _pairs(part, given["learners"][key], f"{key}'s optimizer")


def _replacements(described: Any, opt: Saveable) -> list[str]:
    """The calls of `replace` that give the saved optimizers, each tried. Empty if none does."""
    calls = []
    with attempt("find the arguments that give the saved optimizer", *_OTHER_FORM):
        for name, saved, part in _pairs(described, opt):
            changes = {where: config.decode(x) for where, x, _ in _mismatches(saved, part)}
            if changes and not _mismatches(saved, part.replace(**changes)):
                listed = ", ".join(f"{key}={x!r}" for key, x in changes.items())
                calls.append(f"{name}.replace({listed})")
    return calls


def _mismatches(described: dict[str, Any], opt: Saveable) -> list[_Difference]:
    found = list(_differences(_completed(described, opt), optimizers.encode(opt)))
    with attempt("build the saved optimizer, to see if it is only spelt otherwise", Damaged):
        if found and optimizers.decode(described) == opt:
            found = [each for each in found if each[0].endswith("row_wise")]
    return found


def _completed(described: Any, opt: Saveable) -> Any:
    """A description with the settings that were added to its rules after it was saved."""
    described = copy.deepcopy(described)
    with attempt("pair the saved optimizers with those given", *_OTHER_FORM):
        for _, saved, part in _pairs(described, opt):
            rule = type(part.rule)
            added = {k: h.default for k, h in rule.hypers.items() if h.default is not ...}
            added |= rule.former_settings(saved["settings"])
            # A setting that is left to the roles follows the saved state, which records them.
            by_role = (k for implied in getattr(rule, "by_role", {}).values() for k in implied)
            added |= {k: None for k in by_role if part.settings[k] is None}
            # A run from before Muon could round its iteration may go on either way.
            added |= {k: part.settings[k] for k in added.keys() & {"ns_dtype"}}
            saved["settings"] = {k: config.encode(x) for k, x in added.items()} | saved["settings"]
    return described


def _differences(saved: Any, given: Any, where: str = "") -> Iterator[_Difference]:
    """Each place at which two descriptions part, with what either has there."""
    if isinstance(saved, dict) and isinstance(given, dict) and saved.keys() & given.keys():
        if "code" in saved and {"rule", "quirks"}.isdisjoint(where.split("/")):
            return  # A function is known by its values, not by its name.
        # These say how the optimizer was asked for, or computed, and not what it does.
        for key in sorted((saved.keys() | given.keys()) - {"arguments", "fused", "like", "listed"}):
            if key != "name" or "rule" not in saved:
                inner = where if key in ("settings", "schedule") else f"{where}/{key}".lstrip("/")
                yield from _differences(saved.get(key), given.get(key), inner)
    elif isinstance(saved, list) and isinstance(given, list) and len(saved) == len(given):
        for i, pair in enumerate(zip(saved, given, strict=True)):
            yield from _differences(*pair, f"{where}/{i}")
    elif saved != given:
        yield where, saved, given

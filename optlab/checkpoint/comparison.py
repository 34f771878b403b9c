"""Whether the optimizer given to `load` is the saved one, and what would make it so."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

from optlab import config
from optlab.checkpoint import optimizers
from optlab.checkpoint.metadata import Damaged, field
from optlab.checkpoint.optimizers import Stepper
from optlab.core.optimizer import Optimizer
from optlab.core.state import State

_Difference = tuple[str, Any, Any]
"""A place in a description, what was saved there, and what is there now."""

_SHOWN = 12


def check(contents: dict[str, Any], opt: Stepper, state: State) -> None:
    """Refuse an optimizer with which the run would not go on as it was."""
    force = "To change the run on purpose, pass force=True."
    if _between(contents["optimizer"], opt):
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


def advice(described: dict[str, Any], opt: Stepper) -> str:
    """How `opt` differs from the saved optimizer, and how to go on with the run."""
    found = _between(described, opt)
    if not found:
        return "Load it with the optimizer that it was saved with."
    lines = [f"{where} was {a!r:.60} and is {b!r:.60}" for where, a, b in found[:_SHOWN]]
    if not optimizers.code_in(described):
        mend = "Leave opt= out, and the file gives its own."
    elif not (calls := _replacements(described, opt, "opt")):
        mend = "Create opt as it was. If a default has changed, the changelog has the arguments."
    elif isinstance(opt, Optimizer):
        mend = f"Pass opt={calls[0]}."
    else:
        mend = f"Build the learner with {' and '.join(calls)}."
    return f"Its {'; '.join(lines)}. {mend}"


def _replacements(described: Any, opt: Stepper, name: str) -> list[str]:
    """The calls of `replace` that give the saved optimizers, each tried. Empty if none does."""
    with contextlib.suppress(LookupError, TypeError, ValueError):
        if isinstance(opt, Optimizer):
            changes = {where: config.decode(saved) for where, saved, _ in _between(described, opt)}
            if changes and not _between(described, opt.replace(**changes)):
                return [f"{name}.replace({', '.join(f'{k}={x!r}' for k, x in changes.items())})"]
            return []
        given = opt.as_arguments()
        if "optimizer" in given:
            name = "optimizer" if name == "opt" else name
            return _replacements(described["optimizer"], given["optimizer"], name)
        return [
            call
            for key, part in described["learners"]
            for call in _replacements(part, given["learners"][key], f"{key}'s optimizer")
        ]
    return []


def _between(described: dict[str, Any], opt: Stepper) -> list[_Difference]:
    found = list(_differences(_completed(described, opt), optimizers.encode(opt)))
    with contextlib.suppress(Damaged):  # One optimizer can be spelt in several ways.
        if found and optimizers.decode(described) == opt:
            found = [each for each in found if each[0].endswith("row_wise")]
    return found


def _completed(described: Any, opt: Stepper) -> Any:
    """A description with the settings that were added to its rules after it was saved."""
    with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError):
        if isinstance(opt, Optimizer):
            saved, rule = described["settings"], type(opt.rule)
            added = {k: h.default for k, h in rule.hypers.items() if h.default is not ...}
            added |= rule.former_settings(saved)
            # A setting that is left to the roles follows the saved state, which records them.
            by_role = (k for implied in getattr(rule, "by_role", {}).values() for k in implied)
            added |= {k: None for k in by_role if opt.settings[k] is None}
            return described | {"settings": {k: config.encode(x) for k, x in added.items()} | saved}
        given = opt.as_arguments()
        if "optimizer" in given:
            return described | {"optimizer": _completed(described["optimizer"], given["optimizer"])}
        parts = [[k, _completed(x, given["learners"][k])] for k, x in described["learners"]]
        return described | {"learners": parts}
    return described  # It has another form than opt, which the comparison will show.


def _differences(saved: Any, given: Any, where: str = "") -> Iterator[_Difference]:
    """Each place at which two descriptions part, with what either has there."""
    if isinstance(saved, dict) and isinstance(given, dict) and saved.keys() & given.keys():
        if "code" in saved and not _is_maths(where):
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


def _is_maths(where: str) -> bool:
    return not {"rule", "quirks"}.isdisjoint(where.split("/"))

"""An optimizer or a learner as JSON, and back. Nothing that the data names is imported or run."""

import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from optlab import config
from optlab.arrays import tree
from optlab.checkpoint import trees
from optlab.checkpoint.attempts import attempt
from optlab.checkpoint.container import Entry, Reader
from optlab.checkpoint.metadata import Damaged, field
from optlab.core import limits
from optlab.core import state as states
from optlab.core.optimizer import Optimizer
from optlab.core.state import State
from optlab.sparse import RowWise
from optlab.training import CompositeLearner, Learner
from optlab.training.base import BaseLearner, optimizers_in
from optlab.training.state import at

Saveable: TypeAlias = Optimizer | BaseLearner

_LEARNERS: dict[str, Any] = {"Learner": Learner, "CompositeLearner": CompositeLearner}


def check(opt: Any, call: str) -> None:
    if not isinstance(opt, Optimizer | BaseLearner):
        is_torchs = hasattr(opt, "param_groups")
        mend = (
            "Convert it: optlab.torch.from_torch(optimizer, model)" if is_torchs else f"Call {call}"
        )
        raise TypeError(
            f"opt must be what optlab.create returned, or a learner, not a {type(opt).__name__}. "
            f"{mend}."
        )


def _code_name(code: Any) -> str:
    """Only a name, for messages. Its module is left out, since a script may become a package."""
    return getattr(code, "__name__", type(code).__name__)


def encode(opt: Saveable) -> dict[str, Any]:
    if isinstance(opt, Optimizer):
        # The compiled path rounds differently from the plain one, so the choice is part of a run.
        data = config.to_config(opt, _code_name) | {"fused": opt.fused}
        own = type(opt) not in (Optimizer, RowWise)
        data["row_wise"] = isinstance(opt, RowWise)
    else:
        data = {"learner": "Learner" if isinstance(opt, Learner) else "CompositeLearner"}
        data |= {key: _encoded_argument(key, x) for key, x in opt.as_arguments().items()}
        own = type(opt) not in _LEARNERS.values()
    return data | ({"class": {"code": _code_name(type(opt))}} if own else {})


def _encoded_argument(key: str, value: Any) -> Any:
    if key == "optimizer":
        return encode(value)
    if key == "learners":
        return [[name, encode(learner)] for name, learner in value.items()]
    if key in ("rules", "update_rules"):
        return [list(rule) for rule in value]
    return config.encode(value, _code_name)


def code_in(data: Any) -> list[str]:
    """The names of the reader's own classes and functions that a description stands for."""
    if isinstance(data, dict) and data.keys() == {"code"}:
        return [str(data["code"])]
    parts = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return [name for part in parts if isinstance(part, dict | list) for name in code_in(part)]


def described_in(file: Reader) -> dict[str, Any]:
    """A file's optimizer as data, once that is known to ask for no endless work."""
    data = field(file.contents, "optimizer", dict)
    check_limits(data, file.entries)
    return data


def check_limits(data: dict[str, Any], entries: Mapping[str, Entry]) -> None:
    names = (name.partition("/") for name in entries)
    paths = [tree.path(trees.state_key(f"state/{k}")) for part, _, k in names if part == "params"]
    axes = (n for entry in entries.values() if entry.nbytes for n in entry.shape)
    try:
        limits.check(data, paths, max(axes, default=0))
    except ValueError as error:
        raise Damaged(f"describes an optimizer that cannot be used. {error}") from None


def decode(data: dict[str, Any]) -> Saveable:
    if code := code_in(data):
        raise Damaged(
            f"was saved with Python code of your own ({', '.join(dict.fromkeys(code)):.200}), and "
            "holds only its numbers. Create the optimizer again, and pass it: load(path, opt=opt)."
        )
    try:
        return _decoded(data)
    except Damaged:
        raise
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, re.error) as error:
        raise Damaged(f"describes an optimizer that cannot be built. {error!s:.600}") from None


def _decoded(data: Any) -> Saveable:
    if "learner" not in data:
        opt = config.build(data)
        opt = opt if data["fused"] is None else opt.replace(fused=data["fused"])
        return RowWise(opt) if field(data, "row_wise", bool) else opt
    given = {key: _decoded_argument(key, x) for key, x in data.items() if key != "learner"}
    return _LEARNERS[data["learner"]](**given)


def _decoded_argument(key: str, data: Any) -> Any:
    if key == "learners":
        return {name: _decoded(learner) for name, learner in data}
    return _decoded(data) if key == "optimizer" else config.decode(data)


def step(opt: Saveable, state: State) -> int:
    return max(int(at(state, place)["shared"]["step"]) for place in optimizers_in(opt))


def next_values(opt: Saveable, state: State) -> dict[str, float]:
    """What each schedule gives next. This is all that a file can know of a reader's function."""
    found = {}
    for place, part in optimizers_in(opt).items():
        shared = at(state, place)["shared"]
        for home, schedule in part.all_schedules().items():
            # A function need not be defined past the last step, where a run is often saved.
            with attempt(f"read {home}", LookupError, ArithmeticError, ValueError, TypeError):
                value = schedule.at(int(shared["step"]), states.within(shared, home))
                if abs(value := float(value)) < float("inf"):
                    found[tree.join(place, home.removeprefix("schedule."))] = value
    return found

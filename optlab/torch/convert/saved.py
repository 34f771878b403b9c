"""Read a torch.optim optimizer, live or saved, as groups and state by parameter name."""

import inspect
import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from optlab.arrays import tree
from optlab.errors import nearest
from optlab.torch.convert.names import arguments_of
from optlab.torch.foreign import SLOTS
from optlab.torch.loading import is_state_dict


class Source(NamedTuple):
    """A torch.optim class's name, its groups with names for "params", and the state by name."""

    kind: str
    groups: list[dict[str, Any]]
    state: dict[str, Mapping[str, Any]]


def named_parameters(model: Any) -> dict[str, torch.Tensor]:
    named = model.named_parameters() if isinstance(model, torch.nn.Module) else model
    if isinstance(named, Iterator | list):
        pairs = list(named)
        named = dict(pairs) if all(isinstance(x, tuple) and len(x) == 2 for x in pairs) else None
    if not (
        isinstance(named, Mapping)
        and all(isinstance(k, str) and torch.is_tensor(p) for k, p in named.items())
    ):
        raise TypeError(
            "model must be a torch.nn.Module, its named_parameters(), or a dict of tensors by "
            f"name, not {model!r:.60}."
        )
    owners: dict[int, str] = {}
    for name, p in named.items():
        if owners.setdefault(id(p), name) != name:
            raise ValueError(f"{owners[id(p)]!r} and {name!r} are one tensor. List it once.")
    return dict(named)


def leaf_names(named: Mapping[str, Any]) -> dict[str, str]:
    """Each of torch's names as the name of a leaf, in which a few characters are escaped."""
    return {key: tree.label(key) for key in named}


def read(
    source: Any, named: dict[str, torch.Tensor], kind: Any, order: Sequence[str] | None
) -> Source:
    kind = kind and _known(getattr(kind, "__name__", kind))
    if isinstance(source, torch.optim.Optimizer):
        groups = [g | {"params": names_of(g["params"], named)} for g in source.param_groups]
        state = {k: source.state[p] for k, p in named.items() if p in source.state}
        mend = "If it is that of one, name it: kind='AdamW'."
        return Source(kind or class_of(source, mend), groups, state)
    saved = _load(source) if isinstance(source, str | os.PathLike) else source
    _check_layout(saved)
    if "shared_state" in saved["param_groups"][0]:
        raise ValueError(
            "This is the state dict of one of optlab.torch's optimizers, and does not name its "
            "rule. Load it into that optimizer, and pass the optimizer."
        )
    ids = [i for group in saved["param_groups"] for i in group["params"]]
    names = dict(zip(ids, _order(saved, named, order), strict=True))
    groups = [g | {"params": [names[i] for i in g["params"]]} for g in saved["param_groups"]]
    state = {names[i]: own for i, own in saved["state"].items()}
    return Source(kind or _guess(groups[0]), groups, state)


def names_of(params: Sequence[torch.Tensor], named: Mapping[str, torch.Tensor]) -> list[str]:
    names = {id(p): name for name, p in reversed(list(named.items()))}
    if strays := [p for p in params if id(p) not in names]:
        raise ValueError(
            f"The optimizer has a parameter of shape {tuple(strays[0].shape)} that is not the "
            "model's. Pass the model that it trains, or a dict of all its parameters by name."
        )
    return [names[id(p)] for p in params]


def _known(name: Any) -> str:
    kinds = {kind.lower(): kind for kind in SLOTS}
    if str(name).lower() not in kinds:
        raise ValueError(f"The state of {name} cannot be converted. These can: {', '.join(SLOTS)}.")
    return kinds[name.lower()]


def class_of(optimizer: torch.optim.Optimizer, mend: str) -> str:
    for cls in type(optimizer).__mro__:
        if cls is getattr(torch.optim, cls.__name__, None):
            return _known(cls.__name__)
        # torch wraps `step` anew in each subclass, so the two are compared unwrapped.
        if _step(cls) is not _step(cls.__mro__[1]):
            break
    raise ValueError(
        f"{type(optimizer).__module__}.{type(optimizer).__name__} is not one of torch.optim's "
        f"classes, so its maths is unknown. {mend}"
    )


def _step(cls: type) -> Any:
    return inspect.unwrap(getattr(cls, "step", print))


def _load(path: str | os.PathLike[str]) -> Any:
    with open(path, "rb") as file:
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            fault = "holds more than tensors and plain data, and reading it could run code"
            cause: Exception = error
        except Exception as error:  # torch has no one class for a file that it cannot parse.
            fault, cause = "is damaged, or torch.save did not write it", error
    raise ValueError(
        f"{os.fspath(path)} is refused by torch.load(weights_only=True): it {fault}. "
        "Pass the file of torch.save(optimizer.state_dict(), path)."
    ) from cause


def _check_layout(saved: Any) -> None:
    if not is_state_dict(saved):
        inner = [k for k, x in saved.items() if is_state_dict(x)] if isinstance(saved, dict) else []
        if inner:
            raise ValueError(
                f"The optimizer's state dict is under {inner[0]!r}. Load the weights into the "
                f"model, and pass torch.load(path, weights_only=True)[{inner[0]!r}]."
            )
        raise (ValueError if isinstance(saved, Mapping) else TypeError)(
            "Expected a torch.optim optimizer, its state dict (with 'state' and 'param_groups') "
            f"or the path of one, not {saved!r:.60}."
        )
    malformed = ValueError("The state dict is malformed: its state does not fit its param_groups.")
    try:
        ids = {i for group in saved["param_groups"] for i in group["params"]}
        fits = all(i in ids and isinstance(own, Mapping) for i, own in saved["state"].items())
    except (TypeError, KeyError, AttributeError) as error:
        raise malformed from error
    if not (fits and ids):
        raise malformed


def _guess(group: Mapping[str, Any]) -> str:
    """The class of a saved optimizer, which a state dict shows only by its groups' keys."""
    if "amsgrad" in group and "decoupled_weight_decay" in group:
        return "AdamW" if group["decoupled_weight_decay"] else "Adam"
    telling = {key for kind in SLOTS for key in arguments_of(kind)} & group.keys()
    fits = [kind for kind in SLOTS if arguments_of(kind).keys() == telling]
    # Before torch 2.6, Adam's groups had the same keys as AdamW's.
    if len(fits) != 1 or "amsgrad" in group:
        raise ValueError(
            "The state dict's groups do not show which class saved it. Name it, as in "
            f"kind='AdamW'. These can be converted: {', '.join(SLOTS)}."
        )
    return fits[0]


def _order(saved: Any, named: dict[str, torch.Tensor], order: Sequence[str] | None) -> list[str]:
    """The parameters' names, in the order that the groups list them."""
    groups = saved["param_groups"]
    if order is None and all("param_names" in group for group in groups):
        order = [name for group in groups for name in group["param_names"]]
    if order is None:
        return _deduce([[saved["state"].get(i) or {} for i in g["params"]] for g in groups], named)
    if unknown := [name for name in order if name not in named]:
        raise ValueError(
            f"The model has no parameter {unknown[0]!r}. {nearest(unknown[0], list(named)[:200])} "
            "Give the model's names, in the groups' order, as order=[...]."
        )
    count = sum(len(group["params"]) for group in groups)
    if len(order) != count:
        raise ValueError(f"The state dict has {count} parameters, and order names {len(order)}.")
    return list(order)


def _deduce(groups: list[list[Mapping[str, Any]]], named: dict[str, torch.Tensor]) -> list[str]:
    """Names for positions, if each group is in the model's order and shapes leave one choice."""
    count = sum(map(len, groups))
    names = list(named) if len(named) == count else [k for k in named if named[k].requires_grad]
    if len(groups) == 1 and len(names) == count:
        return names
    # For each way of having used the groups so far, which group gave each name; None if several.
    ways: dict[tuple[int, ...], tuple[int, ...] | None] = {(0,) * len(groups): ()}
    for name in names:
        later: dict[tuple[int, ...], tuple[int, ...] | None] = {}
        for used, chosen in ways.items():
            for i, n in enumerate(used):
                if n < len(groups[i]) and _fits(groups[i][n], named[name]):
                    key = (*used[:i], n + 1, *used[i + 1 :])
                    later[key] = None if chosen is None or key in later else (*chosen, i)
        ways = later if len(later) < 1000 else {}
    if (chosen := ways.get(tuple(map(len, groups)))) is None:
        raise ValueError(
            f"The state dict lists {count} parameters by position, and their shapes do not show "
            f"which of the model's {len(named)} each one is. Give their names, in the groups' "
            "order, as order=[...], or load it into its optimizer and pass that."
        )
    return [name for _, name in sorted(zip(chosen, names, strict=True), key=lambda x: x[0])]


def _fits(slots: Mapping[str, Any], p: torch.Tensor) -> bool:
    shapes = [x.shape for x in slots.values() if torch.is_tensor(x) and x.ndim]
    return not shapes or tuple(map(max, zip(*shapes, strict=False))) == tuple(p.shape)

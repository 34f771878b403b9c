"""The parameters that a group lists, and their names."""

from typing import Any

import torch

from optlab.torch.spelling import Group


def names_of(group: Group) -> list[str] | None:
    """A group's names, unless it has none or its parameters have been changed behind them."""
    names = group.get("param_names")
    return names if names is not None and len(names) == len(group["params"]) else None


def labels(groups: list[Group]) -> dict[torch.Tensor, str]:
    """Each parameter's name, or else its index among those of all groups."""
    found: dict[torch.Tensor, str] = {}
    for group in groups:
        names = names_of(group)
        for i, p in enumerate(group["params"]):
            found.setdefault(p, names[i] if names else str(len(found)))
    return found


def listed(group: Group) -> tuple[list[Any], list[str | None]]:
    """A new group's parameters, each only once, and the name of each that has one."""
    given = group["params"]
    if isinstance(given, set):
        raise TypeError("A set's order changes from run to run. Pass the parameters in a list.")
    if isinstance(given, torch.nn.Module):
        given = given.named_parameters()
    entries = [given] if torch.is_tensor(given) else list(given)
    labels: list[Any] = names_of(group | {"params": entries}) or [None] * len(entries)
    unique: dict[int, tuple[str | None, Any]] = {}
    for label, entry in zip(labels, entries, strict=True):
        name, p = entry if isinstance(entry, tuple) else (label, entry)
        unique.setdefault(id(p), (name, p))
    return [p for _, p in unique.values()], [name for name, _ in unique.values()]


def assign(groups: list[Group], names: list[Any]) -> None:
    """Give all groups names if any has one. A parameter that has none is named by its index."""
    if not any(name for own in names for name in own or ()):
        return
    count = 0
    for group, own in zip(groups, names, strict=True):
        own = own or [None] * len(group["params"])
        group["param_names"] = [name or str(i) for i, name in enumerate(own, count)]
        count += len(own)

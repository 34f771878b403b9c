"""The names by which a reader may know each parameter of a tree or of a torch model."""

import sys
from collections.abc import ItemsView, Iterator
from typing import Any

from optlab.arrays import tree
from optlab.arrays.backend import Array

# What torch.compile, activation checkpointing and FSDP call the module that they wrap.
_WRAPPED = frozenset({"_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"})


def is_module(x: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.nn.Module)


def named_arrays(params: Any) -> list[tuple[list[str], Array]]:
    """Each array of a module, of (name, array) pairs or of a tree, after all its names.

    The first is the name given. The others are a tied weight's, and those without the wrappers.
    """
    pairs, is_tree = _pairs(params)
    parallel = _parallel(params, [name for name, _ in pairs])
    found: dict[Any, tuple[list[str], Array]] = {}
    for name, w in pairs:
        # In a tree, one array at two paths is two parameters.
        names = found.setdefault(name if is_tree else id(w), ([], w))[0]
        names += _unwrapped(name, parallel)
    return list(found.values())


def _pairs(params: Any) -> tuple[list[tuple[str, Array]], bool]:
    if is_module(params):
        return list(params.named_parameters(remove_duplicate=False)), False
    is_listing = isinstance(params, Iterator | ItemsView)
    params = list(params) if is_listing else params
    if isinstance(params, list | tuple) and all(map(_is_named, params)):
        return list(params), False
    if is_listing:
        raise TypeError(
            "These parameters have no names. Pass the model, or its named_parameters()."
        )
    return [(tree.path(name), w) for name, w in tree.present(params).items()], True


def _is_named(x: Any) -> bool:
    return isinstance(x, tuple) and len(x) == 2 and isinstance(x[0], str)


def _parallel(params: Any, names: list[str]) -> set[str]:
    """The paths at which DDP or DataParallel keeps its model, as "module"."""
    if is_module(params):
        nn = sys.modules["torch"].nn
        kinds = nn.DataParallel, nn.parallel.DistributedDataParallel
        inner = (name for name, each in params.named_modules() if isinstance(each, kinds))
        return {f"{name}.module".lstrip(".") for name in inner}
    # By names alone, a wrapper is told from a layer called "module" by holding everything.
    for home in ("module", "_orig_mod.module"):
        if all(name.startswith(f"{home}.") for name in names):
            return {home}
    return set()


def _unwrapped(name: str, parallel: set[str]) -> list[str]:
    """The name, and what is left of it as its wrappers come off from either end."""
    keys = name.split(".")
    places = [
        i for i, key in enumerate(keys) if key in _WRAPPED or ".".join(keys[: i + 1]) in parallel
    ]
    peeled = [places[:n] for n in range(len(places) + 1)] + [places[n:] for n in range(len(places))]
    names = (".".join(key for i, key in enumerate(keys) if i not in gone) for gone in peeled)
    return list(dict.fromkeys(names))

"""Read a run from a file."""

import importlib.util
import sys
from typing import Any

import numpy as np

from optlab.arrays import tree
from optlab.arrays.backend import BACKENDS, Array, backend_of, check_backend
from optlab.arrays.conversion import dtype_name
from optlab.arrays.tree import Tree, where_is
from optlab.checkpoint import comparison, container, optimizers, slots, trees
from optlab.checkpoint.container import Path, Reader
from optlab.checkpoint.metadata import Damaged, field, malformed
from optlab.checkpoint.optimizers import Saveable
from optlab.core.state import Leaves, State
from optlab.errors import nearest
from optlab.exchange import arrays
from optlab.training.layout import Placeholder
from optlab.training.state import entries, from_entries


def load(
    path: Path,
    backend: str | None = None,
    *,
    opt: Saveable | None = None,
    template: Tree = None,
    force: bool = False,
) -> tuple[Any, Tree, State]:
    """The `opt, params, state` that `save` wrote. No code in the file is run.

    `backend` is "numpy", "torch" or "jax"; by default, the template's or else the saved one.
    `opt` takes the place of the saved optimizer, and is needed if that had a rule or a function of
    your own. Another rule or other settings are an error, unless `force` is true.
    `template` is a tree like the parameters, and is needed if they were in containers of your own.
    The result has its types, and its arrays' devices and shardings.
    """
    if opt is not None:
        optimizers.check(opt, "load(path, opt=opt)")
    if backend is not None:
        check_backend(backend)
    with container.reading(path) as file:
        described = optimizers.described_in(file)
        chosen = optimizers.decode(described) if opt is None else opt
        like, names = _skeleton(file, template)
        models = {} if template is None else tree.flatten(template)
        backend = backend or _default_backend(file, models)
        places = {k: _place(models.get(k), backend) for k in names}
        weights = {k: _read(file, name, backend, places[k]) for k, name in names.items()}
        tracked = set(field(file.contents, "requires_grad", [str]))
        for k, w in weights.items() if backend == "torch" else ():
            wanted = getattr(models.get(k), "requires_grad", names[k] in tracked)
            w.requires_grad_(wanted and (w.is_floating_point() or w.is_complex()))
        params = tree.rebuild(like, weights)
        state = _state(file, chosen, params, weights, backend, places)
        if opt is not None and not force:
            comparison.check(file.contents, opt, state)
    return chosen, params, state


def _skeleton(file: Reader, template: Tree) -> tuple[Tree, dict[str, str]]:
    """A tree like the parameters, and the name in the file of each of its leaves."""
    saved = {name for name in file.entries if name.partition("/")[0] == "params"}
    try:
        like = trees.decode(file.contents.get("tree")) if template is None else template
    except trees.OwnType as error:
        raise Damaged(
            f"has its parameters in a {error!s:.100}, which a file cannot rebuild. Pass a tree "
            "like them, or dicts with the same keys: load(path, template=params)."
        ) from None
    leaves = tree.present(like)
    names = {k: trees.array_name("params", k) for k in leaves}
    if template is None and (names != leaves or set(names.values()) != saved or not saved):
        raise malformed("its tree does not list its parameters")
    for k, x in leaves.items():
        if names[k] not in saved:
            known = [name.removeprefix("params/") for name in sorted(saved)[:200]]
            raise Damaged(f"has no parameter at {where_is(k)} of the template. {nearest(k, known)}")
        shape, has = getattr(x, "shape", None), file.entries[names[k]].shape
        if shape is not None and tuple(shape) != has:
            raise Damaged(f"has shape {has} at {where_is(k)}, and the template {tuple(shape)}.")
    if extra := [name.removeprefix("params/") for name in saved - set(names.values())]:
        raise Damaged(f"has the parameter {min(extra)!r}, and the template not.")
    return like, names


def _default_backend(file: Reader, models: dict[str, Any]) -> str:
    found = [backend_of(x) for x in models.values()] + [field(file.contents, "backend", str)]
    backend = next((backend for backend in found if backend in BACKENDS), "numpy")
    if not (sys.modules.get(backend) or importlib.util.find_spec(backend)):
        raise ModuleNotFoundError(
            f"The checkpoint was saved from {backend}, which is missing. Load it with "
            f"backend='numpy', or add it: pip install {backend}",
            name=backend,
        )
    return backend


def _place(model: Any, backend: str) -> Any:
    """Where a template's leaf lies: a torch device or a JAX sharding. None is the default."""
    if backend == "torch" == backend_of(model):
        return None if model.is_meta else model.device
    is_pinned = backend == "jax" and getattr(model, "committed", True)
    return getattr(model, "sharding", None) if is_pinned else None


def _read(file: Reader, name: str, backend: str, place: Any) -> Array:
    x, order = file.read(name), file.entries[name].order
    if order and backend != "jax":
        x = x.transpose(order).copy().transpose(np.argsort(order))
    return arrays.on_backend(name, x, backend, place)


def _state(
    file: Reader, opt: Saveable, params: Tree, weights: Leaves, backend: str, places: dict[str, Any]
) -> State:
    names = {trees.state_key(name): name for name in file.entries if name.startswith("state/")}
    if len(names) + len(weights) != len(file.entries):
        raise malformed("it has arrays that are neither parameters nor state")
    stand_ins = {k: _placeholder(file, k, places[k]) for k in weights}
    try:
        fresh = slots.matching_template(
            opt, params, stand_ins, {k: file.entries[x] for k, x in names.items()}
        )
    except slots.Misfit as faults:
        advice = comparison.advice(file.contents["optimizer"], opt)
        raise Damaged(f"does not hold the state of {opt.label}: {faults}. {advice}") from None
    except (TypeError, ValueError, MemoryError) as error:
        raise Damaged(f"holds parameters that {opt.label} cannot step. {error}") from None

    def read(key: str, model: Any) -> Any:
        place = _slot_place(places, key, model)
        if key not in names:  # An entry that older files lack.
            return arrays.on_backend(key, np.zeros(model.shape, dtype_name(model)), backend, place)
        return _slot(file, names[key], model, backend, place)

    return from_entries({key: read(key, model) for key, model in entries(fresh).items()}, fresh)


def _placeholder(file: Reader, k: str, place: Any) -> Placeholder:
    entry = file.entries[trees.array_name("params", k)]
    axes = tuple(getattr(place, "spec", ()))
    return Placeholder(entry.shape, entry.dtype, axes + (None,) * (len(entry.shape) - len(axes)))


def _slot_place(places: dict[str, Any], key: str, model: Any) -> Any:
    """A slot lies with its parameter, split along the axes that the two share."""
    labels = key.split("/")
    owners = ("/".join(labels[i:j]) for i in range(len(labels)) for j in (-1, None))
    place = next((places[k] for k in owners if k in places), next(iter(places.values())))
    if not hasattr(place, "mesh"):
        return place
    module = sys.modules["jax"].sharding
    return module.NamedSharding(place.mesh, module.PartitionSpec(*getattr(model, "mesh_axes", ())))


def _slot(file: Reader, name: str, model: Any, backend: str, place: Any) -> Any:
    saved = file.entries[name].dtype
    is_number = backend_of(model) == "python"
    needed = type(model).__name__ if is_number else dtype_name(model)
    if ("int" in saved, "float" in saved) != ("int" in needed, "float" in needed):
        raise Damaged(f"has {name!r} as {saved}, where {needed} is needed.")
    if not is_number:
        return _read(file, name, backend, place)
    value = file.read(name).item()
    if backend != "jax":
        return value
    # Counts and a plateau's statistics take JAX's own width, as they do in a fresh state.
    dtype = sys.modules["jax"].dtypes.canonicalize_dtype(type(value))
    if isinstance(value, int) and abs(value) > np.iinfo(dtype).max:
        arrays.check_jax_holds(name, np.dtype(np.int64))
    return arrays.on_backend(name, np.asarray(value).astype(dtype), backend, place)

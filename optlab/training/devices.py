"""From specs to JAX's shardings."""

import dataclasses
import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from optlab.arrays import tree
from optlab.arrays.backend import Array, backend_of, is_symbolic
from optlab.arrays.conversion import to_numpy
from optlab.arrays.tree import Tree, where_is
from optlab.core import specs as parameter_specs
from optlab.core.specs import ParameterSpec
from optlab.core.state import Leaves
from optlab.errors import nearest, require


def shardings(specs: Tree, mesh: Any) -> Tree:
    """A `jax.sharding.NamedSharding` for each spec, as `jax.jit`'s `out_shardings` takes them."""
    named = parameter_specs.by_name(specs)
    return tree.rebuild(specs, {name: _sharding(name, spec, mesh) for name, spec in named.items()})


def shard(values: Tree, specs: Tree, mesh: Any) -> Tree:
    """Parameters or a state, from any backend or layout, placed on a JAX mesh as the specs say.

    An array with no spec is copied whole to every device.
    """
    jax = require("jax", "jax")
    arrays = tree.present(values)
    named = parameter_specs.by_name(specs, arrays)

    def placed(name: str, x: Array) -> Array:
        if backend_of(x) in ("numpy", "torch"):
            x = to_numpy(x)
            narrow = jax.dtypes.canonicalize_dtype(x.dtype)
            if narrow != x.dtype and (x.dtype.kind in "fc" or (x.astype(narrow) != x).any()):
                raise ValueError(
                    f"JAX would round the {x.dtype} array at {where_is(name)} to 32 bits. Turn on "
                    "jax_enable_x64, or cast the array yourself."
                )
        elif backend_of(x) == "python":
            x = np.asarray(x, jax.dtypes.canonicalize_dtype(type(x)))
        return jax.device_put(x, _sharding(name, named.get(name, ParameterSpec()), mesh))

    return tree.rebuild(values, {name: placed(name, x) for name, x in arrays.items()})


def _sharding(name: str, spec: ParameterSpec, mesh: Any) -> Any:
    module = require("jax", "jax").sharding
    if not isinstance(mesh, module.Mesh):
        raise TypeError(f"mesh must be a jax.sharding.Mesh, not {mesh!r:.60}. Use jax.make_mesh.")
    for i, entry in enumerate(spec.mesh_axes):
        axes = () if entry is None else entry if isinstance(entry, tuple) else (entry,)
        if axis := next((axis for axis in axes if axis not in mesh.shape), None):
            raise ValueError(
                f"The spec at {where_is(name)} names {axis!r}, which is not an axis of the mesh. "
                f"{nearest(axis, mesh.shape)}"
            )
        ways = math.prod(mesh.shape[axis] for axis in axes)
        if spec.shape is not None and spec.shape[i] % ways:
            raise ValueError(
                f"Axis {i} of the array at {where_is(name)} has length {spec.shape[i]}, which "
                f"{entry!r} cannot split {ways} ways. Pad it, or put None there in mesh_axes."
            )
    return module.NamedSharding(mesh, module.PartitionSpec(*spec.mesh_axes))


def _named_sharding(w: Array) -> Any:
    if backend_of(w) != "jax" or is_symbolic(w):
        return None
    return w.sharding if isinstance(w.sharding, sys.modules["jax"].sharding.NamedSharding) else None


def mesh_of(arrays: Leaves) -> Any:
    """The mesh that these arrays lie on, if any."""
    return next((s.mesh for s in map(_named_sharding, arrays.values()) if s is not None), None)


def described(arrays: Leaves, specs: Mapping[str, ParameterSpec]) -> dict[str, ParameterSpec]:
    """A full spec for each JAX array. Where no mesh axis is named, the array's own layout holds."""

    def spec(name: str, w: Array) -> ParameterSpec:
        given = specs.get(name, ParameterSpec())
        axes = (
            given.mesh_axes if any(given.mesh_axes) else getattr(_named_sharding(w), "spec", None)
        )
        return dataclasses.replace(given, shape=w.shape, dtype=w.dtype, mesh_axes=axes)

    return {name: spec(name, w) for name, w in arrays.items()}

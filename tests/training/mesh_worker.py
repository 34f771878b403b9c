"""Trains on four emulated devices, and pickles what it saw. JAX fixes their number at start-up."""

import pathlib
import pickle
import sys

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import optlab
from optlab import ParameterSpec
from optlab.arrays import tree
from optlab.training import shard, shardings
from optlab.training.state import entries

OPTIMIZERS = {
    "adamw": optlab.create("adamw", lr=0.1, clip_norm=0.5),
    "lamb": optlab.create("lamb", lr=0.1, weight_decay=0.1),
    "adafactor": optlab.create("adafactor", lr=0.1),
    "axlearn": optlab.create(
        "adafactor", like="axlearn", learning_rate=0.1, b1=0.9, b2=0.9,
        multiply_by_parameter_scale=True, clipping_threshold=1.0,
    ),
}  # fmt: skip
LEARNER = optlab.CompositeLearner(OPTIMIZERS, [(name, name) for name in OPTIMIZERS], ema_decay=0.9)
WEIGHT = ParameterSpec((4, 8), "float64", ("data", "model"), ("row", "col"))
SPECS = dict.fromkeys(OPTIMIZERS, WEIGHT)
BATCH = ParameterSpec((8, 4), "float64", ("data",))


def batch(t):
    return optlab.random.normal(1, BATCH.shape, step=t)


def loss(params, x):
    return sum(((x @ w - 1) ** 2).mean() for w in params.values())


def train(params, state, x):
    return LEARNER.forward_and_backward(loss, x, params, state)[:2]


def pieces(values):
    return {key: x.addressable_shards[0].data.shape for key, x in values.items()}


def mesh(shape, kind=AxisType.Auto):
    return jax.make_mesh(shape, ("data", "model"), axis_types=(kind, kind))


def continued(params, state, where, steps):
    # No out_shardings: the state must keep its layout unaided.
    step = jax.jit(train)
    for t in steps:
        params, state = step(params, state, shard(batch(t), BATCH, where))
    return params, state


def draws(where):
    """Initial values drawn shard by shard, then flips and a permutation drawn under jit."""
    weight = jax.make_array_from_callback(
        WEIGHT.shape,
        shardings(WEIGHT, where),
        lambda region: optlab.random.normal(0, WEIGHT.shape, name="w", region=region),
    )
    traced = jax.jit(
        lambda t: [
            optlab.random.coin_flip(0, 16, step=t),
            optlab.random.permutation(0, 16, step=t),
        ],
        out_shardings=NamedSharding(where, PartitionSpec(("data", "model"))),
    )
    return [weight, *traced(3)]


def refusal(values, spec, where):
    try:
        shard(values, spec, where)
    except ValueError as error:
        return str(error)


def main(folder):
    jax.config.update("jax_num_cpu_devices", 4)
    jax.config.update("jax_enable_x64", True)
    square, column, explicit = mesh((2, 2)), mesh((4, 1)), mesh((2, 2), AxisType.Explicit)
    start = optlab.random.initial_values(0, SPECS)
    params = shard(start, SPECS, square)
    state = LEARNER.init(params, SPECS)
    seen = {"first pieces": pieces(entries(state))}
    params, state = continued(params, state, square, range(2))
    seen |= {"later pieces": pieces(entries(state)), "halfway": [params, state]}

    flat = LEARNER.state_dict(state)
    optlab.save(folder / "square.safetensors", LEARNER, params, state)
    template = shard(start, SPECS, column)
    _, params, state = optlab.load(folder / "square.safetensors", backend="jax", template=template)
    seen["loaded pieces"] = pieces(entries(state))
    seen["restored pieces"] = pieces(entries(LEARNER.load_state_dict(flat, template)))
    seen["resumed"] = list(continued(params, state, column, range(2, 4)))

    # With explicit axes, JAX refuses any operation whose layout it cannot work out.
    params = shard(start, SPECS, explicit)
    state = shard(LEARNER.init(start, SPECS), LEARNER.state_partition_specs(SPECS), explicit)
    seen["explicit"] = list(jax.jit(LEARNER.step)(params, params, state))
    seen["explicit pieces"] = pieces(entries(seen["explicit"][1]))

    # A spec that names no mesh axis leaves the slots beside their parameter.
    lone = optlab.Learner("momentum").init(template["lamb"], ParameterSpec(weight_decay_scale=0))
    seen["lone piece"] = pieces(entries(lone))["optimizer/m"]

    seen["draws"] = draws(square)
    seen["refusals"] = [
        refusal(np.ones(3), ParameterSpec(mesh_axes=("data",)), square),
        refusal(np.ones(4), ParameterSpec(mesh_axes=("modle",)), square),
    ]
    plain = tree.map_named(lambda _, x: np.asarray(x) if isinstance(x, jax.Array) else x, seen)
    (folder / "seen.pickle").write_bytes(pickle.dumps(plain))


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))

"""Record AXLearn's factored Adafactor and composite learner. See tests/RECORDINGS.md.

The summaries stay as they are: this release names them otherwise, and counts their steps from 0.
"""

import pathlib

import jax
import optax
from axlearn.common import learner, optimizers
from axlearn.common.base_layer import FactorizationSpec, ParameterSpec
from axlearn.common.config import config_for_function
from axlearn.common.module import functional
from axlearn.common.utils import flatten_items
from dialects.data.record_axlearn import RELEASE, arrays, replay, with_specs
from recorder import kept_steps, require, rewriting, rounded

HERE = pathlib.Path(__file__).parent


def nested(flat):
    result = {}
    for path, x in flat.items():
        half, name = path.split("/")
        result.setdefault(half, {})[name] = x
    return result


def entries(tree):
    """The leaves by path, less those that are masked."""
    return {k: x for k, x in flatten_items(tree) if not isinstance(x, optax.MaskedNode | None)}


def numbers(tree):
    return {path: jax.numpy.asarray(x).tolist() for path, x in entries(tree).items()}


def half(settings):
    function = getattr(optimizers, f"{settings['optimizer']}_optimizer")
    return learner.Learner.default_config().set(
        optimizer=config_for_function(function).set(**settings["kwargs"]),
        update_rules=[(key, learner.UpdateType(kind)) for key, kind in settings["update_rules"]],
        enable_per_variable_summaries=settings["enable_per_variable_summaries"],
    )


def build(case):
    halves = {name: half(settings) for name, settings in case["learners"].items()}
    config = learner.CompositeLearner.default_config()
    config.set(name="learner", learners=halves, rules=case["rules"])
    config.ema.decay = case["ema_decay"]
    return config.instantiate(parent=None)


def record_steps(case, axes):
    whole, params = build(case), arrays(case["params"])
    state = whole.init(nested(with_specs(params, axes)))
    for step in case["steps"]:
        given, grads = nested(with_specs(params, axes)), arrays(step["grads"])
        learns = dict(flatten_items(whole.should_update_with_optimizers(given)))
        inputs = {
            "model_params": given,
            "gradients": nested({key: g if learns[key] else None for key, g in grads.items()}),
            "state_updates": nested(arrays(step["state_updates"])),
        }
        moved, outputs = functional(
            whole, jax.random.PRNGKey(0), state, inputs, method="update", is_training=True
        )
        if "loss" in step:
            loss = sum((params[key] * g).sum() for key, g in grads.items())
            step["loss"] = rounded(float(loss), ".8g")
        params, state = entries(moved), outputs.state_updates
        step["params_after"] = rounded(numbers(params), ".8g")
        step["state_after"] = rounded(numbers(state), ".8g")


def record_partition_specs(case, specs):
    def parameter(shape, factorization, mesh_axes):
        factorization = factorization and FactorizationSpec(factorization)
        mesh_axes = jax.sharding.PartitionSpec(*mesh_axes)
        return ParameterSpec(
            shape, jax.numpy.float32, mesh_axes=mesh_axes, factorization=factorization
        )

    given = nested({path: parameter(**spec) for path, spec in specs.items()})
    case["state_partition_specs"] = {
        path: {
            "dtype": jax.numpy.dtype(spec.dtype).name,
            "shape": list(spec.shape),
            "mesh_axes": list(spec.mesh_axes or ()),
        }
        for path, spec in entries(build(case).create_state_partition_specs(given)).items()
    }


if __name__ == "__main__":
    require(axlearn=RELEASE)
    with rewriting(HERE / "axlearn_adafactor.json") as recording:
        for case in recording["cases"]:
            case["after"] = rounded(kept_steps(case, replay(case, recording)), ".8g")
    with rewriting(HERE / "axlearn_composite.json") as recording:
        specs = recording["param_specs"]
        for case in recording["cases"]:
            record_steps(case, {path: spec["factorization"] for path, spec in specs.items()})
            record_partition_specs(case, specs)

"""Record AXLearn's optimizers. See tests/RECORDINGS.md."""

import pathlib

import jax.numpy as jnp
import optax
from axlearn.common import optimizers
from axlearn.common.base_layer import FactorizationSpec
from axlearn.common.optimizer_base import OptParam
from recorder import kept_steps, require, rewriting

RELEASE = "0.0.1.post20240213000026"


def arrays(lists):
    return {name: jnp.array(x, jnp.float32) for name, x in lists.items()}


def with_specs(params, axes):
    return {
        name: OptParam(w, FactorizationSpec(axes[name]) if axes.get(name) else None, 1.0)
        for name, w in params.items()
    }


def replay(case, recording):
    """The parameters after each step."""
    opt = getattr(optimizers, f"{case['optimizer']}_optimizer")(**case["kwargs"])
    params, axes = arrays(recording["params"]), recording.get("factorization", {})
    state, history = opt.init(with_specs(params, axes)), []
    for grads in recording["grads"]:
        updates, state = opt.update(arrays(grads), state, with_specs(params, axes))
        params = optax.apply_updates(params, updates)
        history.append({name: w.tolist() for name, w in params.items()})
    return history


if __name__ == "__main__":
    require(axlearn=RELEASE)
    with rewriting(pathlib.Path(__file__).with_name("axlearn.json")) as recording:
        for case in recording["cases"]:
            case["after"] = kept_steps(case, replay(case, recording))

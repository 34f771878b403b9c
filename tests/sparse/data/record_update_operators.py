"""Record OneFlow's update operators. See tests/RECORDINGS.md.

OneFlow's optimizer classes have no gradient scale, so this calls the operators as those do.
"""

import pathlib

import oneflow as flow
from recorder import kept_steps, require, rewriting, rounded

SLOTS = {"adam": ["m", "v"], "adagrad": ["sum"], "ftrl": ["accumulate", "z"]}


def arguments_of_step(name, kwargs, t):
    if name == "adagrad":
        return {"train_step_val": t}
    if name == "adam" and kwargs["do_bias_correction"]:
        return {f"bias_correction{i}": 1 - kwargs[f"beta{i}"] ** t for i in (1, 2)}
    return {}


def replay(case, start, grads):
    """The parameter after each step."""
    name, kwargs, w = case["optimizer"], dict(case["kwargs"]), flow.Tensor(start)
    slots = [flow.zeros_like(w) for _ in SLOTS[name]]
    slots[0] += kwargs.pop("initial_accumulator_value", 0)
    builder = flow.stateful_op(f"{name}_update")
    for key in ("model", "model_diff", *SLOTS[name]):
        builder = builder.Input(key)
    operator, dispatch = builder.Build(), getattr(flow._C, f"dispatch_{name}_update")
    history = []
    for t, g in enumerate(grads, 1):
        arguments = kwargs | arguments_of_step(name, kwargs, t)
        dispatch(operator, (w, flow.Tensor(g), *slots), **arguments)
        history.append(w.numpy().tolist())
    return history


if __name__ == "__main__":
    require(oneflow="0.9.0")
    with rewriting(pathlib.Path(__file__).with_name("update_operators.json")) as recording:
        for case in recording["cases"]:
            history = replay(case, recording["params"], recording["grads"])
            case["after"] = rounded(kept_steps(case, history), ".9g")

"""Record Keras's optimizers and schedules, on JAX. See tests/RECORDINGS.md."""

import pathlib

import jax
import keras
import numpy as np
from inputs import matrix
from recorder import kept_steps, require, rewriting, rounded

HERE = pathlib.Path(__file__).parent
CLASSES = {name.lower(): x for name, x in vars(keras.optimizers).items() if isinstance(x, type)}


def replay(name, kwargs, start, grads, rates=None):
    """The parameters after each step. An entry of `grads` may be a function of a parameter."""
    params = {key: keras.Variable(np.array(w), dtype="float64") for key, w in start.items()}
    opt, history = CLASSES[name](**kwargs), []
    for t, given in enumerate(grads):
        if rates:
            opt.learning_rate = rates[t]
        found = [given(w.numpy()) if callable(given) else given[key] for key, w in params.items()]
        opt.apply([jax.numpy.array(g) for g in found], list(params.values()))
        history.append({key: w.numpy().tolist() for key, w in params.items()})
    return history


def record_with_float32_rates():
    with rewriting(HERE / "sgd.json") as recording:
        start, rates = {"w": recording["w"]}, recording["rates"]
        grads = [{"w": g} for g in recording["grads"]]
        for case in recording["cases"]:
            if case["library"] == "keras":
                case["after"] = replay(case["name"], case["kwargs"], start, grads, rates)[-1]["w"]
    with rewriting(HERE / "keras_schedule_free.json") as recording:
        start, rates = recording["start"], recording["rates"]
        grads = [lambda w: w**3 - w + 1 / 3] * len(rates)
        for case in recording["cases"]:
            case["after"] = replay(case["name"], case["kwargs"], start, grads, rates)[-1]
    with rewriting(HERE / "matrix.json") as recording:
        for case in recording["cases"]:
            if case["like"] == "keras":
                run = matrix.parameters(case), matrix.gradients(case), matrix.rates(case)
                after = replay(case["name"], case["options"], *run)[-1]
                case["digest"] = matrix.digest({key: np.array(w) for key, w in after.items()})


def record_with_float64_rates():
    with rewriting(HERE / "keras.json") as recording:
        start, grads = recording["params"], recording["grads"]
        for case in recording["cases"]:
            history = replay(case["optimizer"], case["kwargs"], start, grads)
            case["after"] = kept_steps(case, history)


def record_schedules():
    with rewriting(HERE / "keras_schedules.json") as recording:
        for case in recording["cases"]:
            schedule = getattr(keras.optimizers.schedules, case["schedule"])(**case["kwargs"])
            values = [float(schedule(step)) for step in range(len(case["values"]))]
            case["values"] = rounded(values, ".8g")


if __name__ == "__main__":
    require(keras="3.16.0")
    record_schedules()
    jax.config.update("jax_enable_x64", True)
    record_with_float32_rates()
    keras.config.set_floatx("float64")
    record_with_float64_rates()

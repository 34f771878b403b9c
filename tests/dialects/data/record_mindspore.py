"""Record MindSpore's AdaFactor and schedules. See tests/RECORDINGS.md."""

import pathlib

import mindspore
from mindspore import nn
from recorder import kept_steps, require, rewriting, tuples

HERE = pathlib.Path(__file__).parent


def tensor(values):
    return mindspore.Tensor(values, mindspore.float32)


def replay(kwargs, start, grads):
    """The parameters after each step."""
    params = {name: mindspore.Parameter(tensor(w), name=name) for name, w in start.items()}
    rate = kwargs["learning_rate"]
    if isinstance(rate, dict):
        ((name, settings),) = rate.items()
        rate = getattr(nn, name)(**settings)
    opt = nn.AdaFactor(list(params.values()), **tuples(kwargs) | {"learning_rate": rate})
    history = []
    for given in grads:
        opt(tuple(tensor(given[name]) for name in params))
        history.append({name: w.asnumpy().tolist() for name, w in params.items()})
    return history


def record_adafactor():
    with rewriting(HERE / "mindspore.json") as recording:
        for case in recording["cases"]:
            history = replay(case["kwargs"], recording["params"], recording["grads"])
            case["after"] = kept_steps(case, history)


def record_schedules():
    with rewriting(HERE / "mindspore_schedules.json") as recording:
        for case in recording["cases"]:
            made = getattr(nn, case["schedule"])(**case["kwargs"])
            if not isinstance(made, list):
                steps = (mindspore.Tensor(t, mindspore.int32) for t in range(len(case["values"])))
                made = [float(made(step)) for step in steps]
            case["values"] = made


if __name__ == "__main__":
    require(mindspore="2.10.0")
    mindspore.set_device("CPU")
    record_adafactor()
    record_schedules()

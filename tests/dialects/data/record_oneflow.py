"""Record OneFlow's optimizers and plateau schedule, on the CPU. See tests/RECORDINGS.md."""

import pathlib

import oneflow as flow
from recorder import kept_steps, require, rewriting, rounded, tuples

HERE = pathlib.Path(__file__).parent
CLASSES = {
    "sgd": flow.optim.SGD,
    "adam": flow.optim.Adam,
    "adamw": flow.optim.AdamW,
    "adagrad": flow.optim.Adagrad,
    "ftrl": flow.one_embedding.Ftrl,
}


def replay(case, start, grads):
    """The parameters after each step."""
    params = {name: flow.nn.Parameter(flow.Tensor(w)) for name, w in start.items()}
    opt, history = CLASSES[case["optimizer"]](list(params.values()), **tuples(case["kwargs"])), []
    for given in grads:
        for name, w in params.items():
            w.grad = flow.Tensor(given[name])
        opt.step()
        history.append({name: w.numpy().tolist() for name, w in params.items()})
    return history


def record_optimizers():
    with rewriting(HERE / "oneflow.json") as recording:
        for case in recording["cases"]:
            case["after"] = kept_steps(case, replay(case, recording["params"], recording["grads"]))


def changes_of_rate(arguments, rate, metrics):
    sgd = flow.optim.SGD([flow.nn.Parameter(flow.zeros(1))], lr=rate)
    scheduler = flow.optim.lr_scheduler.ReduceLROnPlateau(sgd, **arguments)
    for index, metric in enumerate(metrics):
        scheduler.step(metric)
        if sgd.param_groups[0]["lr"] != rate:
            rate = sgd.param_groups[0]["lr"]
            yield [index, rounded(rate, ".13g")]


def record_plateau():
    with rewriting(HERE / "oneflow_plateau.json") as recording:
        for given, changes in recording["cases"]:
            arguments = dict(zip(recording["arguments"], given, strict=True))
            changes[:] = changes_of_rate(arguments, recording["initial_lr"], recording["metrics"])


if __name__ == "__main__":
    require(oneflow="0.9.0")
    record_optimizers()
    record_plateau()

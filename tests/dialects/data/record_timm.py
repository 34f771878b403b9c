"""Record timm's optimizers and schedules. See tests/RECORDINGS.md.

timm is changed only as `in_float64_throughout` and `matrix_leaf` say.
"""

import contextlib
import functools
import importlib
import pathlib
from unittest import mock

import torch
from inputs import matrix
from recorder import down_the_quartic, kept_steps, require, rewriting, rounded, tuples

from benchmarks.peers import timm_optim
from optlab.arrays.random import Random, key_of

HERE = pathlib.Path(__file__).parent
optim, schedulers = timm_optim(), importlib.import_module("timm.scheduler")
create_optimizer_v2, kron, muon = optim.create_optimizer_v2, optim.kron, optim.muon


def parameters(lists):
    return {name: torch.tensor(w, requires_grad=True) for name, w in lists.items()}


def replay(name, kwargs, start, grads, rates=None):
    """The parameters after each step. With `rates`, the rate is set before each."""
    params, kwargs = parameters(start), dict(kwargs)
    if "momentum_dtype" in kwargs:
        kwargs["momentum_dtype"] = getattr(torch, kwargs["momentum_dtype"])
    opt, history = create_optimizer_v2(list(params.values()), name, **tuples(kwargs)), []
    for t, given in enumerate(grads):
        if rates:
            opt.param_groups[0]["lr"] = rates[t]
        for key, w in params.items():
            w.grad = torch.tensor(given[key])
        opt.step()
        history.append({key: w.tolist() for key, w in params.items()})
    return history


def replay_case(recording, case, factors):
    kwargs = case["kwargs"]
    rates = [kwargs["lr"] * factor for factor in factors] if factors and "lr" in kwargs else None
    return replay(case["optimizer"], kwargs, recording["params"], recording["grads"], rates)


def record_optimizers():
    for name in ("timm", "timm_lr_change", "timm_muon"):
        with rewriting(HERE / f"{name}.json") as recording:
            for case in recording["cases"]:
                history = replay_case(recording, case, recording.get("lr_factors"))
                case["after"] = kept_steps(case, history)
    for name in ("timm_factored", "timm_layerwise"):
        with rewriting(HERE / f"{name}.json") as recording:
            for case in recording["cases"]:
                history = replay_case(recording, case, recording["lr_factors"])
                case["after"] = rounded(history[-1], ".13f")
    with rewriting(HERE / "timm_adam_descendants.json") as recording:
        for case in recording["cases"]:
            case["last"] = replay_case(recording, case, recording["lr_factors"])[-1]
        for case in recording["constant_rate"].values():
            case["last"] = replay_case(recording, case, None)[-1]
    with rewriting(HERE / "sgd.json") as recording:
        start, rates = {"w": recording["w"]}, recording["rates"]
        grads = [{"w": g} for g in recording["grads"]]
        for case in recording["cases"]:
            if case["library"] == "timm":
                kwargs = case["kwargs"] | {"lr": rates[0]}
                case["after"] = replay(case["name"], kwargs, start, grads, rates)[-1]["w"]


def record_adahessian():
    with rewriting(HERE / "timm_adahessian.json") as recording:
        for case in recording["cases"]:
            params = parameters(recording["start"])
            opt = create_optimizer_v2(list(params.values()), "adahessian", **tuples(case["kwargs"]))
            case["after"] = down_the_quartic(opt, params, recording["rates"])


@contextlib.contextmanager
def in_float64_throughout():
    """timm's Newton-Schulz is in bfloat16 and Kron's solve in float32, which would hide errors."""
    orthogonalize = functools.partial(muon.zeropower_via_newtonschulz, dtype=torch.float64)
    with (
        mock.patch.object(muon, "zeropower_via_newtonschulz", orthogonalize),
        mock.patch.object(kron, "_solve_triangular_right", lambda x, a: x @ torch.linalg.inv(a)),
        mock.patch.object(kron, "has_dynamo", False),
    ):
        yield


def matrix_leaf(case, name):
    """One array after a case's steps. Kron is given our random probes in place of torch's."""
    w, rates = torch.tensor(matrix.parameters(case)[name], requires_grad=True), matrix.rates(case)
    opt = create_optimizer_v2([w], case["name"], lr=rates[0], **case["options"])
    for t, (rate, grads) in enumerate(zip(rates, matrix.gradients(case), strict=True), 1):
        opt.param_groups[0]["lr"], w.grad = rate, torch.tensor(grads[name])

        def our_probe(shape, t=t, **_):
            return Random(key_of(0, name), t).normal(torch.zeros(shape))

        with mock.patch("torch.randn", our_probe):
            opt.step()
    return w.detach().numpy()


def record_matrix_rules():
    with rewriting(HERE / "matrix.json") as recording, in_float64_throughout():
        for case in recording["cases"]:
            if case["like"] == "timm":
                after = {name: matrix_leaf(case, name) for name in case["leaves"]}
                case["digest"] = matrix.digest(after)


def scheduled_sgd(name, kwargs):
    """A torch optimizer, and a scheduler made by its class's name or by a short one."""
    kwargs = dict(kwargs)
    sgd = torch.optim.SGD([torch.zeros(1)], lr=kwargs.pop("lr", 0.3))
    if name.endswith("Scheduler"):
        return sgd, getattr(schedulers, name)(sgd, **kwargs)
    return sgd, schedulers.create_scheduler_v2(sgd, name, **kwargs)[0]


def record_schedules():
    with rewriting(HERE / "timm_schedules.json") as recording:
        for case in recording["cases"]:
            (sgd, scheduler), rates = scheduled_sgd(case["schedule"], case["kwargs"]), []
            step = scheduler.step if scheduler.t_in_epochs else scheduler.step_update
            for t in range(len(case["values"])):
                step(t)
                rates.append(sgd.param_groups[0]["lr"])
            case["values"] = rounded(rates, ".13g")
    with rewriting(HERE / "timm_plateau.json") as recording:
        for case in recording["cases"]:
            name = "PlateauLRScheduler" if "patience_t" in case["kwargs"] else "plateau"
            sgd, scheduler = scheduled_sgd(name, case["kwargs"])
            rates = [sgd.param_groups[0]["lr"]]
            for n, metric in enumerate(recording["metrics"], 1):
                scheduler.step(n, metric)
                rates.append(sgd.param_groups[0]["lr"])
            case["values"] = rounded(rates, ".14g")


if __name__ == "__main__":
    require(timm="1.0.32")
    torch.set_default_dtype(torch.float64)
    record_optimizers()
    record_adahessian()
    record_matrix_rules()
    record_schedules()

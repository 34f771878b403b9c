"""torch's schedulers, against the library live, and the momentum that its cycles bring."""

import math
import pathlib

import numpy as np
import pytest
import torch
from inputs.schedules import METRICS, close, grid, rates, values

import optlab
from optlab import config
from optlab.schedules import create
from optlab.viz.explorer.knobs import turned


def in_torch(sgd, name, arguments):
    if "schedulers" in arguments:
        arguments = arguments | {"schedulers": [in_torch(sgd, *x) for x in arguments["schedulers"]]}
    owner = torch.optim.swa_utils if name == "SWALR" else torch.optim.lr_scheduler
    return getattr(owner, name)(optimizer=sgd, **arguments)


def like_torch(name, arguments):
    if "schedulers" in arguments:
        arguments = arguments | {"schedulers": [like_torch(*x) for x in arguments["schedulers"]]}
    elif name not in ("CyclicLR", "OneCycleLR"):
        arguments = arguments | {"lr": 0.3}
    return create(name, like="torch", **arguments)


WARM = ("LinearLR", {"start_factor": 0.1, "total_iters": 4})
WAVE = ("CosineAnnealingLR", {"T_max": 7, "eta_min": 0.05})
DECAY = ("ExponentialLR", {"gamma": 0.9})
LAMBDA = ("LambdaLR", {"lr_lambda": lambda s: 1 / (2 + s)})
TIMES = ("MultiplicativeLR", {"lr_lambda": lambda s: 0.8 + 0.1 * (s % 3)})
AGAIN = ("CosineAnnealingWarmRestarts", {"T_0": 3, "T_mult": 2, "eta_min": 0.05})
SWA = ("SWALR", {"swa_lr": 0.05, "anneal_epochs": 6})
TORCH = {
    **{name: [arguments] for name, arguments in (DECAY, LAMBDA, TIMES)},
    "StepLR": [{"step_size": 4}, {"step_size": 3, "gamma": 0.7}],
    "MultiStepLR": grid(milestones=[[8, 0, 3, 3]], gamma=[0.7]),
    "ConstantLR": [{}, *grid(factor=[0.2], total_iters=[0, 3])],
    "LinearLR": [{}, *grid(start_factor=[0.9], end_factor=[0.2], total_iters=[0, 7])],
    "PolynomialLR": [{}, *grid(total_iters=[0, 9], power=[0, 0.5])],
    "CosineAnnealingLR": [{"T_max": 5}, WAVE[1]],
    "CosineAnnealingWarmRestarts": grid(T_0=[1, 4], T_mult=[1, 3], eta_min=[0.05]),
    "SWALR": grid(swa_lr=[0.05], anneal_epochs=[0, 6], anneal_strategy=["cos", "linear"]),
    "CyclicLR": [
        *grid(base_lr=[0.1], max_lr=[[0.4]], step_size_up=[3], step_size_down=[None, 0, 4.5],
              mode=["triangular", "triangular2"]),
        *grid(base_lr=[0.1], max_lr=[0.4], step_size_up=[3], mode=["exp_range"], gamma=[0.9]),
        *grid(base_lr=[0.1], max_lr=[0.4], step_size_up=[3], scale_fn=[lambda x: 1 / (1 + x)],
              scale_mode=["cycle", "iterations"]),
    ],
    "OneCycleLR": [
        {"max_lr": 0.4, "epochs": 4, "steps_per_epoch": 6},
        *grid(max_lr=[0.4], total_steps=[24], pct_start=[0.0, 0.3, 0.75], three_phase=[False, True],
              anneal_strategy=["cos", "linear"], div_factor=[4.0], final_div_factor=[2.0]),
    ],
    "SequentialLR": [
        *grid(schedulers=[[WARM, x] for x in (WAVE, DECAY, LAMBDA, TIMES, AGAIN, SWA)],
              milestones=[[3]]),
        {"schedulers": [DECAY, WARM, SWA], "milestones": [3, 5]},
    ],
    "ChainedScheduler": grid(schedulers=[
        [WARM, DECAY, TIMES, ("ConstantLR", {}), ("PolynomialLR", {"total_iters": 20})],
        [WARM, WAVE], [WAVE, WARM, DECAY], [WARM, LAMBDA, DECAY], [AGAIN, WARM],
    ]),
}  # fmt: skip


@pytest.mark.parametrize("name", TORCH)
def test_like_torch(name):
    for arguments in TORCH[name]:
        sgd = torch.optim.SGD([torch.zeros(1)], lr=0.3)
        oracle, groups = in_torch(sgd, name, arguments), []
        for step in range(25):
            if step:
                sgd.step()
                oracle.step()
            groups.append(dict(sgd.param_groups[0]))
        for field in ("lr", "momentum") if "max_lr" in arguments else ("lr",):
            schedule = like_torch(name, arguments | ({} if field == "lr" else {"field": field}))
            close(values(schedule, 25), [max(g[field], 0) for g in groups], note=(field, arguments))


CYCLE = ("OneCycleLR", {"max_lr": 0.1, "total_steps": 12})
CYCLES = [
    CYCLE,
    ("OneCycleLR", CYCLE[1] | {"cycle_momentum": False}),
    ("CyclicLR", {"base_lr": 0.01, "max_lr": 0.1, "step_size_up": 3, "base_momentum": 0.5}),
]


def under_torchs_scheduler(name, options, cycle):
    w = torch.ones(2, dtype=torch.float64)
    optimizer = getattr(torch.optim, name)([w], **options)
    scheduler = in_torch(optimizer, *cycle)
    for _ in range(10):
        w.grad = w.cos()
        optimizer.step()
        scheduler.step()
    return w.numpy()


def after_ten_steps(opt):
    params = {"w": np.ones(2)}
    state = opt.init(params)
    for _ in range(10):
        params, state = opt.step(params, {"w": np.cos(params["w"])}, state)
    return params["w"]


@pytest.mark.parametrize("cycle", CYCLES)
@pytest.mark.parametrize(
    ("name", "options"), [("SGD", {}), ("SGD", {"momentum": 0.3}), ("AdamW", {}), ("RMSprop", {})]
)
def test_torchs_cycles_move_the_momentum_too(name, options, cycle):
    opt = optlab.create(name, like="torch", lr=like_torch(*cycle), **options)
    close(after_ten_steps(opt), under_torchs_scheduler(name, options, cycle))


@pytest.mark.parametrize(("name", "like"), [("momentum", None), ("sgd", "torch")])
def test_a_cycles_momentum_goes_with_its_rate(name, like):
    plain, lr = optlab.create(name, like=like, lr=0.1, momentum=0.5), like_torch(*CYCLE)
    for opt in plain.replace(lr=lr), optlab.create(name, like=like, lr=lr, momentum=0.5):
        for cycled in opt, opt.replace(clip_norm=None), config.from_config(config.to_config(opt)):
            assert cycled.hyperparameters()["momentum"] == pytest.approx(0.95)
            assert cycled.replace(lr=0.1) == plain
        assert opt.replace(momentum=0.7).settings["momentum"] == 0.7
        assert turned(opt, {("lr", "value"): 0.2}).settings["momentum"] == opt.settings["momentum"]


def test_a_cycle_brings_its_momentum_wherever_it_is_given_as_the_rate():
    lr, other = like_torch(*CYCLE), like_torch(*CYCLES[2])
    expected = under_torchs_scheduler("Adam", {}, CYCLE)
    for opt in (
        optlab.create("adam", lr=lr),
        optlab.create("adam", lr=other).replace(lr=lr),
        optlab.create("adam", lr=other, groups=[("w", {"lr": lr})]),
        optlab.create("adam", like="torch", lr=other, groups=[("w", {"lr": lr})]),
        optlab.create("adam", lr=optlab.schedules.from_config(optlab.schedules.to_config(lr))),
    ):
        close(after_ten_steps(opt), expected)
    momentum = like_torch(CYCLE[0], CYCLE[1] | {"field": "momentum"})
    by_epoch = optlab.create("adam", lr=create("per_epoch", lr, steps=3)).settings["beta1"]
    assert by_epoch(7) == momentum(2)
    joined = create("join", [0.1, lr, 0.1], boundaries=[2, 6])
    held = [0.95, 0.95, *values(momentum, 4), momentum(3)]
    close(values(optlab.create("adam", lr=joined).settings["beta1"], 7), held)
    assert optlab.create("adam", lr=lr, beta1=[0.5]).hyperparameters()["beta1"] == 0.5


def test_a_run_saved_with_a_cycle_for_its_rate_alone_keeps_its_momentum():
    """optlab at b3c37e9 saved the file after 4 steps, and had these weights after 10."""
    opt, w, state = optlab.load(
        pathlib.Path(__file__).parents[2] / "data/one_cycle_b3c37e9.safetensors"
    )
    for _ in range(6):
        w, state = opt.step(w, np.cos(w), state)
    close(w, [0.2817944915507835] * 2)


def test_one_cycle_with_one_step_of_warm_up_is_finite():
    for schedule in (
        create("OneCycleLR", 0.1, like="torch", total_steps=10, pct_start=0.1),
        create("one_cycle", 0.1, steps=10, rise=0.1),
    ):
        assert max(values(schedule)) == 0.1 and min(values(schedule)) >= 0
        assert schedule(29) < 1e-6


def test_like_torch_plateau():
    for arguments in grid(
        mode=["min", "max"], threshold_mode=["rel", "abs"], threshold=[0.05], factor=[0.6],
        patience=[1], cooldown=[0, 2], min_lr=[0, [0.05], 0.5], eps=[1e-8, 0.02],
    ):  # fmt: skip
        for metrics in (3 * METRICS, -3 * METRICS, [-2.0] * 5 + [math.nan] * 5):
            sgd = torch.optim.SGD([torch.zeros(1)], lr=0.3)
            oracle = torch.optim.lr_scheduler.ReduceLROnPlateau(sgd, **arguments)
            expected = [oracle.step(x) or sgd.param_groups[0]["lr"] for x in metrics]
            schedule = create("ReduceLROnPlateau", 0.3, like="torch", **arguments)
            close(list(rates(schedule, metrics)), expected, note=arguments)

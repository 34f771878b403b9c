import dataclasses
import itertools
import json
import math
import pathlib
import pickle

import jax
import numpy as np
import optax
import pytest
import torch
from helpers import assert_close
from schedule_cases import SCHEDULES

import optlab
from optlab import config
from optlab.core.schedules import Schedule, peak
from optlab.rules.schedules import base
from optlab.schedules import create, from_config, list_schedules, to_config
from optlab.viz.explorer import snippets
from optlab.viz.explorer.knobs import knobs, turned

EVERY = pytest.mark.parametrize("schedule", SCHEDULES.values(), ids=SCHEDULES)
METRICS = np.exp(np.random.default_rng(0).normal(0, 0.1, 60).cumsum())


def recording(name):
    return json.loads((pathlib.Path(__file__).parent / f"data/{name}.json").read_text())


def values(schedule, steps=30):
    return np.array([schedule(step) for step in range(steps)])


def close(actual, expected, tolerance=1e-12, note=""):
    np.testing.assert_allclose(actual, expected, tolerance, tolerance, False, str(note))


def grid(**lists):
    return [dict(zip(lists, each, strict=True)) for each in itertools.product(*lists.values())]


CASES = [
    (create("constant", 0.3), optax.constant_schedule(0.3)),
    (
        create("step", 0.3, every=4, factor=0.5),
        optax.exponential_decay(0.3, 4, 0.5, staircase=True),
    ),
    (create("exponential", 0.3, factor=0.5, every=4), optax.exponential_decay(0.3, 4, 0.5)),
    (
        create("polynomial", 0.3, steps=9, end=0.1, power=2),
        optax.polynomial_schedule(0.3, 0.1, 2, 9),
    ),
    (create("cosine", 0.4, steps=9, end=0.1), optax.cosine_decay_schedule(0.4, 9, 0.25)),
    (create("warmup", 0.3, steps=4, start=0.1), optax.linear_schedule(0.1, 0.3, 4)),
    (create("warmup", 0.3, steps=0), optax.constant_schedule(0.3)),
    (
        create("warmup", create("cosine", 0.4, steps=8), steps=4),
        optax.warmup_cosine_decay_schedule(0, 0.4, 4, 12),
    ),
]


@pytest.mark.parametrize(("schedule", "oracle"), CASES)
def test_schedules_match_optax_in_python_and_under_jit(schedule, oracle):
    jitted = jax.jit(schedule)
    for step in range(15):
        assert type(schedule(step)) is float
        assert_close(schedule(step), oracle(step))
        assert_close(jitted(step), oracle(step))


def test_the_first_step_takes_the_value_at_zero():
    opt, w = optlab.create("sgd", lr=lambda step: 10.0**step), np.zeros(())
    state = opt.init(w)
    for expected in (-1, -11, -111):
        w, state = opt.step(w, 1.0, state)
        assert w == expected


def rates(schedule, metrics):
    opt = optlab.create("sgd", lr=schedule)
    state = opt.init(np.zeros(1))
    for metric in metrics:
        state = opt.observe(state, metric)
        yield opt.hyperparameters(state)["lr"]


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize(("patience", "cooldown"), [(0, 0), (2, 0), (1, 3)])
def test_plateau_matches_torch(mode, patience, cooldown):
    settings = {
        "mode": mode,
        "patience": patience,
        "cooldown": cooldown,
        "factor": 0.7,
        "threshold": 0.05,
    }
    metrics = np.exp(np.random.default_rng(0).normal(0, 0.1, 80).cumsum())
    metrics[5] = np.nan
    sgd = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    oracle = torch.optim.lr_scheduler.ReduceLROnPlateau(sgd, min_lr=0.01, eps=0, **settings)
    for metric, lr in zip(
        metrics, rates(create("plateau", 1.0, minimum=0.01, **settings), metrics), strict=True
    ):
        oracle.step(metric)
        assert_close(lr, sgd.param_groups[0]["lr"])
    assert lr < 0.1


@pytest.mark.parametrize("metric", [2.0, -2.0])
def test_plateau_cuts_on_a_flat_metric_of_either_sign(metric):
    plateau = create("plateau", 1.0, factor=0.5, patience=1)
    for schedule in (plateau, create("warmup", plateau, steps=0)):
        assert list(rates(schedule, [metric] * 5)) == [1, 1, 0.5, 0.5, 0.25]


LINE = create("linear", 4, steps=4)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (create("multistep", 8, milestones=[3, 1, 3], factor=0.5), [8, 4, 4, 1, 1]),
        (create("inverse_time", 6, rate=2, every=2), [6, 3, 2, 1.5]),
        (create("inverse_sqrt", 6), [6, 6 / 2**0.5, 6 / 3**0.5, 3]),
        (create("tanh", 2, steps=2, low=-1, high=1), [1 + math.tanh(1), 1, 0]),
        (
            create("wsd", 4, steps=7, warmup=2, decay=3, start=2, end=1),
            [2, 3, 4, 4, 4, 3, 2, 1, 1],
        ),
        (create("wsd", 2, steps=4, decay=4, shape="sqrt"), [2, 1]),
        (create("wsd", LINE, steps=4, warmup=1, decay=0), [0, 4, 3, 2, 0]),
        (create("one_cycle", 25, steps=5, rise=0.4, end=1), [1, 13, 25, 19, 7, 1, 1]),
        (create("one_cycle", 4, steps=4, rise=0.5, start=2, shape="linear"), [2, 3, 4, 2, 0]),
        (create("interpolate", [1, 3, 0, 2], knots=[1, 3, 3, 5]), [1, 1, 2, 0, 1, 2, 2]),
        (create("cyclic", 3, up=2, down=1, start=1), [1, 2, 3, 1, 2, 3]),
        (create("restarts", LINE.replace(steps=2), factor=0.5), [4, 2, 2, 1, 1, 0.5]),
        (create("restarts", LINE.replace(steps=2), growth=2, cycles=2), [4, 2, 4, 3, 2, 1, 0, 0]),
        (create("restarts", LINE.replace(steps=2), growth=0.5), [4, 2, 4, 4, 0, 0]),
        (create("join", [7, LINE, [5, 6]], boundaries=[1, 3]), [7, 4, 3, 5, 6, 6]),
        (create("product", [LINE, lambda step: step, 2]), [0, 6, 8, 6, 0]),
        (create("blend", 3, weight=[1, 0.5, 0], end=1), [3, 2, 1]),
        (create("clip", LINE, minimum=1.5, maximum=3.5), [3.5, 3, 2, 1.5]),
        (create("shift", LINE, by=1), [3, 2]),
        (create("shift", LINE, by=-1), [4, 4, 3]),
        (create("stretch", LINE, by=2), [4, 3.5, 3]),
        (create("per_epoch", lambda epoch: [4, 3][epoch], steps=2), [4, 4, 3, 3]),
        (create("repeat", LINE, steps=2), [4, 3, 4, 3]),
        (create("step", LINE, every=2, factor=0.5), [4, 3, 1, 0.5]),
    ],
)
def test_values_worked_out_from_the_formulas(schedule, expected):
    close(values(schedule, len(expected)), expected)


@pytest.mark.parametrize("growth", [2, 3, 5, 10])
def test_a_restart_is_never_a_step_late(growth):
    schedule = create("restarts", create("linear", 1, steps=3), growth=growth)
    for begin in itertools.accumulate(3 * growth**i for i in range(8)):
        assert schedule(begin) == 1 and schedule(begin - 1) < 0.34


def test_a_join_runs_only_the_part_in_force():
    assert create("join", [lambda step: 2.0**step, 1], boundaries=[3])(5000) == 1


def test_peaks():
    for name in ("warmup", "join", "piecewise", "interpolate", "one_cycle", "torch one cycle"):
        assert peak(SCHEDULES[name]) == 0.1
    assert peak(SCHEDULES["product"]) == 0.05
    assert peak(create("linear", 0, steps=3, end=2)) == 2
    assert peak(create("shift", lambda step: 3 / step, by=1)) == 3


def test_the_cases_have_every_kind_of_schedule():
    finite = from_config({"name": "finite_table", "values": [0.1]})  # It cannot run as they do.
    used = json.dumps([to_config(schedule) for schedule in (*SCHEDULES.values(), finite)])
    assert [name for name in base.SCHEDULES if f'"name": "{name}"' not in used] == []


@EVERY
def test_jit_agrees_with_python_even_on_int32_steps(schedule):
    close(jax.jit(jax.vmap(schedule))(np.arange(100, dtype="int32")), values(schedule, 100))
    assert {type(schedule(step)) for step in range(30)} == {float}


@pytest.mark.parametrize("name", [name for name in SCHEDULES if "plateau" in name])
def test_plateaus_observe_under_jit(name):
    opt = optlab.create("sgd", lr=SCHEDULES[name])

    def observe(state, metric):
        state = opt.observe(state, metric)
        return state, opt.hyperparameters(state)["lr"]

    seen = jax.lax.scan(observe, opt.init(jax.numpy.zeros(1)), METRICS)[1]
    close(seen, list(rates(SCHEDULES[name], METRICS)))
    assert seen[-1] < 0.1


@EVERY
def test_schedules_survive_json_and_pickle(schedule):
    config = to_config(schedule)
    assert json.loads(json.dumps(config, allow_nan=False)) == config
    for copy in (from_config(config), pickle.loads(pickle.dumps(schedule))):
        assert copy == schedule and hash(copy) == hash(schedule)
        assert [copy(step) for step in (9, 2, 30)] == [schedule(step) for step in (9, 2, 30)]
    with pytest.raises(AttributeError, match="immutable"):
        schedule.value = 1


class Halving(Schedule):
    value: float = optlab.hyper(0.1)

    def at(self, step, memory):
        return self.value / 2**step


@pytest.mark.parametrize("schedule", [*SCHEDULES.values(), Halving()], ids=[*SCHEDULES, "own"])
def test_copied_code_rebuilds_the_schedule_with_its_knobs_turned(schedule):
    opt = optlab.create("sgd", lr=schedule)
    found = [dataclasses.replace(k, trait=k.label) for k in knobs(opt)]
    new = {k.label: k.value + 1 if isinstance(k.value, int) else k.value * 0.9 for k in found}
    assert len(new) == len(found) and all(k.control() for k in found)
    source = snippets.fill(snippets.optimizer_source(opt, found), new.get)
    assert eval(source) == turned(opt, {k.path: new[k.label] for k in found}) != opt


def test_a_factor_does_not_get_the_slider_of_the_rate():
    opt = optlab.create("sgd", lr=SCHEDULES["product"])
    assert [k.label for k in knobs(opt) if k.hyper.slider == opt.hypers["lr"].slider] == [
        "lr",
        "cosine_end",
    ]


@pytest.mark.parametrize("library", ["timm", "keras", "mindspore"])
@pytest.mark.filterwarnings("ignore:.* ignores ")
def test_recorded_schedules(library):
    recorded = recording(f"{library}_schedules")
    for case in recorded["cases"]:
        schedule = create(case["schedule"], like=library, **case["kwargs"])
        close(values(schedule, len(case["values"])), case["values"], recorded["rtol"], case)


def test_timm_takes_a_function_for_the_decay_and_either_set_of_arguments():
    schedule = create("wsd", 2, like="timm", t_initial=3, decay_t=2, decay_fn=lambda x: 0.25 / x)
    close(values(schedule, 5), [2, 2, 1, 0.5, 0.5])
    by_class = create("CosineLRScheduler", 0.1, like="timm", t_initial=9)
    assert create("cosine", like="timm", lr=0.1, t_initial=9) == by_class
    assert create("cosine", like="timm", lr=0.1, num_epochs=9) == by_class
    assert by_class == create("cosine", 0.1, steps=9)


OPTAX = {
    "constant_schedule": grid(value=[0.3]),
    "linear_schedule": grid(
        init_value=[0.3],
        end_value=[0.1],
        transition_steps=[0, 7, 6.5],
        transition_begin=[-1, 3, 2.5],
    ),
    "polynomial_schedule": grid(
        init_value=[0.3],
        end_value=[0.1],
        power=[0, 0.5],
        transition_steps=[8],
        transition_begin=[2],
    ),
    "exponential_decay": grid(
        init_value=[0.3],
        transition_steps=[0, 4, 2.5],
        decay_rate=[0, 0.7, 1.2],
        transition_begin=[3],
        staircase=[False, True],
        end_value=[None, 0.2, 0.5],
    ),
    "cosine_decay_schedule": grid(
        init_value=[0.3], decay_steps=[8, 7.5], alpha=[0.1], exponent=[0, 1, 2]
    ),
    "piecewise_constant_schedule": grid(
        init_value=[0.3], boundaries_and_scales=[None, {9: 0.1, 0: 2.0, 4: 0.5}]
    ),
    "piecewise_interpolate_schedule": grid(
        interpolate_type=["linear", "cosine"],
        init_value=[0.3],
        boundaries_and_scales=[None, {9: 0.1, 4: 2.0}, {0: 2.0, 5: 0.5}],
    ),
    "linear_onecycle_schedule": grid(
        transition_steps=[20], peak_value=[0.3], pct_start=[0.01, 0.33], pct_final=[0.85, 1.0]
    ),
    "cosine_onecycle_schedule": grid(
        transition_steps=[20], peak_value=[0.3], pct_start=[0.01, 0.33], final_div_factor=[3.0]
    ),
    "warmup_constant_schedule": grid(init_value=[0.1], peak_value=[0.3], warmup_steps=[0, 4]),
    "warmup_cosine_decay_schedule": grid(
        init_value=[0.1],
        peak_value=[0.0, 0.3],
        warmup_steps=[0, 4, 2.5],
        decay_steps=[20],
        end_value=[0.05],
        exponent=[2.0],
    ),
    "warmup_exponential_decay_schedule": grid(
        init_value=[0.1],
        peak_value=[0.3],
        warmup_steps=[4],
        transition_steps=[3],
        decay_rate=[0.7],
        transition_begin=[2],
        staircase=[True],
        end_value=[0.1, 0.4],
    ),
    "sgdr_schedule": grid(
        cosine_kwargs=[
            grid(init_value=[0.1], peak_value=[0.3, 0.2], warmup_steps=[2], decay_steps=[6, 9])
        ]
    ),
    "join_schedules": grid(
        schedules=[[optax.linear_schedule(0, 1, 4), lambda s: 0.5, lambda s: 0.9**s]],
        boundaries=[[3, 8], [0, 0]],
    ),
}


@pytest.mark.parametrize("name", OPTAX)
def test_like_optax(name):
    for arguments in OPTAX[name]:
        expected = jax.vmap(getattr(optax.schedules, name)(**arguments))(np.arange(30))
        close(values(create(name, like="optax", **arguments)), expected, note=arguments)


def test_like_optax_plateau():
    for arguments in grid(
        factor=[0.7], patience=[0, 2], rtol=[0.02], atol=[0.03], cooldown=[2], min_scale=[0.2]
    ) + grid(patience=[1], accumulation_size=[3], factor=[0.5]):
        oracle = optax.contrib.reduce_on_plateau(**arguments)

        def observe(state, metric, oracle=oracle):
            update, state = oracle.update(0.3, state, value=metric)
            return state, update

        for metrics in (METRICS, -METRICS):
            expected = jax.lax.scan(observe, oracle.init(np.zeros(1)), metrics)[1]
            schedule = create("reduce_on_plateau", 0.3, like="optax", **arguments)
            close(list(rates(schedule, metrics)), expected, note=arguments)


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
        pathlib.Path(__file__).parents[1] / "data/one_cycle_b3c37e9.safetensors"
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


def test_like_timm_plateau():
    recorded = recording("timm_plateau")
    for case in recorded["cases"]:
        schedule = create("plateau", 0.3, like="timm", **case["kwargs"])
        close([schedule(0), *rates(schedule, recorded["metrics"])], case["values"], note=case)


def test_like_oneflow_plateau():
    recorded = recording("oneflow_plateau")
    assert len(recorded["cases"]) == 256
    for given, changes in recorded["cases"]:
        arguments = dict(zip(recorded["arguments"], given, strict=True))
        expected = np.full(len(recorded["metrics"]), recorded["initial_lr"])
        for index, lr in changes:
            expected[index:] = lr
        schedule = create("ReduceLROnPlateau", recorded["initial_lr"], like="oneflow", **arguments)
        close(list(rates(schedule, recorded["metrics"])) / expected, 1, note=arguments)


@pytest.mark.parametrize(
    ("rate", "first"), [(lambda t: 1 / t, 1), (create("linear", 4, steps=4), 3), ([7, 8], 7)]
)
def test_axlearn_reads_schedules_from_one(rate, first):
    opt = optlab.create("sgd", like="axlearn", learning_rate=rate, decouple_weight_decay=True)
    assert opt.hyperparameters()["lr"] == first


def test_names():
    assert {"cosine", "wsd", "join"} <= set(list_schedules())
    assert "chain" not in list_schedules()
    for name, same, like, arguments in [
        ("StepLR", "STEP", "torch", {"step_size": 2}),
        ("cosine_decay_schedule", "cosine_decay", "optax", {"decay_steps": 2}),
    ]:
        assert {name.lower(), same.lower()} <= set(list_schedules(like=like))
        assert create(name, 1, like=like, **arguments) == create(same, 1, like=like, **arguments)
    assert create(name="Constant", value=2) == create("constant", like="optax", value=2)
    assert create("CosineDecay", 1, like="keras", decay_steps=2, name="mine")(1) == 0.5


PLATEAU = create("plateau", 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: create("StepLR", like="torch", step_size=2), TypeError, "base rate.*lr=0.1"),
        (lambda: create("cosine", like="timm", t_initial=2), TypeError, "base rate"),
        (lambda: create("StepLR", 1, like="torch", lr=2), TypeError, "lr twice"),
        (lambda: create("StepLR", 1, like="torch", size=2), TypeError, "'size'.*'step_size'"),
        (lambda: create("StepLR", 1, like="torch", step_size=0), ValueError, "step_size=0"),
        (lambda: create("StpLR", 1, like="torch"), ValueError, "'steplr'"),
        (lambda: create("linear", 1, like="torch", last_epoch=3), ValueError, "last_epoch=3"),
        (lambda: create("plateau", 1, like="oneflow", factor=1), ValueError, "factor"),
        (lambda: create("plateau", 1, like="oneflow", min_lr=[0, 0]), ValueError, "each group"),
        (lambda: create("onecycle", 1, like="torch"), ValueError, "total_steps"),
        (lambda: create("cyclic", 1, like="torch", max_lr=2, field="momentum",
                        cycle_momentum=False), ValueError, "no momentum"),
        (lambda: create("chained", [LINE], like="torch"), ValueError, "'linear'.*'product'"),
        (lambda: create("chained", [create("constant", x) for x in (1, 2)], like="torch"),
         ValueError, "one lr"),
        (lambda: create("sequential", [PLATEAU], like="torch", milestones=[]),
         ValueError, "plateau"),
        (lambda: create("cosine", 1, like="timm", noise=0.5), ValueError, "noise=0.5"),
        (lambda: create("cosine", 1, like="timm", t_initial=2, min_lr=0),
         TypeError, "one of the two"),
        (lambda: create("step", 1, like="timm", warmup_t=2), TypeError, "'decay_t'"),
        (lambda: create("plateau", like="optax", rtol=0), ValueError, "both 0"),
        (lambda: create("PolynomialDecayLR", 1, like="mindspore", end_learning_rate=0.0,
                        decay_steps=2, power=1.0), TypeError, "learning_rate.*float"),
        (lambda: create("join", [1, 2], boundaries=[]), ValueError, "2 parts and 0 boundaries"),
        (lambda: create("join", [1, 2, 3], boundaries=[2, 1]), ValueError, "rising order"),
        (lambda: create("interpolate", [1, 2], knots=[1]), ValueError, "one knot"),
        (lambda: create("product", 2), ValueError, "must be a list"),
        (lambda: create("product", []), ValueError, "empty"),
        (lambda: create("product", [PLATEAU, PLATEAU]), ValueError, "only one plateau"),
        (lambda: create("restarts", 1), ValueError, "'repeat'"),
        (lambda: to_config(create("warmup", math.exp, steps=2)), ValueError, "Python code.*exp"),
        (lambda: to_config(Halving()), ValueError, "Halving"),
        (lambda: to_config(3), TypeError, "Expected a schedule"),
        (lambda: from_config([]), ValueError, "dict with a 'name'"),
        (lambda: from_config({"name": "math.exp"}), ValueError, "no schedule named"),
        (lambda: from_config({"name": "constant", "value": math.exp}), ValueError, "only JSON"),
        (lambda: from_config({"name": "table", "values": 3}), ValueError, "one list"),
    ],
)  # fmt: skip
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("name", "like", "arguments", "ignored"),
    [
        ("cosine", "timm", {"decay_rate": 0.5}, "decay_rate"),
        ("CosineDecay", "keras", {"decay_steps": 2, "warmup_steps": 3}, "warmup_steps"),
        ("cyclic", "torch", {"max_lr": 2, "gamma": 0.5}, "gamma"),
        ("onecycle", "torch", {"total_steps": 9, "lr": 0.1}, "lr"),
        ("multistep", "torch", {"milestones": [1.5]}, "milestones"),
    ],
)
def test_what_a_library_ignores_gives_a_warning(name, like, arguments, ignored):
    with pytest.warns(UserWarning, match=f"ignores.*{ignored}"):
        create(name, 1, like=like, **arguments)

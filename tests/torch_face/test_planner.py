"""A number that moves goes straight into the plan: checked as ever, but with no planning again."""

import contextlib
import math
from unittest import mock

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler

import optlab
import optlab.torch
from optlab.core.hyper import Hyper, Record, hyper
from optlab.core.setup import Setup
from optlab.dialects import dialect
from optlab.torch import callers
from optlab.torch.planner import Planner
from optlab.torch.spelling import Ours

COSINE = optlab.schedules.create("cosine", value=0.1, steps=20)


def create(name="adamw", **keywords):
    return optlab.torch.create(torch.nn.Linear(2, 2), name, **keywords)


def plan_of(optimizer):
    return optimizer.stepper.plans(optimizer.param_groups)[0]


def records(plan):
    return [plan.rule, *plan.modifiers]


def afresh(optimizer):
    return Planner(optimizer.stepper.spelling, 0).follow(optimizer.param_groups[0])


@contextlib.contextmanager
def no_planning():
    slow = (Planner, "_rebuild"), (Ours, "recipe"), (Record, "__init__"), (Setup, "_build")
    with contextlib.ExitStack() as stack:
        for owner, name in slow:
            stack.enter_context(mock.patch.object(owner, name, side_effect=AssertionError(name)))
        yield


def by_hand(change):
    return lambda optimizer: lambda: change(optimizer.param_groups[0])


def own_schedule(optimizer):
    def step():
        optimizer.stepper.shared["step"] += 1
        optimizer.advance_schedules()

    return step


MOVES = {
    "our schedule": ({"lr": COSINE, "weight_decay": COSINE}, own_schedule),
    "one cycle": ({}, lambda o: lr_scheduler.OneCycleLR(o, 0.1, total_steps=20).step),
    "a scheduler on a schedule": ({"lr": COSINE}, lambda o: lr_scheduler.StepLR(o, 1).step),
    "a rate": ({}, by_hand(lambda g: g.update(lr=g["lr"] / 2))),
    "numpy's float": ({}, by_hand(lambda g: g.update(lr=np.float32(g["lr"] / 2)))),
    "a decay": ({}, by_hand(lambda g: g.update(weight_decay=g["weight_decay"] / 2))),
    "a tensor in place": ({"lr": torch.tensor(0.1)}, by_hand(lambda g: g["lr"].mul_(0.5))),
}


@pytest.mark.filterwarnings("ignore:Detected call of")
@pytest.mark.parametrize("like", [None, "torch", "timm"])
@pytest.mark.parametrize("move", MOVES)
def test_a_moving_number_is_not_planned_again(move, like):
    keywords, mover = MOVES[move]
    optimizer = create(like=like, **{"weight_decay": 0.1} | keywords)
    step = mover(optimizer)
    last, layout = plan_of(optimizer), optimizer.stepper.planners[0].layout
    for _ in range(3):
        step()
        with no_planning():
            plan = plan_of(optimizer)
            assert plan_of(optimizer) is plan
        assert records(last) != records(plan) == records(afresh(optimizer))
        last = plan
    assert optimizer.stepper.planners[0].layout is layout


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("like", ["torch", "timm"])
def test_every_dialect_ends_with_the_plan_that_it_would_start_with(like):
    for name in dialect(like).optimizers:
        optimizer = create(name, like=like, lr=0.01)
        (group,) = optimizer.param_groups
        for factor in (0.9, 0.0):
            for key in group.keys() & {"lr", "momentum", "weight_decay", "betas"}:
                x = group[key]
                if isinstance(x, tuple):
                    group[key] = (x[0] * factor or 0.5, *x[1:])
                elif x is not None:
                    group[key] = (x or 0.5) * factor or (0.5 if key == "momentum" else 0.0)
                assert records(plan_of(optimizer)) == records(afresh(optimizer)), (name, key)


@pytest.mark.parametrize("like", [None, "torch"])
@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("lr", -0.1, "lr must be"),
        ("lr", math.nan, "lr must be"),
        ("lr", "0.1", "lr must be"),
        ("lr", COSINE, "lr is a schedule"),
        ("weight_decay", math.inf, "weight_decay must be"),
        ("betas", (1.0, 0.9), "beta1 must be"),
        ("betas", (0.9,), "betas must be a tuple of 2"),
        ("betas", 0.9, "betas must be a tuple of 2"),
    ],
)
def test_a_bad_value_is_refused_until_it_is_mended(key, value, message, like):
    optimizer = create(like=like)
    (group,) = optimizer.param_groups
    plan_of(optimizer)
    group["eps"], good, group[key] = 1e-3, group[key], value
    for _ in range(2):
        with pytest.raises((TypeError, ValueError), match=f"In parameter group 0: .*{message}"):
            plan_of(optimizer)
    group[key] = good
    assert records(plan_of(optimizer)) == records(afresh(optimizer))


@pytest.mark.parametrize(("key", "value"), [("momentum", 0.0), ("rule", "adam")])
def test_what_may_need_other_slots_gives_a_new_layout(key, value):
    optimizer = create("momentum")
    (group,) = optimizer.param_groups
    group["rule"] = None
    plan_of(optimizer)
    layout = optimizer.stepper.planners[0].layout
    group.update({key: value} | ({"betas": (0.9, 0.9)} if key == "rule" else {}))
    assert records(plan_of(optimizer)) == records(afresh(optimizer))
    assert optimizer.stepper.planners[0].layout is not layout


def test_a_list_that_is_changed_in_place_is_followed():
    optimizer = create()
    betas = optimizer.param_groups[0]["betas"] = [0.9, 0.99]
    for betas[0] in (0.8, 0.7, 0.6):
        assert plan_of(optimizer).rule.beta1 == betas[0]


def test_a_plain_rate_is_set_without_a_look_at_the_caller():
    optimizer = create()
    with mock.patch.object(callers, "nearest") as nearest:
        optimizer.param_groups[0]["lr"] *= 0.5
    assert not nearest.called and plan_of(optimizer).rule.lr == optimizer.defaults["lr"] / 2


def test_the_pure_api_does_not_plan_again():
    groups = {"b": {"lr_scale": 0.5, "clip_norm": 1.0}, "c": {"lr": 0.3}}
    opt = optlab.create("adamw", lr=COSINE, decay_mode="corrected", groups=groups)
    params = dict.fromkeys("abc", np.ones(2))
    state = opt.init(params)
    state["shared"]["step"] = 7
    with no_planning():
        plans = opt.plans(params, state)
    assert [plan.rule.lr for plan in plans.values()] == [COSINE(7), COSINE(7) * 0.5, 0.3]
    assert [plan.clip_with for plan in plans.values()] == [0, 1, 0]
    for name, plan in plans.items():
        held = {k: x for record in records(plan) for k, x in record.settings.items()}
        assert held == opt.hyperparameters(state, name)


def test_a_plan_follows_what_its_new_values_decide():
    plan = optlab.create("adamw").plan().with_values({"lr": 0.5})
    assert plan.update.__self__ is plan.rule and plan.on_step and not plan.tiny_divisors
    assert plan.with_values({"eps": 0.0}).tiny_divisors == ["eps"]
    assert not plan.with_values({"weight_decay": 0.0}).on_step


def test_a_rule_that_checks_its_settings_together_still_does():
    rule = optlab.create("ftrl").rule
    with pytest.raises(ValueError, match="divides by zero"):
        rule.with_values({"power": -1.0})


@pytest.mark.parametrize("word", ["at_least", "above", "at_most", "below"])
def test_the_quick_check_admits_just_the_floats_in_range(word):
    declared = hyper(**{word: 1})
    for x in (0.0, math.nextafter(1, 0), 1.0, math.nextafter(1, 2), math.inf, -math.inf, math.nan):
        assert declared.admits(x) == (math.isfinite(x) and declared.within_bounds(x))
    assert not Hyper(1, int).admits(1.0)

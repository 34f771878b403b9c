"""Saving and loading the torch face's state."""

import json
import pathlib

import pytest
import torch
from face_inputs import assert_near, assert_same, copies, parameter, push, random_parameters, train

import optlab
from optlab.torch import create, create_optimizer_v2, from_torch

RECORDED = json.loads((pathlib.Path(__file__).parent / "timm_checkpoints.json").read_text())


def stepped(*names):
    a, b = parameter([0.0]), parameter([0.0])
    optimizer = create(zip(names, (a, b), strict=True), "momentum")
    push(optimizer, (a, 1), (b, -3))
    return optimizer


def buffers(optimizer):
    return [optimizer.state[p]["m"].item() for g in optimizer.param_groups for p in g["params"]]


def test_the_layout_is_torchs_and_a_snapshot():
    optimizer = stepped("a", "b")
    saved = optimizer.state_dict()
    optimizer.step()
    assert saved.keys() == {"state", "param_groups"}
    assert saved["param_groups"][0]["params"] == list(saved["state"]) == [0, 1]
    assert_same(saved["state"][1], {"step": 1, "m": torch.tensor([-3.0], dtype=torch.float64)})


@pytest.mark.parametrize(
    ("names", "expected"), [(("b", "a"), [-3, 1]), (("module.a", "module.b"), [1, -3])]
)
def test_state_is_matched_by_name_or_else_by_position(names, expected):
    optimizer = create([(name, parameter([0.0])) for name in names], "momentum")
    optimizer.load_state_dict(stepped("a", "b").state_dict())
    assert buffers(optimizer) == expected
    assert optimizer.param_groups[0]["param_names"] == list(names)


def test_groups_are_matched_by_their_members():
    a, b = parameter([0.0]), parameter([0.0])
    groups = [{"params": [("a", a)], "lr": 1.0}, {"params": [("b", b)], "lr": 2.0}]
    first, second = create(groups, "momentum"), create(groups[::-1], "momentum")
    push(first, (a, 1), (b, -3))
    second.param_groups[0]["lr"] = 9.0
    second.load_state_dict(first.state_dict())
    assert (buffers(second), [g["lr"] for g in second.param_groups]) == ([-3, 1], [2, 1])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda s: s["state"][1].update(m=torch.zeros(2, 3)), r"'b/m'.*\(2, 3\).*\(1,\)"),
        (lambda s: s["state"][1].update(m="text"), "b/m"),
        (lambda s: s["state"][1].update(v=torch.zeros(1)), "slots"),
        (lambda s: s["state"][1].pop("m"), "slots"),
        (lambda s: s["state"].update({7: {}}), "7"),
        (lambda s: s["param_groups"][0].update(lr=-1.0), "lr"),
        (lambda s: s["param_groups"][0].update(momentums=0.5), "saved with 'momentums'"),
        (lambda s: s["param_groups"][0].update(param_names=["b", "c"]), "'b' has moved"),
        (lambda s: s["param_groups"][0].update(params=[0]), "1 parameters"),
        (lambda s: s["param_groups"].append({"params": []}), "2 parameter groups"),
        (lambda s: s.pop("state"), "not a torch optimizer's"),
    ],
)
def test_a_misfit_is_refused_and_changes_nothing(damage, message):
    optimizer, saved = stepped("a", "b"), stepped("a", "b").state_dict()
    optimizer.param_groups[0]["lr"] = 0.5
    optimizer.step()
    before = optimizer.state_dict()
    damage(saved)
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(saved)
    assert_same(optimizer.state_dict(), before)


def test_state_loads_onto_another_device_and_dtype():
    there = [torch.nn.Parameter(torch.zeros(1, device="meta")) for _ in range(2)]
    optimizer = create(there, "momentum")
    optimizer.load_state_dict(stepped("a", "b").state_dict())
    m = optimizer.state[there[0]]["m"]
    assert (m.device.type, m.dtype) == ("meta", torch.float32)


def test_a_warm_up_resumes_where_it_was():
    w = parameter([0.0])
    schedule = optlab.schedules.create("warmup", 1.0, steps=6, start=0.25)
    first, second = (create([w], "sgd", lr=schedule) for _ in range(2))
    push(first, (w, 0), times=2)
    second.load_state_dict(first.state_dict())
    path = [push(second, (w, -1)) or w.item() for _ in range(3)]
    assert path == [0.5, 0.5 + 0.625, 0.5 + 0.625 + 0.75]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in ("Adadelta", "Adafactor", "Adagrad", "Adamax", "RAdam", "Rprop")),
        ("AdamW", {"amsgrad": True}),
        ("RMSprop", {"centered": True, "momentum": 0.5}),
        ("SGD", {"momentum": 0.9, "dampening": 0.5}),
    ],
)
def test_a_checkpoint_of_torchs_own_class_resumes(kind, options):
    params = random_parameters()
    theirs = getattr(torch.optim, kind)(params.values(), **options)
    train(theirs, params, 3)
    twin = copies(params)
    ours = create(twin, kind, like="torch")
    ours.load_state_dict(theirs.state_dict())
    train(theirs, params, 3)
    train(ours, twin, 3)
    assert_near(twin, params, 1e-9)


@pytest.mark.parametrize("case", RECORDED["cases"], ids=lambda case: case["name"])
def test_a_checkpoint_of_timms_own_class_resumes(case):
    w = parameter(case["saved_weight"])
    slots = {k: torch.tensor(x, dtype=w.dtype) for k, x in case["state"].items()}
    optimizer = create_optimizer_v2([w], case["name"], lr=1.0)
    optimizer.load_state_dict({"state": {0: slots}, "param_groups": [case["group"]]})
    for g in RECORDED["later_grads"]:
        push(optimizer, (w, g))
    assert_near(w, parameter(case["final_weight"]), case["tolerance"])


@pytest.mark.parametrize(
    ("name", "options", "own"),
    [
        ("adamw", {"lr": [0.1, 0.2, 0.3, 0.4, 0.5], "decay_mode": "corrected"}, {"lr_scale": 0.5}),
        ("adam", {"lr": optlab.schedules.create("plateau", 0.1, patience=1)}, {"cautious": True}),
        ("prodigy", {}, {"weight_decay": 0.5}),
        ("lambcd", {"like": "timm", "weight_decay": 0.1}, {"weight_decay": 0, "lr": 0.1}),
        ("kron", {"like": "timm"}, {}),
    ],
)
def test_from_torch_goes_on_from_the_face(name, options, own):
    live = random_parameters()
    groups = [{"params": live["weight"]}, {"params": live["bias"], **own}]
    optimizer = create(groups, name, **options)
    train(optimizer, live, 2, lambda: optimizer.observe(1.0))
    opt, params, state = from_torch(optimizer, live)
    for _ in range(3):
        train(optimizer, live, 1, lambda: optimizer.observe(1.0))
        params, state = opt.step(params, {key: p.grad for key, p in live.items()}, state)
        state = opt.observe(state, 1.0)
    assert_near(params, live)


def test_a_schedule_goes_on_from_a_checkpoint_that_had_none():
    w = parameter([0.0])
    theirs = torch.optim.Adam([w], lr=0.5)
    push(theirs, (w, 1), times=2)
    ours = create([w], "adam", lr=[1.0, 2.0, 3.0, 4.0])
    ours.load_state_dict(theirs.state_dict())
    assert ours.param_groups[0]["lr"] == 3
    push(ours, (w, 1))
    assert ours.param_groups[0]["lr"] == 4


def test_a_checkpoint_stripped_of_its_shared_slots_is_refused():
    w = parameter([0.0])
    optimizer = create([w], "prodigy")
    push(optimizer, (w, 1))
    saved = optimizer.state_dict()
    del saved["param_groups"][0]["shared_state"]
    with pytest.raises(ValueError, match="shared_state"):
        optimizer.load_state_dict(saved)

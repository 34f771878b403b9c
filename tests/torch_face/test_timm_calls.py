"""timm's factory, group helpers and plateau scheduler."""

import argparse
import logging

import pytest
import torch
from face_inputs import Layered, assert_near, parameter, push
from torch.optim import lr_scheduler

import optlab.torch
from optlab.torch import (
    PlateauLRScheduler,
    create_optimizer_v2,
    get_optimizer_class,
    get_optimizer_info,
    list_optimizers,
    param_groups_layer_decay,
    param_groups_weight_decay,
)

pytestmark = pytest.mark.filterwarnings("error")


def members(groups, model):
    names = {p: name for name, p in model.named_parameters()}
    return [[names[p] for p in group["params"]] for group in groups]


def scales(groups, model):
    pairs = zip(groups, members(groups, model), strict=True)
    return {name: group["lr_scale"] for group, names in pairs for name in names}


def rates(optimizer):
    return [group["lr"] for group in optimizer.param_groups]


def test_filters():
    assert len(list_optimizers()) == 86
    assert list_optimizers(["lar*", "nlar*"], exclude_filters=("*c",)) == ["lars", "nlars"]
    assert list_optimizers("lion", with_description=True)[0][0] == "lion"


@pytest.mark.parametrize(
    ("name", "meant"),
    [("fusedlamb", "lamb"), ("bnbadamw8bit", "adamw"), ("bnbademamix", "ademamix")],
)
def test_another_packages_kernel_names_its_equivalent(name, meant):
    model = torch.nn.Linear(1, 1)
    for call in get_optimizer_info, get_optimizer_class, lambda n: create_optimizer_v2(model, n):
        with pytest.raises(ValueError, match=f"Use.* '{meant}'"):
            call(name)


def test_a_class_has_its_own_defaults_and_takes_them_by_position():
    from optlab.torch import SGDW, AdaBelief

    w = parameter([0.0])
    assert AdaBelief([w], 0.5).defaults.items() >= {"lr": 0.5, "rectify": True}.items()
    assert SGDW([w]).defaults.items() >= {"momentum": 0, "nesterov": False}.items()
    with pytest.raises(TypeError, match="two values"):
        SGDW([w], 0.1, lr=0.2)


def test_the_training_scripts_arguments():
    args = argparse.Namespace(
        opt="AdamW", lr=0.1, weight_decay=0.2, momentum=0.9, opt_eps=1e-3, opt_betas=[0.8, 0.9],
        opt_foreach=True,
    )  # fmt: skip
    optimizer = optlab.torch.create_optimizer(args, torch.nn.Linear(1, 1))
    found = [(g["weight_decay"], g["eps"], g["betas"]) for g in optimizer.param_groups]
    assert found == [(0, 1e-3, [0.8, 0.9]), (0.2, 1e-3, [0.8, 0.9])]
    assert optimizer.defaults["weight_decay"] == 0


@pytest.mark.parametrize(
    ("params", "name", "options"),
    [
        ({}, "adamw", {"momentum": 0.5}),
        ({}, "sgd", {"eps": 1e-3}),
        ({}, "sgd", {"layer_decay": 0.5}),
        ({"lr": 0.1}, "adafactor", {}),
    ],
)
def test_what_timm_ignores_is_ignored_with_a_warning(params, name, options):
    with pytest.warns(UserWarning, match="timm ignores"):
        create_optimizer_v2([{"params": parameter([0.0]), **params}], name, **options)


def test_sgdp_needs_a_rate_from_somewhere():
    with pytest.raises(TypeError, match="'lr'"):
        create_optimizer_v2([parameter([0.0])], "sgdp")


def test_groups_by_weight_decay():
    model = Layered()
    model.blocks.requires_grad_(False)
    groups = param_groups_weight_decay(
        model, 0.1, no_weight_decay_list=["pos*"], fallback_list=["head.*"]
    )
    assert members(groups, model) == [
        ["position", "stem.bias", "norm.weight", "norm.bias"],
        ["stem.weight"],
        ["head.bias"],
        ["head.weight"],
    ]
    marks = [(group["weight_decay"], "use_fallback" in group) for group in groups]
    assert marks == [(0, False), (0.1, False), (0, True), (0.1, True)]
    assert members(param_groups_weight_decay(model, 0.1, ["*weight"]), model)[1] == ["position"]
    assert len(param_groups_weight_decay(model, 0.0)) == 1


def test_the_factory_honours_the_models_own_list_and_a_function():
    model = Layered()
    optimizer = create_optimizer_v2(model, "adamw", weight_decay=0.1, filter_bias_and_bn=False)
    assert optimizer.param_groups[0]["param_names"] == ["position"]
    optimizer = create_optimizer_v2(
        model, "adamw", weight_decay=0.1, param_group_fn=lambda m: m.head.parameters()
    )
    (group,) = optimizer.param_groups
    assert (group["param_names"], group["weight_decay"]) == (["head.weight", "head.bias"], 0.1)


@pytest.mark.parametrize("helper", [param_groups_weight_decay, param_groups_layer_decay])
def test_a_no_decay_pattern_that_matches_nothing_is_named(helper):
    with pytest.warns(UserWarning, match="'pos_embed' matches no"):
        helper(Layered(), no_weight_decay_list=["pos_embed"])


@pytest.mark.parametrize(
    ("options", "stem"), [({}, 0.125), ({"min_scale": 0.2}, 0.2), ({"end_layer_decay": 0.2}, 0.2)]
)
def test_layers_by_a_dict_of_regexes(options, stem):
    model = Layered()
    found = scales(param_groups_layer_decay(model, layer_decay=0.5, **options), model)
    names = ["position", "stem.bias", "blocks.0.bias", "blocks.1.weight", "norm.bias", "head.bias"]
    assert [found[name] for name in names] == [stem, stem, 0.25, 0.5, 0.5, 1]


def test_layers_by_a_function_of_the_name(caplog):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU(), torch.nn.Linear(2, 2))
    model.group_matcher = lambda coarse: lambda name: int(name[0])
    with caplog.at_level(logging.INFO):
        groups = param_groups_layer_decay(model, layer_decay=0.5, verbose=True)
    found = [(group["lr_scale"], group["weight_decay"]) for group in groups]
    assert found == [(0.5, 0.05), (0.5, 0), (1, 0.05), (1, 0)]
    assert "2.bias" in caplog.text


def test_layers_without_a_matcher(caplog):
    model = torch.nn.Sequential(*(torch.nn.Linear(1, 1) for _ in range(8)))
    assert set(scales(param_groups_layer_decay(model), model).values()) == {1}
    assert "one layer" in caplog.text
    model.pretrained_cfg = {"classifier": "7"}
    found = scales(param_groups_layer_decay(model, layer_decay=0.5), model)
    assert list(found.values()) == [0.25] * 12 + [0.5] * 2 + [1] * 2
    assert len(param_groups_layer_decay(model, layer_decay=0.5, no_opt_scale=0.3)) == 4
    assert [layer.bias.requires_grad for layer in model] == [False] * 6 + [True] * 2


def layered_sgd():
    model = Layered()
    return model, create_optimizer_v2(model, "momentum", lr=1.0, momentum=0, layer_decay=0.5)


@pytest.mark.parametrize(
    ("drive", "share"),
    [
        (lambda o: None, 1),
        (PlateauLRScheduler, 1),
        (lambda o: PlateauLRScheduler(o, warmup_t=4).step(1), 0.25),
        (lambda o: lr_scheduler.StepLR(o, 5), 1),
        (lambda o: lr_scheduler.LinearLR(o, 0.5), 0.5),
        (lambda o: o.load_state_dict(o.state_dict()), 1),
    ],
)
def test_lr_scale_acts_exactly_once(drive, share):
    model, optimizer = layered_sgd()
    optimizer = create_optimizer_v2(optimizer.param_groups, "momentum")
    drive(optimizer)
    push(optimizer, (model.position, 1), (model.norm.weight, 1))
    assert {group["initial_lr"] for group in optimizer.param_groups} == {1}
    assert [1 - model.position[0, 0], 1 - model.norm.weight[0]] == [share / 8, share / 2]


def test_corrected_decay_is_relative_to_the_constructors_rate():
    w = parameter([1.0])
    optimizer = create_optimizer_v2([{"params": w, "lr": 0.25}], "sgdc", lr=0.5, weight_decay=1.0)
    push(optimizer, (w, 0))
    optimizer.param_groups[0]["lr"] = 0.5
    push(optimizer, (w, 0))
    assert w.item() == (1 - 0.25**2 / 0.5) * (1 - 0.5)


def test_muon_gives_a_fallback_group_to_adam_at_a_share_of_the_rate():
    a, b, thin = (parameter([[0.0] * 4] * rows) for rows in (4, 4, 2))
    groups = [
        {"params": a},
        {"params": b, "use_fallback": True},
        {"params": thin, "use_muon": True},
    ]
    optimizer = create_optimizer_v2(groups, "muon", lr=0.1, adamw_lr=0.01)
    optimizer.param_groups[1]["lr"] = 0.2
    push(optimizer, (a, 1), (b, 1), (thin, 1))
    assert ["v" in optimizer.state[p] for p in (a, b, thin)] == [False, True, False]
    assert_near(b, torch.full_like(b, -0.02), 1e-7)


def test_sync_lookahead():
    w = parameter([0.0])
    optimizer = create_optimizer_v2([w], "lookahead_momentum", lr=1.0, momentum=0)
    push(optimizer, (w, 1), times=8)
    optimizer.sync_lookahead()
    assert w.item() == -7
    push(optimizer, (w, 1), times=4)
    assert w.item() == -9


def plateau(**options):
    optimizer = create_optimizer_v2([parameter([0.0])], lr=1.0)
    return optimizer, PlateauLRScheduler(optimizer, **options)


@pytest.mark.parametrize("resume", [False, True])
def test_plateau_warms_up_cuts_cools_down_and_stops_at_its_floor(resume):
    options = {"decay_rate": 0.5, "patience_t": 1, "cooldown_t": 1, "lr_min": 0.2, "warmup_t": 2}
    optimizer, scheduler = plateau(**options)
    found = rates(optimizer)
    for epoch in range(1, 12):
        scheduler.step(epoch, torch.tensor(3.0, requires_grad=True))
        found += rates(optimizer)
        if resume:
            saved = scheduler.state_dict()
            optimizer, scheduler = plateau(**options)
            scheduler.load_state_dict(saved)
    assert found == [0, 0.5, 1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.2]


@pytest.mark.parametrize("kind", ["normal", "uniform"])
def test_plateau_noise_is_bounded_and_does_not_build_up(kind):
    optimizer, scheduler = plateau(noise_range_t=(2, 6), noise_type=kind, noise_pct=0.25)
    found = [scheduler.step(epoch, epoch) or rates(optimizer)[0] for epoch in range(1, 7)]
    assert found[0] == found[-1] == 1
    assert all(0 < abs(lr - 1) < 0.25 for lr in found[1:-1])


def test_plateau_with_no_warm_up_may_count_epochs_from_0():
    optimizer, scheduler = plateau(patience_t=0)
    scheduler.step(0, 1.0)
    assert rates(optimizer) == [1]
    scheduler.step(1, 1.0)
    assert rates(optimizer) == [0.1]


def test_lr_scale_acts_on_an_inherited_rate_and_on_timms_unscaled_checkpoint():
    group = {"params": parameter([0.0]), "lr_scale": 0.5, "initial_lr": 1.0}
    optimizer = create_optimizer_v2([group], "sgd", lr=1.0)
    assert rates(optimizer) == [0.5]
    saved = {"state": {}, "param_groups": [{"params": [0], "lr": 4.0, "lr_scale": 0.5}]}
    optimizer.load_state_dict(saved)
    assert rates(optimizer) == [2]
    with pytest.raises(TypeError, match="Did you mean 'lr_scale'"):
        optimizer.add_param_group({"params": parameter([0.0]), "lr_scal": 0.5})


def test_adafactors_groups_hold_beta1_as_timms_do():
    w, v = parameter([0.0]), parameter([0.0])
    optimizer = create_optimizer_v2([{"params": w, "beta1": 0.5}], "adafactor", lr=1.0)
    push(optimizer, (w, 1))
    push(create_optimizer_v2([v], "adafactor", lr=1.0, betas=(0.5, 0.9)), (v, 1))
    assert w.item() == v.item() == -0.5
    with pytest.raises(ValueError, match="cycle_momentum"):
        lr_scheduler.OneCycleLR(optimizer, 1.0, total_steps=10)


def test_a_scheduler_does_not_cycle_the_betas_of_mars_vectors():
    def trained(betas):
        w = parameter([0.0])
        optimizer = create_optimizer_v2([w], "mars")
        optimizer.param_groups[0]["betas"] = betas
        for g in (1, -3):
            push(optimizer, (w, g))
        return w.item()

    assert trained((0.5, 0.99)) == trained((0.9, 0.99))

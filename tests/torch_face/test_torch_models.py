"""What the face does with a module: wrapped, frozen and replaced parameters, and rules by group."""

import copy
import gc
import pickle

import pytest
import torch
from face_inputs import assert_near, assert_same, parameter, push, random_parameters, train
from torch import nn

import optlab
from optlab.config import from_config, to_config
from optlab.groups import frozen
from optlab.torch import create, create_optimizer_v2, from_torch, optimizer_class

BOTH_PATHS = pytest.mark.parametrize("fused", [False, True])


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.body, self.head = nn.Linear(3, 3), nn.Linear(3, 1)

    def forward(self, x):
        return self.head(self.body(x).tanh())


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.table, self.hidden, self.head = nn.Embedding(5, 4), nn.Linear(4, 4), nn.Linear(4, 5)
        self.head.weight = self.table.weight

    def forward(self, x):
        return self.head(self.hidden(self.table(torch.arange(5))))


def fit(model, *optimizers, steps=3):
    """The gradient's norm at the last step."""
    for _ in range(steps):
        for optimizer in optimizers:
            optimizer.zero_grad()
        model(torch.ones(2, 3)).square().mean().backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        for optimizer in optimizers:
            optimizer.step()
    return norm


@pytest.mark.parametrize("as_pairs", [False, True])
@pytest.mark.parametrize(
    "wrap", [lambda m: m, lambda m: torch.compile(m, backend="eager"), nn.DataParallel]
)
def test_frozen_is_as_requires_grad_false(wrap, as_pairs):
    ours, peer = Net(), Net()
    peer.body.requires_grad_(False)
    given = wrap(ours).named_parameters() if as_pairs else wrap(ours)
    norm = fit(ours, create(given, "sgd", lr=0.1, groups=frozen("body.*")))
    assert_near(norm, fit(peer, torch.optim.SGD(peer.parameters(), lr=0.1)), 1e-6)
    assert_near(ours.state_dict(), peer.state_dict(), 1e-6)


def test_a_tied_weight_is_frozen_by_either_name():
    assert create(Tied(), "sgd", groups=frozen("head.*")).param_groups[0]["param_names"] == [
        "hidden.weight",
        "hidden.bias",
    ]


@pytest.mark.parametrize("later", ["ours", "torch's", "group", "dropped"])
def test_a_frozen_parameter_can_be_trained_by_another(later):
    model = Net()
    optimizers = [create(model, "sgd", lr=0.1, groups=frozen("body.*"))]
    if later == "group":
        optimizers[0].add_param_group({"params": model.body.parameters()})
    elif later == "ours":
        optimizers.append(create(model, "sgd", groups=frozen("head.*")))
    else:
        optimizers[later == "torch's" :] = [torch.optim.SGD(model.body.parameters(), lr=0.1)]
        gc.collect()
    fit(model, *optimizers, steps=1)
    assert not torch.equal(model.body.weight, Net().body.weight)


def test_a_later_stage_freezes_what_an_earlier_one_trained_and_so_does_a_copy():
    model = Net()
    fit(model, earlier := create(model, "adam"))
    earlier.zero_grad()
    later = create(model, "sgd", groups=frozen("body.*"))
    for net, optimizer in (model, later), copy.deepcopy((model, later)):
        fit(net, optimizer)
        assert net.body.weight.grad is None


def test_a_weight_that_gives_way_to_others_is_refused_until_they_are_added():
    model = Net()
    optimizer = create(model, "sgd")
    nn.utils.parametrizations.weight_norm(model.head)
    with pytest.raises(ValueError, match=r"'head.weight' has been replaced.*add_param_group"):
        optimizer.step()
    optimizer.add_param_group({"params": model.head.parametrizations})
    fit(model, optimizer)
    assert len(optimizer.state) == 5


@BOTH_PATHS
@pytest.mark.parametrize("make", [create, create_optimizer_v2])
@pytest.mark.parametrize("how", ["assign", "to_empty"])
def test_replaced_parameters_are_followed(how, make, fused):
    peer, weights = Net(), copy.deepcopy(Net().state_dict())
    model = Net().to("meta") if how == "to_empty" else Net()
    optimizer = make(model, "adamw", fused=fused)
    if how == "to_empty":
        model.to_empty(device="cpu")
    model.load_state_dict(weights, assign=how == "assign")
    fit(model, optimizer)
    model.load_state_dict(copy.deepcopy(model.state_dict()), assign=True)
    fit(model, optimizer)
    fit(peer, make(peer, "adamw", fused=fused), steps=6)
    assert_same(model.state_dict(), peer.state_dict())


def test_a_tie_that_is_broken_is_refused():
    model = Tied()
    optimizer = create(model, "sgd")
    model.load_state_dict(copy.deepcopy(model.state_dict()), assign=True)
    with pytest.raises(ValueError, match="Tie them again"):
        optimizer.step()
    model.head.weight = model.table.weight
    fit(model, optimizer)
    assert model.table.weight in optimizer.state


@BOTH_PATHS
@pytest.mark.parametrize(
    ("kind", "options", "slot"),
    [("SGD", {"momentum": 0.9}, "momentum_buffer"), ("Adam", {}, "exp_avg")],
)
@pytest.mark.parametrize(
    "edit",
    [
        lambda state, p, slot: state[p][slot].zero_(),
        lambda state, p, slot: slot in state[p] and state[p].get(slot).mul_(2),
        lambda state, p, slot: state[p].__setitem__(slot, torch.zeros_like(p)),
        lambda state, p, slot: state[p].update({slot: torch.ones_like(p)}),
        lambda state, p, slot: state.__setitem__(p, {**state[p], slot: torch.ones_like(p)}),
    ],
)
def test_a_slot_is_changed_by_torchs_name_for_it(edit, kind, options, slot, fused):
    def trained(make):
        w = parameter([0.0, 1.0])
        optimizer = make([w], lr=0.1, **options)
        push(optimizer, (w, 1), times=3)
        edit(optimizer.state, w, slot)
        push(optimizer, (w, 1), times=3)
        return w

    ours = trained(lambda params, **k: create(params, kind, like="torch", fused=fused, **k))
    assert_near(ours, trained(getattr(torch.optim, kind)))


@BOTH_PATHS
@pytest.mark.parametrize(
    "share",
    [
        lambda state, a, b: state.__setitem__(b, dict(state[a])),
        lambda state, a, b: state.__setitem__(b, state[a]),
        lambda state, a, b: state[b].update(state[a]),
    ],
)
def test_state_that_is_given_to_another_parameter_is_copied(share, fused):
    a, b = parameter([0.0]), parameter([0.0])
    optimizer = create([a, b], "momentum", lr=1.0, momentum=0.5, fused=fused)
    push(optimizer, (a, 1), (b, 0), times=3)
    share(optimizer.state, a, b)
    push(optimizer, (a, 1), (b, 2), times=2)
    assert [optimizer.state[p]["m"].item() for p in (a, b)] == [1.9375, 3.4375]


@BOTH_PATHS
def test_a_branch_with_a_gradient_on_odd_calls_accumulates(fused):
    trunk, branch = parameter([0.0]), parameter([0.0])
    optimizer = create([trunk, branch], "sgd", lr=1.0, accumulate=2, fused=fused)
    for call in range(1, 7):
        push(optimizer, (trunk, 1), (branch, 1 if call % 2 else None))
    assert (trunk.item(), branch.item()) == (-3, -1.5)


def test_muon_gives_a_table_and_its_tied_head_to_adam():
    ours, by_hand = Tied(), Tied()
    groups = [
        {"params": [by_hand.table.weight], "use_muon": False},
        {"params": [by_hand.hidden.weight, by_hand.hidden.bias, by_hand.head.bias]},
    ]
    optimizer = create(ours, "muon")
    fit(ours, optimizer)
    fit(by_hand, create(groups, "muon"))
    assert_same(ours.state_dict(), by_hand.state_dict())
    assert ["v" in optimizer.state[m.weight] for m in (ours.head, ours.hidden)] == [True, False]
    assert "v" in from_torch(optimizer, ours)[2]["leaves"]["table.weight"]


@BOTH_PATHS
@pytest.mark.parametrize("like", [None, "torch", "timm"])
@pytest.mark.parametrize("by_pattern", [False, True])
def test_a_group_with_its_own_rule_is_a_second_optimizer(by_pattern, like, fused):
    one, two = random_parameters(), random_parameters()
    common = {"like": like, "fused": fused, "lr": [0.1, 0.2, 0.3]}
    own = {"rule": "adamw", "betas": (0.8, 0.9)} if like else {"rule": "adamw", "beta1": 0.8}

    def make():
        if by_pattern:
            return create(one, "muon", groups=[("bias|scalar", own)], **common)
        groups = [{"params": one["weight"]}, {"params": [one["bias"], one["scalar"]], **own}]
        return create(groups, "muon", **common)

    joint = make()
    train(joint, one, 2)
    saved, joint = joint.state_dict(), make()
    joint.load_state_dict(saved)
    joint, one = pickle.loads(pickle.dumps((joint, one)))
    train(joint, one, 2)
    settings = {key: x for key, x in own.items() if key != "rule"}
    rest = create([two["bias"], two["scalar"]], "adamw", **common, **settings)
    train(
        create([two["weight"]], "muon", **common), two, 4, lambda: (rest.step(), rest.zero_grad())
    )
    assert_near(one, two)
    assert "momentum" not in joint.param_groups[1]


def test_a_group_names_its_rule_in_the_pure_api_too():
    live = random_parameters()
    options = {"lr": 0.1, "clip_norm": 1.0, "groups": [("bias", {"rule": "sgd"})]}
    opt, params = optlab.create("muon", **options), copy.deepcopy(live)
    assert "weight_decay" not in opt.hyperparameters(path="bias")
    assert from_config(to_config(opt)) == opt
    train(create(live, "muon", **options), live, 1)
    grads = {key: p.grad for key, p in live.items()}
    moved = opt.step(params, grads, opt.init(params))[0]
    assert_near(moved, live)
    norm = torch.cat([g.flatten() for g in grads.values()]).norm()
    assert_near(moved["bias"], params["bias"] - 0.1 * grads["bias"] / norm)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rule": "adamww"}, "no optimizer named"),
        ({"optimizer": "adamw"}, "Did you mean 'rule'"),
        ({"rule": "prodigy"}, "one vector"),
    ],
)
def test_a_rule_that_a_group_cannot_have_is_refused(keys, message):
    groups = [{"params": parameter([0.0])}, {"params": parameter([0.0]), **keys}]
    with pytest.raises((TypeError, ValueError), match=message):
        create(groups, "muon")


def test_a_rules_class_takes_like_as_create_does():
    ours, peer = random_parameters(), random_parameters()
    train(optimizer_class("lamb")(ours.values(), 0.1, like="timm"), ours, 3)
    train(create(peer.values(), "lamb", lr=0.1, like="timm"), peer, 3)
    assert_same(ours, peer)


@pytest.mark.parametrize("name", ["soap", "schedule_free_adamw", "lookahead_lion"])
def test_a_rules_class_makes_what_create_makes(name):
    cls, ours, peer = optimizer_class(name), random_parameters(), random_parameters()
    assert issubclass(cls, torch.optim.Optimizer)
    assert pickle.loads(pickle.dumps(cls)) is cls is optimizer_class(name.upper())
    optimizer = cls(ours.values(), 0.1, weight_decay=0.5)
    optimizer, ours = pickle.loads(pickle.dumps((optimizer, ours)))
    assert type(optimizer) is cls
    train(optimizer, ours, 3)
    train(create(peer.values(), name, lr=0.1, weight_decay=0.5), peer, 3)
    assert_same(ours, peer)

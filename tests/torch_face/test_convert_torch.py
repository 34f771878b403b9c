"""Runs carried out of torch.optim and back, compared with torch left alone."""

import copy

import numpy as np
import pytest
import torch
from helpers import assert_close, assert_identical, objective, on, random_tree, train

import optlab
from optlab.torch import from_torch, to_torch

pytestmark = pytest.mark.filterwarnings("error")
SHAPES = {"a.weight": (4, 3), "a.bias": (3,), "b.weight": (2, 3, 2), "gain": ()}
CASES = [
    ("Adadelta", {"rho": 0.8, "weight_decay": 0.1}),
    ("Adafactor", {"d": 1.5, "weight_decay": 0.1}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5}),
    ("Adam", {"weight_decay": 0.1, "maximize": True}),
    ("Adam", {"amsgrad": True, "betas": (0.5, 0.6), "decoupled_weight_decay": True}),
    ("AdamW", {"fused": True}),
    ("AdamW", {"weight_decay": 0, "foreach": True}),
    ("Adamax", {"eps": 1e-3}),
    ("ASGD", {"t0": 2, "lambd": 0.1}),
    ("NAdam", {"momentum_decay": 0.1}),
    ("RAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("RMSprop", {}),
    ("RMSprop", {"centered": True, "momentum": 0.5}),
    ("Rprop", {"etas": (0.4, 1.5)}),
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    ("Muon", {"adjust_lr_fn": "match_rms_adamw", "momentum": 0.8}),
]


@pytest.fixture(autouse=True)
def double_precision():
    """torch keeps some scalars in its default dtype, whatever the parameters'."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def make(kind, shapes=SHAPES, seed=0, dtype=None, **options):
    model = {
        k: w.to(dtype).requires_grad_() for k, w in on("torch", random_tree(seed, shapes)).items()
    }
    values = list(model.values())
    groups = [{"params": values[::2]}, {"params": values[1::2], "lr": 0.003}]
    return model, getattr(torch.optim, kind)(groups, lr=0.01, **options)


def step(model, optimizer, steps):
    for _ in range(steps):
        for name, g in objective(weights(model))[1].items():
            model[name].grad = g
        optimizer.step()
    return weights(model)


def weights(model):
    return {name: p.detach().clone() for name, p in model.items()}


def test_every_class_is_covered():
    classes = {name for name in torch.optim.__all__ if name[0].isupper()}
    assert classes - {kind for kind, _ in CASES} == {"LBFGS", "SparseAdam", "Optimizer"}


@pytest.mark.parametrize(("kind", "options"), CASES)
@pytest.mark.parametrize("cut", [0, 4])
def test_a_run_goes_out_and_comes_back(kind, options, cut):
    shapes = {"a": (4, 3), "b": (3, 5)} if kind == "Muon" else SHAPES
    model, optimizer = make(kind, shapes, **options)
    step(model, optimizer, cut)
    opt, params, state = from_torch(optimizer, model, backend="numpy")
    params, state = train(opt, params, state, 3)
    other = make(kind, shapes, seed=1)[0]
    returned = to_torch(opt, params, state, other)
    assert type(returned) is type(optimizer)
    assert [group["lr"] for group in returned.param_groups] == [0.01, 0.003]
    # torch's Muon orthogonalizes in bfloat16.
    tolerance = 1e-3 if kind == "Muon" else 1e-12
    assert_close(step(other, returned, 3), step(model, optimizer, 6), tolerance)
    assert_close(returned.state_dict()["state"], optimizer.state_dict()["state"], 3 * tolerance)


@pytest.mark.parametrize(("kind", "options"), CASES)
def test_a_saved_state_dict_is_as_good_as_the_live_optimizer(tmp_path, kind, options):
    model, optimizer = make(kind, {"a": (4, 3), "b": (3, 5), "c": (2, 2)}, **options)
    step(model, optimizer, 2)
    torch.save(optimizer.state_dict(), tmp_path / "optimizer.pt")
    order = ["a", "c", "b"] if (kind, options) == ("SGD", {}) else None  # It has no slots to go by.
    saved, live = (
        from_torch(tmp_path / "optimizer.pt", model, order=order),
        from_torch(optimizer, model),
    )
    assert saved[0] == live[0]
    assert_identical(saved[1:], live[1:])


def test_positions_that_could_be_either_parameter_are_refused():
    model = {name: torch.zeros(1, requires_grad=True) for name in "ab"}
    optimizer = torch.optim.SGD([{"params": model["b"]}, {"params": model["a"]}], momentum=0.5)
    model["a"].grad, model["b"].grad = torch.ones(1), -3 * torch.ones(1)
    optimizer.step()
    with pytest.raises(ValueError, match=r"by position.*order="):
        from_torch(optimizer.state_dict(), model)
    named = optimizer.state_dict()
    for group, name in zip(named["param_groups"], "ba", strict=True):
        group["param_names"] = [name]
    for source, order in [(optimizer, None), (named, None), (optimizer.state_dict(), ["b", "a"])]:
        opt, _, state = from_torch(source, model, order=order)
        assert [opt.state_dict(state)[f"{name}/m"] for name in "ab"] == [1, -3]


class Payload:
    def __reduce__(self):
        return pytest.fail, ("Loading ran code.",)


def test_what_is_not_a_fitting_state_dict_is_refused(tmp_path):
    model, optimizer = make("Adam")
    step(model, optimizer, 1)
    torch.save({"state": Payload(), "param_groups": []}, tmp_path / "code.pt")
    (tmp_path / "cut.pt").write_bytes((tmp_path / "code.pt").read_bytes()[:99])

    def edited(**changes):
        saved = copy.deepcopy(optimizer.state_dict())
        saved["state"][0] |= changes
        return saved

    class Mine(torch.optim.Adam):
        def step(self):
            pass

    for source, message in [
        (tmp_path / "code.pt", "could run code"),
        (tmp_path / "cut.pt", "damaged"),
        ({"model": {}, "optimizer": edited()}, "under 'optimizer'"),
        (edited(exp_avg=None), r"'a.weight' does not fit: it lacks \['exp_avg'\]"),
        (edited(slow=torch.ones(4, 3)), r"unknown entries \['slow'\]"),
        (edited(exp_avg=torch.ones(3, 4)), r"shape \(3, 4\).*\(4, 3\)"),
        (torch.optim.LBFGS(model.values()), "LBFGS cannot be converted"),
        (torch.optim.SparseAdam(model.values()), "SparseAdam cannot be converted"),
        (Mine(model.values()), "Mine is not one of torch.optim's"),
        (make("Adam")[1], "not the model's"),
    ]:
        with pytest.raises(ValueError, match=message):
            from_torch(source, model, order=["a.weight", "b.weight", "a.bias", "gain"])


def test_idle_and_unlisted_parameters_and_no_shared_memory():
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    optimizer = torch.optim.AdamW(model[1].parameters())
    model[1].weight.grad = torch.ones(2, 2)
    optimizer.step()
    opt, params, state = from_torch(optimizer, model)
    before = copy.deepcopy((params, state))
    assert list(params) == [name for name, _ in model.named_parameters()]
    assert {k: slots["t"] for k, slots in state["leaves"].items()} == {"1.bias": 0, "1.weight": 1}
    optimizer.step()
    returned = to_torch(opt, params, state, model)
    assert len(returned.param_groups[0]["params"]) == 2
    returned.step()
    assert_identical((params, state), before)


@pytest.mark.parametrize("kind", ["Adam", "Rprop"])
def test_complex_parameters(kind):
    model, optimizer = make(kind, dtype=torch.complex128)
    for p in model.values():
        p.grad = torch.full_like(p, 3 + 4j)
    optimizer.step()
    opt, params, state = from_torch(optimizer, model)
    params, state = opt.step(params, {k: p.grad for k, p in model.items()}, state)
    optimizer.step()
    assert_close(params, weights(model))
    returned = to_torch(opt, params, state, model)
    assert_close(returned.state_dict()["state"], optimizer.state_dict()["state"])


def test_half_precision_state_is_widened_and_not_narrowed_in_silence():
    model, optimizer = make("Adam", dtype=torch.bfloat16)
    step(model, optimizer, 1)
    opt, params, state = from_torch(optimizer, model, backend="jax")
    expected = optimizer.state[model["a.bias"]]["exp_avg"]
    assert_identical(state["leaves"]["a.bias"]["m"], expected.float())
    with pytest.raises(ValueError, match="would be rounded"):
        to_torch(opt, params, state, model)
    returned = to_torch(opt, params, state, model, force=True)
    assert torch.equal(returned.state[model["a.bias"]]["exp_avg"], expected)


@pytest.mark.parametrize("name", ["adamw", "nesterov", "amsgrad", "rmsprop", "nadam", "radam"])
def test_our_own_optimizers_go_to_torch(name):
    opt, params = optlab.create(name, groups=[(".*bias", {"lr": 0.1})]), random_tree(0, SHAPES)
    params, state = train(opt, params, opt.init(params), 3)
    model = make("SGD", seed=1)[0]
    assert_close(
        step(model, to_torch(opt, params, state, model), 4), train(opt, params, state, 4)[0]
    )


@pytest.mark.parametrize(
    ("opt", "message"),
    [
        (optlab.create("rmsprop", like="optax", learning_rate=0.1), "Only here: ε is added under"),
        (optlab.create("asgd"), "Only in torch: λ also decays"),
        (optlab.create("adam", clip_norm=1.0), "clip_norm is 1.0 here"),
        (optlab.create("lookahead_adam"), "no place for the slot 'lookahead.slow'"),
        (
            optlab.create("adam", weight_decay=0.1, decay_mode="proximal"),
            "decay_mode is 'proximal'",
        ),
        (optlab.create("adam", lr=[0.1, 0.2]), "lr follows a schedule"),
    ],
)
def test_other_maths_is_refused_unless_forced(opt, message):
    params, model = random_tree(0, SHAPES), make("SGD", seed=1)[0]
    run, before = (opt, *train(opt, params, opt.init(params), 2)), weights(model)
    with pytest.raises(ValueError, match=f"(?s){message}.*force=True"):
        to_torch(*run, model)
    assert_identical(weights(model), before)
    assert to_torch(*run, model, force=True).state[model["gain"]]["step"] == 2
    assert_identical(weights(model), run[1])


def test_a_rule_that_torch_lacks_is_refused_even_if_forced():
    opt, model = optlab.create("lamb"), make("SGD")[0]
    with pytest.raises(ValueError, match=r"LAMB.*optlab.torch.create"):
        to_torch(opt, weights(model), opt.init(model), model, force=True)


@pytest.mark.parametrize("kind", ["Adagrad", "Adam"])
def test_before_any_step_the_state_is_as_torch_makes_it(kind):
    model, optimizer = make(kind)
    returned = to_torch(*from_torch(optimizer, iter(model.items())), model)
    torch.testing.assert_close(
        returned.state_dict()["state"], optimizer.state_dict()["state"], check_dtype=False
    )
    optimizer.load_state_dict(returned.state_dict())


def test_a_scheduler_of_sgd_asks_for_the_step():
    model, optimizer = make("SGD", momentum=0.9)
    torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    with pytest.raises(ValueError, match=r"keeps no count.*step="):
        from_torch(optimizer, model)


def test_a_scheduler_is_reported_and_stays_attached_with_into():
    model, optimizer = make("Adam")
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    step(model, optimizer, 1)
    scheduler.step()
    with pytest.raises(ValueError, match=r"A scheduler drives.*force=True"):
        from_torch(optimizer, model)
    opt, params, state = from_torch(optimizer, model, force=True)
    params, state = train(opt, params, state, 2)
    with pytest.raises(ValueError, match=r"lr is 0.1 here, and 0.005 in torch"):
        to_torch(opt.replace(lr=0.1), params, state, model, into=optimizer)
    assert to_torch(opt, params, state, model, into=optimizer) is scheduler.optimizer
    assert_close(step(model, optimizer, 1), train(opt, params, state, 1)[0])


@pytest.mark.parametrize("kind", ["AdamW", "Adafactor"])
def test_renaming_and_transposing_are_undone_on_the_way_back(kind):
    model, optimizer = make(kind)
    step(model, optimizer, 3)
    layout = {
        "rename": lambda name: name.replace(".", "/").replace("weight", "kernel"),
        "transpose": {"a.weight": (1, 0), "b.*": (2, 0, 1) if kind == "AdamW" else (0, 2, 1)},
    }
    opt, params, state = from_torch(optimizer, model, backend="numpy", **layout)
    assert_identical(params["a"]["kernel"], model["a.weight"].detach().T)
    assert opt.hyperparameters(path="a/bias")["lr"] == 0.003
    for _ in range(3):
        grads = optlab.tree.tree_map_with_names(np.cos, params)
        params, state = opt.step(params, grads, state)
        for p in model.values():
            p.grad = p.detach().cos()
        optimizer.step()
    other = make(kind, seed=1)[0]
    with pytest.raises(ValueError, match=r"\(3, 4\).*transpose="):
        to_torch(opt, params, state, other, rename=layout["rename"])
    with pytest.raises(ValueError, match=r"no parameter 'a/bias'.*rename="):
        to_torch(opt, params, state, other)
    returned = to_torch(opt, params, state, other, **layout)
    assert_close(step(other, returned, 3), step(model, optimizer, 3))

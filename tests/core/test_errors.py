"""Bad input gets an error that names it."""

import jax
import numpy as np
import pytest
import torch
from helpers import on

import optlab
from optlab import create, schedules

W = np.ones(2)
PARAMS = {"layer": {"w": W, "b": W}}
ADAM = create("adam")
SAVED = ADAM.state_dict(ADAM.init(PARAMS))


def step(grads, opt=ADAM, params=PARAMS):
    return opt.step(params, grads, opt.init(params))


def rule(update, **members):
    return create(type("Mine", (optlab.Rule,), {"update": update, **members}))


CASES = [
    (lambda: create("adamm"), ValueError, "'adamm'.*Did you mean.*'adam'"),
    (lambda: create("lookahead_sdg"), ValueError, "'sdg'.*'sgd'"),
    (lambda: create(3), TypeError, "name.*not 3"),
    (lambda: create("adam", lr=-1), ValueError, "adam's lr must be.*at least 0, not -1"),
    (lambda: create("adam", lr=float("nan")), ValueError, "lr must be a finite number"),
    (lambda: create("adam", lr="0.1"), ValueError, "lr must be.*'0.1'"),
    (lambda: create("adam", lr=None), ValueError, "lr must be.*None"),
    (lambda: create("adam", beta2=1), ValueError, "beta2 must be.*below 1, not 1"),
    (lambda: create("adam", lookahead_k=2.5), ValueError, "lookahead_k must be a whole number"),
    (lambda: create("adam", cautious="yes"), ValueError, "cautious must be True or False"),
    (lambda: create("adam", decay_mode="decupled"), ValueError, "'decupled'.*'decoupled'"),
    (lambda: create("adam", weight_decy=0.1), TypeError, "'weight_decy'.*'weight_decay'"),
    (lambda: create("adam", betas=(0.9, 0.99)), TypeError, "'betas'.*'beta2' or 'beta1'"),
    (lambda: create("adam", learning_rate=0.1), TypeError, "'learning_rate'.*'lr'"),
    (lambda: create("sgd", momentum=0.9), TypeError, "'momentum', which belongs to momentum"),
    (lambda: create("adam", lr=[]), ValueError, "list is empty"),
    (lambda: create("adam", lr=[0.1, "x"]), ValueError, "Entry 1.*'x'"),
    (
        lambda: optlab.run("adam", beta1=lambda step: step / 2),
        ValueError,
        "beta1 at step 2.*below 1",
    ),
    (lambda: schedules.create("cosin", 1), ValueError, "'cosin'.*'cosine'"),
    (lambda: schedules.create("cosine", 1), TypeError, "needs a value for 'steps'"),
    (lambda: schedules.create("cosine", 1, step=5), TypeError, "'step'.*'steps'"),
    (lambda: schedules.create("cosine", 1, steps=0), ValueError, "steps must be.*at least 1"),
    (lambda: ADAM.init({}), ValueError, "no parameters"),
    (lambda: ADAM.init({"w": np.arange(2)}), TypeError, "'w' has dtype int64"),
    (lambda: ADAM.init({"a": W, "b": torch.ones(2)}), TypeError, "'b' is from torch"),
    (lambda: ADAM.init(torch.nn.Linear(1, 1)), TypeError, "of type Linear"),
    (lambda: step({"layer": {"w": W}}), ValueError, "'layer/b' has no gradient"),
    (lambda: step({"layer": {"w": W, "b": W, "c": W}}), ValueError, "'layer/c' has no parameter"),
    (lambda: step([W, W]), ValueError, "'layer/b' has no gradient.*'0', '1'"),
    (
        lambda: step({"layer": {"w": W[:1], "b": W}}),
        ValueError,
        r"'layer/w' has shape \(1,\).*\(2,\)",
    ),
    (lambda: step(on("torch", PARAMS)), TypeError, "'layer/b' is a torch"),
    (lambda: step(PARAMS, create("sam")), TypeError, "sam needs.*objective="),
    (lambda: step(PARAMS, create("lbfgs")), TypeError, "lbfgs needs.*objective="),
    (lambda: ADAM.step(PARAMS, PARAMS, SAVED), TypeError, "not an optimizer state"),
    (lambda: ADAM.step(W, W, ADAM.init(PARAMS)), ValueError, "only in the parameters"),
    (lambda: ADAM.step(W, W, create("sgd").init(W)), ValueError, "another optimizer"),
    (lambda: ADAM.step(W, W, ADAM.init(np.ones(3))), ValueError, r"shape \(3,\).*\(2,\)"),
    (lambda: ADAM.observe(ADAM.init(W), W), ValueError, "one number"),
    (lambda: create("sgd").load_state_dict(SAVED, PARAMS), ValueError, "unknown.*'layer/b/m'"),
    (lambda: create("adan").load_state_dict(SAVED, PARAMS), ValueError, "lacks.*'layer/b/n'"),
    (
        lambda: ADAM.load_state_dict(SAVED | {"layer/w/m": W[:1]}, PARAMS),
        ValueError,
        r"'layer/w/m'.*\(1,\).*\(2,\)",
    ),
    (
        lambda: step(W, rule(lambda self, w, g, t: g), W),
        TypeError,
        r"Mine.update must return \(step, slots\)",
    ),
    (lambda: step(W, rule(lambda self, w, g, t: (g, {"m": g})), W), ValueError, r"slots \['m'\]"),
    (
        lambda: step(W, rule(lambda self, w, g, t: (g[:, None], {})), W),
        ValueError,
        r"step of shape \(2, 1\)",
    ),
    (lambda: step(W, rule(lambda self, w, g, t, loss: (g, {})), W), TypeError, "needs the loss"),
    (lambda: rule(lambda self, w, g, t, objective: None), TypeError, "whole_tree = True"),
    (lambda: rule(lambda self, w, g: None).init(W), TypeError, r"def update\(self, w, g, t\)"),
    (lambda: optlab.run("sgd", step=5), TypeError, "'step'.*'steps'"),
    (lambda: optlab.explore(noise=1), TypeError, "the problem's option"),
    (lambda: create("adam", lr=[0.1, -1]), ValueError, "lr at step 1 must be"),
    (lambda: ADAM.step(*on("torch", (W, W)), ADAM.init(W)), TypeError, "state is from numpy"),
    (lambda: create("adam", like="pytorch"), ValueError, "'pytorch'.*'torch'"),
    (lambda: create("adma", like="torch"), ValueError, "'adma' for torch.*'adam'"),
    (lambda: create("adam", like="optax"), TypeError, "needs a value for 'learning_rate'"),
    (lambda: create("adam", like="keras", beta1=0.5), TypeError, "'beta1'.*'beta_1'"),
    (lambda: create("adam", like="keras", beta_1=2), ValueError, r"beta1 must.*beta_1=2"),
    (
        lambda: create("adam", like="torch", capturable=True),
        ValueError,
        "does not implement capturable",
    ),
    (lambda: create("adam", like="torch", betas=0.9), ValueError, "betas must be a tuple of 2"),
    (lambda: create("muon", like="keras").init({"embedding": W}), ValueError, "exclude_embeddings"),
    (lambda: create("schedule_free_adamw", decay_mode="before"), TypeError, "decay of its own"),
    (lambda: create("cadamw"), ValueError, "timm's name. Pass like='timm'"),
    (lambda: create("adam", like="torch", cautious=True), TypeError, r"replace\(cautious="),
    (lambda: create("adam", like="timm", layer_decay=0.9), ValueError, "implement layer_decay"),
    (lambda: create("adam", weight_decay=0.1, peak_lr=1), ValueError, "peak_lr has no effect"),
    (lambda: optlab.check("adam", {"lr": 0.1}), ValueError, "grid's lr must be a list"),
    (lambda: optlab.diff("adam", "sgd", grads=[W]), TypeError, "grads needs the params"),
    (lambda: optlab.run("sgd", "matrix", 1).plot(kind="path"), ValueError, 'kind="loss"'),
    (lambda: create(optlab.Rule), TypeError, "has no update"),
    (lambda: optlab.hyper(1.0, slider=(0, 1, "log")), ValueError, "low above 0"),
    (lambda: optlab.problem("rosenbrok"), ValueError, "'rosenbrok'.*'rosenbrock'"),
    (lambda: optlab.problem("quadratic", condtion=2), TypeError, "'condtion'.*'condition'"),
    (lambda: optlab.problem("beale", noise=-1), ValueError, "noise must be"),
    (lambda: optlab.problem("beale", window=(0, 1)), ValueError, "window must be"),
    (lambda: optlab.problem(lambda w: 0), TypeError, "must take two numbers"),
    (lambda: optlab.problem(lambda x, y: (x, y)), TypeError, "must return one real number"),
    (lambda: optlab.run("sgd", lambda x, y: float(x)), TypeError, "lose its derivative"),
    (lambda: optlab.run("sgd", lambda x, y: np.spacing(x)), TypeError, "no derivative for spacing"),
    (
        lambda: optlab.run("sgd", lambda x, y: np.log(x), start=(-1, 1)),
        ValueError,
        "not finite at.*another start",
    ),
    (lambda: optlab.run("sgd", start=(1, 2, 3)), ValueError, "start must be two finite numbers"),
    (lambda: optlab.run("sgd", steps=-1), ValueError, "steps must be"),
    (lambda: optlab.run("sgd", backend="pytorch"), ValueError, "'pytorch'.*'torch'"),
    (lambda: optlab.run("sgd", noise=1), TypeError, r"optlab.problem\(..., noise="),
    (lambda: optlab.run("sgd", steps=1).plot(kind="los"), ValueError, "'los'.*'loss'"),
    (lambda: optlab.explore([]), ValueError, "no optimizers"),
    (lambda: optlab.explore(panels=["paths"]), ValueError, "'paths'.*'path'"),
    (lambda: optlab.explore(sliders=["beta"]), ValueError, "'beta'.*'beta1'"),
    (lambda: optlab.explore_resume(drop=["step"]), ValueError, "'step'.*'@step'"),
    (lambda: setattr(optlab.explore(), "adam_lr", -1), ValueError, "adam_lr must be"),
    (lambda: setattr(optlab.explore(), "adam_lrr", 1), AttributeError, "'adam_lrr'.*'adam_lr'"),
    (lambda: setattr(ADAM.rule, "lr", 1), AttributeError, r"immutable.*replace\(lr="),
]


@pytest.mark.parametrize(("mistake", "kind", "message"), CASES, ids=[case[2] for case in CASES])
def test_the_error_names_the_cause(mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake()


def test_loading_refuses_to_narrow_float64():
    with jax.enable_x64(False), pytest.raises(ValueError, match=r"float64.*jax_enable_x64"):
        ADAM.load_state_dict(SAVED, on("jax", PARAMS))

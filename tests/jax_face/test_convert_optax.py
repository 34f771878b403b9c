"""Runs carried out of optax and back, and the journey from torch to optax."""

import jax
import numpy as np
import optax
import pytest
import torch
from helpers import assert_close, assert_identical, on, random_tree, train
from optax_steps import SHAPES, started, step

import optlab
from optlab.jax import from_optax, to_optax
from optlab.torch import from_torch

pytestmark = pytest.mark.filterwarnings("error")


CASES = [
    ("sgd", {}),
    ("sgd", {"momentum": 0.0}),
    ("sgd", {"momentum": 0.9, "nesterov": True}),
    ("adam", {"b1": 0.8, "eps_root": 0.1}),
    ("adam", {"learning_rate": optax.linear_schedule(0.5, 0.25, 8)}),
    ("adamw", {}),
    ("adamw", {"weight_decay": 0}),
    ("nadamw", {}),
    ("amsgrad", {"b2": 0.5}),
    ("adamax", {}),
    ("radam", {}),
    ("adabelief", {}),
    ("yogi", {}),
    ("adagrad", {}),
    ("adadelta", {"weight_decay": 0.1}),
    ("rmsprop", {"eps_in_sqrt": False}),
    ("rmsprop", {"centered": True, "momentum": 0.5, "bias_correction": True}),
    ("lion", {}),
    ("lamb", {"weight_decay": 0.1}),
    ("adafactor", {"learning_rate": None}),
    ("adafactor", {"min_dim_size_to_factor": 2, "momentum": 0.5, "weight_decay_rate": 0.01}),
]


@pytest.mark.parametrize(("name", "options"), CASES)
def test_a_run_goes_out_and_comes_back(name, options):
    if name == "yogi":
        pytest.importorskip("optax", "0.2.9", reason="Before that, Yogi's m did not start at zero.")
    options = {"learning_rate": 0.01} | options
    tx, opt = getattr(optax, name)(**options), optlab.create(name, like="optax", **options)
    start, theirs = started(tx)
    params = on("numpy", start)
    params, state = train(opt, params, from_optax(opt, theirs, params), 3)
    returned = to_optax(opt, state, params)
    assert jax.tree.structure(returned) == jax.tree.structure(theirs)
    assert_identical(to_optax(opt, state, params, tx=tx), returned)
    # optax's Adafactor works out its decay in float32.
    tolerance = 1e-6 if name == "adafactor" else 1e-12
    assert_close(step(tx, on("jax", params), returned, 2), step(tx, start, theirs, 5), tolerance)


@pytest.mark.parametrize("shape", [(3, 4), (3, 3), (4, 2, 3), (1, 3), (3,)])
def test_adafactors_averages_follow_the_longest_axes(shape):
    options = {"learning_rate": 0.1, "min_dim_size_to_factor": 1}
    tx, opt = optax.adafactor(**options), optlab.create("adafactor", like="optax", **options)
    w, g = (random_tree(seed, {"w": shape}) for seed in (0, 1))
    theirs = jax.jit(lambda: tx.update(g, tx.init(w), w)[1])()
    ours = opt.step(w, g, opt.init(w))[1]
    assert_close((to_optax(opt, ours, w), from_optax(opt, theirs, w)), (theirs, ours))


def test_twenty_steps_each_in_torch_numpy_and_optax_are_sixty_in_torch(tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(8, 3)), rng.normal(size=(8, 4))
    torch.manual_seed(0)
    model = torch.nn.Linear(3, 4).double()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, weight_decay=0.1)

    def torch_steps(count):
        for _ in range(count):
            optimizer.zero_grad()
            ((model(torch.tensor(x)) - torch.tensor(y)) ** 2).sum().backward()
            optimizer.step()

    def gradients(params):
        error = 2 * (x @ params["dense"]["kernel"] + params["dense"]["bias"] - y)
        return {"dense": {"kernel": x.T @ error, "bias": error.sum(0)}}

    torch_steps(20)
    names = {"weight": "dense/kernel", "bias": "dense/bias"}
    optlab.save(tmp_path / "run", *from_torch(optimizer, model, rename=names, transpose="weight"))
    opt, params, state = optlab.load(tmp_path / "run", backend="numpy")
    for _ in range(20):
        params, state = opt.step(params, gradients(params), state)
    tx, theirs = optax.adamw(0.01, weight_decay=0.1), to_optax(opt, state, params)

    @jax.jit
    def optax_step(params, state):
        updates, state = tx.update(gradients(params), state, params)
        return optax.apply_updates(params, updates), state

    for _ in range(20):
        params, theirs = optax_step(params, theirs)
    torch_steps(40)
    expected = {"kernel": model.weight.detach().T, "bias": model.bias.detach()}
    assert_close(params["dense"], expected, 1e-10)


@pytest.mark.parametrize(
    ("opt", "tx"),
    [
        (
            optlab.create("adamw", clip_norm=1.0, groups=[("b", {"weight_decay": 0})]),
            optax.chain(
                optax.clip_by_global_norm(1.0),
                optax.adamw(1e-3, weight_decay=0.01, mask={"a": True, "b": False}),
            ),
        ),
        (
            optlab.create("adam", groups=[("b", {"frozen": True})]),
            optax.multi_transform(
                {"on": optax.adam(1e-3), "off": optax.set_to_zero()}, {"a": "on", "b": "off"}
            ),
        ),
        (
            optlab.create("adam", beta1=[0.5, 0.625, 0.75, 0.875]),
            optax.inject_hyperparams(optax.adam)(1e-3, b1=optax.linear_schedule(0.5, 0.875, 3)),
        ),
        (optlab.create("rmsprop"), optax.rmsprop(1e-2, 0.99, eps_in_sqrt=False)),
    ],
)
def test_chains_masks_and_injected_schedules_need_the_transformation(opt, tx):
    params = random_tree(0, SHAPES)
    params, state = train(opt, params, opt.init(params), 2)
    with pytest.raises(ValueError, match="pass it as tx="):
        to_optax(opt, state, params)
    moved, theirs = step(tx, on("jax", params), to_optax(opt, state, params, tx=tx), 2)
    assert_close((moved, from_optax(opt, theirs, moved, tx=tx)["leaves"]["a"]["v"]), (
        (after := train(opt, params, state, 2))[0], after[1]["leaves"]["a"]["v"],
    ))  # fmt: skip


def test_optaxs_state_is_laid_out_as_the_parameters_are():
    mesh = jax.sharding.Mesh(jax.devices()[:2], ("rows",))
    rows = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("rows"))
    opt, w = optlab.create("adam"), jax.device_put(np.ones((4, 3)), rows)
    assert to_optax(opt, opt.init(w), w)[0].mu.sharding == rows

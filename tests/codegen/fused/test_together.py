"""Steps that take sums across all the leaves are compiled too, by either engine."""

import numpy as np
import pytest
import torch
from fused_helpers import assert_faces_agree, assert_paths_agree, engines, model_of, tree_of

import optlab
import optlab.torch
from optlab import ops

SHAPES = (37, 19), (21,), ()
BY_ENGINE = pytest.mark.parametrize(("engine", "fused"), [("Passes", True), ("Foreach", None)])


@BY_ENGINE
@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("prodigy", {"d0": 0.01, "weight_decay": 0.1}),
        ("prodigy", {"d0": 0.01, "clip_norm": 1.0, "groups": [("1", {"lr": 0.5, "beta2": 0.9})]}),
        ("prodigy", {"d0": 0.01, "groups": [("1", {"lr": lambda step: 1.0 if step % 2 else 0})]}),
        ("polyak_sgd", {"weight_decay": 0.1}),
    ],
)
def test_whole_tree_rules(name, keywords, engine, fused):
    assert_faces_agree(name, SHAPES, engine, steps=6, fused=fused, **keywords)


def test_on_numpy():
    params = tree_of(*SHAPES)
    assert not assert_paths_agree(optlab.create("prodigy", d0=0.01), params, steps=5)
    opt = optlab.create("polyak_sgd", fused=True)
    for loss in 2.0, np.float32(2), np.float64(2), np.array(2, np.float32):
        with engines() as used:
            new = opt.step(params, params, opt.init(params), loss=loss)[0]
        assert used == {"Passes"}
        length = sum((w**2).sum() for w in params.values())
        np.testing.assert_allclose(new["0"], params["0"] * (1 - 2 / length), rtol=1e-6)


@BY_ENGINE
def test_sums_over_some_of_the_leaves_are_left_to_the_plain_path(engine, fused):
    groups = [("1", {"weight_decay": 0.3})]
    assert_faces_agree("polyak_sgd", SHAPES, "plain", weight_decay=0.1, groups=groups, fused=fused)
    groups = [("1", {"clip_norm": 0.1})]
    assert_faces_agree("prodigy", SHAPES, "plain", clip_norm=1.0, groups=groups, fused=fused)


@pytest.mark.parametrize("fused", [True, None])
def test_groups_that_part_in_their_clipping_mid_run(fused):
    def result(fused):
        a, b, c = model = model_of(SHAPES)
        groups = [{"params": [a]}, {"params": [b, c]}]
        optimizer = optlab.torch.create(groups, "sgd", lr=1.0, clip_norm=1.0, fused=fused)
        for limit in 1.0, 1.0, 0.5, 0.5, 1.0:
            optimizer.param_groups[1]["clip_norm"] = limit
            for p in model:
                p.grad = p.detach().cos()
            optimizer.step()
        return model.state_dict()

    torch.testing.assert_close(result(fused), result(False))


def test_a_log_of_the_shared_slots_keeps_each_steps_value():
    model, log = model_of(SHAPES), []
    optimizer = optlab.torch.create(model, "prodigy", d0=0.01)
    for _ in range(6):
        for p in model:
            p.grad = p.detach().clone()
        optimizer.step()
        log.append(optimizer.stepper.shared["d"])
    assert log[0] < log[2] < log[3]


def rule_of(direction):
    class Own(optlab.Rule):
        whole_tree = True

        def init(self, w):
            return {"total": 0.0}

        def update(self, w, g, t, total):
            total = total + ops.dot(g, g)
            return direction(g) / ops.sqrt(total), {"total": total}

    return Own


@pytest.mark.parametrize(
    ("direction", "engine"),
    [
        (lambda g: g - ops.mean(g) + g / ops.max(ops.abs(g)), "Passes"),
        (lambda g: g / len(g.parts), None),
        (lambda g: g * ops.sum(g.parts[0]), None),
    ],
)
def test_a_readers_rule_is_compiled_unless_it_tells_the_leaves_apart(direction, engine):
    assert_faces_agree(rule_of(direction), SHAPES, engine, fused=True)

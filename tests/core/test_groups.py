"""Hyperparameters, modifiers and schedules by path."""

import jax
import numpy as np
import pytest
import torch
from group_helpers import moves
from helpers import assert_close, assert_identical, objective, on, random_tree, train

import optlab
from optlab import create, groups, schedules

SHAPES = {"weight": (3, 2), "bias": (2,)}
WHOLE = [name for name in optlab.list_optimizers() if create(name).rule.whole_tree]
ALONE = [
    name
    for name in optlab.list_optimizers()
    if name not in WHOLE and not any(m.whole_tree for m in create(name).modifiers)
]


def replay(opt, params, steps=3):
    state = opt.init(params)
    for seed in range(1, steps + 1):
        grads = {k: g for k, g in random_tree(seed, SHAPES).items() if k in params}
        params, state = opt.step(params, grads, state)
    return params, state


@pytest.mark.parametrize("name", ALONE)
def test_a_group_steps_as_its_own_optimizer_would(name):
    own = {"lr": [0.02, 0.01], "weight_decay": 0.3, "clip_value": 0.5, "lookahead_k": 2}
    start = random_tree(0, SHAPES)
    params, state = replay(create(name, groups=[("w.*", own)]), start)
    for key, opt in (("weight", create(name, **own)), ("bias", create(name))):
        alone, its_state = replay(opt, {key: start[key]})
        assert_identical(
            (params[key], state["leaves"][key]), (alone[key], its_state["leaves"][key])
        )


def test_a_library_s_spellings_match_its_own_groups():
    own = {"momentum": 0.9, "dampening": 0.5, "weight_decay": 0, "lr": 0.3}
    adam = {"betas": (0.5, 0.6), "amsgrad": True, "maximize": True}
    for name, keywords in (("SGD", own), ("AdamW", adam)):
        start = random_tree(0, SHAPES)
        opt = create(name, like="torch", lr=0.1, weight_decay=0.2, groups=[("bias", keywords)])
        theirs = on("torch", start)
        listed = [{"params": [theirs["weight"]]}, {"params": [theirs["bias"]], **keywords}]
        oracle = getattr(torch.optim, name)(listed, lr=0.1, weight_decay=0.2)
        for seed in range(1, 4):
            for key, g in on("torch", random_tree(seed, SHAPES)).items():
                theirs[key].grad = g
            oracle.step()
        assert_close(replay(opt, start)[0], theirs)


def test_replace_reaches_what_a_group_inherits_and_nothing_else():
    listed = [("a", {"learning_rate": 1.0}), ("b", {"momentum": 0.5})]
    opt = create("sgd", like="optax", learning_rate=1.0, groups=listed).replace(lr=2.0)
    assert moves(opt, {"a": 1, "b": 1, "c": 1}) == {"a": 1, "b": 2, "c": 2}


def test_clipping_is_by_one_norm_unless_a_group_has_its_own():
    params = {"a": [3], "b": [4], "c": [0]}
    for own, wanted in [
        ({"lr": 2}, {"a": [1.2], "b": [0.8]}),
        ({"clip_norm": 1}, {"a": [1], "b": [1]}),
        ({"clip_norm": None}, {"a": [3], "b": [1]}),
        ({"frozen": True}, {"a": [0], "b": [1]}),
    ]:
        opt = create("sgd", lr=1, clip_norm=1, groups=[("a", own)])
        assert moves(opt, params) == wanted | {"c": [0]}


def test_decay_is_added_once_and_after_clipping():
    opt = create("sgd", lr=1, clip_norm=1, weight_decay=1, groups=groups.no_decay("a"))
    assert moves(opt, {"a": [3], "b": [4]}) == {"a": [0.6], "b": [4.8]}


def test_sam_looks_uphill_once_by_each_group_s_radius():
    calls = []

    def bowl(params):
        calls.append(params)
        return 0.0, params

    opt = create("sgd", lr=1, sam_rho=1, groups=[("a", {"sam_rho": 2}), ("c", {"sam_rho": None})])
    assert moves(opt, {"a": 2, "b": 1, "c": 2}, objective=bowl) == pytest.approx(
        {"a": 2 + 4 / 3, "b": 1 + 1 / 3, "c": 2}
    )
    assert len(calls) == 1


def test_skipping_and_accumulating_hold_for_all_groups():
    opt = create("sgd", lr=1, accumulate=2, skip_nonfinite=True, groups=[("a", {"lr": 2})])
    params = on("jax", {"a": 0.0, "b": 0.0})
    for step in (opt.step, jax.jit(opt.step)):
        now = params, opt.init(params)
        for a, b in ((1.0, 1.0), (9.0, np.nan), (3.0, 5.0)):
            now = step(now[0], on("jax", {"a": a, "b": b}), now[1])
        assert_close(now[0], {"a": -4, "b": -3})


@pytest.mark.parametrize("name", WHOLE)
def test_a_whole_tree_rule_is_one_rule_across_groups(name):
    start, lr = random_tree(0, SHAPES), create(name).settings["lr"]
    plain = create(name, lr=lr / 2, weight_decay=0.1)
    # Equal in effect, but the step cannot know that the rates are.
    listed = [("bias", {"lr": lr / 2 * (1 + 1e-15)}), ("weight", {"lr_scale": 0.5})]
    grouped = create(name, weight_decay=0.1, groups=listed)
    wanted = train(plain, start, plain.init(start), 4)
    assert_close(train(grouped, start, grouped.init(start), 4), wanted, 1e-8)

    other = {"beta2": 0.5} if "beta2" in plain.settings else {}
    paused = create(name, groups=[("bias", {"lr": 0} | other)])
    params = train(paused, start, paused.init(start), 4)[0]
    assert_identical(params["bias"], start["bias"])
    assert objective(params)[0] < objective(start)[0]


def test_a_line_search_sees_each_group_s_own_penalty():
    def distance(params):
        return sum((w - 1) ** 2 / 2 for w in params.values()), {k: w - 1 for k, w in params.items()}

    opt = create("newton", weight_decay=1, groups=[("a", {"weight_decay": 3})])
    found = moves(opt, {"a": 1, "b": 1}, {"a": 0, "b": 0}, objective=distance)
    assert found == pytest.approx({"a": 0.75, "b": 0.5})


def test_plateaus_are_shared_when_inherited_and_resume():
    def plateau(patience):
        return schedules.create("plateau", 1.0, patience=patience, factor=0.5)

    opt = create("sgd", lr=plateau(0), groups=[("a", {"lr": plateau(1)}), ("b", {"lr_scale": 0.1})])
    params = dict.fromkeys("abc", np.ones(()))
    state = opt.init(params)
    for _ in range(3):
        state = opt.load_state_dict(opt.state_dict(opt.observe(state, 1.0)), params)
    assert [opt.hyperparameters(state, path)["lr"] for path in "abc"] == [0.5, 0.025, 0.25]


def test_frozen_leaves_have_no_state_and_need_no_gradient():
    params = {"w": np.ones(2), "fixed": {"table": np.ones(2), "ids": np.arange(2)}}
    opt = create("adamw", ema_decay=0.5, groups=groups.frozen("fixed/.*"))
    state = opt.init(params)
    assert not any("fixed" in key for key in opt.state_dict(state))
    for grads in ({"w": np.ones(2)}, params):
        new, state = opt.step(params, grads, state)
        assert_identical(new["fixed"], params["fixed"])
        assert_identical(opt.eval_params(new, state)["fixed"], params["fixed"])
        assert (new["w"] < 1).all()


def test_only_an_averaged_group_is_evaluated_by_its_average():
    opt, params = create("sgd", lr=1, groups=[("a", {"ema_decay": 0.5})]), {"a": 1.0, "b": 1.0}
    assert_close(opt.eval_params(*opt.step(params, params, opt.init(params))), {"a": 0.5, "b": 0})


@pytest.mark.parametrize(
    ("name", "keywords", "kind", "message"),
    [
        ("adam", {"weight_decy": 0}, TypeError, "group 'a'.*'weight_decy'.*'weight_decay'"),
        ("adam", {"frozn": True}, TypeError, "'frozn'.*'frozen'"),
        ("adam", {"lr": -1}, ValueError, "group 'a'.*lr must be.*-1"),
        ("adam", {"lr": [1, -1]}, ValueError, "group 'a'.*lr at step 1"),
        ("adam", {"lr_scale": -1}, ValueError, "group 'a'.*lr_scale must be"),
        ("adam", {"frozen": 1}, ValueError, "frozen must be True or False"),
        ("adam", {"accumulate": 2}, ValueError, "accumulate cannot differ"),
        ("lbfgs", {"history_size": 2}, ValueError, "one history_size for all"),
        ("lbfgs", {"maximize": True}, ValueError, "maximize cannot differ"),
        ("prodigy", {"d0": 1}, ValueError, "one d0 for all"),
    ],
)
def test_a_bad_group_is_refused_at_construction(name, keywords, kind, message):
    with pytest.raises(kind, match=message):
        create(name, groups=[("a", keywords)])


def test_other_mistakes_are_named():
    with pytest.raises(TypeError, match=r"group 'a'.*'beta1'.*'betas'"):
        create("adam", like="torch", groups=[("a", {"beta1": 0.5})])
    with pytest.raises(ValueError, match=r"'\*bias' is not a regular expression"):
        create("adam", groups=[("*bias", {})])
    with pytest.raises(TypeError, match="pair of a pattern and a dict"):
        create("adam", groups=("bias", {"lr": 1}))


def test_diff_names_groups_as_the_cause():
    report = optlab.diff(create("adamw", groups=[(".*bias", {"lr": 0.1})]), create("adamw"))
    assert report.first_step == 1
    assert "groups" in repr(report)


def test_jit_tells_a_group_that_clips_alone_from_one_that_inherits():
    alone, shared = (
        create("sgd", lr=1.0, clip_norm=1.0, groups=[("a", own)])
        for own in ({"clip_norm": 1.0}, {})
    )
    assert alone != shared
    grads = on("jax", {"a": np.array([3.0]), "b": np.array([4.0])})
    start = {name: 0 * g for name, g in grads.items()}
    step = jax.jit(lambda opt: opt.step(start, grads, opt.init(start))[0], static_argnums=0)
    assert_close(step(alone), {"a": np.array([-1.0]), "b": np.array([-1.0])}, 1e-6)
    assert_close(step(shared), {"a": np.array([-0.6]), "b": np.array([-0.8])}, 1e-6)


def test_a_schedule_with_a_memory_of_its_own_makes_another_optimizer():
    rate = schedules.create("plateau", value=0.1)
    own, shared = (create("sgd", lr=rate, groups=[("a", x)]) for x in ({"lr": rate}, {}))
    assert own != shared
    assert shared == create("sgd", lr=rate, groups=[("a", {})])


@pytest.mark.parametrize("like", [None, "torch"])
def test_a_groups_rule_that_cannot_be_read_names_the_call_that_reads_it(like):
    opt, own = create("sgd", like=like, lr=0.1), [("bias", {"rule": "adamw"})]
    with pytest.raises(TypeError, match=r"optlab.create\(opt, groups="):
        create("sgd", like=like, groups=own) if like else opt.replace(groups=own)
    params = random_tree(0, SHAPES)
    ends = [
        each.step(params, params, each.init(params))[0]
        for each in (create(opt, groups=own), opt, create("adamw", lr=0.1))
    ]
    assert_close(ends[0], {"weight": ends[1]["weight"], "bias": ends[2]["bias"]})

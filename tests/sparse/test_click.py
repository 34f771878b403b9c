"""The dot feature interaction, and the click model built on it."""

import numpy as np
import pytest
import torch
from helpers import assert_close, assert_identical, on

import optlab
from optlab import sparse
from optlab.arrays import tree
from optlab.problems.model import Model

RNG = np.random.default_rng(0)
FEATURES, EXTRA = [RNG.normal(size=(2, n, 5)) for n in (1, 3)], RNG.normal(size=(2, 2))
SMALL = optlab.problem("click", fields=3, rows=40, width=2, hidden=4, batch_size=16)


@pytest.mark.parametrize(
    ("backend", "itself"), [("numpy", False), ("numpy", True), ("torch", False), ("jax", True)]
)
def test_the_interaction_against_loops(backend, itself):
    x, features = np.concatenate(FEATURES, 1), on(backend, FEATURES)
    dots = [[v[i] @ v[j] for i in range(4) for j in range(i + itself)] for v in x]
    result = sparse.dot_feature_interaction(features, on(backend, EXTRA), itself, 3)
    assert_close(result, np.hstack([EXTRA, dots, np.zeros((2, 3))]))
    pooled = sparse.dot_feature_interaction(features, self_interaction=itself, pooling="sum")
    assert_close(pooled, sparse.dot_feature_interaction(FEATURES).sum(1, keepdims=True))


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        (FEATURES, {"pooling": "mean"}, "pooling cannot be"),
        (FEATURES, {"pooling": "sum", "output_padding": 1}, "one column"),
        (FEATURES, {"pooling": "sum", "output_concat": EXTRA}, "one column"),
        (FEATURES, {"output_concat": EXTRA[:1]}, r"shape \[2, columns\]"),
        (FEATURES, {"output_padding": -1}, "at least 0"),
        ([FEATURES[0], FEATURES[1][:1]], {}, "same batch and E"),
        ([FEATURES[0], FEATURES[1][..., :1]], {}, "same batch and E"),
        ([EXTRA], {}, "batch, n, E"),
        ([], {}, "at least one"),
    ],
)
def test_bad_interactions(features, options, message):
    with pytest.raises(ValueError, match=message):
        sparse.dot_feature_interaction(features, **options)


def densified(grads, params):
    pairs = zip(grads["tables"], params["tables"], strict=True)
    return grads | {"tables": [g.dense_like(w) for g, w in pairs]}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"self_interaction": True, "output_padding": 2},
        {"output_concat": False},
        {"pooling": "sum", "self_interaction": True},
        {"pooling": "sum", "output_concat": False},
    ],
    ids=str,
)
def test_the_written_gradient_is_torchs(options):
    model = SMALL.replace(**options)
    params = model.init()
    loss, grads = model.objective(params, model.batch(0))
    at = tree.map_named(lambda _, w: torch.tensor(w, requires_grad=True), params)
    theirs = model.loss(at, model.batch(0, "torch"))
    theirs.backward()
    assert_close(
        (loss, densified(grads, params)), (theirs.item(), tree.map_named(lambda _, w: w.grad, at))
    )


def test_the_hessian_product_is_torchs():
    params, vectors = SMALL.init(), SMALL.replace(seed=1).init()
    exact = Model.hvp(SMALL, on("torch", params), SMALL.batch(0, "torch"), on("torch", vectors))
    assert_close(SMALL.hvp(params, SMALL.batch(0), vectors), exact, 1e-7)


@pytest.mark.parametrize(("backend", "transport"), [("torch", "float16"), ("jax", "int8")])
def test_backends_give_one_run(backend, transport):
    exact = SMALL.replace(fields=2)
    model = exact.replace(transport=transport)
    plain, ours, theirs = (
        optlab.run("ftrl", m, steps=5, backend=b, lr=2, lambda1=1e-3)
        for m, b in [(exact, "numpy"), (model, "numpy"), (model, backend)]
    )
    assert_close((theirs.loss, theirs.params), (ours.loss, ours.params), 1e-9)
    assert 1e-8 < np.abs(ours.loss - plain.loss).max() < 1e-2


@pytest.mark.parametrize(
    ("name", "options"), [("adagrad", {"lr": 0.1}), ("ftrl", {"lr": 0.1, "beta": 0.01})]
)
def test_it_learns_under_a_composite_and_leaves_unseen_rows_alone(name, options):
    model = optlab.problem("click")
    run = optlab.run(name, model, steps=100, validate_every=100, **options)
    held = model.held_out()
    rate, p = held["clicked"].mean(), model.data.probability(held["ids"])
    guessing, best = (np.mean(-q * np.log(q) - (1 - q) * np.log1p(-q)) for q in (rate, p))
    assert best < run.validation["loss"][-1] < (guessing + best) / 2
    tables, head = (run.optimizer.learners[k].optimizer for k in ("tables", "head"))
    assert (tables.label, head.label) == (f"row-wise {name}", "adamw")
    seen = np.concatenate([model.draw(step)["ids"][:, 0] for step in range(100)])
    unseen = np.setdiff1d(np.arange(model.rows), seen)
    assert len(unseen) > 50 and np.mean(seen == 0) > 0.15
    assert_identical(run.params["tables"][0][unseen], model.init()["tables"][0][unseen])


@pytest.mark.parametrize(("name", "lazy"), [("adamw", False), ("lamb", True), ("adahessian", True)])
def test_other_optimizers_step_the_whole_table(name, lazy):
    run = optlab.run(name, SMALL.replace(lazy=lazy), steps=2, weight_decay=0.1)
    assert (run.params["tables"][0] != SMALL.init()["tables"][0]).all()


def test_a_learner_of_ones_own_is_used_as_it_is():
    learner = optlab.Learner(sparse.create("sgd", lr=1), [("head/.*", "no_update")])
    run = optlab.run(learner, SMALL, steps=2)
    assert_identical(run.params["head"], SMALL.init()["head"])
    assert (run.params["tables"][0][0] != SMALL.init()["tables"][0][0]).all()


def test_a_saved_run_resumes_row_wise_on_another_backend(tmp_path):
    keywords = {"like": "oneflow", "lr": 0.3, "lr_decay": 0.1, "weight_decay": 0.1}
    early, whole = (
        optlab.run(sparse.create("adagrad", **keywords), SMALL, steps=n) for n in (2, 4)
    )
    optlab.save(tmp_path / "run", early.optimizer, early.params, early.state)
    learner, params, state = optlab.load(tmp_path / "run", backend="torch")
    assert learner == early.optimizer
    for step in (2, 3):
        params, state, _ = SMALL.train_step(learner, params, state, SMALL.batch(step, "torch"))
    assert_close((params, state), (whole.params, whole.state))


@pytest.mark.parametrize("pooling", ["none", "sum"])
def test_the_interaction_in_half_precision(pooling):
    x = torch.tensor([[[300.0], [0.5]]], dtype=torch.float16, requires_grad=True)
    result = sparse.dot_feature_interaction([x], pooling=pooling)
    result.backward()
    assert result.dtype == x.dtype and result.item() == 150 and x.grad.tolist() == [[[0.5], [300]]]
    with pytest.raises(TypeError, match="output_concat are torch"):
        sparse.dot_feature_interaction([x], EXTRA[:1])


def test_a_run_records_the_tables_rate_and_starts_from_a_constant():
    assert optlab.run("ftrl", SMALL, steps=2, lr=0.3).lr.tolist() == [0.3, 0.3]
    params = SMALL.replace(init_value=0.5, dtype=np.float32).init()
    assert all(w.dtype == "float32" and (w == 0.5).all() for w in tree.flatten(params).values())

"""Linear regression, logistic regression and the MLP."""

import pickle

import numpy as np
import pytest
import torch
from helpers import assert_close, assert_identical
from sklearn.linear_model import LogisticRegression

import optlab
from optlab.arrays import tree

RNG = np.random.default_rng(0)
X, NUMBERS, LABELS = RNG.normal(size=(40, 3)), RNG.normal(size=40), RNG.integers(3, size=40)
WHOLE = {"validation": 0, "batch_size": None}


@pytest.mark.parametrize(("name", "least"), [("linear", 0.9), ("logistic", 0.92), ("mlp", 0.95)])
def test_each_learns_the_digits(name, least):
    run = optlab.run("adam", name, steps=200, lr=0.01)
    assert run.validation["accuracy"][0] < 0.2 and run.validation["accuracy"][-1] > least


def test_linear_regression_finds_the_least_squares_fit():
    run = optlab.run("lbfgs", optlab.problem("linear", data=(X, LABELS), **WHOLE), steps=20)
    fit, squares = np.linalg.lstsq(np.c_[X, np.ones(40)], LABELS)[:2]
    assert_close(np.append(*(run.params["output"][k] for k in ("weight", "bias"))), fit, 1e-7)
    assert run.loss[-1] == pytest.approx(squares[0] / 80) and run.validation == {}


def test_logistic_regression_finds_scikit_learns_probabilities():
    names = np.array(["cat", "ant", "bee"])[LABELS]
    model = optlab.problem("logistic", data=(X.tolist(), list(names)), **WHOLE)
    odds = np.exp(model.predict(optlab.run("lbfgs", model, steps=30).params, X))
    theirs = LogisticRegression(C=1e12, tol=1e-10).fit(X, names)
    assert list(model.classes) == list(theirs.classes_)
    assert_close(odds / odds.sum(1, keepdims=True), theirs.predict_proba(X), 1e-6)


@pytest.mark.parametrize("y", [LABELS, np.c_[NUMBERS, -NUMBERS]], ids=["labels", "numbers"])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_backpropagation_and_curvature_match_autograd(y, activation):
    model = optlab.problem("mlp", data=(X, y), hidden=(5, 4), activation=activation, dropout=0.2)
    params = tree.map_named(lambda name, w: w + 0.1, model.init())
    vectors = tree.map_named(lambda name, w: optlab.random.normal(1, w.shape, name=name), params)
    at, batch = model.put(params, "torch"), model.batch(3, "torch")
    assert_close(model.objective(params, model.batch(3))[1], torch.func.grad(model.loss)(at, batch))
    expected = model.hvp(at, batch, model.put(vectors, "torch"))
    assert_close(model.hvp(params, model.batch(3), vectors), expected)


@pytest.mark.parametrize("backend", ["torch", "jax"])
def test_a_seed_gives_one_run_on_every_backend(backend):
    model = optlab.problem("mlp", hidden=8, dropout=0.3, augment=0.5, seed=-(10**20))
    ours, theirs = (optlab.run("adam", model, 5, backend=b, lr=0.1) for b in ("numpy", backend))
    for part in ("loss", "params", "validation"):
        assert_close(getattr(theirs, part), getattr(ours, part), 1e-9)
    image = np.ones((1, 8, 8), int)
    assert_close(model.predict(theirs.params, image), model.predict(ours.params, image), 1e-9)
    assert optlab.run("adam", model.replace(seed=1), 0).loss[0] != ours.loss[0]


def test_each_pass_has_every_training_example_once_and_no_held_out_one():
    model = optlab.problem("linear", data=(np.arange(25), np.zeros(25)), batch_size=8)
    passes = np.concatenate([model.batch(step)["x"] for step in range(5)]).reshape(2, 20)
    held = model.held_out()["x"].ravel()
    assert all(sorted([*each, *held]) == list(range(25)) for each in passes)
    assert (passes[0] != passes[1]).any()
    assert_identical(model.replace(seed=9).held_out(), model.held_out())


def test_validation_data_can_be_given():
    model = optlab.problem("linear", data=(X, NUMBERS), validation=(X[:2], [3, 1]), init_value=0)
    assert model.validate(model.init()) == {"loss": (9 + 1) / 4}
    assert len(model.batch(0)["x"]) == 40


def test_dropout_and_augmentation_have_their_probabilities():
    images = np.zeros((2000, 3, 3))
    images[:, 1, 1] = 1
    model = optlab.problem("mlp", data=(images, images[:, 0]), dropout=0.25, augment=0.4, **WHOLE)
    batch = model.batch(0)
    assert batch["x"].mean(0) == pytest.approx([0, 0.1, 0, 0.1, 0.6, 0.1, 0, 0.1, 0], abs=0.025)
    keep = batch["dropout"]["hidden0"]
    assert ((keep == 0).mean(), keep.mean()) == pytest.approx((0.25, 1), abs=0.01)
    assert (model.batch(1)["dropout"]["hidden0"] != keep).any()


def test_a_model_is_a_value():
    x = X.copy()
    model = optlab.problem("mlp", data=(x, LABELS), dtype="float32")
    x[:] = 0
    twin = optlab.problem("mlp", data=(torch.tensor(X), LABELS), dtype="float32")
    assert {model, twin, pickle.loads(pickle.dumps(model))} == {model}
    assert "<40 examples>" in repr(model)
    assert optlab.run("adahessian", model, 2).params["output"]["bias"].dtype == "float32"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": X}, "pair"),
        ({"data": (X, LABELS[1:])}, r"\(40, 3\).*\(39,\)"),
        ({"data": (X[:0], LABELS[:0])}, "one row"),
        ({"data": (X * 1j, LABELS)}, "real numbers"),
        ({"data": (np.where(np.eye(40, 3, -7), np.nan, X), LABELS)}, "Row 7 of the inputs"),
        ({"data": (X, NUMBERS)}, "one label"),
        ({"data": (X, 0 * LABELS)}, "two classes"),
        ({"data": (X, LABELS), "validation": 0.999}, "left to train"),
        ({"data": (X, LABELS), "validation": (X[:, :2], LABELS)}, "alike"),
        ({"data": (X, LABELS), "augment": 0.5}, "height"),
        ({"validation": 20}, "share"),
        ({"batch_size": 0}, "batch_size"),
    ],
)
def test_bad_data_is_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        optlab.problem("logistic", **options)


def test_predict_names_the_shape_that_it_needs():
    model = optlab.problem("linear", data=(X, NUMBERS))
    assert model.predict(model.init(), X[:0]).shape == (0, 1)
    with pytest.raises(ValueError, match="a row of 3 inputs"):
        model.predict(model.init(), X[0])


def test_inputs_may_be_torchs_bfloat16():
    x = torch.tensor([[0.5], [2.0]], dtype=torch.bfloat16)
    model = optlab.problem("linear", data=(x, [0.0, 1.0]), **WHOLE)
    assert_identical(model.batch(0)["x"], np.array([[0.5], [2.0]]))

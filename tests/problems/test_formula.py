import math
import pickle

import numpy as np
import pytest
from formula_cases import AT, DEEPEST, MISTAKES, TYPED, of_every_function

import optlab
from optlab.codegen.trace import argument, entries
from optlab.codegen.verify.evaluate import evaluate
from optlab.problems.formula import Formula
from optlab.problems.formula_tokens import FormulaError


def at_two(text):
    formula = Formula(text)
    return formula.replace(**dict.fromkeys(formula.letters, 2))


@pytest.mark.parametrize("text", TYPED)
def test_a_typed_form_has_its_value(text):
    assert at_two(text).loss(AT) == pytest.approx(TYPED[text], rel=1e-14, abs=0)


@pytest.mark.parametrize("text", MISTAKES, ids=lambda text: text[:20])
def test_a_mistake_is_pointed_at(text):
    marked, at, words = MISTAKES[text]
    with pytest.raises(FormulaError) as caught:
        Formula(text)
    assert (text[caught.value.at :][: caught.value.length], caught.value.at) == (marked, at)
    assert words in caught.value.message


def test_an_error_shows_carets_under_the_mistake():
    with pytest.raises(ValueError) as caught:
        optlab.problem("x^2 + sine(y)")
    shown = str(pickle.loads(pickle.dumps(caught.value))).splitlines()
    assert shown[1:] == ["    x^2 + sine(y)", "          ^^^^"]


@pytest.mark.parametrize("text", DEEPEST, ids=lambda text: text[:3])
def test_no_depth_overflows_the_stack(text):
    assert Formula(text).loss(AT) == pytest.approx(DEEPEST[text], rel=1e-12, abs=0)
    assert np.isfinite(optlab.run("sgd", Formula(text, start=AT), steps=25, lr=1e-3).loss).all()


def test_derivatives_are_those_of_autograd():
    torch = pytest.importorskip("torch")
    autograd = torch.autograd.functional
    w, v = torch.tensor([AT, (0.4, -1.1)], dtype=torch.float64)
    for text in (*of_every_function(), *TYPED):
        formula = at_two(text)

        def loss(w, formula=formula):
            return formula.loss(w) + 0 * w.sum()

        expected = [autograd.jacobian(loss, w), autograd.hessian(loss, w) @ v]
        for at, along in ((w, v), (w.numpy(), v.numpy())):
            ours = [formula.gradient(at), formula.hvp(at, along)]
            np.testing.assert_allclose(ours, expected, 1e-12, 1e-12, False, text)


@pytest.mark.parametrize("text", ["|x| + |y|", "sqrt(x^2 + y^2)", "hypot(x, y)", "relu(x + y)"])
def test_the_slope_at_a_tip_is_zero(text):
    assert Formula(text).gradient((0, 0)).tolist() == [0, 0]


def test_what_is_undefined_is_not_an_exception():
    with np.errstate(all="ignore"):
        assert math.isnan(Formula("(-8)^(1/3) x").loss(AT))
        assert Formula("x/a", a=0).objective(AT)[0] == math.inf
        assert Formula("x/y").f(1.0, 0.0) == math.inf


def test_letters_are_settings():
    bowl = optlab.problem("β + f x^2 + B + a y^2", a=5, start=(1, 2), noise=0.1)
    assert (bowl.name, bowl.title, bowl.formula) == ("formula", *["β + f x^2 + B + a y^2"] * 2)
    assert [*bowl.letters.items()] == [("a", 5), ("B", 1), ("f", 1), ("β", 1)]
    assert (bowl.loss(bowl.start), bowl.replace(a=2, f=3).loss(bowl.start)) == (23, 13)
    assert bowl.replace(formula="a x + c").letters == {"a": 5, "c": 1}
    copy = pickle.loads(pickle.dumps(bowl))
    assert copy == bowl != bowl.replace(a=2)
    assert hash(copy) == hash(bowl)
    with pytest.raises(TypeError, match="no setting 'c'"):
        bowl.replace(c=1)
    with pytest.raises(ValueError, match="a must be a finite number"):
        bowl.replace(a=math.nan)


@pytest.mark.parametrize("name", ["rosenbrok", "toy", "nn", "mlp2", "three hump", "my_bowl", ""])
def test_a_misspelt_name_is_not_a_product(name):
    with pytest.raises(ValueError, match="There is no problem named"):
        optlab.problem(name)


@pytest.mark.parametrize("text", ["x", "xy", "sinx", "x log x", "ax-by", "5"])
def test_a_formula_may_look_like_a_name(text):
    formula = optlab.problem(text)
    assert formula.formula == text
    assert np.isfinite(formula.loss(formula.start))


def test_a_run_is_that_of_the_same_function():
    typed = optlab.run("adam", "(1 - x)² + 100(y - x²)²", steps=50, start=(-1, 2.5))
    np.testing.assert_allclose(typed.path, optlab.run("adam", "rosenbrock", steps=50).path, 1e-12)


def test_a_sweep_takes_a_formula():
    found = optlab.sweep("sgd", "x^2 + 3y^2", lr=[0.01, 0.1], steps=30)
    expected = [optlab.run("sgd", "x^2 + 3y^2", lr=lr, steps=30).loss[-1] for lr in (0.01, 0.1)]
    np.testing.assert_allclose(found.final_loss.ravel(), expected, 1e-12)


def test_a_letter_may_be_traced():
    bowl = optlab.problem("|x|^a + a y^2", a=argument("h", ()))
    traced = evaluate([*entries(bowl.gradient(AT))], {"h": [3.0]})
    np.testing.assert_allclose(traced, [3 * AT[0] ** 2, 6 * AT[1]], 1e-14)

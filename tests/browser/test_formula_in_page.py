import itertools
import json

import numpy as np
import pytest
from formula_cases import AT, DEEPEST, MISTAKES, SHARP, TYPED, of_every_function, scrambles

from optlab.problems.formula import Formula
from optlab.problems.formula_parser import parse
from optlab.problems.formula_tokens import FormulaError
from optlab.viz.explorer.formulas import language
from optlab.viz.page import bundle, static

V = (0.4, -1.1)


def load(page):
    modules = bundle("formula_box.js") + bundle("formula_objective.js")
    page.add_script_tag(content=f"{modules}\nconst language = {json.dumps(language())};")
    return page


@pytest.fixture(scope="module")
def js(browser):
    return load(browser.new_page()).evaluate


@pytest.fixture
def page(new_page):
    """The box, on a phone, in a figure whose formula is `formula`."""
    page = new_page(viewport={"width": 390, "height": 600})
    page.set_content(
        f"<style>{static('widget.css')}{static('formula.css')}</style><p class=optlab>"
    )
    load(page).add_script_tag(
        content="""let formula = "";
        const box = formulaBox(language, () => formula, (text) => (formula = text));
        document.querySelector("p").append(box.node);
        box.refresh();"""
    )
    return page


def test_the_language_is_small():
    assert len(json.dumps(language(), separators=(",", ":"), allow_nan=False)) < 20_000


def test_the_parsers_agree(js):
    def in_python(text):
        try:
            return [list(each) for each in parse(text)]
        except FormulaError as error:
            return [error.message, error.at, error.length]

    texts = [*TYPED, *MISTAKES, *DEEPEST, "(" * 500, "x" + "⁹" * 400, *scrambles(1500)]
    in_page = js(
        """(texts) => JSON.stringify(JSON.parse(texts).map((text) => {
            try {
                const { steps, letters } = parseFormula(text, language);
                return [steps, letters];
            } catch (error) {
                return [error.message, error.at, error.length];
            }
        }))""",
        json.dumps(texts),
    )
    results = zip(texts, json.loads(in_page, parse_int=float), strict=True)
    assert [(text, result) for text, result in results if result != in_python(text)] == []


def assert_numbers_agree(js, texts, points):
    """Twice at each point, since the last result is kept."""
    in_page = js(
        """([texts, points, v]) => texts.map((text) => {
            const parsed = parseFormula(text, language);
            const f = formulaObjective(parsed, parsed.letters.map((_, i) => 2 + i), language);
            return points.map((w) => [f.value(...w), ...f(...w), ...f.hvp(...w, ...v), ...f(...w)]);
        }).map(String)""",
        [texts, [list(w) for w in points], list(V)],
    )
    for text, numbers in zip(texts, in_page, strict=True):
        formula = Formula(text, **{name: 2 + i for i, name in enumerate(parse(text).letters)})
        with np.errstate(all="ignore"):
            both = [np.hstack(formula.objective(w)) for w in points]
            rows = [
                np.hstack([formula.loss(w), pair, formula.hvp(w, V), pair])
                for w, pair in zip(points, both, strict=True)
            ]
        actual = np.array(numbers.split(","), float).reshape(len(points), -1)
        np.testing.assert_allclose(actual, rows, 1e-12, 1e-12, err_msg=text)


def test_values_and_derivatives_are_pythons(js):
    assert_numbers_agree(js, [*TYPED, *of_every_function()], [AT, (-1.9, 0.6), (2.2, -0.3)])
    assert_numbers_agree(js, list(DEEPEST), [AT])


def test_they_are_pythons_at_kinks_and_poles_too(js):
    assert_numbers_agree(js, list(SHARP), list(itertools.product((0, 1, -2), repeat=2)))


def test_the_box_keeps_the_last_good_formula_and_points_at_a_mistake(page):
    field, before = page.get_by_label("function of x and y"), page.locator("p").bounding_box()
    field.press_sequentially("x^2 + sine")
    page.evaluate("box.refresh()")
    assert (page.evaluate("formula"), field.input_value()) == ("x^2 + s", "x^2 + sine")
    assert field.get_attribute("aria-invalid") == "true"
    assert page.locator("mark").text_content() == "sine"
    message = page.get_by_role("status").text_content()
    assert "The nearest is sin." in message and "last good formula" in message
    assert page.locator("p").bounding_box() == before
    assert field.evaluate("(node) => getComputedStyle(node).fontSize") == "16px"

    field.fill("x^2 + sin y")
    assert (page.evaluate("formula"), page.locator("mark").count()) == ("x^2 + sin y", 0)
    assert field.get_attribute("aria-invalid") == "false"


def test_the_box_shows_markup_as_text_and_follows_the_figure(page):
    field = page.get_by_label("function of x and y")
    field.fill("x + 😀<img src=x>")
    assert (page.locator("mark").text_content(), page.locator("img").count()) == ("😀", 0)
    page.evaluate("formula = 'x y'; box.refresh()")
    assert (field.input_value(), page.get_by_role("status").text_content()) == ("x y", "")

"""The equations that the explorer shows for a rule."""

import json

import pytest

import optlab
from optlab.viz.explorer.equations import equations
from optlab.viz.explorer.knobs import for_exploring


def text_of(node):
    return node if isinstance(node, str) else "".join(map(text_of, node[2:]))


def texts_of(table):
    sides = ([row["left"], *row["pieces"]] for row in table)
    return ["".join(text_of(node) for side in row for node in side) for row in sides]


def rows_of(opt):
    (table,) = equations(optlab.create(opt))
    return texts_of(table)


def documented(doc):
    return optlab.create(type("Mine", (type(optlab.create("sgd").rule),), {"__doc__": doc}))


def test_every_rule_has_equations_that_move_the_weights():
    for name in optlab.list_optimizers():
        rows = rows_of(for_exploring(name, {}))
        assert any(row.startswith(("w←", "W←", "w=")) for row in rows), name
        assert not set("".join(rows)) & set("\\&"), name


def test_equations_that_stand_side_by_side_get_a_row_each():
    assert rows_of("adam") == [
        "m←β1m+(1−β1)g",
        "mˆ=m/(1−β1t)",
        "v←β2v+(1−β2)g2",
        "vˆ=v/(1−β2t)",
        "w←w−ηmˆvˆ+ϵ",
    ]
    assert rows_of(documented(r"$$\begin{aligned} a &= f(b, c) & d &= 1 \\ \end{aligned}$$")) == [
        "a=f(b,c)",
        "d=1",
    ]


def test_what_a_docstring_leaves_to_another_is_included():
    adam = rows_of("adam")
    assert rows_of("adamw")[:4] == adam[:4]
    assert rows_of("mars")[2:6] == [row.replace("g", "c˜") for row in adam[:4]]
    assert "nˆ=n/(1−β3t)" in rows_of("adan")
    assert rows_of(optlab.create("yogi", follow="paper"))[-1] == adam[-1]
    assert adam[-1] not in rows_of(optlab.create("yogi", follow="code"))


@pytest.mark.parametrize("doc", [None, "It costs $5.", "$$ $$"])
def test_a_rule_without_equations_does_not_show_its_parents(doc):
    assert equations(documented(doc)) == []


@pytest.mark.parametrize("latex", [r"w = \frac{a", r"w = \frac{a}", r"w = \nonsense g", "x^a^b"])
def test_latex_that_cannot_be_converted_is_kept_as_text(latex):
    unconverted, converted = json.loads(json.dumps(equations(documented(f"$${latex}$$ $$a=1$$"))))
    assert (unconverted, texts_of(converted)) == (latex, ["a=1"])

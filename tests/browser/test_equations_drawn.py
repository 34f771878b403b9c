"""The rules' equations, as the browser lays them out."""

import pytest

import optlab
from optlab.viz.explorer.equations import equations
from optlab.viz.page import bundle, static


@pytest.fixture
def drawn(new_page):
    """Draws each list of equations in a narrow column, and gives the page."""

    def draw(lists):
        page = new_page()
        page.set_content(f"<!doctype html><style>{static('equations.css')}</style>")
        page.add_script_tag(content=bundle("equations.js"))
        page.evaluate(
            """lists => Object.entries(lists).forEach(([id, json]) => {
                const column = document.body.appendChild(document.createElement("div"));
                Object.assign(column, {id, className: "optlab-equations", style: "width: 340px"});
                column.append(...equationsOf(json));
            })""",
            lists,
        )
        return page

    return draw


@pytest.mark.firefox
def test_every_rules_equations_fit_a_narrow_column_and_are_aligned(drawn):
    page = drawn({name: equations(optlab.create(name)) for name in optlab.list_optimizers()})
    assert page.locator(".optlab-aligned").count() == len(optlab.list_optimizers())
    too_wide = "all => all.filter(x => x.scrollWidth > 340).map(x => x.parentNode.id)"
    assert page.locator(".optlab-aligned").evaluate_all(too_wide) == []
    left_sides = page.locator("#amsgrad .optlab-aligned > math")
    edges = left_sides.evaluate_all("all => all.map(x => x.getBoundingClientRect().right)")
    assert len(edges) == 6 and max(edges) - min(edges) < 1


def test_a_readers_docstring_stays_text(drawn):
    class Mine(type(optlab.create("sgd").rule)):
        r"""$$w = \href{page.html}{g} \style{color: red}{a} \text{<b>bold</b>}$$ $$\oops <i>$$"""

    link = [[{"left": [["a", {"href": "x"}, "y"]], "pieces": []}]]
    page = drawn({"mine": equations(optlab.create(Mine)), "json": link})
    assert page.locator(".optlab-equations :is(a, b, i, [href], [style])").count() == 0
    blocks = page.locator(".optlab-equations > *")
    assert blocks.all_text_contents() == ["w=ga<b>bold</b>", r"\oops <i>", "y"]

"""The playground, opened from file://."""

import re

import pytest
from browsing import assert_changes, eventually, picture

import optlab
from optlab.viz.playground import write_playground

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return write_playground(tmp_path_factory.mktemp("playground"))


@pytest.fixture
def visit(new_page, index):
    def go(fragment=""):
        page = new_page()
        page.goto(index.as_uri() + fragment)
        expect(page.locator(".optlab-status").first).not_to_be_empty()
        return page

    return go


def labels(page):
    return page.locator(".optlab-key b")


def type_in(page, name, text):
    page.get_by_role("textbox", name=f"{name}, typed", exact=True).fill(text)
    page.keyboard.press("Enter")


def test_a_copied_link_gives_the_same_figure_and_the_runs_of_python(visit):
    page = visit()
    page.get_by_label("optimizer to add").select_option("adam")
    page.get_by_role("button", name="Add").click()
    expect(labels(page)).to_have_text(["momentum", "adam", "adam 2"])
    page.get_by_label("landscape").select_option("quadratic")
    for name, text in {"adam 2 lr": "0.002", "condition": "7", "noise": "0.5"}.items():
        assert_changes(page.locator("main"), lambda n=name, t=text: type_in(page, n, t))
    page.locator(".optlab-start").press("ArrowRight")
    page.get_by_label("nesterov").check()
    # The second Adam becomes the first, and keeps its rate.
    page.get_by_label("Remove adam", exact=True).click()
    expect(labels(page)).to_have_text(["momentum", "adam"])
    page.get_by_role("button", name="Copy link").click()
    link = page.get_by_label("link to these settings").input_value()
    fragment = (
        "#optimizers=momentum,adam&problem=quadratic&start=-2.44,1.5&noise=0.5"
        "&quadratic_condition=7&momentum_nesterov=true&adam_lr=0.002"
    )
    assert link == page.url and link.endswith(fragment)

    other = visit(fragment)
    assert picture(other.locator("main")) == picture(page.locator("main"))
    other.get_by_role("button", name="Copy as Python").click()
    scope = {}
    exec(other.locator(".optlab-code pre").inner_text(), scope)
    problem = optlab.problem("quadratic", condition=7, noise=0.5, start=(-2.44, 1.5))
    loss = optlab.run("adam", problem, lr=0.002).loss[-1]
    assert scope["view"].runs["adam"].loss[-1] == pytest.approx(loss)
    expect(other.locator(".optlab-status").last).to_have_text(f"loss {loss:.3g}")

    type_in(other, "steps", "77")
    eventually(lambda: "steps=77" in other.evaluate("location.hash"))
    other.get_by_label("landscape").select_option("matrix")
    expect(other.locator(".optlab-map")).to_have_count(0)
    expect(other.get_by_label("adam lr, typed")).to_have_value("0.002")
    expect(other.locator(".optlab-bar .optlab-note")).to_be_empty()
    other.get_by_role("button", name="Reset").click()
    expect(other.get_by_label("steps, typed")).to_have_value("500")
    other.go_back()
    expect(other.get_by_label("steps, typed")).to_have_value("77")


def test_every_optimizer_runs_and_loads_only_when_picked(visit, index):
    page, names = visit(), optlab.list_optimizers()
    assert index.stat().st_size < 1e6 and page.locator("script[src]").count() == 2
    expect(page.get_by_label("optimizer to add").locator("[title]")).to_have_text(names)
    offered = page.get_by_label("landscape").locator("option")
    assert offered.evaluate_all("all => all.map(o => o.value)") == optlab.list_problems("landscape")
    for problem in ("beale", "matrix"):
        for some in (names[i : i + 10] for i in range(0, len(names), 10)):
            fragment = f"optimizers={','.join(some)}&problem={problem}&steps=2"
            page.evaluate("fragment => { location.hash = fragment }", fragment)
            expect(labels(page)).to_have_text(some)
            expect(page.locator(".optlab-status")).to_have_text(
                [re.compile(r"loss \d")] * len(some)
            )


def test_a_bad_link_is_explained_and_stays_text(visit):
    page = visit(
        "#optimizers=lion,<b>bold</b>,constructor&problem=__proto__&steps=1e9&lion_lr=-1"
        "&start=1,Infinity&lion_beta1=0.5&playhead=%E0&<i>=1"
    )
    notice = page.locator(".optlab-bar .optlab-note")
    for words in ("“<b>bold</b>”", "“constructor”", "“__proto__”", "at most 10000", "And 3 more"):
        expect(notice).to_contain_text(words)
    assert notice.locator("*").count() == 0
    expect(labels(page)).to_have_text(["lion"])
    assert picture(page.locator("main")) == picture(
        visit("?optimizers=lion&lion_beta1=0.5").locator("main")
    )


def test_a_released_link_opens_with_the_settings_that_it_meant(visit):
    page = visit("#optimizers=soap,adamuon&problem=matrix&soap_lr=0.05")
    expect(page.get_by_label("soap lr, typed")).to_have_value("0.05")
    expect(page.get_by_label("soap weight_decay, typed")).to_have_value("0")
    expect(page.get_by_label("nesterov")).not_to_be_checked()
    expect(page.locator(".optlab-bar .optlab-note")).to_be_empty()

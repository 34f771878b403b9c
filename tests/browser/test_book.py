"""The built book, from file:// with no kernel and no network, on a phone and on a laptop."""

import base64
import functools
import html
import os
import pathlib
import re
import shutil
import subprocess
import sys
import urllib.parse

import pytest
from browsing import checked, ran_in_lite, serving

import optlab

ROOT = pathlib.Path(__file__).parents[2]
BOOK = ROOT / "book"
INSPECT = pathlib.Path(__file__).with_name("inspect_page.js").read_text(encoding="utf-8")
MEASURE = pathlib.Path(__file__).with_name("measure_figures.js").read_text(encoding="utf-8")
PHONE, LAPTOP = {"width": 390, "height": 800}, {"width": 1366, "height": 657}
# The theme's icons and Sphinx's index are the same on every page. The tests in tabs load them.
HEAVY = ("fontawesome.js", "searchindex.js")

CHAPTERS = [f"chapters/{path.stem}" for path in sorted(ROOT.glob("notebooks/*.ipynb"))]
RULES = [f"reference/optimizers/{name}" for name in optlab.list_optimizers()]
WITH_FIGURES = ["index", "playground/index", "manual/network", "reference/schedules"]
WITH_FIGURES += [*CHAPTERS, *RULES]
WRITTEN = [f"{path.parent.name}/{path.stem}" for path in sorted(BOOK.glob("[a-z]*/*.md"))]
SEARCHES = {
    "Muon equations": "optimizers/muon",
    "pytorch": "manual/torch",
    "adamw keras vs pytorch": "14-three-backends",
    "learning rate warmup": "08-schedulers",
    "why does my loss explode": "02-step-size",
    "adam vs adamw": "07-weight-decay",
    "resume checkpoint": "manual/checkpoints",
    "bf16": "12-memory-and-precision",
    "tensorflow": "manual/libraries",
    "install windows": "manual/install",
    "shampoo": "optimizers/shampoo",
    "gradient clipping": "manual/optimizing",
    "huggingface trainer": "howto/training-stacks",
    "multi gpu": "manual/devices",
    "how to write a custom optimizer": "manual/own-rule",
    "what is momentum": "03-momentum",
    "learning rate": "02-step-size",
    "batch size": "04-noise",
    "optlab.sweep": "api/optlab",
    "rmsporp": "05-adagrad-rmsprop",
    "save optimizer state": "13-state-dicts",
}


@pytest.fixture(scope="module")
def site(browser):
    """What `make book` builds, where it builds it, with the outputs of nbval's run if any."""
    if built := os.environ.get("OPTLAB_BUILT_BOOK"):
        return pathlib.Path(built).resolve()
    shutil.rmtree(BOOK / "_build", ignore_errors=True)
    build = [pathlib.Path(sys.executable).with_name("jupyter-book"), "build", BOOK]
    result = subprocess.run(
        [*build, "--warningiserror", "--keep-going"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr
    return BOOK / "_build" / "html"


@pytest.fixture(scope="module")
def visit(browser, tmp_path_factory):
    """Opens an address and inspects it, in a frame, which costs half as much as a tab."""
    context, faults = browser.new_context(viewport=PHONE, offline=True), []
    page, host = context.new_page(), tmp_path_factory.mktemp("host") / "host.html"
    host.write_text('<iframe style="position:fixed;inset:0;border:0;width:100vw;height:100vh">')
    page.goto(host.as_uri())
    frame, session = page.frames[1], context.new_cdp_session(page)
    session.send("Network.enable")
    session.send("Network.setBlockedURLs", {"urls": [f"*/{name}*" for name in HEAVY]})

    def failed(request):
        # Offline, any request to a host fails. So does one for a missing file.
        if not any(name in request.url for name in HEAVY):
            faults.append(f"request for {request.url}")

    page.on("requestfailed", failed)
    page.on("pageerror", lambda error: faults.append(error.stack or error.message))

    def go(address, on_a_laptop=False):
        frame.goto(address)
        found = frame.evaluate(INSPECT)
        if on_a_laptop:
            page.set_viewport_size(LAPTOP)
            found["faults"] += frame.evaluate(MEASURE, LAPTOP)
            page.set_viewport_size(PHONE)
        found["faults"] += faults
        faults.clear()
        return found

    yield go
    context.close()


@functools.cache
def markup(path):
    """A page's HTML, without the text of its scripts."""
    return re.sub(r"(<script[^>]*>).*?</script>", r"\1", path.read_text("utf-8"), flags=re.DOTALL)


def links(path):
    return {html.unescape(x) for x in re.findall(r'\s(?:href|src)="([^"]*)"', markup(path))}


def pages(site):
    """Ours, and not the theme's or JupyterLite's."""
    others = (site / "_static", site / "lab")
    return [path for path in site.rglob("*.html") if not any(map(path.is_relative_to, others))]


@pytest.mark.parametrize("name", dict.fromkeys([*WITH_FIGURES, *WRITTEN]))
def test_page_is_typeset_and_every_slider_changes_its_figure(site, visit, name):
    path = site / f"{name}.html"
    found = visit(path.as_uri(), on_a_laptop=name in ("index", *CHAPTERS))
    assert not found["faults"], "\n".join(found["faults"])
    assert found["moved"] >= found["figures"] >= (name in WITH_FIGURES)
    assert re.findall(r'"sampled":"([^"]*)', path.read_text("utf-8")) == []


def test_the_other_pages_are_sound_too(site, visit):
    """The API's pages, the index and the search, whose names only the build knows."""
    named = {site / f"{name}.html" for name in (*WITH_FIGURES, *WRITTEN)}
    others = sorted(set(pages(site)) - named)
    assert site / "reference/api/optlab.html" in others
    faults = {path.name: visit(path.as_uri())["faults"] for path in others}
    assert not any(faults.values()), str(faults)


def test_the_search_has_the_right_page_among_its_first_three(site, new_page):
    page, missed = new_page(), {}
    page.goto((site / "search.html").as_uri())
    ask = """(box, query) => {
        box.value = query;
        box.dispatchEvent(new Event("input"));
        const results = [...document.querySelectorAll("#search-found li")].slice(0, 3);
        return results.map((li) => [li.querySelector("a").href, li.querySelector("p").textContent]);
    }"""
    for query, wanted in SEARCHES.items():
        results = page.locator(".bd-search-container input").evaluate(ask, query)
        if not any(f"{wanted}.html" in address and len(text) > 30 for address, text in results):
            missed[query] = results
    assert missed == {}


def test_the_inspection_tells_a_dead_slider_from_one_that_waits_for_another(visit, tmp_path):
    def line(slope=1.0, bend=0.0, where=0.5, unused=0.5):
        return optlab.ops.stack([0 * slope, slope + bend * where, 1 + 0 * slope])

    view = optlab.live(line, **dict.fromkeys(["slope", "bend", "where", "unused"], (0.0, 1.0)))
    view.save_html(tmp_path / "line.html")
    found = visit((tmp_path / "line.html").as_uri())
    assert found == {"faults": ["changes nothing: unused"], "figures": 1, "moved": 3}


def test_the_inspection_moves_a_figure_that_is_waiting_for_a_frame(visit, tmp_path):
    """A figure waits so while its layout settles. This one is resized after every frame."""
    path = tmp_path / "restless.html"
    optlab.explore("sgd", steps=20).save_html(path)
    restless = """<script>
        const probe = document.body.appendChild(document.createElement("div"));
        new ResizeObserver(() => {
            dispatchEvent(new Event("resize"));
            const width = probe.clientWidth > 1 ? "1px" : "2px";
            requestAnimationFrame(() => (probe.style.width = width));
        }).observe(probe);
    </script>"""
    path.write_text(path.read_text("utf-8") + restless, "utf-8")
    found = visit(path.as_uri())
    assert found["faults"] == [] and found["moved"] > 0


def test_the_inspection_finds_a_figure_that_is_too_tall_for_a_laptop(visit, tmp_path):
    def panels(slope=1.0):
        return [optlab.draw.panel(optlab.draw.line([0, slope, 1]))] * 8

    optlab.live(panels, slope=(0.0, 1.0)).save_html(tmp_path / "tall.html")
    faults = visit((tmp_path / "tall.html").as_uri(), on_a_laptop=True)["faults"]
    assert any(re.fullmatch(r"on a laptop, figure 1 is \d+ px tall, .*", each) for each in faults)


def test_no_page_is_over_a_megabyte(site):
    assert [path.name for path in pages(site) if path.stat().st_size >= 1e6] == []


def test_every_link_and_anchor_exists(site):
    broken = []
    for path in pages(site):
        for link in links(path):
            address = urllib.parse.urlsplit(link)
            if address.scheme:
                continue
            target = pathlib.Path(os.path.normpath(path.parent / (address.path or path.name)))
            anchor = target.parent.name != "playground" and urllib.parse.unquote(address.fragment)
            if not target.is_file() or (anchor and f'id="{anchor}"' not in markup(target)):
                broken.append(f"{path.relative_to(site)}: {link}")
    assert broken == []


def test_the_playground_understands_the_links_to_it(site, new_page):
    page = new_page()
    names = ("howto/teach-with-it", "reference/optimizers/muon", "manual/edit-a-rule")
    found = [(x, link) for x in names for link in links(site / f"{x}.html") if "html#opt" in link]
    found = [(name, link) for name, link in found if "playground/" in link]
    assert len(found) == 4
    for name, link in found:
        page.goto("about:blank")
        page.goto(urllib.parse.urljoin((site / f"{name}.html").as_uri(), link))
        page.wait_for_function("document.querySelector('.optlab-status')?.textContent")
        is_editing = "edit=" in link
        assert page.locator(".optlab-key").count() == (1 if is_editing else 2)
        page.get_by_label("The rule's code").wait_for(state="visible" if is_editing else "hidden")
        assert page.locator(".optlab-bar [role=alert]").text_content() == ""


def test_the_front_page_leads_to_every_chapter(site):
    article = re.search(r"<article.*</article>", markup(site / "index.html"), re.DOTALL)[0]
    assert re.findall(r'href="(chapters/[^"]*)\.html"', article) == CHAPTERS


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_offers_the_notebook_that_nbval_runs(site, name):
    (encoded,) = re.findall(r'base64,([^"]*)" download', markup(site / f"{name}.html"))
    assert base64.b64decode(encoded) == (BOOK / f"{name}.ipynb").read_bytes()


def test_a_click_saves_the_notebook(site, new_page):
    page, notebook = new_page(), BOOK / f"{CHAPTERS[1]}.ipynb"
    page.goto((site / f"{CHAPTERS[1]}.html").as_uri())
    with page.expect_download() as download:
        page.get_by_role("link", name="download it").click()
    assert download.value.suggested_filename == notebook.name
    assert download.value.path().read_bytes() == notebook.read_bytes()


def test_a_new_reader_solves_runs_edits_and_shares_with_the_site_alone(site, new_page):
    with serving(site.parent) as host:
        page = new_page()
        page.goto(f"{host}{site.name}/{CHAPTERS[0]}.html")
        second = page.locator(".optlab-exercise").nth(1)
        assert checked(second, "0.03").startswith("Not yet. The sum m stops growing")
        assert checked(second, "0.6") == "Correct."

        with page.expect_popup() as opened:
            page.get_by_role("link", name="Open this chapter as a notebook").click()
        assert_chapter_1_runs(opened.value)
        opened.value.close()

        page.get_by_role("link", name="Playground").first.click()
        page.get_by_role("button", name="Edit the rule").click()
        page.locator(".prism-code-editor").wait_for()
        code = page.get_by_label("The rule's code")
        changed = code.input_value().replace("m_hat = m / (1 - self.beta1**t)", "m_hat = m")
        code.fill(changed)
        race = raced(page)
        assert len(set(race)) == 3
        page.get_by_role("button", name="Copy link").click()

        friend = new_page()
        friend.goto(page.get_by_label("link to these settings").input_value())
        friend.get_by_text("This code came with the link").wait_for()
        assert friend.get_by_label("The rule's code").input_value() == changed
        assert friend.locator("iframe").count() == 0
        assert raced(friend) == race


def losses(page):
    legend = page.locator(".optlab-legend").first
    return re.findall(r"loss\s+(\S+)", legend.inner_text())


def raced(page):
    page.get_by_role("button", name="Run", exact=True).click()
    page.locator(".optlab-key", has_text=re.compile("adam edited.*loss")).wait_for(timeout=120_000)
    return losses(page)


def assert_chapter_1_runs(page):
    assert "adam on Rosenbrock: loss 0.03871" in ran_in_lite(page)
    page.evaluate("jupyterapp.shell.currentWidget.content.scrollToItem(3)")
    page.locator(".optlab-key", has_text="0.0387").wait_for()
    assert losses(page) == ["4.81", "0.0178", "0.0387"]

    # A move in the figure reaches Python, and so does the null of a window that is put back.
    rate = page.get_by_role("textbox", name="adam lr, typed").first
    rate.fill("0.02")
    rate.press("Enter")
    for name in ("Zoom in", "Reset the view"):
        page.get_by_role("button", name=name).first.click()
        page.wait_for_timeout(500)
    ask = """async (code) => {
        const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
        return (await kernel.requestExecute({ code }).done).content.status;
    }"""
    code = "assert (view.adam_lr, view.window, view._refused) == (0.02, None, '')"
    assert page.evaluate(ask, code) == "ok"


def test_the_reference_has_every_export_and_the_known_differences(site):
    api = markup(site / "reference/api/optlab.html")
    for name in optlab.__all__:
        assert f'id="optlab.{name}"' in api or (site / f"reference/api/optlab.{name}.html").exists()
    text = re.sub(r"<[^>]*>|\s", " ", markup(site / "reference/differences.html"))
    for row in ("keras adam plain 1", "optax amsgrad plain 2", "optax radam plain 6"):
        assert row in " ".join(text.split())

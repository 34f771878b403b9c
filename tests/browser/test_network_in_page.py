"""A network's figure and its page of the playground, used as a reader would, from file://."""

import pytest

import optlab
from optlab.viz import playground

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)

SHORT = "#width=4&steps=20"

# Counts what the page asks of its workers.
COUNTING = """
    window.requests = 0;
    const send = Worker.prototype.postMessage;
    Worker.prototype.postMessage = function (message) { requests++; send.call(this, message); };
"""


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(playground, "list_optimizers", lambda: ["adam", "momentum", "muon", "sgd"])
        return playground.write_playground(tmp_path_factory.mktemp("playground"))


@pytest.fixture
def visit(new_page, index):
    def go(fragment="", **options):
        page = new_page(**options)
        page.goto(index.with_name("network.html").as_uri() + fragment)
        expect(page.locator(".optlab-status").first).not_to_be_empty()
        return page

    return go


def wait_for_step(page, step):
    expect(page.locator(f".optlab-run:not([data-step='{step}'])")).to_have_count(0)


def type_in(page, name, text):
    page.get_by_role("textbox", name=f"{name}, typed", exact=True).fill(text)
    page.keyboard.press("Enter")


def link_of(page):
    page.get_by_role("button", name="Copy link").click()
    return "#" + page.get_by_label("link to these settings").input_value().partition("#")[2]


def python_of(page):
    page.get_by_role("button", name="Copy as Python").click()
    scope = {}
    exec(page.locator(".optlab-code pre").inner_text().rpartition("optlab.explore")[0], scope)
    return scope


def status_of(run):
    """What the page should say of a run of Python's, at its end."""
    train = run.problem.replace(batch_size=None).batch(0)
    held, metrics = run.problem.held_out(), run.problem.metrics
    right = int(100 * metrics(run.params, held or train)["accuracy"] + 0.5)
    loss = f"{metrics(run.params, train)['loss']:.3g}"
    return f"train loss {loss}, {'held out ' if held else ''}{right}% right"


@pytest.mark.firefox
def test_a_reader_trains_shares_and_gets_the_same_runs_in_python(visit):
    page = visit(SHORT)
    page.get_by_label("Remove momentum").click()
    for name in ("sgd", "adam"):
        page.get_by_label("optimizer to add").select_option(name)
        page.get_by_role("button", name="Add").click()
    expect(page.locator(".optlab-key b")).to_have_text(["adam", "muon", "sgd", "adam 2"])
    expect(page.get_by_text("Only 4 optimizers fit")).to_be_visible()
    page.get_by_role("combobox", name="data").select_option(label="moons")
    page.get_by_role("combobox", name="batch").select_option(label="all")
    page.get_by_role("group", name="muon").get_by_role("button", name="More").click()
    page.get_by_label("muon schedule").select_option("cosine")
    type_in(page, "muon momentum", "0.5")
    type_in(page, "adam 2 lr", "0.1")
    page.get_by_label("Remove adam", exact=True).click()
    expect(page.locator(".optlab-key b")).to_have_text(["muon", "sgd", "adam"])
    page.get_by_label("step shown").press("End")
    wait_for_step(page, 20)
    link = link_of(page)
    assert link == (
        "#optimizers=muon,sgd,adam&problem=moons&width=4&batch_size=all&steps=20"
        "&muon_momentum=0.5&muon_schedule=cosine&adam_lr=0.1&playhead=20"
    )
    expected = [status_of(run) for run in python_of(page)["runs"]]
    expect(page.locator(".optlab-status")).to_have_text(expected)
    expect(visit(link).locator(".optlab-status")).to_have_text(expected)


def test_the_step_that_is_named_is_the_step_that_is_shown(visit):
    page = visit("#optimizers=sgd&width=2&steps=503&playhead=13")
    slider, count = page.get_by_label("step shown"), page.locator(".optlab-count")
    for key, step in [("Shift", 10), ("ArrowRight", 15), ("End", 503), ("ArrowLeft", 500)]:
        slider.press(key)
        expect(count).to_have_text(f"step {step} of 503")
        wait_for_step(page, step)

    slider.press("Home")
    type_in(page, "sgd lr", "0.1")
    page.evaluate("new Promise(requestAnimationFrame)")
    wait_for_step(page, 0)
    page.evaluate("() => { Worker.prototype.postMessage = () => {}; }")  # The run now lags.
    slider.press("ArrowRight")
    expect(page.locator(".optlab-status")).to_have_text("still at step 0…")
    expect(page.locator(".optlab-chart-key").first).to_have_text("●\N{EN DASH}")


def test_the_runs_share_the_axis_of_their_layers_and_back_undoes_a_change_of_data(visit):
    page = visit(f"{SHORT}&optimizers=sgd,adam&sgd_lr=1e-4&playhead=20")
    wait_for_step(page, 20)
    chart = page.locator(".optlab-chart").last
    layers = optlab.problem("spirals").init()
    expect(chart.locator(".optlab-chart-key > *")).to_contain_text(list(layers))
    ticks = "(canvas) => canvas.getContext('2d').getImageData(0, 0, 36, canvas.height).data.join()"
    before = chart.locator("canvas").evaluate(ticks)
    page.get_by_role("button", name="sgd", exact=True).click()
    expect(chart).to_contain_text("update / weight: sgd")
    assert chart.locator("canvas").evaluate(ticks) == before

    data = page.get_by_role("combobox", name="data")
    data.select_option(label="moons")
    page.wait_for_url(lambda url: "moons" in url)
    page.go_back()
    expect(data.locator(":checked")).to_have_text("spirals")


@pytest.mark.parametrize(("width", "height"), [(1366, 657), (390, 700)])
def test_the_pictures_stay_in_view_of_the_controls(visit, width, height):
    page = visit(
        f"{SHORT}&optimizers=sgd,sgd,sgd,adam", viewport={"width": width, "height": height}
    )
    card = page.get_by_role("group", name="adam")
    card.get_by_role("button", name="More").click()
    card.get_by_role("slider").last.click()
    assert page.evaluate("scrollY") > 100
    for part in [page.get_by_role("button", name="Train"), *page.locator(".optlab-plane").all()]:
        expect(part).to_be_in_viewport(ratio=0.99)


def test_a_diverged_run_says_so_and_the_others_go_on(visit):
    page = visit(f"{SHORT}&optimizers=sgd,adam&activation=relu&sgd_lr=1e9&playhead=20")
    expect(page.locator(".optlab-status").first).to_contain_text("diverged at step")
    expect(page.locator(".optlab-run").last).to_have_attribute("data-step", "20")
    type_in(page, "sgd lr", "0.1")
    wait_for_step(page, 20)


@pytest.mark.firefox
def test_points_drawn_by_mouse_and_keyboard_reach_the_link_and_python(visit):
    page = visit(f"{SHORT}&optimizers=adam&problem=points&playhead=20")
    page.get_by_role("button", name="Clear").click()
    expect(page.locator(".optlab-status")).to_have_text("no points yet")
    page.get_by_role("button", name="Copy as Python").click()
    expect(page.locator(".optlab-code pre")).to_contain_text("# There are no points")
    plane = page.locator(".optlab-plane")
    side = plane.bounding_box()["width"]
    for share in (0.1, 0.25, 0.9):
        plane.click(position={"x": share * side, "y": side / 4})
    page.get_by_role("button", name="Erase").click()
    plane.click(position={"x": 0.9 * side, "y": side / 4})
    page.get_by_role("button", name="Class 1").click()
    for key in ("Space", "ArrowRight", "ArrowDown", "Enter"):
        plane.press(key)
    link, scope = link_of(page), python_of(page)
    assert link.endswith(",0,0,0,1,0.32,-0.32,1")
    assert scope["problem"].data.y.tolist() == [0, 0, 1, 1]
    assert scope["problem"].held_out() is None
    expect(page.locator(".optlab-points-key")).to_contain_text("none held out below 30 points")
    assert scope["problem"].data.x[1] == pytest.approx((-1.6, 1.6), abs=0.1)
    expect(visit(link).locator(".optlab-status")).to_have_text(status_of(scope["runs"][0]))


def test_a_finger_draws_on_a_phone_and_does_not_scroll(visit):
    screen = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
    page = visit(f"{SHORT}&problem=points&points=", **screen)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    box, touch = (
        page.locator(".optlab-plane").first.bounding_box(),
        page.context.new_cdp_session(page),
    )
    path = [{"x": box["x"] + 60, "y": box["y"] + 130 - 10 * i} for i in range(10)]
    for kind, points in [("Start", path[:1]), *(("Move", [at]) for at in path[1:]), ("End", [])]:
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    expect(page.locator(".optlab-pen [role=status]")).to_have_text("10 points")
    assert page.evaluate("scrollY") == 0


@pytest.mark.parametrize(
    ("fragment", "words"),
    [
        ("width=1000000", "width must be one of 2, 4, 8, 16, 32"),
        ("steps=1e12", "steps must be a whole number"),
        ("points=1,2", "points must be up to 1000 points"),
        ("points=1,2,3", "points must be up to 1000 points"),
        ("points=1e999,2,1", "points must be up to 1000 points"),
        ("points=" + ",".join(["0,0,1"] * 1001), "points must be up to 1000 points"),
        ("problem=<img src=x>", "not “<img src=x>”"),
        ("optimizers=../index,adam", "no optimizer named “../index”"),
        ("optimizers=" + ",".join(["sgd"] * 5), "Only 4 optimizers fit"),
        ("__proto__=1", "no setting named “__proto__”"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_link_says_what_it_left_out_and_shows_the_rest(visit, fragment, words):
    page = visit(f"#optimizers=adam&{fragment}")
    expect(page.locator(".optlab-bar [role=alert]")).to_contain_text(words)
    wait_for_step(page, 0)


def test_the_tabs_lead_from_page_to_page(new_page, index):
    page = new_page()
    page.goto(index.as_uri())
    assert "topEigenvalue" not in page.content()
    page.get_by_role("link", name="Network").click()
    expect(page.locator(".optlab-run")).to_have_count(3)
    page.get_by_role("link", name="Landscapes").click()
    expect(page.get_by_label("landscape")).to_be_visible()


def test_a_saved_figure_works_only_while_it_is_seen_and_asked_to(new_page, tmp_path):
    label = "<b>adam</b>"
    view = optlab.explore({label: "adam"}, optlab.problem("moons", hidden=(3, 2)), steps=100_000)
    view.save_html(path := tmp_path / "figure.html")
    path.write_text(
        path.read_text("utf-8").replace("<main>", '<main style="margin-top: 3000px">'), "utf-8"
    )
    page = new_page()
    page.add_init_script(COUNTING)
    page.goto(path.as_uri())

    def requests_once_idle():
        page.wait_for_timeout(300)
        count = page.evaluate("requests")
        page.wait_for_timeout(300)
        assert page.evaluate("requests") == count
        return count

    expect(page.locator(".optlab-key b")).to_have_text(label)
    assert requests_once_idle() == 0
    page.locator(".optlab").scroll_into_view_if_needed()
    wait_for_step(page, 0)
    assert requests_once_idle() > 0
    page.get_by_role("button", name="Train").click()
    expect(page.locator(".optlab-run")).not_to_have_attribute("data-step", "0")
    page.evaluate("scrollTo(0, 0)")
    expect(page.get_by_role("button", name="Train")).to_be_attached()
    requests_once_idle()
    assert int(page.locator(".optlab-run").get_attribute("data-step")) < view.steps

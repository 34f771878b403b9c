"""The explorer's map, surface and loss chart: what they show of any function, and how they move."""

import re

import numpy as np
import pytest
from browsing import assert_changes, eventually, picture

import optlab
from optlab.viz.page import bundle

PHONE = {"viewport": {"width": 390, "height": 500}, "has_touch": True, "is_mobile": True}

NOTE_WORDS = """() => {
    const write = CanvasRenderingContext2D.prototype.fillText;
    window.words = [];
    CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
        const size = this.measureText(text);
        const ends = [x - size.actualBoundingBoxLeft, x + size.actualBoundingBoxRight]
            .map((x) => this.getTransform().transformPoint({ x, y }).x);
        const isWhole = ends.every((x) => x >= -1 && x <= this.canvas.width + 1);
        words.push([this.canvas.closest(".optlab-map") ? "map" : "chart", text, isWhole]);
        write.call(this, text, x, y);
    };
}"""


def words_drawn(figure):
    """The words on the map and on the chart, none of which may be cut."""
    figure.page.evaluate(NOTE_WORDS)
    assert_changes(figure, lambda: figure.page.emulate_media(color_scheme="dark"))
    words = figure.page.evaluate("words")
    assert [text for _, text, is_whole in words if not is_whole] == []
    return [[text for on, text, _ in words if on == panel] for panel in ("map", "chart")]


def numbers_in(text):
    return [float(x) for x in re.findall(r"-?\d+(?:\.\d+)?(?:e-?\d+)?", text.replace("−", "-"))]


def description(figure):
    picture(figure)
    return figure.get_by_role("img", name="Paths of").get_attribute("aria-label")


def window_of(figure):
    return np.reshape(numbers_in(description(figure).split("x from")[1]), (2, 2))


def start_of(figure):
    picture(figure)
    return numbers_in(figure.locator(".optlab-start").get_attribute("aria-label"))


def middle_of(node):
    box = node.bounding_box()
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def press(figure, name):
    figure.get_by_role("button", name=name, exact=True).click()


def drag(figure, by):
    mouse, at = figure.page.mouse, middle_of(figure.locator(".optlab-map"))
    mouse.move(*at)
    mouse.down()
    mouse.move(*(at + by), steps=2)
    mouse.up()


def swipe(figure, *fingers):
    """Each finger goes from one place to another."""
    session = figure.page.context.new_cdp_session(figure.page)
    for share in np.linspace(0, 1, 5):
        points = [dict(zip("xy", a + share * (b - a), strict=True)) for a, b in fingers]
        kind = "touchMove" if share else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


@pytest.fixture(scope="module")
def saddle():
    return optlab.explore("sgd", "saddle", steps=60)


@pytest.fixture(scope="module")
def call(browser):
    """Evaluates a function of one argument, with the map's and the chart's code in scope."""
    tab = browser.new_page()
    tab.add_script_tag(content=bundle("explorer.js"))
    return tab.evaluate


def test_the_map_pans_zooms_and_goes_back(show, saddle):
    figure = show(saddle)
    first, own, start = picture(figure), window_of(figure), start_of(figure)
    drag(figure, (60, 0))
    panned = window_of(figure)
    assert panned[0, 0] < own[0, 0] - 0.2
    assert np.ptp(panned, axis=1) == pytest.approx(np.ptp(own, axis=1), rel=0.01)
    figure.page.mouse.wheel(0, -100)
    assert (window_of(figure) == panned).all()
    figure.page.keyboard.down("Control")
    figure.page.mouse.wheel(0, -100)
    figure.page.keyboard.up("Control")
    eventually(lambda: np.ptp(window_of(figure)[1]) < 0.9 * np.ptp(own[1]))
    figure.page.keyboard.press("0")
    assert (picture(figure), start_of(figure)) == (first, start)
    press(figure, "Zoom in")
    assert window_of(figure) == pytest.approx(own / 2, abs=0.02)


def test_an_arrow_key_moves_one_coordinate_and_a_click_both(show, saddle):
    figure = show(saddle)
    x, y = start_of(figure)
    figure.locator(".optlab-start").press("ArrowRight")
    assert start_of(figure)[0] > x
    assert start_of(figure)[1] == y == 0.001
    figure.locator(".optlab-map").click(position={"x": 150, "y": 70})
    assert start_of(figure)[1] > 1


def test_the_surface_turns_and_its_picture_depends_only_on_the_settings(show, saddle):
    figure = show(saddle)
    press(figure, "3-D surface")
    first = picture(figure)
    drag(figure, (50, 25))
    assert "-80° round and 45° up" in description(figure)
    assert picture(figure) != first
    for key in ["ArrowLeft"] * 4 + ["ArrowUp"] * 2:
        figure.page.keyboard.press(key)
    assert picture(figure) == first
    # A click where the start is drawn finds the ground that it stands on.
    start, at = start_of(figure), middle_of(figure.locator(".optlab-start"))
    figure.locator(".optlab-start").press("Shift+ArrowRight")
    figure.locator(".optlab-start").evaluate("(handle) => handle.style.pointerEvents = 'none'")
    figure.page.mouse.click(*at)
    assert start_of(figure) == pytest.approx(start, abs=0.06)
    assert {"x", "y", "loss", "start", "height: asinh scale"} <= set(words_drawn(figure)[0])


def test_two_fingers_zoom_and_a_vertical_swipe_only_scrolls(show, saddle):
    figure = show(saddle, **PHONE)
    own, at = window_of(figure), middle_of(figure.locator(".optlab-map")) + np.array([30, 40])
    apart = np.array([20, 0])
    swipe(figure, (at - apart, at - 2 * apart), (at + apart, at + 2 * apart))
    assert np.ptp(window_of(figure)[1]) == pytest.approx(np.ptp(own[1]) / 2, rel=0.05)
    before = picture(figure)
    swipe(figure, (at, at + np.array([6, -90])))
    eventually(lambda: figure.page.evaluate("scrollY") > 0)
    assert picture(figure) == before


def test_an_offset_bowl_shows_its_descent(show):
    rates = {str(lr): optlab.create("sgd", lr=lr) for lr in (0.05, 0.06)}
    figure = show(optlab.explore(rates, lambda x, y: 1000 + x * x + 5 * y * y, 30, (2, 2)))
    slow, fast = numbers_in(" ".join(figure.locator(".optlab-status").all_inner_texts()))
    assert 1000.01 > slow > fast > 1000
    assert {"1000", "1020"} <= set(words_drawn(figure)[1])


def test_a_run_into_undefined_ground_is_not_said_to_diverge(show):
    def entropy(x, y):
        return x * np.log(x) + y * np.log(y)

    view = optlab.explore("momentum", entropy, 30, (2, 2.5), lr=0.1)
    view.window = ((-3, 3), (-3, 3))
    figure = show(view)
    step = optlab.run("momentum", entropy, 30, start=(2, 2.5), lr=0.1).diverged_at
    status = figure.locator(".optlab-status").inner_text()
    assert status == f"reached an undefined region at step {step}"
    assert "undefined" in words_drawn(figure)[0]


@pytest.mark.parametrize("ground", ["beale", "x^2 + y^2", lambda x, y: x * x + y * y])
def test_a_given_window_is_kept_though_the_start_is_outside_it(show, ground):
    problem = optlab.problem(ground, window=((0, 2), (-1, 1)))
    figure = show(optlab.explore("sgd", problem, 5, (3, 2)))
    assert window_of(figure).tolist() == [[0, 2], [-1, 1]]


@pytest.mark.parametrize("explore", [optlab.explore, optlab.explore_resume])
def test_a_fitted_window_is_close_to_the_runs_and_follows_the_start(show, explore):
    view = explore("sgd", lambda x, y: (x - 30) ** 2 + (y - 30) ** 2, 30, (29, 29), lr=0.1)
    assert np.abs(window_of(show(view)) - 29.5).max() < 3
    view.start = (20, 20)
    axes = view.plot()
    for low, high in [*window_of(show(view)), axes.get_xlim(), axes.get_ylim()]:
        assert low < 20 and high > 29.9
    assert "window" not in view.code


def test_a_phone_has_room_to_say_that_a_resumed_run_is_exact(show):
    _, on_charts = words_drawn(show(optlab.explore_resume(), **PHONE))
    assert "exactly 0" in on_charts


def test_a_given_window_is_kept_and_long_labels_are_whole(show):
    view = optlab.explore("sgd", lambda x, y: -np.exp(-x * x - (y / 2e4) ** 2), 30, (1, 0), lr=0.3)
    view.window = ((-3, 3), (-60000, 40000))
    figure = show(view, **PHONE)
    assert window_of(figure).tolist() == [[-3, 3], [-60000, 40000]]
    on_map, on_chart = words_drawn(figure)
    assert {"−50000", "−40000"} & set(on_map)
    assert min(numbers_in(" ".join(on_chart))) <= -0.8


@pytest.mark.parametrize(
    ("formula", "remark", "bands"),
    [
        ("-1 / Math.hypot(x, y)", None, 14),
        ("1e9 + x * x + y * y", None, 14),
        ("Math.sqrt(x) * y", None, 14),
        ("Math.sin(x) ** 2 + Math.cos(x) ** 2", "constant here: the loss is 1", 1),
        ("Math.log(-1 - x * x)", "undefined everywhere in this view", 0),
    ],
)
def test_heights_use_every_band_or_say_why_not(call, formula, remark, bands):
    found = call(f"""() => {{
        const {{ levels, remark }} = sampleGround((x, y) => [{formula}], [[-3, 3], [-3, 3]]);
        const used = levels.filter(Number.isFinite).map((level) => Math.min(Math.floor(level), 13));
        return [remark ?? null, new Set(used).size];
    }}""")
    assert found == [remark, bands]


@pytest.mark.parametrize(
    "losses",
    [[-0.1, -0.5, -1], [1024, 1001, 1000], [1, -10, -1e30], [5, 1e-3, 0], [-1e-6, -1e-3, -1]],
)
def test_every_loss_is_on_the_chart_and_the_descent_fills_it(call, losses):
    places, labels = call(
        """(losses) => {
            const axis = verticalAxis("loss", "loss", [losses], 5).span(0, 1);
            return [losses.map(axis.place), axis.ticks.map(([, text]) => text)];
        }""",
        losses,
    )
    assert 1 >= places[0] > 0.7 > 0.1 > places[-1] >= 0
    assert len(set(labels)) == len(labels) >= 2


def fitted(call, paths, start):
    layout = {"point": [0, 2]}
    runs = [{"rows": np.array(path).tolist(), "layout": layout, "steps": 20} for path in paths]
    return np.array(call("([runs, start]) => fitWindow(runs, start)", [runs, start]))


@pytest.mark.parametrize("end", [(2e-3, 1e-3), (1e3, 1e-3), (-1e-9, 5e-9)])
def test_a_fitted_window_is_filled_by_the_runs_that_settle(call, end):
    settling = np.outer(1 - 0.7 ** np.arange(21), end)
    growing = np.outer((-3.0) ** np.arange(21) - 1, (1, 1))
    window = fitted(call, [settling, growing, growing[:9], []], [0, 0])
    assert ((window[:, 0] < settling) & (settling < window[:, 1])).all()
    assert (np.ptp(window, axis=1) < 7 * np.abs(end)).all()


def test_a_fitted_window_needs_no_runs(call):
    (left, right), (bottom, top) = fitted(call, [], [3, 4])
    assert left < 3 < right and bottom < 4 < top
    assert right - left == top - bottom


@pytest.mark.parametrize("factor", [2, 0.5])
def test_zoom_stops_where_floats_do(call, factor):
    labels = call(
        """(factor) => {
            let window = [[0, 2], [-1, 1]];
            for (let i = 0; i < 1200; i++) window = reframed(window, MIDDLE, MIDDLE, factor);
            return window.map((range) => axisOf("", range, 5).ticks.map(([, text]) => text));
        }""",
        factor,
    )
    assert all(len(set(each)) == len(each) >= 2 for each in labels)

"""The inputs that all figures share, under a finger and a keyboard."""

import pytest
from browsing import eventually, picture

import optlab
from optlab import draw

PHONE = {"viewport": {"width": 390, "height": 720}, "has_touch": True, "is_mobile": True}


@pytest.fixture
def open_figure(new_page, tmp_path):
    def open_saved(view, **options):
        path = tmp_path / "figure.html"
        view.save_html(path)
        path.write_text(path.read_text("utf-8") + "<style>main { margin: 200vh 0 }</style>")
        page = new_page(**options)
        page.goto(path.as_uri())
        page.wait_for_selector(".optlab canvas")
        return page.locator(".optlab")

    return open_saved


def dot(x=0.1):
    return [draw.panel(draw.points([x], [0]), xlim=(-1, 1), click=("x", None)), f"{x}"]


def touch(target, share, right=0, down=0):
    """Put a finger at some share of the target's width, and move it. Gives how far it scrolled."""
    page = target.page
    target.evaluate("(node) => node.scrollIntoView({ block: 'center' })")
    box, session = target.bounding_box(), page.context.new_cdp_session(page)
    x, y = box["x"] + share * box["width"], box["y"] + box["height"] / 2
    before = page.evaluate("scrollY")

    def send(kind, *points):
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    send("touchStart", {"x": x, "y": y})
    # The finger slows to a stop, or the page would fly on.
    for part in (0.03, 0.1, 0.4, 0.9, 0.97, 0.98, 0.99, 1, 1, 1, 1) if right or down else ():
        send("touchMove", {"x": x + part * right, "y": y + part * down})
    send("touchEnd")
    return page.evaluate("scrollY") - before


@pytest.mark.parametrize(
    "make", [lambda: optlab.live(dot, x=(-1, 1)), lambda: optlab.explore("sgd", steps=50)]
)
def test_a_swipe_scrolls_and_only_taps_and_sideways_drags_set_values(open_figure, make):
    figure = open_figure(make(), **PHONE)
    slider, plot = figure.locator("input[type=range]").first, figure.locator("canvas").last
    for target in (slider, plot):
        before = slider.input_value(), picture(figure)
        assert touch(target, 0.5, right=12, down=-120) > 60
        assert (slider.input_value(), picture(figure)) == before
        touch(target, 0.4)
        tapped = picture(figure), int(slider.input_value())
        assert tapped[0] != before[1]
        assert touch(target, 0.4, right=50, down=6) == 0
        picture(figure)
        assert int(slider.input_value()) > tapped[1]


def test_the_box_takes_numbers_as_people_write_them(open_figure):
    figure = open_figure(optlab.live(dot, x=(-2000, 2000)))
    box, note = figure.get_by_label("x, typed"), figure.locator(".optlab-notes")

    def enter(text):
        box.fill(text)
        box.press("Enter")
        picture(figure)
        return note.inner_text()

    typed = {"0,05": "0.05", " − 0.5 ": "−0.5", "1\u202f500": "1500", "2,5e−3": "0.0025"}
    assert {text: enter(text) for text in typed} == typed
    for text, why in {"1,000": "The comma in 1,000", " ": "x must be", "3e3": "at most"}.items():
        assert enter(text) == "0.0025"
        assert why in figure.get_by_role("alert").inner_text()


def test_the_box_shows_the_exponent_and_keeps_the_digits_that_it_hides(open_figure):
    view = optlab.explore("adam", steps=20)
    view.adam_lr = 10**-3.2
    figure = open_figure(view)
    box = figure.get_by_label("adam lr, typed")
    eventually(lambda: box.input_value() == "6.31e-4")
    assert box.evaluate("(box) => box.scrollWidth <= box.clientWidth")
    box.press("Enter")
    picture(figure)
    assert float(box.get_attribute("title")) == 10**-3.2

"""A traced figure shows what its function returns in Python, and its controls work."""

import math

import numpy as np
import pytest
from browsing import assert_changes, picture

import optlab
from optlab import draw, ops
from optlab.viz import page as pages
from optlab.viz.live.scenes import arranged

GRID = np.random.default_rng(0).normal(size=(6, 5))


def cloud(a):
    opt = optlab.create("adam", lr=optlab.schedules.create("cosine", a, steps=20))

    def turn(carry, t):
        w, state = opt.step(carry[0], carry[0] + draw.normal((9, 2), t, seed=3), carry[1])
        return (w, state), {"w": w, "size": ops.norm(w)}

    records = draw.scan(turn, (np.ones((9, 2)), opt.init(np.ones((9, 2)))), 20)
    return records["w"][:, :, 1] + records["size"][:, None]


def nested(a):
    def outer(x, t):
        inner = draw.scan(lambda y, s: (y * a + s + t, y), x, 15)
        return inner[-1] / 20, inner.sum()

    return draw.scan(outer, 1.0, 4)


def python_loop(a):
    opt, w = optlab.create("adam", lr=a), np.array([1.0, -2.0])
    state, path = opt.init(w), [w]
    for _ in range(5):
        w, state = opt.step(w, a * w, state)
        path.append(w)
    return path


def in_place(a):
    x = GRID * a
    same = x
    x += 1
    return same


def reordered_carry(a):
    def turn(c, t):
        return {"v": c["v"] * a + 1, "w": c["w"] - c["v"]}, c["w"]

    return draw.scan(turn, {"w": 1.0, "v": 0.0}, 9)


def scan_in_place(a):
    def turn(w, t):
        w *= a
        return w, w

    return draw.scan(turn, np.ones(3), 5)


def run_of(name, problem, **options):
    return lambda a: optlab.run(name, optlab.problem(problem, **options), 12, lr=a / 9).loss


FUNCTIONS = {
    "broadcast": lambda a: np.where(a < GRID, GRID * a, np.arange(5) ** a)[::-1, 1:],
    "gather": lambda a: (GRID * a)[[4, 0, 4, 2]].T,
    "reduce": lambda a: (x := GRID**2 * a).max(axis=0) + x.std(axis=0) - x.min() * x.mean(),
    "cumsum": lambda a: np.cumsum(GRID + a, axis=0),
    "join": lambda a: np.concatenate([GRID * a, np.stack([GRID[:, 0] / a] * 2, axis=1)], axis=1),
    "matmul": lambda a: (GRID + a) @ (GRID.T * a) + (GRID * a) @ GRID[0],
    "eigh": lambda a: ops.eigh((GRID + a).T @ (GRID + a))[0],
    "pick": lambda a: draw.pick(GRID, 7 * a) + draw.pick(GRID, 90 * a),
    "round": lambda a: np.rint(np.arange(-7, 7) + a / a / 2) + np.linspace(a, 2, 14),
    "from the end": lambda a: (GRID * a)[np.where(a < 0.5, -2, 1)],
    "truths": lambda a: 1.0 * ((a < GRID) + (-a < GRID)) + np.logical_and(GRID * a, a),
    "linspace of rows": lambda a: np.linspace(np.zeros(2), GRID[0, :2] * a, 2),
    "in place": in_place,
    "reordered carry": reordered_carry,
    "scan in place": scan_in_place,
    "python loop": python_loop,
    "scan": cloud,
    "nested scan": nested,
    "noisy run": run_of("adam", "quadratic", noise=0.5, seed=2),
    "line search": run_of("lbfgs", "rosenbrock"),
    "matrix run": run_of("muon", "matrix"),
    "diverging run": run_of("sgd", "rosenbrock"),
    "problem's option": lambda a: (
        optlab.run(
            "sgd", optlab.problem("quadratic", condition=9 * a, noise=a), 9, (a, 1), lr=0.1
        ).path
    ),
}


def test_the_browser_computes_what_python_does(new_page):
    page = new_page()
    page.add_script_tag(content=pages.bundle("live_scene.js"))
    for name, function in FUNCTIONS.items():
        view = optlab.live(function, a=draw.slider(0.2, 1, value=0.9))
        assert view.sampled is None, name
        traced = page.evaluate(
            "({ scenes, pool }) => [...partsOf(scenes[0], pool, [0.37])[0].marks[0].y]", view._spec
        )
        plain = arranged(function(0.37))[0].options["marks"][0].options["y"]
        np.testing.assert_allclose(traced, plain.ravel(), rtol=1e-9, atol=1e-12, err_msg=name)


@pytest.fixture
def open_figure(new_page, tmp_path):
    def open_saved(view, **options):
        view.save_html(tmp_path / "figure.html")
        page = new_page(**options)
        page.goto((tmp_path / "figure.html").as_uri())
        page.wait_for_selector(".optlab-plot")
        return page.locator(".optlab")

    return open_saved


def test_controls_clicks_and_text(open_figure):
    hostile = "</script><img src=x onerror=alert(1)>"

    def figure(x=0.5, y=2, colour="red", flip=False, rule="a.*"):
        dots = draw.points([x], [-y if flip else y], label=hostile, color=len(colour))
        word = draw.pick(["missed", "caught"], draw.matches(rule, "ab/c"))
        return [
            draw.panel(dots, title=hostile, xlim=(0, 1), ylim=(-5, 5), click=("x", "y")),
            draw.table([hostile], [[word]]),
            f"{x:.2f} {x:.0%} {1000 * y:,d} {x / 1e6:+.1e} {colour}",
        ]

    controls = {"x": (0, 1), "y": (-5, 5), "colour": ["red", "blue"], "flip": False}
    shown = open_figure(optlab.live(figure, **controls, rule=draw.pattern()))
    note = shown.locator(".optlab-notes")
    assert note.inner_text() == "0.50 50% 2,000 +5.0e−7 red"
    assert shown.locator("img").count() == 0
    assert shown.inner_text().count(hostile) == 3
    assert_changes(shown, lambda: shown.get_by_label("x", exact=True).press("End"))
    assert_changes(shown, lambda: shown.get_by_label("flip").check())
    assert_changes(shown, lambda: shown.get_by_label("colour").select_option("blue"))
    assert_changes(shown, lambda: shown.locator("canvas").click(position={"x": 2, "y": 8}))
    assert note.inner_text() == "0.00 0% 5,000 +0.0e0 blue"

    assert shown.locator("td").inner_text() == "caught"
    assert_changes(shown, lambda: shown.get_by_label("rule").fill("ab"))
    shown.get_by_label("rule").fill("ab(")
    assert "Not yet a regular expression" in shown.inner_text()
    shown.get_by_label("rule").fill(r"ab\Z")
    assert r"A browser reads \Z otherwise" in shown.inner_text()
    assert shown.locator("td").inner_text() == "missed"


def test_a_tap_moves_sliders_only_on_a_panel_that_takes_clicks(open_figure):
    def figure(x=0.9):
        return [
            draw.panel(draw.points([x], [0]), xlim=(0, 1), click=("x", None)),
            draw.panel(draw.line([0, x])),
        ]

    shown = open_figure(optlab.live(figure, x=(0, 1)), has_touch=True)
    clickable, plain = shown.locator("canvas").all()
    before = picture(shown)
    plain.tap()
    assert picture(shown) == before
    assert_changes(shown, clickable.tap)


def test_a_function_that_cannot_be_traced_still_moves_without_a_kernel(open_figure):
    shown = open_figure(optlab.live(lambda a=0.3: [0, 1 if a > 0.5 else -1, a], a=(0, 1)))
    assert_changes(shown, lambda: shown.get_by_label("a", exact=True).press("End"))
    assert shown.locator("output").inner_text() == "1"


def test_numbers_in_text_keep_their_digits(open_figure):
    def figure(beta=0.9999):
        return [draw.line([0, beta]), f"{beta=} {beta < 1} {(beta, 2)} {beta / 7:g}"]

    shown = open_figure(optlab.live(figure, beta=(0, 1)))
    assert shown.locator(".optlab-notes").inner_text() == figure()[1]


def test_a_position_at_which_the_function_raises_says_so(open_figure):
    shown = open_figure(optlab.live(lambda a=0.5: [0, math.log(a)], a=(0, 1)))
    assert_changes(shown, lambda: shown.get_by_label("a", exact=True).press("Home"))
    assert "the function raised ValueError" in shown.inner_text()
    assert_changes(shown, lambda: shown.get_by_label("a", exact=True).press("End"))
    assert "raised" not in shown.inner_text()


def test_a_page_saved_between_stored_settings_shows_the_settings_that_it_draws(open_figure):
    def figure(a=0.5, b=0.5, name="old"):
        return [draw.line([0, math.exp(a)]), f"{a:g} {b:g} {name}"]

    view = optlab.live(figure, a=(0, 1), b=(0, 1), name=draw.pattern())
    view.a, view.name = 0.123, "new"
    shown = open_figure(view)

    def said():
        values = [
            each.split()[-1] for each in shown.locator("output, .optlab-fixed").all_inner_texts()
        ]
        return " ".join(values)

    assert said() == shown.locator(".optlab-notes").inner_text() == "0.123 0.5 new"
    assert_changes(shown, lambda: shown.get_by_label("b", exact=True).press("End"))
    assert said() == shown.locator(".optlab-notes").inner_text() == "0.1111 1 old"


def test_a_setting_that_leaves_nothing_to_draw_is_named(open_figure):
    def figure(beta1=0.9):
        runs = [optlab.run("adam", "rosenbrock", 9, beta1=beta1), optlab.run("lion", "beale", 9)]
        lines = [draw.line(run.loss, label=run.optimizer.name) for run in runs]
        return [draw.panel(lines[0]), draw.panel(*lines)]

    shown = open_figure(optlab.live(figure, beta1=(0, 1)))
    assert_changes(shown, lambda: shown.get_by_label("beta1", exact=True).press("End"))
    alone, together = shown.locator(".optlab-plot").all_inner_texts()
    assert "Nothing to draw at beta1 = 1." in alone
    assert together.splitlines() == ["adam: not finite", "lion"]
    assert_changes(shown, lambda: shown.get_by_label("beta1", exact=True).press("Home"))
    assert "finite" not in shown.inner_text()

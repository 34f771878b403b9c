"""The explorer as a reader meets it, in a saved page with no kernel."""

import pytest
from browsing import assert_changes, copied_view, eventually, picture

import optlab


def value_of(figure, name):
    picture(figure)
    return float(figure.get_by_label(f"{name}, typed", exact=True).input_value())


def type_into(figure, name, text):
    box = figure.get_by_label(f"{name}, typed", exact=True)
    box.fill(text)
    box.press("Enter")


def assert_every_control_changes_the_picture(figure):
    controls = figure.locator("input[type=range]:visible, input[type=checkbox]:visible").all()
    assert controls
    for control in controls:
        if control.get_attribute("type") == "checkbox":
            assert_changes(figure, control.click)
            control.click()
        else:
            notch, seen = control.input_value(), {picture(figure)}
            for key in ("Home", "End"):
                control.press(key)
                seen.add(picture(figure))
            assert len(seen) > 1, control.get_attribute("aria-label")
            control.fill(notch)


def test_the_start_follows_the_pointer_and_the_keyboard(show):
    figure = show(optlab.explore())
    start, mouse = figure.get_by_role("button", name="Start at"), figure.page.mouse
    box = figure.locator(".optlab-map").bounding_box()
    start.hover()
    mouse.down()
    # The middle of the axes, which have margins of 52 and 8 across, and 34 and 22 down.
    assert_changes(
        figure,
        lambda: mouse.move(box["x"] + box["width"] / 2 + 22, box["y"] + box["height"] / 2 + 6),
    )
    mouse.up()
    assert copied_view(figure).start == pytest.approx((0, 1), abs=0.015)
    before = copied_view(figure).start
    assert_changes(figure, lambda: start.press("Shift+ArrowUp"))
    assert copied_view(figure).start == pytest.approx((before[0], before[1] + 0.2))


def test_copy_as_python_has_the_current_settings(show):
    figure = show(optlab.explore(), permissions=["clipboard-read", "clipboard-write"])
    assert_changes(figure, lambda: figure.get_by_label("landscape").select_option("quadratic"))
    assert_changes(figure, lambda: type_into(figure, "rotation", "33"))
    figure.get_by_label("nesterov").check()
    figure.get_by_label("adam lr", exact=True).press("ArrowLeft")
    view = copied_view(figure)
    assert (view.problem, view.quadratic_rotation, view.momentum_nesterov) == (
        "quadratic",
        33,
        True,
    )
    assert view.adam_lr == value_of(figure, "adam lr") < 0.3
    assert "optlab.explore(" in figure.page.evaluate("navigator.clipboard.readText()")


def test_copy_as_python_keeps_the_cut_within_the_run(show):
    figure = show(optlab.explore_resume(steps=100, cut=60))
    assert copied_view(figure).cut == 60
    assert_changes(figure, lambda: type_into(figure, "steps", "40"))
    assert copied_view(figure).cut == 40


def test_play_pause_and_scrub(show):
    figure = show(optlab.explore())
    scrubber = figure.get_by_label("step shown")
    figure.get_by_role("button", name="Play").click()
    eventually(lambda: 3 < int(scrubber.input_value()) < 500)
    figure.get_by_role("button", name="Pause").click()
    assert picture(figure) == picture(figure)
    assert_changes(figure, lambda: scrubber.fill("0"))
    assert figure.get_by_role("row", name="gradient g").inner_text().split()[-2:] == ["596", "300"]
    assert_changes(figure, figure.get_by_role("button", name="momentum loss").click)
    figure.locator(".optlab-chart").click()
    eventually(lambda: 150 < int(scrubber.input_value()) < 300)


def test_divergence_and_bad_typing_are_reported(show):
    figure = show(optlab.explore("sgd"))
    type_into(figure, "sgd lr", "0.5")
    step = optlab.run("sgd", lr=0.5).diverged_at
    figure.get_by_text(f"diverged at step {step}").wait_for()
    before = picture(figure)
    type_into(figure, "sgd lr", "-1")
    assert (
        "lr must be a finite number that is at least 0" in figure.get_by_role("alert").inner_text()
    )
    assert picture(figure) == before


def test_a_schedule_that_leaves_its_range_stops_the_run(show):
    figure = show(optlab.explore("sgd", steps=30, lr=lambda step: 1e-3 * (1 - step / 10)))
    assert "stopped at step 11: lr must be" in figure.locator(".optlab-status").inner_text()


def test_the_matrix_problem_has_a_live_loss_and_no_map(show):
    figure = show(optlab.explore(["adam", "momentum"], "matrix", steps=40))
    assert figure.locator(".optlab-map").count() == 0
    assert_every_control_changes_the_picture(figure)


class Branching(optlab.Rule):
    lr: float = 0.01

    def update(self, w, g, t):
        return self.lr * optlab.ops.sign(g) / (1 if t < 10 else 2), {}


def kinked(x, y):
    return x * x + max(y, -2 * y)


@pytest.mark.parametrize(
    ("optimizers", "problem", "sliders"),
    [
        ([Branching, "sgd"], "rosenbrock", ["step shown", "sgd lr"]),
        (["sgd"], kinked, ["step shown"]),
    ],
)
def test_kernel_code_says_so_and_has_no_dead_control(show, optimizers, problem, sliders):
    figure = show(optlab.explore(optimizers, problem, steps=40))
    assert "Computed in the kernel" in figure.get_by_role("note").inner_text()
    assert [s.get_attribute("aria-label") for s in figure.get_by_role("slider").all()] == sliders
    assert figure.locator("select, button.optlab-start").count() == 0
    assert_every_control_changes_the_picture(figure)


def test_labels_stay_text(show):
    label = "</script><img src=x onerror=alert(1)> {title} & $&"
    figure = show(optlab.explore({label: "adam"}))
    assert figure.locator(".optlab-key b").inner_text() == label
    assert figure.page.title().startswith(label)
    assert figure.page.locator("img").count() == 0


def test_a_phone_gets_a_sharp_figure_that_fits(show):
    figure = show(optlab.explore(), viewport={"width": 340, "height": 700}, device_scale_factor=3)
    assert figure.page.evaluate("document.documentElement.scrollWidth") <= 340
    assert figure.locator("canvas").evaluate_all(
        "(all) => all.every((c) => c.width === 3 * c.clientWidth)"
    )


@pytest.mark.parametrize("width", [390, 1000])
def test_a_later_figure_on_the_page_leaves_the_layout_alone(width, new_page):
    explorers = [optlab.explore("adam"), optlab.explore("adam", panels=["loss"])]
    live = optlab.live(lambda slope=0.5: optlab.draw.line([0, slope]), slope=(0, 1))

    def boxes(figures):
        page = new_page(viewport={"width": width, "height": 1000})
        page.set_content("".join(each._repr_mimebundle_()[0]["text/html"] for each in figures))
        page.wait_for_function("document.querySelectorAll('.optlab-status:not(:empty)')[1]")
        return [node.bounding_box() for node in page.locator(".optlab-map, .optlab-chart").all()]

    assert boxes([*explorers, live]) == boxes(explorers)


def test_it_follows_the_theme(show):
    figure = show(optlab.explore())
    assert_changes(figure, lambda: figure.page.emulate_media(color_scheme="dark"))
    assert "optlab-dark" in figure.get_attribute("class")


def test_a_saved_page_has_every_version_and_copies_what_was_added(show):
    figure = show(optlab.explore("adamw", steps=30))
    figure.get_by_role("button", name="More").click()
    assert_changes(figure, lambda: figure.get_by_label("adamw version").select_option("keras"))
    assert_changes(figure, lambda: figure.get_by_label("adamw schedule").select_option("step"))
    assert_changes(
        figure, lambda: figure.get_by_label("adamw decay_mode").select_option("unscaled")
    )
    assert_changes(figure, figure.get_by_label("clip norm", exact=True).check)
    assert_changes(figure, figure.get_by_label("lookahead", exact=True).check)
    figure.get_by_role("row", name="lookahead.slow").wait_for()
    figure.get_by_role("button", name="More: step, keras, unscaled, clip norm, lookahead").click()
    expected = optlab.create("adamw", like="keras").replace(
        lr=optlab.schedules.create("step", 0.3, every=10),
        decay_mode="unscaled",
        clip_norm=1,
        lookahead_k=5,
    )
    assert copied_view(figure).optimizers["adamw"] == expected


def test_the_cut_can_reach_the_end_of_a_longer_run(show):
    figure = show(optlab.explore_resume())
    type_into(figure, "steps", "2000")
    picture(figure)
    figure.get_by_label("resumed cut", exact=True).press("End")
    assert value_of(figure, "resumed cut") == 2000


def test_a_kernels_run_into_undefined_ground_is_not_called_diverged(show):
    def root(x, y):
        return (x if x > y else y) ** 0.5

    figure = show(optlab.explore("sgd", root, 30, (1, 0.5), lr=0.5))
    assert "reached an undefined region" in figure.locator(".optlab-status").inner_text()


def test_the_rule_beside_the_numbers_is_the_chosen_runs(show):
    figure = show(optlab.explore(["muon", "lion"], steps=20))
    rule = figure.locator(".optlab-rule")
    assert "sign" in rule.locator(".optlab-equations").text_content()
    assert_changes(figure, figure.get_by_role("button", name="muon loss").click)
    assert "muon, step 20" in rule.inner_text() and "this rule is Adam" in rule.inner_text()

"""The explorer, live figures and a watch in real JupyterLab, started by `optlab lab`."""

import json

import pytest
from browsing import assert_changes, eventually, jupyterlab, open_new_notebook, run_all_cells


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="module")
def server(browser, folder):
    with jupyterlab(folder) as started:
        yield started


def first_figure(page):
    page.evaluate("jupyterapp.shell.currentWidget.content.scrollToItem(0)")
    page.locator(".optlab-status:not(:empty)").first.wait_for(timeout=60_000)
    return page.locator(".optlab").first


def test_it_opens_on_the_first_chapter_where_adam_can_be_dragged(server, new_page):
    page = new_page()
    page.goto("{}?token={}".format(*server))
    run_all_cells(page)
    assert page.evaluate("jupyterapp.shell.currentWidget.context.path") == "01-rosenbrock.ipynb"
    figure = first_figure(page)
    assert_changes(figure, lambda: figure.get_by_label("adam lr", exact=True).press("ArrowLeft"))
    start = figure.get_by_role("button", name="Start at")
    assert_changes(figure, lambda: start.drag_to(figure.locator(".optlab-map")))
    assert_changes(figure, lambda: start.press("ArrowDown"))
    assert_changes(
        figure,
        lambda: page.evaluate(
            "jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})"
        ),
    )


CELL = """
import ipywidgets, optlab

class Smooth(optlab.Rule):
    lr: float = 0.01
    def update(self, w, g, t):
        return self.lr * optlab.ops.tanh(g), {}

class Branching(Smooth):
    def update(self, w, g, t):
        return super().update(w, g if t > 1 else -g, t)

view = optlab.explore([Smooth, Branching], lambda x, y: x**2 + 3 * y**2, steps=50)
rate, steps = ipywidgets.FloatSlider(0.01, max=0.1, step=0.01), ipywidgets.IntSlider(50, min=1)
ipywidgets.link((rate, "value"), (view, "smooth_lr"))
ipywidgets.jslink((steps, "value"), (view, "steps"))
echo = ipywidgets.Label()
ipywidgets.dlink((view, "start"), (echo, "value"), lambda at: f"Python sees {view.problem} {at}")
ipywidgets.HBox([ipywidgets.VBox([rate, steps, echo]), view])
"""


def test_rules_from_a_cell_and_links_both_ways(server, folder, new_page):
    page = new_page(viewport={"width": 1280, "height": 1400})
    open_new_notebook(page, server, folder / "own.ipynb", CELL)
    figure = first_figure(page)
    note = figure.get_by_role("note").inner_text()
    assert "Computed in the kernel" in note and "Branching" in note and "Smooth" not in note
    for name in ("Smooth lr", "Branching lr"):
        assert_changes(
            figure, lambda name=name: figure.get_by_label(name, exact=True).press("PageUp")
        )

    rate, steps = page.locator(".noUi-handle").all()
    assert_changes(figure, lambda: rate.press("ArrowRight"))
    steps.press("ArrowRight")
    eventually(lambda: figure.get_by_label("steps, typed").input_value() == "51")

    assert figure.bounding_box()["width"] > 400
    box = figure.get_by_label("Smooth lr, typed")
    box.fill("0.07")
    assert_changes(figure, lambda: box.press("Enter"))
    eventually(figure.get_by_text("Waiting for the kernel").is_hidden)

    figure.get_by_label("landscape").select_option("beale")
    page.get_by_text("Python sees beale (1.0, 1.5)").wait_for()

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session.kernel.restart()")
    figure.get_by_label("Branching lr", exact=True).press("PageUp")
    figure.get_by_text("Waiting for the kernel").wait_for()


LINKED = """
import ipywidgets, optlab

def ramp(a=0.5, b=0.5):
    return [optlab.draw.line([a, b]), f"a is {a}, b is {b}"]

view = optlab.live(ramp, a=(0, 1), b=(0, 1))
sliders = [ipywidgets.FloatSlider(0.5, max=2, step=0.5) for _ in "ab"]
ipywidgets.link((sliders[0], "value"), (view, "a"))
ipywidgets.jslink((sliders[1], "value"), (view, "b"))
display(ipywidgets.HBox(sliders), view)
"""


@pytest.fixture
def linked(server, folder, new_page):
    page = new_page()
    open_new_notebook(page, server, folder / "linked.ipynb", LINKED, "")
    page.get_by_text("a is 0.5, b is 0.5").wait_for(timeout=60_000)
    return page.locator(".optlab")


def test_links_out_of_range_are_reported_and_a_control_keeps_only_its_own_keys(linked):
    page, refused = linked.page, linked.locator(".optlab-refused")
    in_python, in_browser = page.locator(".noUi-handle").all()
    in_python.press("End")
    refused.get_by_text("a must be").wait_for()
    in_python.press("Home")
    refused.wait_for(state="detached")
    in_browser.press("End")
    refused.get_by_text("b must be").wait_for()
    linked.get_by_text("a is 0, b is 0.5").wait_for()
    eventually(lambda: in_browser.get_attribute("aria-valuenow") == "0.5")

    page.evaluate("""() => {
        window.commands = [];
        jupyterapp.commands.commandExecuted.connect((_, { id }) => commands.push(id));
    }""")
    slider, box = linked.get_by_label("a", exact=True), linked.get_by_label("a, typed")
    slider.click()
    slider.press("ArrowUp")
    for key in ("d", "d", "x", "Enter", "Control+z", "Control+a", "1", "Enter"):
        box.press(key)
    linked.get_by_text("a is 1,").wait_for()
    box.press("Control+s")
    eventually(lambda: page.evaluate("commands") == ["docmanager:save"])
    box.press("Escape")
    assert page.evaluate("document.activeElement.matches('.jp-Cell')")
    slider.press("Shift+Enter")
    page.wait_for_function("commands.some((id) => id.includes('run'))")


SAVED = """
import math, optlab

def root(a=0.25):
    return [optlab.draw.line([0, math.sqrt(a)]), f"root of {a}"]

view = optlab.live(root, a=(0, 1))
display(view, optlab.explore("adam", steps=20))
"""


def test_figures_outlive_their_kernel_and_say_what_they_show(server, folder, new_page):
    page = new_page(viewport={"width": 1280, "height": 1400})
    open_new_notebook(page, server, folder / "saved.ipynb", SAVED)
    live, explorer = page.locator(".optlab").first, page.locator(".optlab").nth(1)
    copies = page.get_by_text("This copy was saved with the notebook")

    def enter(text):
        live.get_by_label("a, typed").fill(text)
        live.get_by_label("a, typed").press("Enter")

    enter("0.123")
    live.get_by_text("root of 0.123").wait_for()
    assert "Waiting" not in live.inner_text()
    page.evaluate("jupyterapp.commands.execute('docmanager:save')")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session.kernel.restart()")
    enter("0.51")
    live.get_by_text("Waiting for the kernel. This is the figure for a = 0.5.").wait_for()

    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    page.evaluate("jupyterapp.shell.currentWidget.dispose()")
    page.evaluate("void jupyterapp.commands.execute('docmanager:open', { path: 'saved.ipynb' })")
    eventually(lambda: copies.count() == 2)
    live.get_by_label("a", exact=True).press("End")
    live.get_by_text("root of 1").wait_for()
    assert_changes(explorer, lambda: explorer.get_by_label("adam lr", exact=True).press("Home"))

    run_all_cells(page)
    enter("0.321")
    live.get_by_text("root of 0.321").wait_for()
    assert copies.count() == 0


ADDING = """
import ipywidgets, optlab

class Branching(optlab.Rule):
    lr: float = 0.001
    def update(self, w, g, t):
        return self.lr * (g if t > 1 else g / 2), {}

view = optlab.explore([Branching, "adam"], steps=20)
echo = ipywidgets.Label()
def tell(change):
    echo.value = f"Python has {view.runs['adam'].problem.title} and {view.optimizers['adam']}"
view.observe(tell, ["f", "adam_schedule", "adam_eps"])
display(view, echo)
"""


def test_formulas_versions_and_tuning_go_through_the_kernel(server, folder, new_page):
    page = new_page(viewport={"width": 1280, "height": 1400})
    open_new_notebook(page, server, folder / "adding.ipynb", ADDING)
    figure = first_figure(page)
    figure.get_by_label("function of x and y").press_sequentially("x² + a y²")
    page.get_by_text("Python has x² + a y² and adam(").wait_for()
    figure.get_by_role("group", name="adam", exact=True).get_by_role("button", name="More").click()
    figure.get_by_label("adam version").select_option("keras")
    figure.get_by_role("button", name="adam (keras) loss").wait_for()
    figure.get_by_label("adam schedule").select_option("cosine")
    page.get_by_text("keras adam(lr=Cosine(value=0.3, steps=20").wait_for()
    page.set_viewport_size({"width": 1000, "height": 650})
    figure.get_by_label("adam version").evaluate("node => node.scrollIntoView({ block: 'end' })")
    eventually(lambda: figure.locator(".optlab-map").bounding_box()["y"] > 90)
    figure.get_by_role("button", name="Tune rates").click()
    # On this bowl, the first step is half a step, and reaches the minimum at a rate of 1.
    eventually(lambda: figure.get_by_label("Branching lr, typed").input_value() == "1")
    figure.get_by_text("Best rates: Branching 1; adam").wait_for()
    assert figure.get_by_label("adam lr, typed").input_value() != "0.3"


NETWORK = """
import ipywidgets, optlab

view = optlab.explore(["adam", "muon"], optlab.problem("points", hidden=(4,)), steps=20)
view.playhead, echo = 20, ipywidgets.Label()
ipywidgets.dlink((view, "points"), (echo, "value"), lambda rows: f"Python sees {len(rows)} points")
view.observe(lambda _: setattr(view, "playhead", 7), "points")
ipywidgets.VBox([echo, view])
"""


def test_a_network_trains_and_talks_to_the_kernel(server, new_page, folder):
    page = new_page()
    open_new_notebook(page, server, folder / "network.ipynb", NETWORK)
    first_figure(page).locator(".optlab-run[data-step='20']").nth(1).wait_for(timeout=60_000)
    page.locator(".optlab-plane").first.press("Space")
    page.get_by_text("Python sees 41 points", exact=True).wait_for()
    page.locator(".optlab-run[data-step='7']").nth(1).wait_for()


# The loop goes on until the test, having seen it update, makes the file.
TRAINING = """
import os, time, numpy as np, optlab

opt = optlab.create("sgd", lr=1e-4)
params = {"<img src=x> $a$": np.ones((2, 2)), "b": np.ones((2, 2))}
watch, state = optlab.watch(opt, params), opt.init(params)
while not os.path.exists("enough"):
    params, state = watch.step(params, params | {"<img src=x> $a$": None}, state, loss=1.0)
    time.sleep(0.01)
print("took", state["shared"]["step"])
"""
AGAIN = """
for _ in range(20):
    params, state = watch.step(params, params, state, loss=1.0)
watch
"""


def test_a_watch_follows_the_loop_ends_on_its_last_step_and_is_saved(server, folder, new_page):
    page, path = new_page(viewport={"width": 1280, "height": 1800}), folder / "watch.ipynb"
    (folder / "enough").touch()
    open_new_notebook(page, server, path, TRAINING, AGAIN)
    (folder / "enough").unlink()
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    boards = page.locator(".optlab-table")
    boards.get_by_text("<img src=x> $a$: It gets no gradient").wait_for(timeout=60_000)
    headline = boards.first.locator("b")
    earlier = headline.inner_text()
    eventually(lambda: headline.inner_text() != earlier)
    (folder / "enough").touch()
    steps = int(page.locator(".jp-OutputArea").get_by_text("took").inner_text().split()[1])
    ends = [f"sgd at step {n:,}: 2 layers, 1 finding." for n in (steps, steps + 20)]
    eventually(lambda: boards.locator("b").all_inner_texts() == ends)

    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    page.evaluate("jupyterapp.shell.currentWidget.dispose()")
    page.evaluate("void jupyterapp.commands.execute('docmanager:open', { path: 'watch.ipynb' })")
    eventually(lambda: boards.locator("b").all_inner_texts() == ends)
    assert boards.first.locator("svg").count() == 5 and boards.locator("img").count() == 0
    assert len(json.loads(path.read_text("utf-8"))["cells"][0]["outputs"]) == 2

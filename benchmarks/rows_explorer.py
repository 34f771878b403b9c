"""From a slider's move, or a turn of the 3-D surface, to new pixels in JupyterLab.

The slider sets the gradient noise, so every run is computed again. Each time runs from the input
event until the browser has rendered the frame that holds the new picture.
"""

import pathlib
import statistics
import sys
import tempfile

from measure import Result, Timing, row

sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / "tests"))

from browsing import chromium, jupyterlab, open_new_notebook

ROUNDS, WARM_UP, FRAME = 41, 20, 1 / 60

FIGURE = """
import optlab

names = "sgd momentum nesterov adagrad rmsprop adam adamw nadam lion adabelief".split()
optlab.explore(names, "rosenbrock", steps=2000)
"""

# A message posted from an animation frame's callback arrives once that frame is rendered.
TIMED = """async () => {
    const afterFrame = () => new Promise((done) => requestAnimationFrame(() => {
        const channel = new MessageChannel();
        channel.port1.onmessage = done;
        channel.port2.postMessage(0);
    }));
    %s
    const [before, began] = [drawn(), performance.now()];
    act();
    do await afterFrame(); while (drawn() === before);
    return (performance.now() - began) / 1000;
}"""

# The figure writes the attributes that `drawn` reads after it has drawn the runs.
MOVE_SLIDER = """
    const slider = document.querySelector("[aria-label='noise']");
    const drawn = () => slider.getAttribute("aria-valuetext");
    const act = () => { slider.stepUp(3); slider.dispatchEvent(new Event("input")); };
"""

TURN_SURFACE = """
    const stage = document.querySelector(".optlab-stage");
    const drawn = () => stage.querySelector("[role=img]").getAttribute("aria-label");
    const act = () => stage.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowLeft" }));
"""


def timed(page, action, name, note):
    times = []
    for _ in range(WARM_UP + ROUNDS):
        page.wait_for_timeout(200)
        times.append(page.evaluate(TIMED % action))
    low, median, high = statistics.quantiles(times[WARM_UP:], n=4)
    return Result(
        f"Explorer, 10 optimizers of 2,000 steps, {name}",
        Timing(median, times[0]),
        "one 60 Hz frame",
        Timing(FRAME),
        median / FRAME,
        at_most=2,
        note=f"in JupyterLab, {note}; quartiles {low * 1e3:.0f} to {high * 1e3:.0f} ms.",
    )


@row
def explorer():
    with (
        tempfile.TemporaryDirectory() as folder,
        chromium() as browser,
        jupyterlab(folder) as server,
    ):
        page = browser.new_page(viewport={"width": 1280, "height": 1400})
        open_new_notebook(page, server, pathlib.Path(folder, "bench.ipynb"), FIGURE)
        noise = page.locator("[aria-label='noise'][aria-valuetext]")
        noise.wait_for(timeout=90_000)
        page.wait_for_timeout(5000)  # JupyterLab goes on starting up after it shows the figure.
        sliding = timed(page, MOVE_SLIDER, "slider to pixels", "all runs redone")
        noise.press("Home")
        page.get_by_role("button", name="3-D surface").click()
        turning = timed(page, TURN_SURFACE, "turning the surface", "5° a turn")
    yield from (sliding, turning)

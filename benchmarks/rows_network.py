"""How fast four networks train in the page, from file://, with everything drawn.

A time runs from a move of the playhead to the last step until all four pictures show it.
"""

import pathlib
import statistics
import sys
import tempfile

from measure import Result, Timing, row

import optlab

sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / "tests"))

from browsing import chromium

ROUNDS, STEPS_A_SECOND, LONG_TASK = 3, 200, 0.05

# A timer that fires late has been kept waiting by the page's own work.
TRAINED = """async (last) => {
    const shown = () => [...document.querySelectorAll(".optlab-run")].map((x) => x.dataset.step);
    const rest = () => new Promise((done) => setTimeout(done, 4));
    while (shown().some((step) => step !== "0")) await rest();
    const slider = document.querySelector("[aria-label='step shown']");
    const began = performance.now();
    slider.value = last;
    slider.dispatchEvent(new Event("input"));
    let [now, longest] = [began, 0];
    while (shown().some((step) => +step !== last)) {
        await rest();
        [now, longest] = [performance.now(), Math.max(longest, performance.now() - now)];
    }
    return [(now - began) / 1000, longest / 1000];
}"""


def trained(browser, view):
    """The seconds to train, and the longest that the page was busy: medians of fresh pages."""
    with tempfile.TemporaryDirectory() as folder:
        view.save_html(path := pathlib.Path(folder, "network.html"))
        rounds = []
        for _ in range(ROUNDS):
            page = browser.new_page(viewport={"width": 1366, "height": 657})
            page.goto(path.as_uri())
            rounds.append(page.evaluate(TRAINED, view.steps))
            page.close()
    return map(statistics.median, zip(*rounds, strict=True))


def against(work, seconds, aim, name, note):
    return Result(work, Timing(seconds), name, Timing(aim), seconds / aim, at_most=1, note=note)


@row
def network():
    adams = optlab.explore(["adam"] * 4, "spirals")
    widest = optlab.problem("spirals", hidden=(32,) * 4)
    slow = optlab.explore(["shampoo", "kron", "soap", "newton"], widest, steps=20)
    with chromium() as browser:
        (seconds, busy), (slow_seconds, slow_busy) = trained(browser, adams), trained(browser, slow)
    yield against(
        "Network in the page, a step of four Adams at 2-16-16-1",
        seconds / adams.steps,
        1 / STEPS_A_SECOND,
        "200 steps a second",
        f"{adams.steps / seconds:.0f} steps a second each, with sharpness and pictures.",
    )
    yield against(
        "Network in the page, the longest freeze while they train",
        busy,
        LONG_TASK,
        "a long task",
        "",
    )
    yield against(
        "The same freeze with Shampoo, Kron, SOAP and Newton at 2-32-32-32-32-1",
        slow_busy,
        LONG_TASK,
        "a long task",
        f"{slow.steps / slow_seconds:.1f} steps a second for the slowest, measured at every step.",
    )

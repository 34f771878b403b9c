"""Chromium, Firefox and JupyterLab, for the browser tests and the benchmark."""

import contextlib
import functools
import http.server
import json
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import threading
import time

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


def find_chromium():
    names = (os.environ.get("OPTLAB_CHROMIUM"), "chromium", "google-chrome", "chromium-browser")
    return next(filter(None, (shutil.which(name) for name in names if name)), None)


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS)


def find_firefox():
    names = (os.environ.get("OPTLAB_FIREFOX"), "firefox-esr", "firefox")
    return next(filter(None, (shutil.which(name) for name in names if name)), None)


@contextlib.contextmanager
def firefox():
    """An ordinary Firefox, driven through WebDriver BiDi. Playwright's own is patched."""
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        saving = {"browser.download.dir": folder, "browser.download.folderList": 2}
        launched = playwright.firefox.launch(
            channel="moz-firefox",
            executable_path=find_firefox(),
            downloads_path=folder,
            firefox_user_prefs=saving,
        )
        launched.downloads = pathlib.Path(folder)
        yield launched
        launched.close()


def downloaded(page, button):
    """The bytes of the file that a button saves. Firefox saves it, but does not tell Playwright."""
    click = page.get_by_role("button", name=button).click
    if not (folder := getattr(page.context.browser, "downloads", None)):
        with page.expect_download() as saved:
            click()
        return saved.value.path().read_bytes()
    before = set(folder.iterdir())
    click()

    def finished():
        new = set(folder.iterdir()) - before
        return [x for x in new if len(new) == 1 and x.suffix != ".part" and x.stat().st_size]

    eventually(finished)
    return finished()[0].read_bytes()


class QuietFiles(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@contextlib.contextmanager
def serving(folder):
    """Serve a folder on loopback, as `make serve` does. Gives its URL, which ends in a slash."""
    handler = functools.partial(QuietFiles, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.handle_error = lambda *args: None  # A page that closes drops its connections.
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


@contextlib.contextmanager
def jupyterlab(folder):
    """Start `optlab lab` on loopback, with settings of its own. Gives its URL and token."""
    with tempfile.TemporaryDirectory() as home:
        names = ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTERLAB_WORKSPACES_DIR")
        options = [
            "--no-browser",
            "--ip=127.0.0.1",
            "--ServerApp.port=0",  # Two servers that start together would both choose 8888.
            "--LabApp.expose_app_in_browser=True",
            "--LabApp.news_url=None",
            "--LabApp.extension_manager=readonly",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        ]
        log = pathlib.Path(home, "log")
        with log.open("w") as output:
            server = subprocess.Popen(
                [sys.executable, "-m", "optlab", "lab", str(folder), *options],
                env=os.environ | dict.fromkeys(names, home),
                stdout=output,
                stderr=output,
            )
        try:
            deadline = time.monotonic() + 90
            while "is running at" not in log.read_text():
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            info = json.loads(next(pathlib.Path(home).glob("jpserver-*.json")).read_text())
            yield info["url"], info["token"]
        finally:
            stop(server)


def stop(server):
    """Ask until it ends: Jupyter Server abandons a stop that comes while a kernel is launching."""
    for _ in range(12):
        server.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            return server.wait(5)
    server.kill()
    raise TimeoutError("JupyterLab did not stop within a minute.")


def run_all_cells(page):
    page.wait_for_function(
        """() => {
            const notebook = window.jupyterapp?.shell.currentWidget;
            const kernel = notebook?.sessionContext?.session?.kernel;
            const ready = kernel?.status === "idle" && kernel.connectionStatus === "connected";
            return notebook?.isRevealed && ready;
        }""",
        timeout=180_000,
    )
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")


def ran_in_lite(page):
    """Run JupyterLite's notebook, which must give no error or warning. Gives what it printed."""
    run_all_cells(page)
    cells = page.evaluate("jupyterapp.shell.currentWidget.content.model.toJSON().cells")
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    assert [x for x in outputs if x["output_type"] == "error" or x.get("name") == "stderr"] == []
    assert all(cell["execution_count"] for cell in cells if cell["cell_type"] == "code")
    return "".join("".join(output.get("text", "")) for output in outputs)


def checked(exercise, answer):
    """What an exercise on the site says of an answer."""
    exercise.get_by_label("Your answer").fill(answer)
    exercise.get_by_role("button", name="Check").click()
    return exercise.locator("output > p").inner_text(timeout=120_000)


def open_new_notebook(page, server, path, *sources):
    """Write a notebook in the server's folder, open it and run it."""
    import nbformat

    kernel = {"name": "python3", "display_name": "Python 3"}
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
    url, token = server
    page.goto(f"{url}lab/workspaces/{path.stem}/tree/{path.name}?token={token}")
    run_all_cells(page)


def picture(figure):
    """What the figure's canvases, tables and notes hold, once a frame has been drawn."""
    return figure.evaluate(
        """async (node) => {
            for (const _ of [0, 1]) await new Promise(requestAnimationFrame);
            const canvases = node.querySelectorAll(".optlab-panels canvas");
            const words = node.querySelectorAll(".optlab-table, .optlab-notes");
            let hash = 0;
            for (const canvas of canvases) {
                const { width, height } = canvas;
                const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
                for (const pixel of new Int32Array(data.buffer)) hash = (hash * 31 + pixel) | 0;
            }
            return [hash, ...[...words].map((each) => each.textContent)].join();
        }"""
    )


def copied_view(figure):
    """The explorer that the text of "Copy as Python" makes."""
    figure.get_by_role("button", name="Copy as Python").click()
    scope = {}
    exec(figure.locator(".optlab-code pre").inner_text(), scope)
    return scope["view"]


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "The page never reached the expected state."
        time.sleep(0.05)


def assert_changes(figure, action):
    before = picture(figure)
    action()
    eventually(lambda: picture(figure) != before)

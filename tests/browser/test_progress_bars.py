"""Progress bars and the stop button, in real JupyterLab."""

import nbformat
from browsing import eventually, jupyterlab, open_new_notebook

CELLS = [
    """import optlab
x = optlab.random.normal(0, (20, 2))
model = optlab.problem("mlp", data=(x, x[:, 0] > 0), hidden=2)
steps = 10**7 if "runs" in globals() else 2
optlab.sweep("sgd", model, 2, lr=[0.1, 0.2], progress=True)""",
    """runs = [optlab.run(name, model, steps, progress=True) for name in ("adam", "sgd")]
print("Stopped:", [run.interrupted for run in runs])""",
    'optlab.run("adam", steps=30, progress=True)',
]


def test_a_stop_ends_a_list_of_runs_and_no_bar_is_saved(new_page, tmp_path):
    path, page = tmp_path / "bars.ipynb", new_page()
    with jupyterlab(tmp_path) as server:
        open_new_notebook(page, server, path, *CELLS)
        # The second time, the runs are long, and so the command is not waited for.
        page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        outputs = page.locator(".jp-OutputArea")
        outputs.get_by_text("/10000000").filter(has_text="loss").wait_for()
        page.evaluate("jupyterapp.commands.execute('notebook:interrupt-kernel')")
        outputs.get_by_text("Stopped: [True, True]").wait_for()
        outputs.get_by_text("after 30 steps").wait_for()
        page.evaluate("jupyterapp.commands.execute('docmanager:save')")
        eventually(lambda: "after 30 steps" in path.read_text())
        page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
        page.reload()
        outputs.get_by_text("after 30 steps").wait_for()
        shown = "".join(outputs.all_inner_texts())
    assert "%|" not in shown and "widget" not in shown
    saved = [output for cell in nbformat.read(path, 4).cells for output in cell.outputs]
    assert [x.data for x in saved if x.output_type == "display_data"] == [{}] * 3

"""Run notebooks, and store their text outputs for nbval to compare with.

Pictures and widgets are left out: they are large, and they differ on every run.
"""

import sys

import nbclient
import nbformat

KEPT = ("text/plain", "text/markdown")


def store_outputs(path: str) -> None:
    notebook = nbformat.read(path, as_version=4)
    nbclient.execute(
        notebook, timeout=120, record_timing=False, store_widget_state=False, coalesce_streams=True
    )
    notebook.metadata.language_info = {"name": "python", "pygments_lexer": "ipython3"}
    for cell in notebook.cells:
        for output in cell.get("outputs", ()):
            if "data" in output:
                output.data = {kind: output.data[kind] for kind in KEPT if kind in output.data}
                output.metadata = {}
        if "outputs" in cell:  # A progress bar leaves an empty one, but only on a slow machine.
            cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for each in sys.argv[1:]:
        store_outputs(each)

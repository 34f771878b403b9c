"""What nbval needs to know about the chapters."""

import collections
import re

import nbformat
from nbval.plugin import IPyNbCell

pytest_plugins = ["nbval_outputs", "light_load"]


def pytest_collectstart(collector):
    # A live figure's HTML holds a fresh id on every run. The browser tests look at it instead.
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html",)


def pytest_collection_modifyitems(items):
    items[:] = [each for item in items for each in (item, *_solved(item))]


def _solved(item):
    """After an exercise, the same cell with its folded solution for the answer."""
    if not (isinstance(item, IPyNbCell) and "exercise" in item.cell.metadata.get("tags", ())):
        return []
    cells = item.parent.nb.cells
    following = cells[cells.index(item.cell) + 1]
    solution = re.search(r"```python\n(.*)```", following.source, re.DOTALL)[1]
    cell = nbformat.v4.new_code_cell(
        item.cell.source.replace("answer = None", solution),
        execution_count=item.cell.execution_count,
        outputs=[nbformat.v4.new_output("stream", text="Correct.\n")],
    )
    where = {"name": f"{item.name} solved", "cell_num": item.cell_num}
    options = collections.defaultdict(bool, check=True)
    return [IPyNbCell.from_parent(item.parent, cell=cell, options=options, **where)]

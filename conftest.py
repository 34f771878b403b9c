"""What nbval needs to know about the chapters."""

import collections
import pathlib

import nbformat
from nbval.plugin import IPyNbCell

pytest_plugins = ["nbval_outputs", "light_load", "kernel_cache"]

DRIVING = pathlib.Path(__file__).parent / "tests" / "claims" / "driving.py"


def pytest_collectstart(collector):
    # A live figure's HTML holds a fresh id on every run. The browser tests look at it instead.
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html",)


def pytest_collection_modifyitems(items):
    items[:] = [each for item in items for each in (item, *_added_after(item))]


def _added_after(item):
    """An exercise is run again with its folded solution, and a figure is held to its claims."""
    from chapters import shows_figure, solution_of

    if not isinstance(item, IPyNbCell):
        return []
    if "exercise" in item.cell.metadata.get("tags", ()):
        source = item.cell.source.replace("answer = None", solution_of(item.parent.nb, item.cell))
        return [_cell(item, "solved", source, "Correct.\n")]
    if shows_figure(item.cell):
        check = f"__import__('runpy').run_path({str(DRIVING)!r})['check']"
        source = f"{check}({item.path.name!r}, {item.cell.id!r}, globals())\nprint('True.')"
        return [_cell(item, f"claims of {item.cell.id}", source, "True.\n")]
    return []


def _cell(item, name, source, printed):
    cell = nbformat.v4.new_code_cell(
        source,
        execution_count=item.cell.execution_count,
        outputs=[nbformat.v4.new_output("stream", text=printed)],
    )
    where = {"name": f"{item.name} {name}", "cell_num": item.cell_num}
    options = collections.defaultdict(bool, check=True)
    return IPyNbCell.from_parent(item.parent, cell=cell, options=options, **where)

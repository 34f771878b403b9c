"""A Sphinx extension that adjusts each page of the book as it is read and written."""

import os
import pathlib
import re
from typing import Any

from sphinx.application import Sphinx

from optlab.viz import page

_ENTRIES = ("explorer_page", "live_page", "network_page")
_PRINTED = re.compile(
    r'(<div class="output )((?:stream|text_plain) .*?<pre>)(.*?)(?=</pre>)', re.DOTALL
)


def _write_scripts(app: Sphinx) -> None:
    static = pathlib.Path(app.outdir, "_static")
    static.mkdir(parents=True, exist_ok=True)
    for entry in _ENTRIES:
        script = f"window.optlab_{entry} = {page.plain_script(f'{entry}.js', 'return mount;')}"
        (static / f"optlab_{entry}.js").write_text(script, encoding="utf-8")


def _take_executed(app: Sphinx, name: str, source: list[str]) -> None:
    """Under pytest, nbval has just run the chapters, which tests/nbval_outputs.py then keeps."""
    if folder := os.environ.get("OPTLAB_EXECUTED_CHAPTERS"):
        executed = pathlib.Path(folder, pathlib.Path(app.env.doc2path(name)).name)
        if executed.exists():
            source[0] = executed.read_text(encoding="utf-8")


def _share_scripts(app: Sphinx, name: str, template: str, context: dict[str, Any], _: Any) -> None:
    """Every figure carries its own code, to work anywhere. In the book one copy serves them all."""
    for entry in _ENTRIES:
        inline = f"{page.bundle(f'{entry}.js')}\nmount("
        if inline in context.get("body", ""):
            context["body"] = context["body"].replace(inline, f"optlab_{entry}(")
            app.add_js_file(f"optlab_{entry}.js")


def _mark_tables(app: Sphinx, name: str, template: str, context: dict[str, Any], _: Any) -> None:
    """Printed text wraps, but lines that are padded into columns must scroll instead."""

    def marked(found: re.Match[str]) -> str:
        opening, rest, text = found.groups()
        is_table = "  " in text and "\n" in text.strip()
        return opening + "printed-table " * is_table + rest + text

    if "body" in context:
        context["body"] = _PRINTED.sub(marked, context["body"])


def _drop_widget_state(app: Sphinx, env: Any) -> None:
    """The pages load no widget manager, so this would be a second copy of every figure, unread."""
    for metadata in getattr(env, "nb_metadata", {}).values():
        metadata.get("js_files", {}).pop("ipywidgets_state", None)


def setup(app: Sphinx) -> dict[str, Any]:
    # The kernels inherit this. A bar appears only on a slow machine, and would stay in the page.
    os.environ["TQDM_DISABLE"] = "1"
    app.connect("builder-inited", _write_scripts)
    app.connect("source-read", _take_executed)
    app.connect("env-updated", _drop_widget_state)
    app.connect("html-page-context", _share_scripts)
    app.connect("html-page-context", _mark_tables)
    return {"parallel_read_safe": True}

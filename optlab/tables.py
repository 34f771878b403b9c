"""Small tables, as text for a terminal and as HTML for a notebook."""

import html
from collections.abc import Sequence

Rows = Sequence[Sequence[str]]
"""The heading row, then the others."""


def as_text(rows: Rows) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def as_html(caption: str, rows: Rows, notes: Sequence[str] = ()) -> str:
    """Every string is escaped, and hidden from MathJax."""

    def line(row: Sequence[str], tag: str) -> str:
        style = "text-align:left;padding:0.2em 1em 0.2em 0"
        cells = "".join(f"<{tag} style={style!r}>{html.escape(x)}</{tag}>" for x in row)
        return f"<tr>{cells}</tr>"

    body = "".join(line(row, "td") for row in rows[1:])
    table = body and f"<table><thead>{line(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"
    first, *after = (f"<p>{html.escape(text)}</p>" for text in (caption, *notes))
    opening = '<div class="optlab-table tex2jax_ignore mathjax_ignore">'
    return "".join([opening, first, table, *after, "</div>"])

"""A watch's record at a glance, as text and as the dashboard's HTML."""

import html
from typing import Any

import numpy as np

from optlab import tables
from optlab.lab.watch.charts import chart, layer_colours
from optlab.lab.watch.history import negligible
from optlab.lab.watch.record import Record
from optlab.plots.style import WATCHED

_MOST_FINDINGS = 6
_MOST_LAYERS = 8
_PER_LAYER = [quantity for quantity in WATCHED if quantity != "loss"]


def as_text(label: str, record: Record) -> str:
    history = _history(record)
    lines = [_headline(label, record), *_findings(record)]
    if len(history["step"]):
        names = _telling(record, history)
        lines += ["", _caption(record, history, names), tables.as_text(_rows(history, names))]
    return "\n".join(lines)


def as_html(label: str, record: Record) -> str:
    history = _history(record)
    parts = [f"<p><b>{html.escape(_headline(label, record))}</b></p>"]
    edge = "border-left:3px solid #D55E00;padding-left:0.6em;margin:0.4em 0"
    parts += [f"<p style={edge!r}>{html.escape(line)}</p>" for line in _findings(record)]
    if len(history["step"]):
        parts += [_charts(record, history), _tables(record, history)]
    opening = (
        '<div class="optlab-table tex2jax_ignore mathjax_ignore" style="overflow-wrap:anywhere">'
    )
    return "".join([opening, *parts, "</div>"])


def _history(record: Record) -> dict[str, Any]:
    return record.history.arrays([layer.name for layer in record.layers])


def _counted(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'s' * (count != 1)}"


def _headline(label: str, record: Record) -> str:
    if not record.last_step:
        return f"Watching {label}. It has taken no step yet."
    found = _counted(len(record.findings), "finding")
    return (
        f"{label} at step {record.last_step:,}: {_counted(len(record.layers), 'layer')}, {found}."
    )


def _findings(record: Record) -> list[str]:
    """The first findings, and the first non-finite value however late it came."""
    findings = record.findings
    shown = [x for i, x in enumerate(findings) if i < _MOST_FINDINGS or x is record.nonfinite]
    rest = [f"watch.findings has {len(findings) - len(shown)} more."] * (len(shown) < len(findings))
    return [*map(repr, shown), *rest]


def _last_sampled(history: dict[str, Any]) -> int:
    """The last row with a finite update ratio, or else the last row."""
    rows = np.flatnonzero(np.isfinite(list(history["update_ratio"].values())).any(axis=0))
    return rows[-1] if len(rows) else -1


def _telling(record: Record, history: dict[str, Any]) -> list[str]:
    """The layers that findings name, and then the slowest and the fastest, in the model's order."""
    row = _last_sampled(history)
    ratios = {name: np.nan_to_num(x[row]) for name, x in history["update_ratio"].items()}
    ranked = sorted(ratios, key=ratios.__getitem__)
    extremes = [name for pair in zip(ranked, ranked[::-1], strict=True) for name in pair]
    named = [finding.layer for finding in record.findings if finding.layer in ratios]
    chosen = list(dict.fromkeys([*named, *extremes]))[:_MOST_LAYERS]
    return [name for name in ratios if name in chosen]


def _caption(record: Record, history: dict[str, Any], names: list[str]) -> str:
    row = _last_sampled(history)
    loss = history["loss"][row]
    at = f"At step {history['step'][row]:,}" + ("" if np.isnan(loss) else f", with loss {loss:.4g}")
    if len(names) == len(record.layers):
        return f"{at}:"
    return f"{at}, the slowest and fastest layers, and any that a finding names:"


def _rows(history: dict[str, Any], names: list[str]) -> list[list[str]]:
    row = _last_sampled(history)

    def cell(quantity: str, name: str) -> str:
        x = history[quantity][name][row]
        return "-" if np.isnan(x) else f"{x:.0f}" if quantity == "angle" else f"{x:.1e}"

    heading = ["layer", *(WATCHED[quantity] for quantity in _PER_LAYER)]
    return [heading, *([name, *(cell(q, name) for q in _PER_LAYER)] for name in names)]


def _charts(record: Record, history: dict[str, Any]) -> str:
    steps, marks = history["step"], [finding.step for finding in record.findings]
    colours = layer_colours([layer.name for layer in record.layers])
    left_out, charts = negligible(history, record.layers), []
    for quantity in _PER_LAYER:
        curves = {k: x for k, x in history[quantity].items() if k not in left_out.get(quantity, ())}
        charts.append(chart(quantity, steps, curves, colours, marks))
    if np.isfinite(history["loss"]).any():
        charts.insert(0, chart("loss", steps, {"loss": history["loss"]}, {}, marks))
    return f'<div style="display:flex;flex-wrap:wrap;gap:0.3em 0.8em">{"".join(charts)}</div>'


def _tables(record: Record, history: dict[str, Any]) -> str:
    """The table is also the charts' legend."""
    colours = layer_colours([layer.name for layer in record.layers])

    def table(names: list[str]) -> str:
        heading, *rows = ([html.escape(x) for x in row] for row in _rows(history, names))
        for name, row in zip(names, rows, strict=True):
            row[0] = f'<span style="color:{colours[name]}">■</span>&nbsp;{row[0]}'
        style = "text-align:left;padding:0.1em 0.6em 0.1em 0;overflow-wrap:normal"
        # On a phone the heading may wrap, so that the numbers fit.
        head, *body = (
            f'<tr style="white-space:{"normal" if row is heading else "nowrap"}">'
            + "".join(f"<td style={style!r}>{x}</td>" for x in row)
            + "</tr>"
            for row in (heading, *rows)
        )
        whole = f"<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"
        return f'<div style="overflow-x:auto">{whole}</div>'

    names = _telling(record, history)
    text = f"<p>{_caption(record, history, names)}</p>{table(names)}"
    if len(names) < len(colours):
        title = f"All {len(colours)} layers, from the first, in blue, to the last, in orange"
        text += f"<details><summary>{title}</summary>{table(list(colours))}</details>"
    return text

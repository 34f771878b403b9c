"""Controls as the browser reads them, in static/controls.js, which has an input for each kind."""

from typing import Any

from optlab.core.hyper import Hyper


def describe(kind: str, trait: str, label: str, doc: str = "", **details: Any) -> dict[str, Any]:
    return {"kind": kind, "trait": trait, "label": label, "doc": doc, **details}


def slider(trait: str, label: str, declared: Hyper) -> dict[str, Any]:
    """A slider over `declared.slider`, whose box takes any value within `declared.bounds`."""
    assert declared.slider
    low, high, scale = declared.slider
    return describe("slider", trait, label, declared.doc, low=low, high=high, scale=scale) | {
        "whole": declared.kind is int,
        "zero": scale == "log" and declared.default == 0,
        "bounds": declared.bounds,
        "allowed": declared.allowed,
    }

"""LaTeX as MathML Core, the part that every browser draws.

A node is [tag, attributes, *children], where a child is a node or text.
"""

import html
import re
from collections.abc import Sequence
from typing import Any, TypeAlias
from xml.etree.ElementTree import Element

Node: TypeAlias = list[Any]

_CHILD_COUNTS = {"mfrac": 2, "mroot": 2, "msub": 2, "msup": 2, "msubsup": 3, "mover": 2}
_ACCENTS = {"^": "ˆ", "~": "˜", "¯": "¯"}


def table(rows: Sequence[tuple[str, str]]) -> list[dict[str, Any]]:
    """Each equation's left side, and the pieces of its right."""
    return [{"left": _convert(left), "pieces": _pieces(_convert(right))} for left, right in rows]


def _convert(latex: str) -> list[Node]:
    from latex2mathml.converter import convert_to_element

    # With braces the converter gives the styled letter itself, and not an attribute.
    latex = re.sub(r"(\\math[a-z]+) (\w)", r"\1{\2}", latex)
    # Chromium draws a \big bracket off the line if it has an exponent.
    latex = re.sub(r"\\big\b", "", latex)
    return [_node(child) for child in convert_to_element(latex)[0]] if latex else []


def _node(element: Element) -> Node:
    tag, text = element.tag, html.unescape(element.text or "")
    attributes, children = dict(element.attrib), [_node(child) for child in element]
    if text.startswith("\\") or len(children) != _CHILD_COUNTS.get(tag, len(children)):
        raise ValueError(f"{text or tag} is unknown or incomplete.")
    if tag in ("mi", "mo") and len(text) > 1 and text.isalpha():  # A name such as max.
        tag, attributes = "mo", {"lspace": "0.1em", "rspace": "0.1em"}
    elif tag == "mo" and text in "|‖/⊤":
        attributes = {"lspace": "0", "rspace": "0", "stretchy": "false"} | attributes
    elif tag == "mo" and "minsize" in attributes:
        attributes |= {"lspace": "0", "rspace": "0", "stretchy": "true", "symmetric": "true"}
    elif tag == "mi" and text == "~":
        tag, text, attributes = "mo", "∼", {"lspace": "0.28em", "rspace": "0.28em"}
    elif tag == "mi" and len(text) == 1 and "Α" <= text <= "Ω":
        attributes = {"mathvariant": "normal"}
    elif tag == "mover" and (accent := _ACCENTS.get(children[1][-1])):
        attributes, children[1] = {"accent": "true"}, ["mo", {"stretchy": "false"}, accent]
    elif tag == "mspace" and attributes.get("width", "").startswith("negative"):
        attributes = {}
    return [tag, attributes, text] if text else [tag, attributes, *children]


def _pieces(nodes: list[Node]) -> list[list[Node]]:
    """Browsers do not break a line of maths, so it is cut into pieces that the style may wrap."""
    pieces: list[list[Node]] = [[]]
    depth = 0
    for i, node in enumerate(nodes):
        base = node[2] if node[0] in ("msub", "msup", "msubsup") else node
        sign = base[-1] if base[0] == "mo" else None
        depth += (sign == "(") - (sign == ")")
        is_term = sign in ("+", "−") and i > 1
        is_condition = i > 0 and nodes[i - 1][1].get("width") == "2em"  # After \qquad.
        if depth == 0 and (is_term or is_condition or (node[0] == "mfrac" and len(pieces[-1]) > 7)):
            pieces.append([])
        if is_term and depth == 0:
            base[1]["form"] = "infix"
        pieces[-1].append(node)
    return pieces

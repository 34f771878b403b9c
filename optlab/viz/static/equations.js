// A rule's equations, from the MathML that equations.py made of its docstring.

import { element } from "./dom.js";

const MATHML = "http://www.w3.org/1998/Math/MathML";
const MATH_TAGS = new Set([
  ...["mi", "mn", "mo", "mtext", "mspace", "mrow", "mstyle", "mpadded", "mphantom", "mfrac", "msqrt", "mroot"],
  ...["msub", "msup", "msubsup", "munder", "mover", "munderover", "mtable", "mtr", "mtd"],
]);
const MATH_ATTRIBUTES = new Set([
  ...["accent", "displaystyle", "scriptlevel", "mathvariant", "linethickness", "width"],
  ...["form", "stretchy", "symmetric", "movablelimits", "lspace", "rspace", "minsize", "maxsize"],
]);

/** A docstring may be anyone's, so only listed tags and attributes are made, and strings become text. */
function mathNode(json) {
  if (typeof json === "string") return new Text(json);
  const [tag, attributes, ...children] = json;
  const node = document.createElementNS(MATHML, MATH_TAGS.has(tag) ? tag : "mrow");
  for (const [name, value] of Object.entries(attributes)) {
    if (MATH_ATTRIBUTES.has(name)) node.setAttribute(name, value);
  }
  node.append(...children.map(mathNode));
  return node;
}

function mathOf(nodes) {
  const math = document.createElementNS(MATHML, "math");
  math.setAttribute("displaystyle", "true");
  math.append(...nodes.map(mathNode));
  return math;
}

/**
 * The elements for what equations.py gives. They go in an element of the class "optlab-equations".
 * Browsers disagree on MathML's tables and break no line of it, so rows and pieces are laid out as HTML.
 */
export function equationsOf(json) {
  const cellsOf = ({ left, pieces }) => [mathOf(left), element("div", {}, ...pieces.map(mathOf))];
  return json.map((block) =>
    typeof block === "string"
      ? element("div", { class: "optlab-latex" }, block)
      : element("div", { class: "optlab-aligned" }, ...block.flatMap(cellsOf)),
  );
}

/** An element with attributes and children. Strings become text, never markup. */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  // Without this on the focused element itself, JupyterLab takes the arrow keys.
  if (node.tabIndex >= 0) node.dataset.lmSuppressShortcuts = "true";
  node.append(...children);
  return node;
}

/** Give a node these children, by changing only its text if that will do. New nodes cost a new layout. */
export function refill(node, children) {
  const old = node.childNodes;
  if (old.length !== children.length || children.some((child, i) => child.nodeName !== old[i].nodeName)) {
    return node.replaceChildren(...children);
  }
  children.forEach((child, i) => {
    if (child.nodeType !== Node.TEXT_NODE) refill(old[i], [...child.childNodes]);
    else if (old[i].data !== child.data) old[i].data = child.data;
  });
}

export const setText = (node, text) => refill(node, text ? [new Text(text)] : []);

export const clamp = (x, low, high) => Math.min(Math.max(x, low), high);

export function nearestIndex(values, wanted) {
  if (typeof wanted !== "number") return Math.max(values.indexOf(wanted), 0);
  const gaps = values.map((x) => (typeof x === "number" ? Math.abs(x - wanted) : Infinity));
  return gaps.indexOf(Math.min(...gaps));
}

/** A number to three significant digits, for reading. */
export function short(x) {
  if (x === null || !Number.isFinite(+x)) return "–";
  const size = Math.abs(x);
  const plain = size === 0 || (size >= 1e-3 && size < 1e5);
  const text = plain ? String(+(+x).toPrecision(3)) : x.toExponential(1).replace("+", "");
  return text.replace(/-/g, "−");
}

/** Call `follow` as the pointer is dragged over the node, after a press that `begins` accepts. */
export function onDrag(node, follow, begins = () => true) {
  node.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !begins(event)) return;
    node.setPointerCapture(event.pointerId);
    // A finger may be about to scroll the page, unless the style forbids that.
    if (event.pointerType !== "touch" || getComputedStyle(event.target).touchAction === "none") follow(event);
  });
  node.addEventListener("pointermove", (event) => node.hasPointerCapture(event.pointerId) && follow(event));
}

/** Put text on the clipboard, or else call `select` for the reader to copy it. Gives what to tell them. */
export async function copyText(text, select) {
  try {
    await navigator.clipboard.writeText(text);
    return "Copied to the clipboard.";
  } catch (error) {
    // Browsers keep the clipboard from pages that are not served securely.
    console.debug(error);
    select();
    return "Selected. Press Ctrl+C or ⌘C to copy.";
  }
}

const MOVING_KEY = /^(Arrow|Page|Home$|End$)/;
const EDITING_KEY = /^([acvxyz]|Backspace|Delete)$/i;

/** Whether the browser gives this key a meaning in a focused node. */
function usesKey(node, event) {
  const { key, shiftKey, altKey } = event;
  const isCommand = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  if (key === "Enter") return !(isCommand || shiftKey || altKey);
  if (node.matches("input[type=range]")) return !isCommand && MOVING_KEY.test(key);
  if (!node.matches("select, textarea, input:not([type=checkbox])")) return key === " ";
  return MOVING_KEY.test(key) || (isCommand ? EDITING_KEY.test(key) : key.length === 1 || EDITING_KEY.test(key));
}

/** JupyterLab takes a key as a shortcut, unless the node has this attribute or a listener prevents the default. */
function shareKey(event) {
  const node = event.currentTarget;
  if (node !== event.target) return;
  node.toggleAttribute("data-lm-suppress-shortcuts", usesKey(node, event));
  if (event.key === "Escape") node.closest(".jp-Cell")?.focus({ preventScroll: true });
}

/** An element with attributes and children. Strings become text, never markup. */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  if (node.tabIndex >= 0) node.addEventListener("keydown", shareKey);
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

/** How many pixels a finger may stray in a tap. */
const TAP_SLACK = 8;

/**
 * Call `follow` as the pointer is dragged over the node, after a press that `begins` accepts. A finger may be
 * about to scroll the page, so unless the style forbids that, it counts only once it taps or moves sideways.
 */
export function onDrag(node, follow, begins = () => true) {
  let [press, isDragging] = [null, false];
  node.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !begins(event)) return;
    node.setPointerCapture(event.pointerId);
    press = event;
    isDragging = event.pointerType !== "touch" || getComputedStyle(event.target).touchAction === "none";
    if (isDragging) follow(event);
  });
  for (const type of ["pointermove", "pointerup"]) {
    node.addEventListener(type, (event) => {
      if (event.pointerId !== press?.pointerId || !node.hasPointerCapture(event.pointerId)) return;
      const [across, down] = [Math.abs(event.clientX - press.clientX), Math.abs(event.clientY - press.clientY)];
      isDragging ||= across > Math.max(down, TAP_SLACK);
      if (type === "pointermove" ? isDragging : !isDragging && down <= TAP_SLACK) follow(event);
      if (type === "pointerup") press = null;
    });
  }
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

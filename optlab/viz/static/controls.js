// Inputs bound to the widget's traits. Each returns { node, refresh }.

import { clamp, element, nearestIndex, onDrag, setText } from "./dom.js";

const NOTCHES = 200;
const THUMB_WIDTH = 16;
const BOX_CHARACTERS = 7;
const BOUNDS = {
  at_least: (x, edge) => x >= edge,
  above: (x, edge) => x > edge,
  at_most: (x, edge) => x <= edge,
  below: (x, edge) => x < edge,
};

/** The number, to as many decimals as show about `digits` digits of a range as wide as `span`. */
export const roundedTo = (span, x, digits = 2.6) => +x.toFixed(clamp(Math.ceil(digits - Math.log10(span)), 0, 20));

/** For each scale: value to an even axis, back again, and rounding that suits it. */
const SCALES = {
  linear: [(x) => x, (u) => u, (x, span) => roundedTo(span, x, 2.4)],
  log: [Math.log, Math.exp, (x) => +x.toPrecision(3)],
  log1m: [(x) => -Math.log(1 - x), (u) => 1 - Math.exp(-u), (x) => +(1 - +(1 - x).toPrecision(3)).toFixed(12)],
};

/** Conversions between a value and the notch of a native range input. */
function notches({ low, high, scale, whole, zero }) {
  if (whole && scale === "linear") {
    return { min: low, max: high, toValue: (n) => n, toNotch: (x) => x };
  }
  const [forward, back, round] = SCALES[scale];
  const [first, last] = [forward(low), forward(high)];
  return {
    min: 0,
    max: NOTCHES,
    toValue(notch) {
      if (zero && notch === 0) return 0;
      const x = clamp(round(back(first + ((last - first) * notch) / NOTCHES), high - low), low, high);
      return whole ? Math.round(x) : x;
    },
    toNotch: (x) => Math.round(((forward(clamp(x, low, high)) - first) / (last - first)) * NOTCHES),
  };
}

/** A number for a narrow box. The box may cut off decimals, but digits must make room for an exponent. */
function boxText(x) {
  if (x === 0 || (Math.abs(x) >= 1e-3 && Math.abs(x) < 1e6)) return String(+x.toPrecision(15));
  const texts = [3, 2, 1].map((digits) => (+x.toPrecision(digits)).toExponential().replace("+", ""));
  return texts.find((text) => text.length <= BOX_CHARACTERS);
}

/** The number that some text spells, or NaN. A comma is a decimal point, unless it could mark thousands. */
function typedNumber(text) {
  const plain = text.replace(/[\s_]/g, "").replace(/[−–]/g, "-");
  return /^([+-]?[1-9]\d{0,2},\d{3})?$/.test(plain) ? NaN : Number(plain.replace(",", "."));
}

/** The number that some text spells, or null if it is none that the control allows. */
export function allowedNumber({ bounds = {}, whole = false }, text) {
  const x = typedNumber(text);
  const inside = Object.entries(bounds).every(([word, edge]) => BOUNDS[word](x, edge));
  return inside && Number.isFinite(x) && (!whole || Number.isInteger(x)) ? x : null;
}

/** Why the control does not take this text, or "" if it does. */
function refusalOf(control, text) {
  if (allowedNumber(control, text) !== null) return "";
  const isUnclear = text.includes(",") && Number.isNaN(typedNumber(text));
  return isUnclear
    ? `The comma in ${text} is unclear. Write decimals with a point, and thousands with no comma.`
    : `${control.label} must be ${control.allowed}.`;
}

const spaced = (label) => label.replaceAll("_", " ");
const nameOf = (label) => element("span", { class: "optlab-name" }, spaced(label));
const sliderRow = ({ label, doc }, ...parts) =>
  element("div", { class: "optlab-slider", title: doc }, nameOf(label), ...parts);

/** A native range input, which tells `move` the notch that it was moved to. */
export function rangeInput(name, { min = 0, max = 100 }, move) {
  const range = element("input", { type: "range", min, max, "aria-label": name });
  // A browser moves the thumb to a finger that only means to scroll. So under a finger, `onDrag` alone moves it.
  let held = null;
  range.addEventListener("input", () => {
    if (held === null) move(+range.value);
    else range.value = held;
  });
  range.addEventListener("touchstart", () => (held = range.value), { passive: true });
  for (const type of ["touchend", "touchcancel"]) range.addEventListener(type, () => (held = null));
  function follow({ clientX }) {
    const { left, width } = range.getBoundingClientRect();
    const share = (clientX - left - THUMB_WIDTH / 2) / (width - THUMB_WIDTH);
    range.value = +range.min + share * (range.max - range.min);
    if (held !== null) held = range.value;
    move(+range.value);
  }
  onDrag(range, follow, (event) => event.pointerType === "touch" && !range.disabled);
  return range;
}

/** A slider, with a box that takes any allowed value, also beyond the slider's ends. */
function slider(control, get, set, owner) {
  const { min, max, toValue, toNotch } = notches(control);
  const name = `${owner} ${control.label}`.trim();
  const range = rangeInput(name, { min, max }, (notch) => set({ [control.trait]: toValue(notch) }));
  const fault = element("div", { class: "optlab-fault", role: "alert" });
  let shown;
  function commit() {
    // The box may show fewer digits than the value has.
    const text = box.value === box.defaultValue ? String(shown) : box.value;
    fault.textContent = refusalOf(control, text);
    if (!fault.textContent) set({ [control.trait]: allowedNumber(control, text) });
  }
  const box = element("input", {
    type: "text",
    "aria-label": `${name}, typed`,
    onchange: commit,
    // JupyterLab keeps Enter from causing a change event.
    onkeydown: (event) => event.key === "Enter" && commit(),
  });
  return {
    node: sliderRow(control, range, box, fault),
    refresh() {
      const value = get(control.trait);
      if (value === shown) return;
      shown = value;
      // Several notches can round to one value. The thumb must be free to pass over them.
      if (toValue(+range.value) !== value) range.value = toNotch(value);
      range.setAttribute("aria-valuetext", value);
      box.value = box.defaultValue = boxText(value);
      box.title = value;
      // A linked widget can give any value.
      fault.textContent = refusalOf(control, String(value));
    },
  };
}

/** A slider that stops only at `values`. */
function steppedSlider(control, get, set) {
  const { trait, label, values } = control;
  const range = rangeInput(label, { max: values.length - 1 }, (notch) => set({ [trait]: values[notch] }));
  const shown = element("output", {});
  return {
    node: sliderRow(control, range, shown),
    refresh() {
      const x = get(trait);
      range.value = nearestIndex(values, x);
      const rounded = Math.abs(x) < 1e-4 ? (+x.toPrecision(3)).toExponential() : +x.toPrecision(5);
      shown.textContent = Number.isInteger(x) ? x : rounded;
      range.setAttribute("aria-valuetext", shown.textContent);
    },
  };
}

function patternBox(control, get, set) {
  const { trait, label, unshared } = control;
  const fault = element("div", { class: "optlab-fault", role: "alert" });
  const box = element("input", { type: "text", class: "optlab-pattern", "aria-label": label, spellcheck: "false" });
  box.addEventListener("input", () => {
    try {
      new RegExp(box.value);
    } catch {
      fault.textContent = "Not yet a regular expression. The figure shows the last one that was.";
      return;
    }
    const found = new RegExp(unshared).exec(box.value);
    fault.textContent = found ? `A browser reads ${found[1]} otherwise than Python. Write the pattern without it.` : "";
    if (!found) set({ [trait]: box.value });
  });
  let shown;
  return {
    node: sliderRow(control, box, fault),
    refresh() {
      if (get(trait) !== shown && get(trait) !== box.value) box.value = get(trait);
      shown = get(trait);
    },
  };
}

export function checkbox(label, attributes, isOn, turn) {
  const input = element("input", { type: "checkbox", onchange: () => turn(input.checked) });
  return {
    node: element("label", { class: "optlab-switch", ...attributes }, input, label),
    refresh: () => (input.checked = isOn()),
  };
}

/** A control's value as text, for when nothing could act on a change to it. */
export function fixedValue(control, get) {
  const text = () => `${spaced(control.label)} = ${get(control.trait)}`;
  const node = element("div", { class: "optlab-fixed" }, text());
  return { node, refresh: () => setText(node, text()) };
}

export function choice(label, options, current, choose) {
  const select = element(
    "select",
    { onchange: () => choose(select.value) },
    ...options.map(([value, text]) => element("option", { value }, text)),
  );
  return {
    node: element("label", { class: "optlab-choice" }, nameOf(label), select),
    refresh: () => (select.value = current()),
  };
}

function menu({ trait, label, values }, get, set) {
  const options = values.map((x, i) => [i, String(x)]);
  const current = () => values.indexOf(get(trait));
  return choice(label, options, current, (i) => set({ [trait]: values[+i] }));
}

function toggle({ trait, label, doc }, get, set) {
  const isOn = () => get(trait);
  return checkbox(spaced(label), { title: doc }, isOn, (on) => set({ [trait]: on }));
}

const INPUTS = { slider, stepped: steppedSlider, pattern: patternBox, menu, switch: toggle };

/** The input for a control from controls.py. `owner` completes its accessible name. */
export const inputFor = (control, get, set, owner = "") => INPUTS[control.kind](control, get, set, owner);

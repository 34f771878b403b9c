// The playground's settings as the fragment of its address. Nothing in a link is trusted.

import { allowedNumber } from "./controls.js";

const FARTHEST = 1e11;
const SWITCH_WORDS = new Map([
  ["true", true],
  ["1", true],
  ["false", false],
  ["0", false],
]);

/** As a window, it means the landscape's own, where a formula would otherwise get one fitted to its runs. */
export const OWN_WINDOW = "default";

const quoted = (text) => `“${text.length > 40 ? `${text.slice(0, 39)}…` : text}”`;

/** The fields of an address. An encoder writes a space as +, but in a formula written by hand it is a plus. */
export function fieldsIn(address) {
  const isEncoded = (pair) => /%(2[1-9a-f]|3d|5[b-e]|7[b-d])/i.test(pair);
  const pairs = (address.hash.slice(1) || address.search.slice(1)).split("&");
  const kept = pairs.map((pair) => (pair.startsWith("f=") && !isEncoded(pair) ? pair.replaceAll("+", "%2B") : pair));
  return new Map(new URLSearchParams(kept.join("&")));
}

/** The fragment for some fields. Commas stay as they are, so that a link can be read and edited. */
export function fragmentOf(fields) {
  return `#${new URLSearchParams([...fields]).toString().replaceAll("%2C", ",").replaceAll("+", "%20")}`;
}

function numbersIn(text, count, farthest = Number.MAX_VALUE) {
  const numbers = text
    .split(",")
    .map((each) => allowedNumber({ bounds: { at_least: -farthest, at_most: farthest } }, each));
  return numbers.length === count && !numbers.includes(null) ? numbers : null;
}

/** A link's fields, to be taken one by one. `faults` says what had to be left out, and why. */
export function readLink(given) {
  const [fields, faults] = [new Map(given), []];

  /** The field as `parse` reads it, or else `usual`. */
  function take(name, usual, allowed, parse) {
    if (!fields.has(name)) return usual;
    const text = String(fields.get(name));
    const value = parse(text);
    fields.delete(name);
    if (value === null) faults.push(`${name} must be ${allowed}, not ${quoted(text)}.`);
    return value ?? usual;
  }

  const oneOf = (name, usual, values) =>
    take(name, usual, `one of ${values.join(", ")}`, (text) => values.find((x) => `${x}` === text) ?? null);

  return {
    oneOf,
    optimizers: ({ optimizers, first, styles }) =>
      take("optimizers", first, "a list of optimizers' names", (text) => {
        const names = text.split(",").filter((name) => {
          if (!Object.hasOwn(optimizers, name)) faults.push(`There is no optimizer named ${quoted(name)}.`);
          return Object.hasOwn(optimizers, name);
        });
        if (names.length > styles.length) faults.push(`Only ${styles.length} optimizers fit.`);
        return names.length ? names.slice(0, styles.length) : first;
      }),
    /** The optimizer whose rule is being edited, with the code still `packed`, or null. */
    rule({ optimizers, editing }) {
      if (!editing && (fields.has("edit") || fields.has("code"))) {
        faults.push("This copy of the playground has no Python to run an edited rule. Open the link in the book's.");
        return null;
      }
      const name = take("edit", null, "an optimizer's name", (text) => (Object.hasOwn(optimizers, text) ? text : null));
      return name && { name, packed: take("code", undefined, "", String) };
    },
    /** Take the fields that `isWanted`, unread. */
    setAside: (isWanted) => [...fields].filter((field) => isWanted(...field) && fields.delete(field[0])),
    /** The formula, if there is one and `check` does not throw at it. */
    formula: (check) =>
      take("f", undefined, "", (text) => {
        try {
          check(text);
          return text;
        } catch (error) {
          faults.push(`The formula ${quoted(text)} has a mistake. ${error.message}`);
        }
      }),
    start: (usual) =>
      take("start", usual, `${usual.flat().length} numbers, each within ±1e11`, (text) => {
        const numbers = numbersIn(text, usual.flat().length, FARTHEST);
        return numbers && usual.map((row) => (Array.isArray(row) ? numbers.splice(0, row.length) : numbers.shift()));
      }),
    window: () =>
      take("window", null, "left,right,bottom,top, with each pair rising", (text) => {
        if (text === OWN_WINDOW) return undefined;
        const [left, right, bottom, top] = numbersIn(text, 4, 1e100) ?? [];
        const rises = (low, high) => high - low > Math.max(1e-13 * Math.abs(high), 1e-100);
        return rises(left, right) && rises(bottom, top)
          ? [
              [left, right],
              [bottom, top],
            ]
          : null;
      }),
    playhead: (usual, steps) =>
      take("playhead", usual, `a step from 0 to ${steps}`, (text) =>
        allowedNumber({ bounds: { at_least: 0, at_most: steps }, whole: true }, text),
      ),
    /** A network's points, each as [x, y, class]. */
    points: (usual, most) =>
      take("points", usual, `up to ${most} points as x,y,class, with each class 0 or 1`, (text) => {
        if (!text) return [];
        const count = text.split(",").length / 3;
        const numbers = Number.isInteger(count) && count <= most ? numbersIn(text, 3 * count, FARTHEST) : null;
        const points = numbers && Array.from({ length: count }, (_, i) => numbers.slice(3 * i, 3 * i + 3));
        return points?.every(([, , label]) => label === 0 || label === 1) ? points : null;
      }),
    camera: (usual) =>
      take("camera", usual, "an azimuth, and an elevation from 0 to 90", (text) => {
        const angles = numbersIn(text, 2, 1e6);
        return angles?.[1] >= 0 && angles[1] <= 90 ? angles : null;
      }),
    value(control) {
      const { kind, trait, value } = control;
      if (kind === "menu") return oneOf(trait, value, control.values);
      if (kind === "switch") return take(trait, value, "true or false", (text) => SWITCH_WORDS.get(text) ?? null);
      return take(trait, value, control.allowed, (text) => allowedNumber(control, text));
    },
    faults: () => [...faults, ...[...fields.keys()].map((name) => `There is no setting named ${quoted(name)}.`)],
  };
}

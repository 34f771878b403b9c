// The playground's settings as the fragment of its address. Nothing in a link is trusted.

import { allowedNumber } from "./controls.js";

const FARTHEST_START = 1e6;
const SWITCH_WORDS = new Map([
  ["true", true],
  ["1", true],
  ["false", false],
  ["0", false],
]);

const quoted = (text) => `“${text.length > 40 ? `${text.slice(0, 39)}…` : text}”`;

/** A link's fields, to be taken one by one. `faults` says what had to be left out, and why. */
export function readLink(address) {
  const fields = new Map(new URLSearchParams(address.hash.slice(1) || address.search));
  const faults = [];

  /** The field as `parse` reads it, or else `usual`. */
  function take(name, usual, allowed, parse) {
    if (!fields.has(name)) return usual;
    const text = fields.get(name);
    const value = parse(text);
    fields.delete(name);
    if (value === null) faults.push(`${name} must be ${allowed}, not ${quoted(text)}.`);
    return value ?? usual;
  }

  return {
    optimizers: ({ optimizers, first, styles }) =>
      take("optimizers", first, "a list of optimizers' names", (text) => {
        const names = text.split(",").filter((name) => {
          if (!Object.hasOwn(optimizers, name)) faults.push(`There is no optimizer named ${quoted(name)}.`);
          return Object.hasOwn(optimizers, name);
        });
        if (names.length > styles.length) faults.push(`Only ${styles.length} optimizers fit.`);
        return names.length ? names.slice(0, styles.length) : first;
      }),
    problem: ({ landscapes, problem }) =>
      take("problem", problem, `one of ${Object.keys(landscapes).join(", ")}`, (text) =>
        Object.hasOwn(landscapes, text) ? text : null,
      ),
    start: (usual) =>
      take("start", usual, `${usual.flat().length} numbers, each within ±${FARTHEST_START}`, (text) => {
        const bounds = { at_least: -FARTHEST_START, at_most: FARTHEST_START };
        const numbers = text.split(",").map((each) => allowedNumber({ bounds }, each));
        if (numbers.length !== usual.flat().length || numbers.includes(null)) return null;
        return usual.map((row) => (Array.isArray(row) ? numbers.splice(0, row.length) : numbers.shift()));
      }),
    value: (control) =>
      control.kind === "switch"
        ? take(control.trait, control.value, "true or false", (text) => SWITCH_WORDS.get(text) ?? null)
        : take(control.trait, control.value, control.allowed, (text) => allowedNumber(control, text)),
    faults: () => [...faults, ...[...fields.keys()].map((name) => `There is no setting named ${quoted(name)}.`)],
  };
}

/** The fragment for some fields. Commas stay as they are, so that a link can be read and edited. */
export function fragmentOf(fields) {
  return `#${new URLSearchParams(fields).toString().replaceAll("%2C", ",")}`;
}

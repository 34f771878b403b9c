// From a figure's specification and its settings, to parts that hold plain numbers and text.

import { arrays } from "./arrays.js";
import { clamp, nearestIndex } from "./dom.js";
import { compile } from "./runtime.js";

/** A number in a Python format such as ".2f", ",d" or "+.1%". */
function formatted(x, how) {
  if (!Number.isFinite(x)) return x > 0 ? "∞" : x < 0 ? "−∞" : "–";
  const [, plus, comma, digits, type] = how.match(/^(\+?)(,?)(?:\.(\d+))?(.?)$/);
  const places = +(digits ?? (type === "d" ? 0 : 6));
  const fixed = (y) =>
    y.toLocaleString("en-US", { minimumFractionDigits: places, maximumFractionDigits: places, useGrouping: !!comma });
  let text;
  if (type === "e" || Math.abs(x) >= 1e15) text = x.toExponential(Math.min(places, type === "e" ? 20 : 1));
  else if (type === "%") text = `${fixed(100 * x)}%`;
  else if (type === "f" || type === "d") text = fixed(x);
  else if (!digits && Number.isInteger(x)) text = x.toLocaleString("en-US", { useGrouping: !!comma });
  else {
    const rounded = +x.toPrecision(digits || type ? Math.max(places, 1) : 12);
    text = rounded && Math.abs(rounded) < 1e-4 ? rounded.toExponential() : String(rounded);
  }
  return (plus && x >= 0 ? "+" : "") + text.replace("e+", "e").replace(/-/g, "−");
}

/** The settings nearest to these for which a scene is stored. It leaves out those that a program follows. */
export function storedSettings(spec, get) {
  const fixed = Object.entries(spec.first).filter(([name]) => !spec.traced.includes(name));
  const nearest = spec.grid.map(([name, values]) => [name, values[nearestIndex(values, get(name))]]);
  return Object.fromEntries([...fixed, ...nearest]);
}

/** The scene that was stored for these settings, or for the nearest ones. */
export function storedScene(spec, get) {
  const index = spec.grid.reduce((at, [name, values]) => at * values.length + nearestIndex(values, get(name)), 0);
  return spec.scenes[index];
}

/** A scene's parts. Each array becomes a Float64Array with a `shape`. */
export function partsOf(scene, pool, inputs) {
  const outputs = scene.program ? compile(pool[scene.program])(inputs, arrays) : [];
  function word(piece) {
    if (typeof piece === "string") return piece;
    const [x, how] = [resolve(piece.value)[0], resolve(piece.how)];
    if (typeof how === "string") return formatted(x, how);
    return how[clamp(Math.round(x), 0, how.length - 1)] ?? "–";
  }
  function resolve(x) {
    if (Array.isArray(x)) return x.map(resolve);
    if (x === null || typeof x !== "object") return x;
    if (x.words) return x.words.map(word).join("");
    if (!x.shape) return Object.fromEntries(Object.entries(x).map(([name, value]) => [name, resolve(value)]));
    const values = x.data ? pool[x.data].map((entry) => entry ?? NaN) : outputs[x.output];
    return Object.assign(new Float64Array(values), { shape: x.shape });
  }
  return scene.parts.map((key) => resolve(pool[key]));
}

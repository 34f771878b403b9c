// The function that is being minimised: a named landscape or a typed formula, and the row that picks it.

import { choice, fixedValue } from "./controls.js";
import { element, setText } from "./dom.js";
import { formulaBox } from "./formula_box.js";
import { formulaObjective } from "./formula_objective.js";
import { parseFormula } from "./formula_parser.js";
import { objectiveOf } from "./runtime.js";

export const FORMULA = "formula";

/** Places to start, as shares of the way across and down a window. */
const START_SHARES = [1 / 6, 5 / 6, 1 / 3, 2 / 3, 0.42, 0.58, 0.05, 0.95];

/** A formula as a ground. `known` has values for some letters, and the others are at their start. */
export function typedGround(spec, text, known) {
  const [parsed, entry] = [parseFormula(text, spec.language), spec.landscapes[FORMULA]];
  const letters = Object.fromEntries(parsed.letters.map((name) => [name, known[name] ?? entry.letter.value]));
  const f = formulaObjective(parsed, Object.values(letters), spec.language);
  return { landscape: { ...entry, title: text }, f, letters, shape: [text, letters] };
}

const isDefinedAt = (f, point) => f(...point).every(Number.isFinite);

/** The first of some starts where the function is defined, trying `wanted` before the others. */
export function suitableStart({ f, landscape }, wanted = landscape.start, window = landscape.window) {
  const [[left, right], [bottom, top]] = window;
  const along = (from, to, share) => +(from + share * (to - from)).toPrecision(6);
  const others = START_SHARES.flatMap((a) => START_SHARES.map((b) => [along(left, right, a), along(top, bottom, b)]));
  const isInside = ([x, y]) => left <= x && x <= right && bottom <= y && y <= top;
  const usual = wanted === landscape.start && !isInside(wanted) ? [] : [wanted];
  return [...usual, ...others].find((point) => isDefinedAt(f, point)) ?? wanted;
}

/** A function that gives { landscape, f, letters, shape }. `shape` changes whenever `f` does. */
export function groundKeeper(spec, get) {
  let [key, ground] = [null, null];
  return () => {
    const [name, landscape] = [get("problem"), spec.landscapes[get("problem")]];
    const h = name === FORMULA ? [get("f"), get("letters")] : landscape.program?.inputs.map(get);
    if (key === JSON.stringify([name, h])) return ground;
    key = JSON.stringify([name, h]);
    if (name === FORMULA) ground = typedGround(spec, ...h);
    else ground = { landscape, f: h && objectiveOf(landscape.program, h), letters: {}, shape: [name, h] };
    return ground;
  };
}

/**
 * The menu of landscapes, with the box for a formula. `choose(values)` sets another landscape.
 * Only `offered` landscapes are listed, and none means no choice.
 */
export function groundBar(spec, offered, { get, set, choose, fitting }) {
  const isTyped = () => get("problem") === FORMULA;
  // A half-typed formula may lack a letter, or be undefined at the start. What the reader set outlasts it.
  const known = {};
  let wanted, placed;

  function type(f) {
    const ground = typedGround(spec, f, Object.assign(known, get("letters")));
    if (!isTyped()) wanted = undefined;
    else if (`${get("start")}` !== `${placed}`) wanted = get("start");
    placed = suitableStart(ground, wanted, (isTyped() && fitting.chosen()) || undefined);
    const values = { f, letters: ground.letters, start: placed };
    if (isTyped()) set(values);
    else choose({ ...values, problem: FORMULA, window: null });
  }

  function pick(problem) {
    if (problem === FORMULA) type(get("f"));
    else choose({ problem, start: spec.landscapes[problem].start, window: null });
  }

  const options = offered.map((name) => [name, spec.landscapes[name].title]);
  const menu = offered.length
    ? choice("landscape", options, () => get("problem"), pick)
    : fixedValue({ label: "landscape", trait: "problem" }, get);
  const boxes = offered.includes(FORMULA) ? [formulaBox(spec.language, () => (isTyped() ? get("f") : ""), type)] : [];
  const lesson = element("span", { class: "optlab-lesson" });
  return {
    node: element("div", { class: "optlab-ground" }, menu.node, ...boxes.map((box) => box.node), lesson),
    refresh() {
      for (const input of [menu, ...boxes]) input.refresh();
      setText(lesson, isTyped() && !boxes.length ? get("f") : spec.landscapes[get("problem")].lesson);
    },
  };
}

// What generated programs need around them: a bounded loop, random numbers, and the run itself.
// There is no optimizer and no landscape here. Those arrive as source, traced from Python.

import { eigh, solve } from "./linalg.js";

/** Run `body` on the carry until it says done. `state` and the results are [done, ...carry]. */
function repeat(limit, state, body) {
  for (let turn = 0; turn < limit && !state[0]; turn++) state = body(...state.slice(1));
  return state;
}

const runtime = { repeat, uniform, eigh, solve };
const compiled = new Map();

export function compile(source) {
  if (!compiled.has(source)) compiled.set(source, new Function("runtime", `return ${source}`)(runtime));
  return compiled.get(source);
}

function scramble(x) {
  x = Math.imul(x ^ (x >>> 16), 0x7feb352d);
  x = Math.imul(x ^ (x >>> 15), 0x846ca68b);
  return (x ^ (x >>> 16)) >>> 0;
}

/** The numbers that arrays/random.py draws. */
export function uniform(key, ...counters) {
  for (const counter of counters) key = scramble(key ^ scramble(counter + 0x9e3779b9));
  return ((key >>> 9) * 2 + 1) / 2 ** 24;
}

/** Standard normal numbers, from this stream and the next. By default, one step's gradient noise before it is scaled. */
export function normals(key, step, count, stream = 1) {
  return Array.from({ length: count }, (_, i) => {
    const [u, v] = [uniform(key, step, stream, i), uniform(key, step, stream + 1, i)];
    return Math.sqrt(-2 * Math.log(u)) * Math.cos(2 * Math.PI * v);
  });
}

const keptNoise = { key: null, count: null, steps: [] };

/** As `normals`. Every run of a figure, and every move of a slider, meets the same ones. */
function keptNormals(key, step, count) {
  if (keptNoise.key !== key || keptNoise.count !== count) Object.assign(keptNoise, { key, count, steps: [] });
  keptNoise.steps[step] ??= normals(key, step, count);
  return keptNoise.steps[step];
}

/** A problem's program as f(...w) => [loss, ...gradient], with f.hvp(...w, ...v) beside it. */
export function objectiveOf({ source, hvp }, h) {
  const [f, product] = [compile(source), compile(hvp)];
  return Object.assign((...w) => f(w, h), { hvp: (...wv) => product(wv, h) });
}

/**
 * The rows of a run: the start, then one for each step until it diverges. `last` is the row at which it did.
 * After `cut` steps, the state's entries named in `drop` are reset. A `schedule` puts each step's rate last in `h`.
 * With `patience`, the run is given up after that many milliseconds, and `isGivenUp`.
 */
export function walk(variant, h, f, { start, steps, noise, key, cut, drop, schedule, patience }) {
  const begin = compile(variant.begin);
  const advance = compile(variant.advance);
  const { layout } = variant;
  const [rows, tilt] = [[], new Float64Array(start.length)];
  if (schedule) h[h.length - 1] = schedule.at(0);
  const deadline = patience && performance.now() + patience;
  let row = begin(start, h, f);
  for (let step = 0; row[layout.sound[0]]; step++) {
    rows.push(row);
    if (step === steps) break;
    if (deadline && performance.now() > deadline) return Object.assign(rows, { last: null, isGivenUp: true });
    if (step === cut) {
      const fresh = begin(column(row, layout.w), h, f);
      row = row.slice();
      for (const name of drop) {
        const place = layout[`/${name}`];
        if (place) row.splice(...place, ...column(fresh, place));
      }
    }
    if (noise) {
      const unit = keptNormals(key, step, tilt.length);
      for (let i = 0; i < tilt.length; i++) tilt[i] = noise * unit[i];
    }
    if (schedule) h[h.length - 1] = schedule.at(row[layout["/@step"][0]]);
    row = advance(row, h, f, tilt);
    schedule?.observe(row[layout.loss[0]]);
  }
  return Object.assign(rows, { last: row[layout.sound[0]] ? null : row });
}

export function column(row, [offset, length]) {
  return row.slice(offset, offset + length);
}

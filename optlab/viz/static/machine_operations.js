// numpy's operations on flat arrays, for machine.js. Each takes the cells of its arguments, and gives the shape of its
// result and a function. That function fills the array that it is passed, or returns one that holds the result.

import { arrays } from "./arrays.js";
import { eigh, solve } from "./linalg.js";
import { compile } from "./runtime.js";

export const sizeOfShape = (shape) => shape.reduce((a, b) => a * b, 1);

const stridesOf = (shape) => shape.map((_, axis) => sizeOfShape(shape.slice(axis + 1)));

/** For each entry of a view, its place in an array of `size` entries. */
function placesOf(size, offset, shape, strides) {
  const places = arrays.fill(size, (i) => i);
  return Int32Array.from(shape.length ? arrays.view(places, offset, shape, strides) : [offset]);
}

function gathered(x, offset, shape, strides) {
  const places = placesOf(sizeOfShape(x.shape), offset, shape, strides);
  function gather(out) {
    const from = x.read();
    for (let i = 0; i < places.length; i++) out[i] = from[places[i]];
  }
  return [shape, gather];
}

/** For each entry of an array of the shape `whole`, the place of the entry of `shape` that is broadcast to it. */
function broadcastPlaces(shape, whole) {
  const strides = stridesOf(shape).map((stride, axis) => (shape[axis] === 1 ? 0 : stride));
  return placesOf(sizeOfShape(shape), 0, whole, [...Array(whole.length - shape.length).fill(0), ...strides]);
}

/** One loop over the entries, compiled from the operator's `template`. */
export function elementwise(op, template, args) {
  const rank = Math.max(...args.map(({ shape }) => shape.length));
  const shape = Array.from({ length: rank }, (_, i) => Math.max(...args.map((x) => x.shape.at(i - rank) ?? 1)));
  const sizes = args.map((x) => sizeOfShape(x.shape));
  const isWhole = sizes.map((size) => size === sizeOfShape(shape));
  const places = args.map((x, k) => (isWhole[k] || sizes[k] === 1 ? null : broadcastPlaces(x.shape, shape)));
  const entry = (k) => `x${k}[${isWhole[k] ? "i" : places[k] ? `places[${k}][i]` : 0}]`;
  const loop = compile(`(out, places, ${args.map((_, k) => `x${k}`)}) => {
    for (let i = 0; i < out.length; i++) out[i] = ${template.replace(/\{(\d)\}/g, (_, k) => entry(k))};
  }`);
  const [a, b, c, d] = args;
  if (op !== "where" || sizes[0] > 1) {
    return [shape, (out) => loop(out, places, a.read(), b?.read(), c?.read(), d?.read())];
  }
  // One condition for all the entries: the branch that is not taken is never worked out.
  function choose(out) {
    const k = a.read()[0] ? 1 : 2;
    const chosen = args[k].read();
    return isWhole[k] ? chosen : loop(out, places, a.read(), chosen, chosen);
  }
  return [shape, choose];
}

function product([a, b]) {
  const inner = b.shape[0];
  const [height, width] = [sizeOfShape(a.shape) / inner, sizeOfShape(b.shape) / inner];
  return [
    [...a.shape.slice(0, -1), ...b.shape.slice(1)],
    (out) => multiplyInto(out, a.read(), b.read(), height, inner, width),
  ];
}

/** Most of a step's time is spent here. Four columns at once keep their sums in registers. */
function multiplyInto(out, a, b, height, inner, width) {
  for (let i = 0; i < height; i++) {
    const [from, end] = [i * inner, (i + 1) * inner];
    let j = 0;
    for (; j + 4 <= width; j += 4) {
      let s0 = 0;
      let s1 = 0;
      let s2 = 0;
      let s3 = 0;
      for (let k = from, at = j; k < end; k++, at += width) {
        s0 += a[k] * b[at];
        s1 += a[k] * b[at + 1];
        s2 += a[k] * b[at + 2];
        s3 += a[k] * b[at + 3];
      }
      out[i * width + j] = s0;
      out[i * width + j + 1] = s1;
      out[i * width + j + 2] = s2;
      out[i * width + j + 3] = s3;
    }
    for (; j < width; j++) {
      let sum = 0;
      for (let k = from, at = j; k < end; k++, at += width) sum += a[k] * b[at];
      out[i * width + j] = sum;
    }
  }
}

function reduction([x], [kind, axes, keepsAxes]) {
  const kept = x.shape.map((length, axis) => (axes.includes(axis) ? 1 : length));
  const places = broadcastPlaces(kept, x.shape);
  function add(out) {
    const from = x.read();
    out.fill(0);
    for (let i = 0; i < places.length; i++) out[places[i]] += from[i];
    if (kind === "mean") for (let i = 0; i < out.length; i++) out[i] /= places.length / out.length;
  }
  function extreme(out) {
    const [from, pick] = [x.read(), Math[kind]];
    out.fill(pick()); // Of no numbers at all, Math.max gives -Infinity and Math.min Infinity.
    for (let i = 0; i < places.length; i++) out[places[i]] = pick(out[places[i]], from[i]);
  }
  const shape = keepsAxes ? kept : x.shape.filter((_, axis) => !axes.includes(axis));
  return [shape, kind === "sum" || kind === "mean" ? add : extreme];
}

export const OPERATIONS = {
  constant: (_, [shape, values]) => [shape, (out) => out.set(values.map(Number))],
  fill: ([x], value) => [x.shape, (out) => out.fill(value)],
  reshape: ([x], shape) => [shape, () => x.read()],
  view: ([x], layout) => gathered(x, ...layout),
  transpose([x], order) {
    const [shape, strides] = [x.shape, stridesOf(x.shape)].map((each) => order.map((axis) => each[axis]));
    return gathered(x, 0, shape, strides);
  },
  take: ([table, index]) => [[], (out) => out.fill(table.read()[index.read()[0]])],
  stack: (parts) => [[parts.length, ...parts[0].shape], () => arrays.join(...parts.map((part) => part.read()))],
  reduce: reduction,
  matmul: product,
  /** A row of eigenvalues, above the eigenvectors. */
  eigh: ([a]) => [[a.shape[0] + 1, a.shape[0]], (out) => out.set(eigh(a.shape[0], [...a.read()]))],
  solve: ([a, b]) => [b.shape, (out) => out.set(solve(a.shape[0], [...a.read(), ...b.read()]))],
};

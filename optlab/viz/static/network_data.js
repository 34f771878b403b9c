// The points, the first weights and the batches of a network: the numbers that problems/supervised.py draws.

import { normals, uniform } from "./runtime.js";

/** As `optlab.random.permutation`. */
function permutation(key, count, step) {
  const draws = (stream) => Array.from({ length: count }, (_, i) => uniform(key, step, stream, i));
  const [fine, coarse] = [draws(7), draws(8)];
  return [...coarse.keys()].sort((i, j) => coarse[i] - coarse[j] || fine[i] - fine[j]);
}

/** The points of the chosen problem, as [x, y, class]. */
export function pointsOf(spec, get) {
  const [clean, noise] = [spec.patterns[get("problem")], get("noise")];
  if (!clean) return get("points");
  return clean.map((xy, i) => [...xy.map((x, axis) => x + noise * spec.scatter[i][axis]), spec.labels[i]]);
}

/** The share of so many points that is held out. As in `Task.options`, it is none of a few. */
export const heldShare = (spec, count) => (count < spec.fewest_to_split ? 0 : spec.validation);

/** The points to train on, and those that are held out. */
export function splitPoints(spec, points) {
  const share = heldShare(spec, points.length) * points.length;
  if (!share) return { train: points, heldOut: [] };
  // Python rounds a half to the even side.
  const held = Math.max(share % 2 === 0.5 ? Math.floor(share) : Math.round(share), 1);
  const order = permutation(spec.split_key, points.length, 0);
  const [train, heldOut] = [order.slice(0, -held).sort((i, j) => i - j), order.slice(-held)];
  return { train: train.map((i) => points[i]), heldOut: heldOut.map((i) => points[i]) };
}

export function batchOf(points) {
  const [x, y] = [new Float64Array(2 * points.length), new Float64Array(points.length)];
  for (let i = 0; i < points.length; i++) [x[2 * i], x[2 * i + 1], y[i]] = points[i];
  return { x, y };
}

/** A function from a step to its batch. Each pass through the points has its own order. */
export function batchDrawer(points, size, key) {
  if (size >= points.length) {
    const all = batchOf(points);
    return () => all;
  }
  let pass = { number: -1, order: [] };
  function pointAt(place) {
    const number = Math.floor(place / points.length);
    if (number !== pass.number) pass = { number, order: permutation(key, points.length, number) };
    return points[pass.order[place % points.length]];
  }
  return (step) => batchOf(Array.from({ length: size }, (_, i) => pointAt(step * size + i)));
}

export const layerNames = (hidden) => [...hidden.map((_, i) => `hidden${i}`), "output"];

/** The shape of each parameter by its name, from the first layer to the last. */
export function shapesOfLayers(hidden) {
  const sizes = [2, ...hidden, 1];
  return Object.fromEntries(
    layerNames(hidden).flatMap((layer, i) => [
      [`${layer}/weight`, [sizes[i + 1], sizes[i]]],
      [`${layer}/bias`, [sizes[i + 1]]],
    ]),
  );
}

/** As `optlab.random.initial_values`. */
export function firstWeights(shapes, keys) {
  const values = (name, [rows, columns]) =>
    columns ? normals(keys[name], 0, rows * columns, 2).map((z) => z * columns ** -0.5) : rows;
  return Object.fromEntries(
    Object.entries(shapes).map(([name, shape]) => [name, new Float64Array(values(name, shape))]),
  );
}

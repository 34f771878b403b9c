// A function's heights over a window, and the scale on which they are drawn.

import { clamp } from "./dom.js";
import { roundestBetween, tickLabel } from "./numbers.js";

export const BANDS = 14;

/** The side of the grid of heights. It is even, so that the grid misses a pole in the window's centre. */
const GRID = 224;

const NEIGHBOURS = [1, -1, GRID, -GRID, GRID + 1, GRID - 1, 1 - GRID, -1 - GRID];

/**
 * The grid, with each point beside undefined ground at the height of the very edge, found by bisection.
 * Edges are often steep, as a square root's is, and would otherwise look torn.
 */
function withTrueEdges(grid, heightAt) {
  const edged = grid.slice();
  for (let at = 0; at < grid.length; at++) {
    if (Number.isNaN(grid[at])) continue;
    const i = at % GRID;
    const hole = NEIGHBOURS.find((by) => Number.isNaN(grid[at + by]) && Math.abs(((at + by) % GRID) - i) < 2);
    if (!hole) continue;
    const [j, di, dj] = [(at - i) / GRID, ((at + hole) % GRID) - i, Math.round(hole / GRID)];
    for (let share = 0, step = 0.5; step > 1e-3; step /= 2) {
      const z = heightAt(i + (share + step) * di, j + (share + step) * dj);
      if (!Number.isNaN(z)) [share, edged[at]] = [share + step, z];
    }
  }
  return edged;
}

/** The ground of a function over a window, as `groundOf` gives it. */
export function sampleGround(f, [[left, right], [bottom, top]]) {
  const value = f.value ?? ((x, y) => f(x, y)[0]);
  const [dx, dy] = [(right - left) / (GRID - 1), (top - bottom) / (GRID - 1)];
  const heightAt = (i, j) => value(left + i * dx, bottom + j * dy);
  const grid = new Float64Array(GRID * GRID);
  for (let j = 0; j < GRID; j++) for (let i = 0; i < GRID; i++) grid[j * GRID + i] = heightAt(i, j);
  return groundOf(grid, grid.includes(NaN) ? withTrueEdges(grid, heightAt) : grid);
}

/** Every `stride`th height that is finite, in order. */
function sortedHeights(grid, stride) {
  const kept = new Float64Array(Math.ceil(grid.length / stride));
  let count = 0;
  for (let i = 0; i < grid.length; i += stride) if (Number.isFinite(grid[i])) kept[count++] = grid[i];
  return kept.subarray(0, count).sort();
}

/**
 * Heights as levels from 0 to BANDS, and back. The scale is even near the low ground and logarithmic
 * away from it, which shows the valley floor, the walls and a pole. plots/terrain.py has the same one.
 */
function heightScale(known) {
  const q = (share) => known[Math.round(share * (known.length - 1))];
  const [low, high] = q(0.999) > q(0.001) ? [q(0.001), q(0.999)] : [q(0), q(1)];
  const [centre, range] = [q(0.05), high - low];
  if (!(range > 4 * Number.EPSILON * Math.abs(centre))) return null;
  const unit = Math.max(q(0.1) - q(0.01) || range, 1e-6 * range);
  const [first, last] = [low, high].map((z) => Math.asinh((z - centre) / unit));
  const band = (last - first) / BANDS;
  return {
    levelOf: (z) => (Math.asinh((clamp(z, low, high) - centre) / unit) - first) / band,
    heightOf: (level) => centre + unit * Math.sinh(first + level * band),
  };
}

/**
 * A square grid, bottom row first, as { size, levels, scale, hasHoles }. The levels are those of `drawn`.
 * Undefined ground has the level NaN. Flat ground has a `remark`, and no scale.
 */
export function groundOf(grid, drawn = grid) {
  // Sorting is the slow part, and a fifth of the heights has the same quantiles, unless they are few or flat.
  let known = sortedHeights(grid, 5);
  if (known.length < 2000 || known[0] === known.at(-1)) known = sortedHeights(grid, 1);
  const scale = heightScale(known);
  const levels = new Float32Array(grid.length);
  for (let i = 0; i < grid.length; i++) {
    if (Number.isNaN(grid[i]) || !known.length) levels[i] = NaN;
    else if (scale) levels[i] = scale.levelOf(drawn[i]);
  }
  const ground = { size: Math.sqrt(grid.length), levels, scale, hasHoles: levels.includes(NaN) };
  if (scale) return ground;
  if (known.length) return { ...ground, remark: `constant here: the loss is ${tickLabel(+known[0].toPrecision(12))}` };
  return { ...ground, remark: `${grid.every(Number.isNaN) ? "undefined" : "infinite"} everywhere in this view` };
}

/** The level at the shares u and v of the window's width and height. */
export function levelAt({ size, levels }, u, v) {
  const x = clamp(u, 0, 0.999999) * (size - 1);
  const y = clamp(v, 0, 0.999999) * (size - 1);
  const at = (y | 0) * size + (x | 0);
  const below = levels[at] + (x - (x | 0)) * (levels[at + 1] - levels[at]);
  const above = levels[at + size] + (x - (x | 0)) * (levels[at + size + 1] - levels[at + size]);
  return below + (y - (y | 0)) * (above - below);
}

/** Round heights at about `count` even places on the scale, as [share of the scale, label]. */
export function heightTicks({ levelOf, heightOf }, count) {
  const gap = BANDS / (count - 1);
  return Array.from({ length: count }, (_, i) => {
    const z = roundestBetween(...[i - 0.22, i + 0.22].map((k) => heightOf(clamp(k * gap, 0, BANDS))));
    return [levelOf(z) / BANDS, tickLabel(z)];
  });
}

/** The shares [u, v] of a spot deep in undefined ground, among those that `isSeen`, or else null. */
export function undefinedSpot(ground, isSeen = () => true) {
  const isHole = (i, j) => Math.min(i, j) >= 0 && Math.max(i, j) <= 24 && Number.isNaN(levelAt(ground, i / 24, j / 24));
  let [best, most] = [null, 0];
  for (let j = 1; j < 24; j++) {
    for (let i = 1; i < 24; i++) {
      if (!isHole(i, j) || !isSeen(i / 24, j / 24)) continue;
      let around = 0;
      for (let a = -4; a <= 4; a++) for (let b = -4; b <= 4; b++) around += isHole(i + a, j + b) / (1 + a * a + b * b);
      if (around > most) [best, most] = [[i / 24, j / 24], around];
    }
  }
  return best;
}

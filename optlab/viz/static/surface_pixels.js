// A lit surface, painted one column of pixels at a time.
//
// The camera is upright and far away, so a column shows one straight line across the floor. Walking
// that line from near to far, and painting only pixels that are still empty, hides what is behind hills.

import { groundPixel, hatchPixel, SHADES } from "./contours.js";
import { drawPixels } from "./drawing.js";
import { BANDS } from "./heights.js";

/** Towards the light, as [right, away, up]: it is over the viewer's left shoulder. */
const SUN = [-0.62, -0.3, 0.72];

/** The shade of ground that rises by these slopes, to the right and away from the camera. */
function shadeOf(right, away, isUnderside) {
  const light = (SUN[2] - right * SUN[0] - away * SUN[1]) / Math.sqrt(1 + right * right + away * away);
  // Level ground has the colours of the map.
  const glow = isUnderside ? -0.55 - 0.3 * light : (light - SUN[2]) * (light > SUN[2] ? 2.6 : 0.9);
  return (SHADES * Math.max(glow, -1)) | 0;
}

/** Of the line at the shares `from + depth * slope`, the depths [near, far] between which it is over the floor. */
function overFloor(from, slope) {
  const [us, vs] = from.map((x, i) => [-x / (slope[i] || 1e-12), (1 - x) / (slope[i] || 1e-12)]);
  return [Math.max(Math.min(...us), Math.min(...vs)), Math.min(Math.max(...us), Math.max(...vs))];
}

function paintColumn(x, { pixels, depths, width, height, density, box }, { size, levels }, palette, lens) {
  const { centre, perRight, perDepth, sin, cos } = lens;
  const right = box.left + (x + 0.5) / density - centre[0];
  const from = perRight.map((slope) => 0.5 + right * slope);
  const [near, far] = overFloor(from, perDepth);
  if (!(near < far)) return;
  const [stride, lift, thickness] = [3 / density, lens.tall / BANDS, Math.max(0.8, 1 / density)];
  // From here on, u and v count the cells of the grid.
  const cells = size - 1.0001;
  const [du, dv] = [perDepth[0] * cells, perDepth[1] * cells];
  let lastY = 0;
  let lastLevel = 0;
  for (let lastDepth = near - stride, step = stride; lastDepth < far; ) {
    const depth = Math.min(Math.max(lastDepth + step, near), far);
    const u = from[0] * cells + depth * du;
    const v = from[1] * cells + depth * dv;
    const at = (v | 0) * size + (u | 0);
    const rise = levels[at + size] - levels[at];
    const twist = levels[at + size + 1] - levels[at + 1] - rise;
    const alongU = levels[at + 1] - levels[at] + (v - (v | 0)) * twist;
    const alongV = rise + (u - (u | 0)) * twist;
    const level = levels[at] + (u - (u | 0)) * alongU + (v - (v | 0)) * rise;
    // Undefined ground is hatched on the floor, and is not joined to the surface.
    const isHole = Number.isNaN(level);
    const isEdge = lastDepth >= near && isHole !== Number.isNaN(lastLevel);
    if (isEdge && step > stride / 30) {
      step /= 2; // Close in on the edge, which may be steep.
      continue;
    }
    if (isEdge) step = stride;
    const y = (centre[1] - box.top - depth * sin - (isHole ? 0 : level * lift * cos)) * density;
    const first = Math.max(Math.min(y, lastY) + 0.5, 0) | 0;
    const end = Math.min(Math.max(y, lastY) + 0.5, height) | 0;
    if (lastDepth >= near && first < end && !isEdge) {
      const across = (alongU * perRight[0] + alongV * perRight[1]) * cells;
      const away = alongU * du + alongV * dv;
      const shade = shadeOf(lift * across, lift * away, y > lastY);
      const foreshortening = Math.abs(sin + away * lift * cos) + 0.02;
      const line = (thickness * Math.sqrt(away * away + across * across * sin * sin)) / foreshortening;
      const perRow = 1 / (y - lastY);
      for (let row = first; row < end; row++) {
        if (depths[x * height + row] !== Infinity) continue;
        const before = (y - row - 0.5) * perRow;
        depths[x * height + row] = y > lastY ? -Infinity : depth - before * (depth - lastDepth);
        pixels[row * width + x] = isHole
          ? hatchPixel(x, row, density)
          : groundPixel(palette, level - before * (level - lastLevel), line, shade);
      }
    }
    lastY = y;
    lastDepth = depth;
    lastLevel = level;
  }
}

/**
 * Paints the ground as the lens sees it. Gives a function for the depth of what a pixel shows:
 * Infinity for nothing, and -Infinity for the underside, which hides all that lies on the ground.
 */
export function paintSurface(context, box, ground, palette, lens) {
  return drawPixels(context, box, 1e6, (pixels, width, height, density) => {
    const depths = new Float32Array(width * height).fill(Infinity);
    const picture = { pixels, depths, width, height, density, box };
    for (let x = 0; x < width; x++) paintColumn(x, picture, ground, palette, lens);
    return (x, y) => {
      const column = Math.floor((x - box.left) * density);
      const row = Math.floor((y - box.top) * density);
      return row >= 0 && row < height ? (depths[column * height + row] ?? Infinity) : Infinity;
    };
  });
}

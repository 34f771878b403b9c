// A lit surface, painted one column of pixels at a time.
//
// The camera is upright and far away, so a column shows one straight line across the floor. Walking
// that line from near to far, and painting only pixels that are still empty, hides what is behind hills.

import { groundPixel, hatchPixel, SHADES } from "./contours.js";
import { drawPixels } from "./drawing.js";
import { BANDS } from "./heights.js";

/** Towards the light, as [right, away, up]: it is over the viewer's left shoulder. */
const SUN = [-0.62, -0.3, 0.72];

/** The stretch [near, far] of a line that is within the floor. The line is at `from + depth * slope`, in shares. */
function crossing(from, slope) {
  const ends = from.map((x, i) => [-x / (slope[i] || 1e-12), (1 - x) / (slope[i] || 1e-12)]);
  return [Math.max(...ends.map((pair) => Math.min(...pair))), Math.min(...ends.map((pair) => Math.max(...pair)))];
}

function paintColumn(x, { pixels, depths, width, height, density }, box, { size, levels }, palette, lens) {
  const { centre, perRight, perDepth, sin, cos, tall } = lens;
  const right = box.left + (x + 0.5) / density - centre[0];
  const from = perRight.map((slope) => 0.5 + right * slope);
  const [near, far] = crossing(from, perDepth);
  const count = Math.ceil(((far - near) * density) / 2.5);
  const [cells, stride, lift] = [size - 1.0001, (far - near) / count, tall / BANDS];
  const [u0, v0, du, dv, ru, rv] = [...from, ...perDepth, ...perRight].map((each) => each * cells);
  const [middle, thickness] = [centre[1] - box.top, Math.max(0.8, 1 / density)];
  let [lastY, lastLevel] = [0, 0];
  for (let k = 0; k <= count && near < far; k++) {
    const depth = near + k * stride;
    const u = u0 + depth * du;
    const v = v0 + depth * dv;
    const at = (v | 0) * size + (u | 0);
    const twist = levels[at] - levels[at + 1] - levels[at + size] + levels[at + size + 1];
    const alongU = levels[at + 1] - levels[at] + (v - (v | 0)) * twist;
    const alongV = levels[at + size] - levels[at] + (u - (u | 0)) * twist;
    const level = levels[at] + (u - (u | 0)) * alongU + (v - (v | 0)) * (levels[at + size] - levels[at]);
    const isHole = Number.isNaN(level);
    // Undefined ground is hatched on the floor, and is not joined to the surface.
    const y = (middle - depth * sin - (isHole ? 0 : level * lift * cos)) * density;
    const first = Math.max(Math.ceil(Math.min(y, lastY) - 0.5), 0);
    const end = Math.min(Math.ceil(Math.max(y, lastY) - 0.5), height);
    if (k > 0 && first < end && isHole === Number.isNaN(lastLevel)) {
      const toRight = alongU * ru + alongV * rv;
      const away = alongU * du + alongV * dv;
      const facing = sin + away * lift * cos;
      const light =
        (SUN[2] - lift * (toRight * SUN[0] + away * SUN[1])) /
        Math.sqrt(1 + lift * lift * (toRight * toRight + away * away));
      const glow = facing < 0 ? -0.55 - 0.3 * light : light > SUN[2] ? 2.6 * (light - SUN[2]) : 0.9 * (light - SUN[2]);
      const shade = Math.round(SHADES * Math.max(glow, -1)) | 0;
      const line = (thickness * Math.sqrt(away * away + (toRight * sin) ** 2)) / (Math.abs(facing) + 0.02);
      for (let row = first; row < end; row++) {
        if (depths[x * height + row] !== Infinity) continue;
        const share = (row + 0.5 - lastY) / (y - lastY);
        depths[x * height + row] = facing < 0 && y > lastY ? -Infinity : depth - (1 - share) * stride;
        pixels[row * width + x] = isHole
          ? hatchPixel(x, row, density)
          : groundPixel(palette, lastLevel + share * (level - lastLevel), line, shade);
      }
    }
    lastY = y;
    lastLevel = level;
  }
}

/**
 * Paints the ground as the lens sees it. Gives a function for the depth of what a pixel shows:
 * Infinity for nothing, and -Infinity for the underside, which hides all that lies on the ground.
 */
export function paintSurface(context, box, ground, palette, lens) {
  return drawPixels(context, box, 1.2e6, (pixels, width, height, density) => {
    const depths = new Float32Array(width * height).fill(Infinity);
    for (let x = 0; x < width; x++)
      paintColumn(x, { pixels, depths, width, height, density }, box, ground, palette, lens);
    return (x, y) => {
      const [column, row] = [Math.floor((x - box.left) * density), Math.floor((y - box.top) * density)];
      return row >= 0 && row < height ? (depths[column * height + row] ?? Infinity) : Infinity;
    };
  });
}

// A square grid of heights, bottom row first, as shading and contour lines.

import { tileOf } from "./drawing.js";

const LEVELS = 14;

export function sampleHeights(f, [[left, right], [bottom, top]], size = 200) {
  const grid = new Float64Array(size * size);
  for (let j = 0; j < size; j++) {
    const y = bottom + ((top - bottom) * j) / (size - 1);
    for (let i = 0; i < size; i++) grid[j * size + i] = f(left + ((right - left) * i) / (size - 1), y)[0];
  }
  return grid;
}

/** Heights as 0..1, evenly in their logarithm, which shows both the valley floor and the walls. */
function levelled(grid) {
  const known = grid.filter(Number.isFinite).sort();
  const [lowest, range] = [known[0], known.at(-1) - known[0]];
  const floor = Math.max(known[Math.floor(known.length * 0.05)] - lowest, 1e-9 * range);
  const span = Math.log1p(range / floor);
  return grid.map((z) => (Number.isFinite(z) ? Math.log1p((z - lowest) / floor) / span : NaN));
}

function drawShading(context, box, levels, size, theme) {
  const image = new ImageData(size, size);
  for (let j = 0; j < size; j++) {
    for (let i = 0; i < size; i++) {
      const pixel = 4 * ((size - 1 - j) * size + i);
      const level = levels[j * size + i];
      image.data.fill(theme.dark ? 255 : 0, pixel, pixel + 3);
      image.data[pixel + 3] = (theme.dark ? 36 : 50) * level;
    }
  }
  const [width, height] = [box.right - box.left, box.bottom - box.top];
  context.drawImage(tileOf(image), 0.5, 0.5, size - 1, size - 1, box.left, box.top, width, height);
}

const CORNERS = [
  [0, 0],
  [1, 0],
  [1, 1],
  [0, 1],
  [0, 0],
];

/** Marching squares: in each cell, join the places where its edges cross a level. */
function traceLines(context, box, levels, size) {
  const [dx, dy] = [(box.right - box.left) / (size - 1), (box.bottom - box.top) / (size - 1)];
  const z = new Float64Array(5);
  for (let j = 0; j < size - 1; j++) {
    for (let i = 0; i < size - 1; i++) {
      for (let c = 0; c < 5; c++) z[c] = LEVELS * levels[(j + CORNERS[c][1]) * size + i + CORNERS[c][0]];
      const highest = Math.max(z[0], z[1], z[2], z[3]);
      for (let level = Math.floor(Math.min(z[0], z[1], z[2], z[3])) + 1; level < highest; level++) {
        let crossings = 0;
        for (let c = 0; c < 4; c++) {
          if (z[c] > level === z[c + 1] > level) continue;
          const share = (level - z[c]) / (z[c + 1] - z[c]);
          const [[x0, y0], [x1, y1]] = [CORNERS[c], CORNERS[c + 1]];
          const x = box.left + dx * (i + x0 + share * (x1 - x0));
          const y = box.bottom - dy * (j + y0 + share * (y1 - y0));
          if (crossings++ % 2) context.lineTo(x, y);
          else context.moveTo(x, y);
        }
      }
    }
  }
}

export function drawContours(context, box, grid, theme) {
  const size = Math.sqrt(grid.length);
  const levels = levelled(grid);
  drawShading(context, box, levels, size, theme);
  context.save();
  context.beginPath();
  traceLines(context, box, levels, size);
  Object.assign(context, { strokeStyle: theme.ink, globalAlpha: 0.28, lineWidth: 0.7 });
  context.stroke();
  context.restore();
}

// Ground as bands of colour with contour lines between them, painted pixel by pixel.

import { drawPixels } from "./drawing.js";
import { BANDS, groundOf } from "./heights.js";

/** A palette has each band's colour under INKS amounts of a line's ink, and 2 * SHADES + 1 of light. */
const INKS = 8;
export const SHADES = 24;

const channelsOf = (hex) => [1, 3, 5, 7].map((i) => Number.parseInt(hex.slice(i, i + 2) || "ff", 16));
const blended = (from, to, share) => from.map((x, i) => x + share * (to[i] - x));

/** The colour of each band, as [r, g, b, a], from a few colours that run from low ground to high. */
export function bandColours(colours) {
  return Array.from({ length: BANDS }, (_, band) => {
    const place = (band / (BANDS - 1)) * (colours.length - 1);
    const below = Math.min(Math.floor(place), colours.length - 2);
    return blended(channelsOf(colours[below]), channelsOf(colours[below + 1]), place - below);
  });
}

const keptPalettes = new Map();

export function paletteOf(colours, { ink, dark }) {
  const key = [...colours, ink].join();
  if (keptPalettes.has(key)) return keptPalettes.get(key);
  const [bands, line, bytes] = [bandColours(colours), channelsOf(ink), []];
  // Dark ground shows its shape by its highlights, and pale ground by its shadows.
  const [shadow, sun] = dark ? ["#000000", "#a9c0d8"] : ["#343c58", "#ffffff"];
  for (let shade = -SHADES; shade <= SHADES; shade++) {
    for (const band of bands) {
      const lit = blended(band, channelsOf(shade < 0 ? shadow : sun), (0.55 * Math.abs(shade)) / SHADES);
      for (let i = 0; i < INKS; i++) bytes.push(...blended(lit, line, (0.26 * i) / (INKS - 1)));
    }
  }
  keptPalettes.set(key, new Uint32Array(Uint8ClampedArray.from(bytes).buffer));
  return keptPalettes.get(key);
}

/** The pixel at a level, where a line is `width` levels wide. `shade` is whole, from -SHADES to SHADES. */
export function groundPixel(palette, level, width, shade) {
  const band = Math.min(level | 0, BANDS - 1);
  const toLine = Math.min(band > 0 ? level - band : Infinity, band < BANDS - 1 ? band + 1 - level : Infinity);
  const ink = toLine < width ? ((1 - toLine / width) * (INKS - 0.01)) | 0 : 0;
  return palette[((shade + SHADES) * BANDS + band) * INKS + ink];
}

/** The pixel of undefined ground: faint grey, with darker diagonals. */
export const hatchPixel = (x, y, density) => (((x + y) / density) % 8 < 1 ? 0x90808080 : 0x18808080);

export function drawBands(context, box, { size, levels }, palette) {
  drawPixels(context, box, 2.5e6, (pixels, width, height, density) => {
    const [across, up] = [(size - 1) / width, (size - 1) / height];
    for (let y = 0; y < height; y++) {
      const v = (height - y - 0.5) * up;
      const share = v - (v | 0);
      // The row crosses each cell of the grid, where the level changes evenly from `from` to `to`.
      for (let i = 0, x = 0, at = (v | 0) * size; i < size - 1; i++, at++) {
        const rise = levels[at + size] - levels[at];
        const from = levels[at] + share * rise;
        const to = levels[at + 1] + share * (levels[at + size + 1] - levels[at + 1]);
        const line = Math.max(0.8 * density, 1) * Math.sqrt(((to - from) * across) ** 2 + (rise * up) ** 2);
        for (const end = Math.round((i + 1) / across); x < end; x++) {
          const level = from + ((x + 0.5) * across - i) * (to - from);
          pixels[y * width + x] = level > -1 ? groundPixel(palette, level, line, 0) : hatchPixel(x, y, density);
        }
      }
    }
  });
}

/** A square grid of heights, bottom row first, in a grey through which other marks show. */
export function drawContours(context, box, grid, theme) {
  const greys = theme.dark ? ["#ffffff00", "#ffffff24"] : ["#00000000", "#00000032"];
  drawBands(context, box, groundOf(grid), paletteOf(greys, theme));
}

// The key of heights: which loss each colour stands for.

import { bandColours } from "./contours.js";
import { clamp } from "./dom.js";
import { BANDS, heightTicks } from "./heights.js";

/** Draws the key along the top of the canvas, up to the pixel `end`. */
export function drawHeightKey(context, end, scale, colours, theme) {
  const left = 32;
  const width = Math.min(end - left, 280);
  if (width < 40) return;
  context.save();
  bandColours(colours).forEach(([r, g, b], band) => {
    context.fillStyle = `rgb(${r} ${g} ${b})`;
    context.fillRect(left + (band * width) / BANDS, 3, Math.min(2, BANDS - band) * (width / BANDS), 8);
  });
  Object.assign(context, { font: "11px system-ui, sans-serif", fillStyle: theme.ink, strokeStyle: theme.ink });
  Object.assign(context, { textAlign: "left", textBaseline: "middle", lineWidth: 1 });
  context.fillText("loss", 5, 7.5);
  const widthOf = ([, text]) => context.measureText(text).width;
  const widest = Math.max(...heightTicks(scale, 5).map(widthOf));
  const ticks = heightTicks(scale, clamp(Math.floor(width / (widest + 20)) + 1, 2, 6));
  let taken = 0;
  for (const tick of ticks) {
    const x = left + tick[0] * width;
    const from = clamp(x - widthOf(tick) / 2, 0, end + 6 - widthOf(tick));
    if (from < taken) continue;
    context.fillRect(x - 0.5, 8, 1, 6);
    context.fillText(tick[1], from, 21);
    taken = from + widthOf(tick) + 5;
  }
  context.globalAlpha = 0.45;
  context.strokeRect(left - 0.5, 2.5, width + 1, 9);
  context.restore();
}

// Axes: their ticks, where values fall along them, and their frame.

import { short } from "./dom.js";

export const power = (n) => `10${[...String(n)].map((c) => (c === "-" ? "⁻" : "⁰¹²³⁴⁵⁶⁷⁸⁹"[c])).join("")}`;

/** About `count` round numbers in the range, as [value, label]. */
function ticks([low, high], count) {
  const rough = (high - low) / Math.max(count, 2);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const gap = decade * [1, 2, 5, 10].find((m) => m * decade >= rough * 0.999);
  const found = [];
  for (let i = Math.ceil(low / gap - 1e-9); i * gap <= high + gap * 1e-9 && found.length < 20; i++) {
    const x = +(i * gap).toPrecision(12);
    found.push([x, +x.toPrecision(3) === x ? short(x).replace(".0e", "e") : String(x)]);
  }
  return found;
}

/** As `ticks`, in a range of logarithms. With `onlyPowers`, each is a power of ten and is written as one. */
export function logTicks([low, high], count, onlyPowers = false) {
  if (high - low < 0.6) return ticks([10 ** low, 10 ** high], count).map(([x, text]) => [Math.log10(x), text]);
  const stride = Math.ceil((high - low) / Math.max(count, 2));
  const perDecade = onlyPowers ? 1 : count / (high - low);
  const multiples = perDecade >= 3 ? [1, 2, 5] : perDecade >= 2 ? [1, 3] : [1];
  const plain = !onlyPowers && low > -4 && high < 5;
  const found = [];
  for (let n = Math.floor(low / stride) * stride; n <= high + 1e-9; n += stride) {
    for (const m of multiples) {
      const text = plain ? String(+`${m}e${n}`) : m > 1 ? `${m}×${power(n)}` : n ? power(n) : "1";
      found.push([n + Math.log10(m), text]);
    }
  }
  return found.filter(([u]) => u >= low - 1e-9 && u <= high + 1e-9);
}

/**
 * An axis with about `count` ticks. If it is `log`, the range and the ticks are logarithms.
 *
 * `span(from, to)` puts it between two pixels. Then `scale` gives the pixel of a tick, `place` that
 * of a value, and `valueAt` the value of a pixel.
 */
export function axisOf(label, [low, high], count, log = false) {
  const axis = { label, ticks: (log ? logTicks : ticks)([low, high], count) };
  axis.span = (from, to) => {
    const slope = (to - from) / (high - low);
    const scale = (u) => from + (u - low) * slope;
    const invert = (pixel) => low + (pixel - from) / slope;
    // On a logarithmic axis, zero lies beyond the foot, so that a line runs off it.
    const place = log ? (x) => scale(x === 0 ? low - (high - low) : Math.log10(x)) : scale;
    return Object.assign(axis, { slope, scale, place, valueAt: log ? (pixel) => 10 ** invert(pixel) : invert });
  };
  return axis;
}

export function drawAxes(context, box, theme, horizontal, vertical) {
  const { left, right, top, bottom } = box;
  context.save();
  Object.assign(context, { strokeStyle: theme.ink, fillStyle: theme.ink, lineWidth: 1, globalAlpha: 0.45 });
  context.strokeRect(left, top, right - left, bottom - top);
  context.beginPath();
  for (const [value] of horizontal.ticks) context.rect(horizontal.scale(value), bottom, 0, 4);
  for (const [value] of vertical.ticks) context.rect(left - 4, vertical.scale(value), 4, 0);
  context.stroke();
  Object.assign(context, { globalAlpha: 1, textAlign: "center", textBaseline: "top" });
  for (const [value, text] of horizontal.ticks) context.fillText(text, horizontal.scale(value), bottom + 6);
  context.fillText(horizontal.label, (left + right) / 2, bottom + 20);
  Object.assign(context, { textAlign: "right", textBaseline: "middle" });
  for (const [value, text] of vertical.ticks) context.fillText(text, left - 6, vertical.scale(value));
  context.textAlign = "center";
  context.translate(8, (top + bottom) / 2);
  if (vertical.label.length > 1) context.rotate(-Math.PI / 2);
  context.fillText(vertical.label, 0, 0);
  context.restore();
}

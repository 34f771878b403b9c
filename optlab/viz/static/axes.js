// Axes: their ticks, where values fall along them, and their frame.

import { clamp } from "./dom.js";
import { MOST_DIGITS, tickLabels } from "./numbers.js";

export const power = (n) => `10${[...String(n)].map((c) => (c === "-" ? "⁻" : "⁰¹²³⁴⁵⁶⁷⁸⁹"[c])).join("")}`;

/** About `count` round numbers in the range, and at least two, as [value, label]. */
function ticks([low, high], count) {
  const rough = (high - low) / Math.max(count, 2);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const gaps = [0.5, 1, 2, 5, 10].map((m) => m * decade);
  const fits = (gap) => Math.floor(high / gap + 1e-9) - Math.ceil(low / gap - 1e-9) + 1;
  const widest = gaps.find((gap) => gap >= rough * 0.999);
  const gap = gaps.findLast((each) => each <= widest && fits(each) >= 2);
  const [first, length] = [Math.ceil(low / gap - 1e-9), Math.min(fits(gap), 20)];
  const values = Array.from({ length }, (_, i) => +((first + i) * gap).toPrecision(MOST_DIGITS));
  return tickLabels(values).map((text, i) => [values[i], text]);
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

const widestLabel = (context, axis) => Math.max(0, ...axis.ticks.map(([, text]) => context.measureText(text).width));

/**
 * Span the axes over as much of the frame as their labels leave, and give that box.
 * The vertical labels get at least `least` pixels.
 * If `isCompact`, the horizontal axis is named beside its ticks, which saves a line.
 */
export function fitAxes(context, frame, horizontal, vertical, isCompact, least = 24) {
  // In steps of 8, so that the box does not shake as the labels change.
  const labels = Math.ceil(Math.max(widestLabel(context, vertical), least) / 8) * 8;
  const left = frame.left + labels + (vertical.label.length > 1 ? 26 : 20);
  const box = { ...frame, left, bottom: frame.bottom - (isCompact ? 22 : 36), isCompact };
  horizontal.span(box.left, box.right);
  vertical.span(box.bottom, box.top);
  return box;
}

/** Name the horizontal axis and its ticks. Long labels are thinned out, and kept on the canvas. */
function labelHorizontal(context, box, axis) {
  const widthOf = (text) => context.measureText(text).width;
  let [taken, end] = [0, context.canvas.clientWidth];
  if (!box.isCompact) context.fillText(axis.label, (box.left + box.right) / 2, box.bottom + 20);
  else {
    end -= widthOf(axis.label) + 12;
    context.fillText(axis.label, box.right - widthOf(axis.label) / 2 + 4, box.bottom + 6);
  }
  const room = (box.right - box.left) / axis.ticks.length;
  const stride = Math.min(Math.ceil((widestLabel(context, axis) + 4) / room), Math.max(axis.ticks.length - 2, 1));
  for (const [value, text] of axis.ticks.filter((_, i) => i % stride === 0)) {
    const half = widthOf(text) / 2;
    const x = clamp(axis.scale(value), half, end - half);
    if (x - half < taken || Math.abs(x - axis.scale(value)) > half) continue;
    context.fillText(text, x, box.bottom + 6);
    taken = x + half + 4;
  }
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
  labelHorizontal(context, box, horizontal);
  Object.assign(context, { textAlign: "right", textBaseline: "middle" });
  for (const [value, text] of vertical.ticks) context.fillText(text, left - 6, vertical.scale(value));
  context.textAlign = "center";
  context.translate(8, Math.max((top + bottom) / 2, context.measureText(vertical.label).width / 2 + 1));
  if (vertical.label.length > 1) context.rotate(-Math.PI / 2);
  context.fillText(vertical.label, 0, 0);
  context.restore();
}

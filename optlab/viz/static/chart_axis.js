// The vertical axis of a chart: logarithmic, linear, or logarithmic on both sides of zero.

import { axisOf, logTicks, power } from "./axes.js";
import { clamp } from "./dom.js";

const DECADES = 16;

function boundsOf(series) {
  let [low, high, leastPositive] = [Infinity, -Infinity, Infinity];
  for (const values of series) {
    for (let i = 0; i < values.length; i++) {
      if (values[i] < low) low = values[i];
      if (values[i] > high) high = values[i];
      if (values[i] > 0 && values[i] < leastPositive) leastPositive = values[i];
    }
  }
  return { low, high, leastPositive };
}

/** An axis that is even in `forward(value)`, of which the range and the ticks are given. */
function warpedAxis(label, range, ticks, forward) {
  const axis = { ...axisOf(label, range, 2), ticks };
  axis.span = (from, to) => {
    const { scale } = axisOf(label, range, 2).span(from, to);
    return Object.assign(axis, { scale, place: (value) => scale(forward(value)) });
  };
  return axis;
}

function logAxis(label, { low, leastPositive }, high, count) {
  const top = Math.ceil(Math.log10(high) + 0.05);
  const bottom = clamp(Math.floor(Math.log10(leastPositive)), top - DECADES, top - 1);
  const marks = logTicks([bottom, top], count, true);
  // What is below the axis, zero included, runs along its foot.
  if (low < 10 ** bottom) {
    if (marks[0]?.[0] < bottom + Math.ceil((top - bottom) / count)) marks.shift();
    marks.push([bottom, `≤${power(bottom)}`]);
  }
  return warpedAxis(label, [bottom, top], marks, (value) => Math.max(Math.log10(Math.max(value, 0)), bottom));
}

/** For values that fall many decades below zero. Within `10 ** decade` of zero it is linear. */
function signedLogAxis(label, low, high, decade, count) {
  const forward = (value) => Math.asinh(value / 10 ** decade);
  const [from, to] = [forward(low), forward(Math.max(high, 0))];
  const stride = Math.ceil((to - from) / Math.LN10 / Math.max(count, 2));
  const marks = [[0, "0"]];
  for (let n = Math.floor(Math.log10(Math.max(-low, high))); n >= decade + stride / 2; n -= stride) {
    const text = n ? power(n) : "1";
    marks.push([forward(10 ** n), text], [-forward(10 ** n), `−${text}`]);
  }
  const shown = marks.filter(([u]) => u >= from && u <= to);
  return warpedAxis(label, [from, to + 0.06 * (to - from)], shown, forward);
}

function linearAxis(label, low, high, count) {
  if (!(low <= high)) return axisOf(label, [0, 1], count);
  const span = high - low;
  if (span > 1e-13 * Math.abs(high)) return axisOf(label, [low && low - 0.02 * span, high + 0.06 * span], count);
  return axisOf(label, low ? [low - Math.abs(low), low + Math.abs(low)] : [0, 1], count);
}

/** An axis with about `count` ticks for these series. It is yet to be spanned. */
export function verticalAxis(kind, label, series, count) {
  const curves = series.filter((values) => values.length);
  const all = boundsOf(curves);
  const { low } = all;
  if (kind !== "loss" || !curves.length) return linearAxis(label, Math.min(low, 0), all.high, count);

  // A run on its way up to overflow would flatten all the others.
  const atStart = Math.max(...curves.map((values) => Math.abs(values[0])));
  const capped = Math.min(all.high, 1e3 * Math.max(atStart, -low) || Infinity);
  const falling = curves.filter((values) => values.at(-1) < values[0]);
  const high = falling.length ? Math.min(boundsOf(falling).high, capped) : capped;
  // Rounding may take a loss of zero just below it.
  if (high > 0 && low > -1e-13 * high && high > 4 * low) return logAxis(label, all, capped, count);

  const halfway = Math.min(...curves.map((values) => Math.abs(values[values.length >> 1])));
  if (-low > 300 * Math.max(halfway, atStart)) {
    const decade = Math.floor(Math.log10(Math.max(Math.min(halfway, 1), atStart, -low * 1e-300)));
    return signedLogAxis(label, low, high, decade, count);
  }
  return linearAxis(label, low, Math.min(all.high, high + 0.3 * (high - low)), count);
}

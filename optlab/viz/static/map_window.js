// Which part of the plane is shown. A window is [[left, right], [bottom, top]].

import { endingOf } from "./ending.js";
import { roundedWithin } from "./numbers.js";
import { column } from "./runtime.js";

export const spansOf = (window) => window.map(([low, high]) => high - low);

/** Where a point is in the window, as shares of its width and height. */
export const sharesOf = (window, point) => window.map(([low, high], i) => (point[i] - low) / (high - low));

export const isWithin = (shares) => shares.every((share) => Math.abs(share - 0.5) <= 0.5 + 1e-9);

const resized = (window, spans) => window.map(([a, b], i) => [(a + b - spans[i]) / 2, (a + b + spans[i]) / 2]);

/** With few digits, since it goes into links. */
export const tidyWindow = (window) => window.map(([a, b]) => [a, b].map((x) => roundedWithin(b - a, x, 3.2)));

/** Below this span, neighbouring pixels would be the same float. */
const leastSpan = ([low, high]) => Math.max(1e-11 * Math.abs(low), 1e-11 * Math.abs(high), 1e-100);

/** Grown along one side until x and y have one scale in a box of this aspect, if their spans are comparable. */
function evenlyScaled(window, aspect) {
  const [width, height] = spansOf(window);
  if (Math.max(width / height, height / width) > 20) return window;
  return resized(window, [Math.max(width, height * aspect), Math.max(height, width / aspect)]);
}

/** Whether the start is outside a landscape's own window, which then grows. A window that was given never does. */
export const isWidened = ({ window, given }, start, aspect) =>
  !given && !isWithin(sharesOf(evenlyScaled(window, aspect), start));

/** The window that a scene shows, in a box whose width is `aspect` times its height. */
export function shownWindow({ window, landscape, f, start }, aspect) {
  if (!f) return landscape.window;
  if (window) return window;
  const own = landscape.given ? landscape.window : evenlyScaled(landscape.window, aspect);
  if (!isWidened(landscape, start, aspect)) return own;
  const growth = 2.2 * Math.max(...sharesOf(own, start).map((share) => Math.abs(share - 0.5)));
  const spans = spansOf(own).map((span) => growth * span);
  return resized(own, spans);
}

/** Panned so that the ground at the shares `from` comes to `to`, and magnified, as far as floats allow. */
export function reframed(window, from, to, magnification = 1) {
  const spans = spansOf(window);
  const most = Math.max(Math.min(...window.map((edges, i) => spans[i] / leastSpan(edges))), 1);
  const least = Math.min(Math.max(...spans) / 1e100, 1);
  const factor = Math.min(Math.max(magnification, least), most);
  const lows = window.map(([low], i) => low + spans[i] * (from[i] - to[i] / factor));
  return tidyWindow(lows.map((low, i) => [low, low + spans[i] / factor]));
}

const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

/** Whether a path is on its way to overflow: it is at its fastest, and far beyond where it was halfway. */
function isRunningAway(path) {
  const strides = path.slice(1).map((point, i) => apart(point, path[i]));
  const halfway = path.slice(0, path.length / 2 + 1).reduce((far, point) => Math.max(far, apart(point, path[0])), 0);
  return strides.every((stride) => stride <= 2 * strides.at(-1)) && apart(path.at(-1), path[0]) > 30 * halfway;
}

/** A window that holds the start and the paths, for a box whose width is `aspect` times its height. */
export function fitWindow(runs, start, aspect = 1) {
  const [settled, lost] = [[], []];
  for (const run of runs.filter(({ rows }) => rows.length)) {
    const path = run.rows.map((row) => column(row, run.layout.point));
    const ending = endingOf(run);
    if (ending?.point) path.push(ending.point);
    (ending?.hasDiverged || isRunningAway(path) ? lost : settled).push(path);
  }
  // Runs that are lost count only when there are no others, and only while they are near.
  const near = Math.max(Math.hypot(...start), 1);
  const points = settled.length ? settled.flat() : lost.flat().filter((point) => apart(point, start) < 3 * near);
  const bounds = start.map((x, i) => points.reduce(([a, b], p) => [Math.min(a, p[i]), Math.max(b, p[i])], [x, x]));
  const moved = spansOf(bounds).map((span, i) => (span > leastSpan(bounds[i]) ? span : 0));
  const spans = moved.map((span, i) => Math.max(1.25 * (span || Math.max(...moved) || 2 * near), leastSpan(bounds[i])));
  return tidyWindow(evenlyScaled(resized(bounds, spans), aspect));
}

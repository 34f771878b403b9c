// The view of the landscape as a surface, with paths that lie on it.

import { drawLabel, drawLine, drawRunLine } from "./drawing.js";
import { BANDS, heightTicks, levelAt } from "./heights.js";
import { spansOf } from "./map_window.js";
import { drawSurfaceAxes } from "./surface_axes.js";
import { paintSurface } from "./surface_pixels.js";

/** The surface's height, as a share of the floor's diagonal. */
const RELIEF = 0.22;

/** How the camera, whose angles are matplotlib's, sees the floor. All lengths are in pixels. */
function lensOf(room, window, camera) {
  const [azimuth, elevation] = camera.map((degrees) => (degrees * Math.PI) / 180);
  const [sin, cos] = [Math.sin(elevation), Math.cos(elevation)];
  // The floor's diagonal fits at any azimuth, so that the surface keeps its size as it turns.
  const diagonal = Math.max(Math.min(room.right - room.left, (room.bottom - room.top) / (sin + RELIEF * cos)), 10);
  const [width, height] = spansOf(window);
  const ratio = Math.max(width / height, height / width) < 3 ? width / height : 1;
  const sides = [ratio, 1].map((side) => (side * diagonal) / Math.hypot(ratio, 1));
  const right = [-Math.sin(azimuth), Math.cos(azimuth)];
  const away = [-Math.cos(azimuth), -Math.sin(azimuth)];
  const tall = RELIEF * diagonal;
  const centre = [(room.left + room.right) / 2, (room.top + room.bottom + tall * cos) / 2];
  /** [x, y, depth] of the point at these shares of the window and of the height. */
  function project(u, v, share) {
    const a = (u - 0.5) * sides[0];
    const b = (v - 0.5) * sides[1];
    const depth = a * away[0] + b * away[1];
    return [centre[0] + a * right[0] + b * right[1], centre[1] - depth * sin - share * tall * cos, depth];
  }
  const [perRight, perDepth] = [right, away].map((direction) => direction.map((each, i) => each / sides[i]));
  return { project, centre, diagonal, perRight, perDepth, sin, cos, tall };
}

/** The part [enter, leave] of a step that is over the floor, along one of its two directions. */
const enterAt = (from, change) => (change ? ((change > 0 ? 0 : 1) - from) / change : from < 0 || from > 1 ? 2 : 0);
const leaveAt = (from, change) => (change ? ((change > 0 ? 1 : 0) - from) / change : 1);

/**
 * A path as points about `spacing` apart, so that a long step follows the ground, and many short
 * ones cost little. NaN marks where it leaves the floor. `head` is the playhead's place among them.
 */
function draped(us, vs, playhead, spacing) {
  const points = [];
  let [head, lastU, lastV] = [0, NaN, NaN];
  for (let i = 0; i + 1 < us.length; i++) {
    const du = us[i + 1] - us[i];
    const dv = vs[i + 1] - vs[i];
    const enter = Math.max(0, enterAt(us[i], du), enterAt(vs[i], dv));
    const leave = Math.min(1, leaveAt(us[i], du), leaveAt(vs[i], dv));
    const isKept = i === playhead - 1 || i === us.length - 2;
    const isNear = Math.abs(us[i + 1] - lastU) + Math.abs(vs[i + 1] - lastV) < spacing / 4;
    if (enter < leave && (isKept || !isNear)) {
      if (enter > 0 || !points.length) points.push(NaN, NaN, us[i] + enter * du, vs[i] + enter * dv);
      const pieces = Math.ceil(((leave - enter) * Math.sqrt(du * du + dv * dv)) / spacing) || 1;
      for (let k = 1; k <= pieces; k++) {
        const share = enter + ((leave - enter) * k) / pieces;
        points.push(us[i] + share * du, vs[i] + share * dv);
      }
      lastU = leave < 1 ? NaN : us[i + 1];
      lastV = vs[i + 1];
    }
    if (i < playhead) head = Math.max(points.length / 2 - 1, 0);
  }
  return { points, head };
}

/** Draws the ground within `frame`, and gives the view that map.js describes. */
export function surfaceView(context, frame, { window, ground, palette, camera, theme }) {
  const heights = ground.scale ? heightTicks(ground.scale, frame.bottom > 340 ? 5 : 3) : [];
  const margin = 12 + Math.max(24, ...heights.map(([, text]) => context.measureText(text).width));
  const room = { left: margin, right: frame.right - 30, top: frame.top, bottom: frame.bottom - 22 };
  const lens = lensOf(room, window, camera);
  drawSurfaceAxes(context, frame, lens, window, heights, theme);
  const [left, right] = [-1, 1].map((side) => Math.round(lens.centre[0] + side * (lens.diagonal / 2 + 1)));
  const depthAt = paintSurface(context, { ...room, left, right }, ground, palette, lens);
  if (ground.scale) {
    context.globalAlpha = 0.7;
    drawLabel(context, "height: asinh scale", frame.right - 6, frame.top + 6, theme, "right");
    context.globalAlpha = 1;
  }

  function place(u, v) {
    const point = lens.project(u, v, levelAt(ground, u, v) / BANDS || 0);
    // What lies on the ground stands a little above it.
    point[2] = depthAt(point[0], point[1] - 2) > point[2] - 0.025 * lens.diagonal;
    return point;
  }

  function sharesAt(x, y) {
    const depth = depthAt(x, y);
    if (!Number.isFinite(depth)) return null;
    return lens.perRight.map((slope, i) => 0.5 + (x - lens.centre[0]) * slope + depth * lens.perDepth[i]);
  }

  function drawPath(onto, us, vs, playhead, style) {
    // A tangle of long steps is followed less closely, or it would take too long.
    let length = 0;
    for (let i = 1; i < us.length; i++)
      length += Math.min(Math.abs(us[i] - us[i - 1]) + Math.abs(vs[i] - vs[i - 1]), 1);
    const { points, head } = draped(us, vs, playhead, Math.max(5 / lens.diagonal, Math.min(length / 1500, 0.03)));
    const count = points.length / 2;
    const [xs, seen, hidden] = [0, 1, 2].map(() => new Float64Array(count).fill(NaN));
    for (let i = 0; i < count; i++) {
      if (Number.isNaN(points[2 * i])) continue;
      const point = place(points[2 * i], points[2 * i + 1]);
      xs[i] = point[0];
      (point[2] ? seen : hidden)[i] = point[1];
    }
    onto.globalAlpha = 0.4;
    drawLine(onto, frame, xs, hidden, 0, head, style, 1);
    drawRunLine(onto, frame, xs, seen, head, style);
  }

  // The rim, which also smooths the edge of the pixels.
  const rim = Array.from({ length: 801 }, (_, k) => {
    const along = (turn) => Math.min(Math.max(1.5 - Math.abs(((k / 200 + turn) % 4) - 1.5), 0), 1);
    return Number.isNaN(levelAt(ground, along(0), along(3))) ? [] : place(along(0), along(3));
  });
  const [xs, ys] = [0, 1].map((i) => rim.map((point) => (point[2] ? point[i] : NaN)));
  context.globalAlpha = 0.5;
  drawLine(context, frame, xs, ys, 0, 800, { colour: theme.ink, dash: [], even: true }, 1);
  context.globalAlpha = 1;

  return { box: frame, place, sharesAt, drawPath };
}

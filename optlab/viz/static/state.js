// An optimizer's state at one step: as arrows on the map, and as numbers in a table.

import { clamp, element, short } from "./dom.js";
import { drawLabel } from "./drawing.js";
import { digitsToShow, withDigits } from "./numbers.js";
import { column } from "./runtime.js";

/** The step that leaves the playhead (at the end of a run, the last one), and what it was made from. */
export function stateAt({ rows, layout }, playhead) {
  const index = Math.min(playhead, rows.length - 2);
  if (index < 0) return null;
  const [before, after] = [rows[index], rows[index + 1]];
  const point = column(before, layout.point);
  const slots = Object.entries(layout)
    .filter(([key, [, length]]) => key.startsWith("/") && length === 2)
    .map(([key, place]) => [key.slice(1), column(after, place)]);
  const step = column(after, layout.point).map((x, i) => x - point[i]);
  const moved = column(rows[0], layout.point).map((x, i) => Math.max(Math.abs(point[i] - x), Math.abs(step[i])));
  return { number: index + 1, point, moved, g: column(after, layout.g), step, slots };
}

function drawArrow(context, [x, y], [dx, dy], colour, width, theme) {
  const length = Math.hypot(dx, dy);
  const head = Math.min(5 + 2 * width, length);
  context.save();
  context.translate(x, y);
  context.rotate(Math.atan2(dy, dx));
  context.beginPath();
  const outline = [
    [0, width / 2],
    [length - head, width / 2],
    [length - head, head / 2.4],
    [length, 0],
  ];
  for (const [along, across] of outline) context.lineTo(along, across);
  for (const [along, across] of outline.reverse()) context.lineTo(along, -across);
  Object.assign(context, { strokeStyle: theme.paper, lineWidth: 2, fillStyle: colour });
  context.stroke();
  context.fill();
  context.restore();
}

/** Put each label by its anchor, at the first of a few spots that nothing else has taken. */
function drawLabels(context, labels, box, theme, marks) {
  const taken = marks.map(([x, y]) => ({ x, y, half: 4 }));
  for (const { text, at, direction } of labels) {
    const half = context.measureText(text).width / 2 + 3;
    const angle = Math.atan2(direction[1], direction[0]);
    const spots = [0, 8, 18].flatMap((further) =>
      [0, 1.2, -1.2, 1.8, -1.8].map((turn) => [
        clamp(at[0] + (half + 4 + further) * Math.cos(angle + turn), box.left + half, box.right - half),
        clamp(at[1] + (12 + further) * Math.sin(angle + turn), box.top + 8, box.bottom - 8),
      ]),
    );
    const isFree = ([x, y]) => taken.every((t) => Math.abs(t.x - x) > t.half + half || Math.abs(t.y - y) > 13);
    const [x, y] = spots.find(isFree) ?? spots[0];
    taken.push({ x, y, half });
    drawLabel(context, text, x, y, theme);
  }
}

/**
 * Directions are exact, and lengths only rank. Among the gradient and the slots made from it,
 * longer means larger. The step, which is in other units and often under a pixel, has one length.
 */
export function drawState(context, { box, x, y }, state, track, theme, marks) {
  const origin = [x.place(state.point[0]), y.place(state.point[1])];
  const inside = ([px, py]) => px >= box.left && px <= box.right && py >= box.top && py <= box.bottom;
  // At rest, what is left of the state is rounding noise.
  const moves = Math.hypot(state.step[0] * x.slope, state.step[1] * y.slope) > 1e-6;
  if (!inside(origin) || !moves) return;
  const onScreen = ([a, b], sign = 1) => [sign * a * x.slope, sign * b * y.slope];
  const [vectors, sizes, labels] = [[["−g", onScreen(state.g, -1), theme.ink]], [], []];
  const repeats = (a, b) => a.every((each, i) => each === b[i]);
  for (const [name, value] of state.slots) {
    const role = track.roles[name];
    if (repeats(value, state.g) || repeats(value, state.point)) continue;
    if (role === "uphill") vectors.push([`−${name}`, onScreen(value, -1), track.colour]);
    if (role === "downhill") vectors.push([name, onScreen(value), track.colour]);
    if (role === "square") sizes.push([`√${name}`, onScreen(value.map(Math.sqrt))]);
    if (role === "size") sizes.push([name, onScreen(value)]);
    if (role === "place" && inside([x.place(value[0]), y.place(value[1])])) {
      const at = [x.place(value[0]), y.place(value[1])];
      Object.assign(context, { strokeStyle: track.colour, lineWidth: 1.5 });
      context.strokeRect(at[0] - 3, at[1] - 3, 6, 6);
      labels.push({ text: name.split(".").at(-1), at, direction: [-1, 0] });
    }
  }
  const reach = Math.min(box.right - box.left, 1.3 * (box.bottom - box.top), 480) / 7;
  const largest = Math.max(...[...vectors, ...sizes].map(([, v]) => Math.hypot(...v)));
  const toLength = (v) => v.map((each) => each * reach * (0.45 / Math.hypot(...v) + 0.55 / largest));
  for (const [text, size] of sizes) {
    const [a, b] = toLength(size).map(Math.abs);
    if (!(a + b > 3)) continue;
    context.beginPath();
    context.ellipse(...origin, a, b, 0, 0, 2 * Math.PI);
    Object.assign(context, { strokeStyle: track.colour, lineWidth: 1.25 });
    context.setLineDash([3, 3]);
    context.stroke();
    context.setLineDash([]);
    // Named on the side that the step leaves behind.
    const behind = onScreen(state.step).map((each) => (each > 0 ? -0.7 : 0.7));
    labels.push({ text, at: [origin[0] + behind[0] * a, origin[1] + behind[1] * b], direction: behind });
  }
  const step = onScreen(state.step);
  const arrows = [
    ["step", step.map((each) => (each * 1.35 * reach) / Math.hypot(...step)), track.colour, 3.5],
    ...vectors.map(([text, v, colour]) => [text, toLength(v), colour, 1.5]),
  ].filter(([, v]) => Math.hypot(...v) > 6);
  for (const [, v, colour, width] of arrows) drawArrow(context, origin, v, colour, width, theme);
  const tips = arrows.map(([text, v]) => ({ text, at: [origin[0] + v[0], origin[1] + v[1]], direction: v }));
  const shafts = arrows.flatMap(([, v]) => [0.5, 0.75].map((share) => origin.map((p, i) => p + share * v[i])));
  drawLabels(context, [...tips, ...labels], box, theme, [...marks, ...shafts]);
}

export function stateTable(state, label) {
  if (!state) return [];
  const entries = [["gradient g", state.g], ...state.slots, ["step", state.step]];
  // Far from the origin, three digits would not show that the run has moved.
  const position = state.point.map((x, i) => withDigits(x, state.moved[i] ? digitsToShow(x, state.moved[i]) + 1 : 3));
  const line = (tag, first, ...rest) =>
    element("tr", {}, element("th", {}, first), ...rest.map((text) => element(tag, {}, text)));
  return [
    line("th", `${label}, step ${state.number}`, "x", "y"),
    line("td", "position before", ...position),
    ...entries.map(([name, value]) => line("td", name, ...value.map(short))),
  ];
}

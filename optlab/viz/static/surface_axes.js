// The floor, the back walls and the labelled axes around a surface.

import { axisOf } from "./axes.js";
import { clamp } from "./dom.js";

const FLOOR = [
  [0, 0],
  [1, 0],
  [1, 1],
  [0, 1],
];

/** A function that writes a label just beyond a point, and says whether there was room among the earlier ones. */
function labeller(context, box) {
  const taken = [];
  return (text, [x, y], [dx, dy], gap) => {
    const half = context.measureText(text).width / 2;
    const reach = gap + Math.min(half / Math.abs(dx), 7 / Math.abs(dy));
    const at = [
      clamp(x + dx * reach, box.left + half, box.right - half),
      clamp(y + dy * reach, box.top, box.bottom - 7),
    ];
    if (taken.some((t) => Math.abs(t.at[0] - at[0]) < t.half + half + 5 && Math.abs(t.at[1] - at[1]) < 12))
      return false;
    taken.push({ at, half });
    context.fillText(text, ...at);
    return true;
  };
}

/** Of the floor's two edges along axis `i`, the nearer. `at(share)` is a place on it, and `outward` its normal. */
function nearEdge(project, i) {
  const on = (share, side) => project(...(i ? [side, share] : [share, side]), 0);
  const side = on(0.5, 0)[2] < on(0.5, 1)[2] + 1e-6 ? 0 : 1;
  const [from, to, centre] = [on(0, side), on(1, side), on(0.5, 0.5)];
  const length = Math.hypot(to[0] - from[0], to[1] - from[1]);
  const normal = [(to[1] - from[1]) / length, (from[0] - to[0]) / length];
  // Seen from the side, the floor is a line, and outward is down.
  const isInward = normal[0] * (from[0] - centre[0]) + normal[1] * (from[1] - centre[1] + 1) < 0;
  return { at: (share) => on(share, side), length, outward: normal.map((each) => (isInward ? -each : each)) };
}

/** `heights` are the ticks of the vertical axis, as [share, label]. */
export function drawSurfaceAxes(context, box, { project }, window, heights, theme) {
  const write = labeller(context, box);
  function rule(alpha, ...points) {
    context.beginPath();
    for (const [x, y] of points) context.lineTo(x, y);
    context.globalAlpha = alpha;
    context.stroke();
    context.globalAlpha = 1;
  }
  function tick(text, at, outward) {
    if (write(text, at, outward, 7)) rule(0.6, at, [at[0] + 4 * outward[0], at[1] + 4 * outward[1]]);
  }
  context.save();
  Object.assign(context, { strokeStyle: theme.ink, fillStyle: theme.ink, lineWidth: 1 });
  Object.assign(context, { textAlign: "center", textBaseline: "middle" });
  rule(0.45, ...[...FLOOR, FLOOR[0]].map((corner) => project(...corner, 0)));

  const edges = [0, 1].map((i) => nearEdge(project, i));

  // The vertical axis stands on the leftmost corner, unless an edge has its labels there.
  const side = edges.some(({ length, outward }) => length >= 30 && outward[0] < -0.85) ? 1 : -1;
  const across = FLOOR.map((corner) => project(...corner, 0)).map(([x, , depth]) => side * x - 1e-6 * depth);
  const first = across.indexOf(Math.max(...across));
  const walls = [0, 1, 2].map((turn) => FLOOR[(first + side * turn + 4) % 4]);
  const [foot, top] = [0, 1].map((share) => project(...walls[0], share));
  if (heights.length && foot[1] - top[1] > 24) {
    for (const corner of walls) rule(corner === walls[0] ? 0.6 : 0.14, project(...corner, 0), project(...corner, 1));
    for (const [share, text] of heights) {
      rule(0.14, ...walls.map((corner) => project(...corner, share)));
      tick(text, project(...walls[0], share), [side, 0]);
    }
    write("loss", [top[0] + 20 * side, top[1]], [0, -1], 8);
  }

  edges.forEach(({ at, length, outward }, i) => {
    if (length < 30) return;
    const axis = axisOf("xy"[i], window[i], length / 55).span(0, 1);
    for (const [value, text] of axis.ticks) tick(text, at(axis.scale(value)), outward);
    [22, 34, 46, 70, 100].some((gap) => write(axis.label, at(0.5), outward, gap));
  });
  context.restore();
}

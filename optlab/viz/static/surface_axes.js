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

  // The vertical axis stands on the leftmost corner, and its lines run round the two far walls.
  const across = FLOOR.map((corner) => project(...corner, 0)).map(([x, , depth]) => x + 1e-6 * depth);
  const leftmost = FLOOR[across.indexOf(Math.min(...across))];
  const walls = [0, 3, 2].map((turn) => FLOOR[(FLOOR.indexOf(leftmost) + turn) % 4]);
  const [foot, top] = [0, 1].map((share) => project(...leftmost, share));
  if (heights.length && foot[1] - top[1] > 24) {
    for (const corner of walls) rule(corner === leftmost ? 0.6 : 0.14, project(...corner, 0), project(...corner, 1));
    for (const [share, text] of heights) {
      rule(0.14, ...walls.map((corner) => project(...corner, share)));
      tick(text, project(...leftmost, share), [-1, 0]);
    }
    write("loss", [top[0] - 20, top[1]], [0, -1], 8);
  }

  ["x", "y"].forEach((name, i) => {
    const on = (share, side) => project(...(i ? [side, share] : [share, side]), 0);
    const near = on(0.5, 0)[2] < on(0.5, 1)[2] + 1e-6 ? 0 : 1;
    const [from, to, [low, high]] = [on(0, near), on(1, near), window[i]];
    const length = Math.hypot(to[0] - from[0], to[1] - from[1]);
    if (length < 30) return;
    const normal = [(to[1] - from[1]) / length, (from[0] - to[0]) / length];
    const isInward =
      normal[0] * (on(0.5, near)[0] - on(0.5, 0.5)[0]) + normal[1] * (on(0.5, near)[1] - on(0.5, 0.5)[1] + 1) < 0;
    const outward = normal.map((each) => (isInward ? -each : each));
    const { ticks } = axisOf(name, window[i], length / 55);
    for (const [value, text] of ticks) tick(text, on((value - low) / (high - low), near), outward);
    [22, 34, 46, 70, 100].some((gap) => write(name, on(0.5, near), outward, gap));
  });
  context.restore();
}

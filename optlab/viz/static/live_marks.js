// How each kind of mark is drawn. `on` is { context, box, x, y, theme }.

import { drawContours } from "./contours.js";
import { clamp, short } from "./dom.js";
import { drawLabel, drawLine, drawMarker, drawStar, tileOf } from "./drawing.js";
import { extent } from "./live_range.js";

// Okabe and Ito's palette, as in style.py, with the blue lightened for dark pages.
const PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8C6BB1", "#8C8C3A"];
const SHAPES = ["o", "s", "^", "D", "v"];
// Viridis, at five points.
const HEAT = [
  [68, 1, 84],
  [59, 82, 139],
  [33, 145, 140],
  [94, 201, 98],
  [253, 231, 37],
];

export function styleOf(color, dashed, theme) {
  const dash = dashed ? [4, 2.5] : [];
  if (typeof color === "string")
    return { colour: { ink: theme.ink, grey: "#8a8a8a" }[color] ?? color, marker: "o", dash };
  const colour = theme.dark && color % PALETTE.length === 0 ? "#2e93d6" : PALETTE[color % PALETTE.length];
  return { colour, marker: SHAPES[color % SHAPES.length], dash };
}

export function heatColour(share) {
  const at = clamp(share, 0, 1) * (HEAT.length - 1);
  const below = Math.min(Math.floor(at), HEAT.length - 2);
  return HEAT[below].map((c, i) => c + (HEAT[below + 1][i] - c) * (at - below));
}

/** The ends of a heat map's colour scale, after taking logarithms if it has them. */
export const heatRange = ({ z, limits, log }) =>
  limits ? [...limits].map(log ? Math.log10 : Number) : extent([z], log);

/** A mark's columns, each as [xs, ys] in pixels. */
function placedColumns(mark, { x, y }, name = "y") {
  const length = mark[name].shape[0] ?? 1;
  const count = Math.max(mark[name].length, mark.x?.length ?? 0) / length;
  const entry = (values, i, k) => (values ? values[values.length > length ? i * count + k : i] : i);
  return Array.from({ length: count }, (_, k) => {
    const [xs, ys] = [new Float64Array(length), new Float64Array(length)];
    for (let i = 0; i < length; i++) [xs[i], ys[i]] = [x.place(entry(mark.x, i, k)), y.place(entry(mark[name], i, k))];
    return [xs, ys];
  });
}

function drawDots(on, xs, ys, style, size) {
  const { context, box } = on;
  xs.forEach((at, i) => {
    if (!(at > box.left - 9 && at < box.right + 9 && ys[i] > box.top - 9 && ys[i] < box.bottom + 9)) return;
    if (size > 2.5) drawMarker(context, at, ys[i], style, on.theme, size);
    else {
      context.fillStyle = style.colour;
      context.beginPath();
      context.arc(at, ys[i], size, 0, 2 * Math.PI);
      context.fill();
    }
  });
}

/** The line's stretches of finite points, so that NaN leaves a gap. */
function drawBroken({ context, box }, xs, ys, style, width) {
  for (let first = 0, i = 0; i <= xs.length; i++) {
    if (i < xs.length && Number.isFinite(xs[i] + ys[i])) continue;
    if (i - first > 1) drawLine(context, box, xs, ys, first, i - 1, style, width);
    first = i + 1;
  }
}

const gridBox = (mark, { x, y }) => ({
  left: x.place(mark.x[0]),
  right: x.place(mark.x.at(-1)),
  top: y.place(mark.y.at(-1)),
  bottom: y.place(mark.y[0]),
});

export const barOrder = ({ x, sort }) =>
  [...x.keys()].sort((a, b) => (sort ? Number.isNaN(x[a]) - Number.isNaN(x[b]) || x[a] - x[b] || 0 : 0));

export const MARKS = {
  line(mark, on, style) {
    for (const [xs, ys] of placedColumns(mark, on)) {
      drawBroken(on, xs, ys, style, +mark.width);
      if (mark.dots) drawDots(on, xs, ys, style, xs.length > 30 ? 2 : 3.5);
    }
  },
  points(mark, on, style) {
    for (const [xs, ys] of placedColumns(mark, on)) drawDots(on, xs, ys, style, +mark.size);
  },
  band(mark, on, style) {
    const { context, box } = on;
    const [[xs, lows], [, highs]] = ["y", "y2"].map((name) => placedColumns(mark, on, name)[0]);
    const known = [...xs.keys()].filter((i) => !Number.isNaN(xs[i] + lows[i] + highs[i]));
    const near = (at) => clamp(at, box.top - 1e4, box.bottom + 1e4);
    context.beginPath();
    for (const i of known) context.lineTo(xs[i], near(lows[i]));
    for (const i of known.reverse()) context.lineTo(xs[i], near(highs[i]));
    Object.assign(context, { fillStyle: style.colour, globalAlpha: on.theme.dark ? 0.32 : 0.2 });
    context.fill();
  },
  hline(mark, on, style) {
    for (const at of mark.y.map(on.y.place))
      drawBroken(on, [on.box.left, on.box.right], [at, at], { ...style, dash: [4, 3] }, 1.2);
  },
  vline(mark, on, style) {
    for (const at of mark.x.map(on.x.place))
      drawBroken(on, [at, at], [on.box.top, on.box.bottom], { ...style, dash: [4, 3] }, 1.2);
  },
  arrow(mark, on, style) {
    const [[[x0, x1], [y0, y1]]] = placedColumns(mark, on);
    const [angle, head] = [Math.atan2(y1 - y0, x1 - x0), Math.min(10, Math.hypot(x1 - x0, y1 - y0))];
    const back = (turn, reach) => [x1 - reach * Math.cos(angle + turn), y1 - reach * Math.sin(angle + turn)];
    drawBroken(on, [x0, back(0, head / 2)[0]], [y0, back(0, head / 2)[1]], style, 2);
    on.context.beginPath();
    for (const corner of [[x1, y1], back(0.4, head), back(-0.4, head)]) on.context.lineTo(...corner);
    on.context.fillStyle = style.colour;
    on.context.fill();
  },
  star: (mark, { context, x, y, theme }) => drawStar(context, x.place(mark.x[0]), y.place(mark.y[0]), theme),
  text() {},
  contours: (mark, on) => drawContours(on.context, gridBox(mark, on), mark.z, on.theme),
  heatmap(mark, on) {
    const [[rows, columns], [low, high]] = [mark.z.shape, heatRange(mark)];
    const image = new ImageData(columns, rows);
    mark.z.forEach((z, at) => {
      if (!Number.isFinite(z)) return;
      const pixel = 4 * ((rows - 1 - Math.floor(at / columns)) * columns + (at % columns));
      const level = mark.log ? Math.log10(Math.max(z, 1e-300)) : z;
      image.data.set([...heatColour((level - low) / (high - low)), 255], pixel);
    });
    const { left, right, top, bottom } = gridBox(mark, on);
    const dx = columns > 1 ? (right - left) / (columns - 1) : on.box.right - on.box.left;
    const dy = rows > 1 ? (bottom - top) / (rows - 1) : on.box.bottom - on.box.top;
    on.context.imageSmoothingEnabled = false;
    on.context.transform(dx, 0, 0, dy, left - dx / 2, top - dy / 2);
    on.context.drawImage(tileOf(image), 0, 0);
  },
  bars(mark, on) {
    const { context, box, x, theme } = on;
    const pitch = (box.bottom - box.top) / mark.x.length;
    const place = (value) => clamp(x.place(value), box.left, box.right);
    barOrder(mark).forEach((i, rank) => {
      const [middle, thick] = [box.top + (rank + 0.5) * pitch, Math.min(0.62 * pitch, 24)];
      context.fillStyle = styleOf(Math.round(mark.colors?.[i] ?? 0), false, theme).colour;
      context.fillRect(place(0), middle - thick / 2, place(mark.x[i]) - place(0), thick);
      let end = Math.max(place(mark.x[i]) || 0, place(0));
      if (mark.low && mark.high) {
        const [from, to] = [place(mark.low[i]), place(mark.high[i])];
        context.fillStyle = theme.ink;
        context.fillRect(from, middle - 0.75, to - from, 1.5);
        for (const at of [from, to]) context.fillRect(at - 0.75, middle - 4, 1.5, 8);
        end = Math.max(end, to || 0);
      }
      const text = short(mark.x[i]);
      const left = Math.min(end + 5, box.right - context.measureText(text).width - 3);
      drawLabel(context, text, left, middle, theme, "left");
    });
  },
};

/** The words that a mark writes in the panel. They go on top of all the marks. */
export function drawWords(mark, { context, box, x, y, theme }) {
  if (!mark.text) return;
  if (mark.kind === "text")
    return drawLabel(context, mark.text, x.place(mark.x[0]), y.place(mark.y[0]), theme, mark.align);
  if (mark.kind === "hline") {
    const at = y.place(mark.y[0]);
    if (at >= box.top && at <= box.bottom)
      drawLabel(context, mark.text, box.right - 5, at + (at < box.top + 20 ? 10 : -9), theme, "right");
    return;
  }
  const at = x.place(mark.x[0]);
  const fits = at + context.measureText(mark.text).width + 8 < box.right;
  if (at >= box.left && at <= box.right)
    drawLabel(context, mark.text, at + (fits ? 4 : -4), box.top + 10, theme, fits ? "left" : "right");
}

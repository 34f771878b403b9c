// A quantity against the step, one curve a run. Dragging over it scrubs.

import { axisOf, drawAxes, fitAxes } from "./axes.js";
import { verticalAxis } from "./chart_axis.js";
import { clamp, element, onDrag } from "./dom.js";
import { clipTo, drawLabel, drawLine, drawMarker, drawRunLine, surface, themed } from "./drawing.js";
import { column } from "./runtime.js";

const MOST_RAW = 4;

/** For each kind of chart, a run's values by step. */
const SERIES = {
  loss({ rows, layout }) {
    const losses = new Float64Array(rows.length);
    for (let i = 0; i < rows.length; i++) losses[i] = rows[i][layout.loss[0]];
    return losses;
  },
  // A row holds the rate of the step that led to it.
  lr: ({ rows, layout }) => rows.slice(1).map((row) => row[layout.lr[0]]),
  gap(run, first) {
    if (run === first) return [];
    return run.rows.slice(0, first.rows.length).map((row, step) => {
      const other = column(first.rows[step], first.layout.point);
      return Math.hypot(...column(row, run.layout.point).map((x, i) => x - other[i]));
    });
  },
};

/** Each run's rates over their peak, if one is so much higher than another that it would flatten it. Else null. */
function sharesOfPeaks(series) {
  const peaks = series.map((rates) => rates.reduce((a, b) => Math.max(a, b), 0));
  const positive = peaks.filter((peak) => peak > 0);
  if (!(Math.max(...positive) > 20 * Math.min(...positive))) return null;
  return series.map((rates, i) => rates.map((rate) => rate / (peaks[i] || 1)));
}

/** Each value as the mean of those within `reach` steps, and of fewer near either end. */
function smoothed(values, reach) {
  // A window is the tail of one block and the head of the next. A running sum would have to
  // subtract the first losses, and lose the last ones, many decades smaller, to rounding.
  const [count, width] = [values.length, 2 * reach + 1];
  const [heads, tails, means] = [0, 1, 2].map(() => new Float64Array(count));
  for (let first = 0; first < count; first += width) {
    const end = Math.min(first + width, count);
    for (let i = first, sum = 0; i < end; i++) heads[i] = sum += values[i];
    for (let i = end - 1, sum = 0; i >= first; i--) tails[i] = sum += values[i];
  }
  for (let i = 0; i < count; i++) {
    const [from, to] = [Math.max(i - reach, 0), Math.min(i + Math.min(reach, i), count - 1)];
    const isOneBlock = Math.floor(from / width) === Math.floor(to / width);
    const sum = from % width === 0 ? heads[to] : tails[from] + (isOneBlock ? 0 : heads[to]);
    means[i] = sum / (to - from + 1);
  }
  return means;
}

/** The steps that show: both ends, `kept`, and the lowest and highest of every `stride` values. */
function extremes(values, stride, kept) {
  const steps = [0];
  const add = (step) => step > steps.at(-1) && steps.push(step);
  for (let first = 1, end; first < values.length; first = end) {
    end = Math.min(first + stride, values.length, first <= kept ? kept + 1 : Infinity);
    let [low, high] = [first, first];
    for (let i = first + 1; i < end; i++) {
      if (values[i] < values[low]) low = i;
      if (values[i] > values[high]) high = i;
    }
    add(Math.min(low, high));
    add(Math.max(low, high));
    if (end === kept + 1 || end === values.length) add(end - 1);
  }
  return steps;
}

export function chartPanel(kind, label, scrub) {
  const canvas = element("canvas", { role: "img", "aria-label": `${label} against step` });
  const node = element("div", { class: "optlab-frame optlab-chart" }, canvas);
  let horizontal, lastStep;
  let drawn = [];

  onDrag(canvas, (event) => scrub(clamp(Math.round(horizontal.valueAt(event.offsetX)), 0, lastStep)));

  function drawUpright(context, box, step, theme, dash) {
    const x = horizontal.place(step);
    context.globalAlpha = 0.45;
    drawLine(context, box, [x, x], [box.top, box.bottom], 0, 1, { colour: theme.ink, dash }, 1);
    context.globalAlpha = 1;
  }

  function draw({ runs, steps, playhead, cut, noise, chosen, theme }) {
    // Turning or panning the map changes nothing here.
    const size = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
    const wanted = [...runs.map((run) => run.rows), steps, playhead, cut, noise, chosen, theme.dark, ...size];
    if (wanted.every((each, i) => each === drawn[i])) return;
    drawn = wanted;
    const { context, width, height } = surface(canvas);
    const own = runs.map((run) => SERIES[kind](run, runs[0]));
    const shares = kind === "lr" && sharesOfPeaks(own);
    const series = shares || own;
    // Noisy losses hide each other, so they are drawn faint, under their running means. Among many
    // runs they would be only a haze, so then just the chosen run's are.
    const reach = kind === "loss" && noise > 0 ? Math.min(Math.floor(steps / 40), 50) : 0;
    const curves = reach ? series.map((values) => smoothed(values, reach)) : series;
    const vertical = verticalAxis(
      kind,
      reach ? `${label}, smoothed` : shares ? "rate / its peak" : label,
      curves,
      (height - 30) / 32,
    );
    lastStep = steps;
    horizontal = axisOf("step", [0, steps], Math.max(width / 80, 4));
    horizontal.ticks = horizontal.ticks.filter(([step]) => Number.isInteger(step));
    // Charts that stand above each other line up, unless one has long labels.
    const frame = { left: 0, right: width - 16, top: 8, bottom: height };
    const box = fitAxes(context, frame, horizontal, vertical, height < 170, 40);
    vertical.span(box.bottom - 3, box.top);
    const x = horizontal.place;
    drawAxes(context, box, theme, horizontal, vertical);
    drawUpright(context, box, playhead, theme, []);
    if (cut <= steps) drawUpright(context, box, cut, theme, [4, 3]);

    const [heads, stride] = [[], Math.max(Math.floor(steps / (box.right - box.left)), 1)];
    context.save();
    clipTo(context, box);
    curves.forEach((values, i) => {
      if (!values.length) return;
      const track = themed(runs[i].track, theme);
      const head = Math.min(playhead, values.length - 1);
      const at = (step) => [x(step), vertical.place(values[step])];
      const points = (all, every) => {
        const shown = extremes(all, every, head);
        return [shown.map(x), shown.map((step) => vertical.place(all[step])), shown];
      };
      if (reach && (runs.length <= MOST_RAW || runs[i].track === chosen)) {
        context.globalAlpha = 0.16;
        const [xs, ys] = points(series[i], stride);
        drawLine(context, box, xs, ys, 0, xs.length - 1, { colour: track.colour, dash: [] }, 1 / devicePixelRatio);
      }
      // A running mean has no detail much finer than its window.
      const [xs, ys, shown] = points(values, Math.max(stride, Math.floor(reach / 2)));
      drawRunLine(context, box, xs, ys, shown.indexOf(head), track);
      // Markers along the curve tell runs apart without colour. They are staggered by run.
      for (let k = 0; k < 3; k++) {
        const step = Math.round((steps * (k + (i + 1) / (runs.length + 1))) / 3);
        if (step < Math.min(playhead, values.length)) drawMarker(context, ...at(step), track, theme, 3.5);
      }
      heads.push([x(head), clamp(at(head)[1], box.top, box.bottom), track]);
    });
    context.restore();
    for (const head of heads) drawMarker(context, ...head, theme, 4.5);
    if (cut <= steps) drawLabel(context, "cut", x(cut) + 4, box.top + 9, theme, "left");
    if (kind === "gap" && runs.length > 1 && series.every((values) => values.every((gap) => gap === 0))) {
      drawLabel(context, "exactly 0", (box.left + box.right) / 2, (box.top + box.bottom) / 2, theme);
    }
  }

  return { node, draw };
}

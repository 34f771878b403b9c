// One of a network's instruments against the step. Dragging over it scrubs.

import { axisOf, drawAxes, fitAxes } from "./axes.js";
import { clamp, element, onDrag } from "./dom.js";
import { clipTo, drawLabel, drawLine, drawMarker, drawRunLine, surface, themed } from "./drawing.js";

const MOST_DECADES = 7;
const LOSSES = ["loss", "validation"];
const LAYER_DASHES = [[], [4, 2], [1, 1.5]];

/** One curve for each run. The update ratio instead has one for each layer of the chosen run. */
function curvesOf(kind, { runs, chosen, task }) {
  const curve = ({ readings, track }, pick) => ({ track, readings, values: readings.map(pick) });
  if (kind !== "update_ratio") return runs.map((run) => curve(run, (reading) => reading[kind]));
  return [...task.hidden, "output"].map((_, i, layers) => ({
    ...curve(chosen, (reading) => reading[kind][i]),
    name: i === layers.length - 1 ? "out" : `${i + 1}`,
    dash: LAYER_DASHES[i % LAYER_DASHES.length],
  }));
}

/** Logarithms, in half decades so that the axis seldom moves as the curves grow. */
function rangeOf(curves) {
  const series = curves.map(({ values }) => values.filter((x) => x > 0 && x < Infinity).map(Math.log10));
  const all = series.flat();
  if (!all.length) return [-3, 0];
  // A run on its way up to overflow would flatten all the others.
  const start = Math.max(...series.map((logs) => logs[0] ?? -Infinity));
  const high = Math.ceil(2 * Math.min(Math.max(...all), start + 4) + 0.1) / 2;
  return [clamp(Math.floor(2 * Math.min(...all)) / 2, high - MOST_DECADES, high - 1), high];
}

/** Each layer's name after its curve, moved apart where they would overlap. */
function drawNames(context, box, heads, theme) {
  let below = box.top - 4;
  const sorted = heads.toSorted((a, b) => a.y - b.y);
  sorted.forEach(({ x, y, name }, i) => {
    below = Math.min(Math.max(y, below + 11), box.bottom - 6 - 11 * (sorted.length - 1 - i));
    drawLabel(context, name, x + 4, below, theme, "left");
  });
}

export function instrument(kind, title, scrub) {
  const canvas = element("canvas", { role: "img", "aria-label": `${title} against step` });
  const node = element("div", { class: "optlab-frame optlab-chart" }, canvas);
  let [horizontal, lastStep, drawn] = [null, 0, []];
  onDrag(canvas, (event) => scrub(clamp(Math.round(horizontal.valueAt(event.offsetX)), 0, lastStep)));

  function draw(scene) {
    const { runs, chosen, task, theme } = scene;
    const playhead = scene.playhead === task.steps ? task.steps : scene.playhead - (scene.playhead % task.every);
    const counts = runs.map((run) => run.readings.length);
    const wanted = [
      ...runs,
      ...counts,
      chosen,
      playhead,
      theme.dark,
      canvas.clientWidth,
      canvas.clientHeight,
      devicePixelRatio,
    ];
    if (wanted.every((each, i) => each === drawn[i])) return;
    [drawn, lastStep] = [wanted, task.steps];

    const { context, width, height } = surface(canvas);
    const [curves, isByLayer] = [curvesOf(kind, scene), kind === "update_ratio"];
    // The two losses share their axis, so that the gap between them can be seen.
    const range = rangeOf(LOSSES.includes(kind) ? LOSSES.flatMap((each) => curvesOf(each, scene)) : curves);
    const vertical = axisOf("", range, (height - 40) / 30, true);
    horizontal = axisOf("step", [0, task.steps], Math.max(width / 90, 2));
    horizontal.ticks = horizontal.ticks.filter(([step]) => Number.isInteger(step));
    const frame = { left: -12, right: width - (isByLayer ? 26 : 10), top: 20, bottom: height };
    const box = fitAxes(context, frame, horizontal, vertical, true, 32);
    drawAxes(context, box, theme, horizontal, vertical);
    const heading = isByLayer ? `${title}: ${chosen.track.label}` : title;
    drawLabel(
      context,
      heading,
      Math.max(Math.min(box.left, width - context.measureText(heading).width), 0),
      9,
      theme,
      "left",
    );

    context.save();
    clipTo(context, box);
    context.globalAlpha = 0.45;
    const x = horizontal.place(playhead);
    drawLine(context, box, [x, x], [box.top, box.bottom], 0, 1, { colour: theme.ink, dash: [] }, 1);
    const heads = curves.flatMap(({ track, readings, values, name, dash = track.dash }) => {
      const style = { ...themed(track, theme), dash };
      const xs = readings.map(({ step }) => horizontal.place(step));
      // What is below the axis, zero included, runs along its foot.
      const ys = values.map((value) => vertical.place(Math.max(value, 10 ** range[0])));
      const head = readings.findLastIndex(({ step }) => step <= playhead);
      if (head < 0 || Number.isNaN(ys[head])) return [];
      drawRunLine(context, box, xs, ys, head, style);
      return [{ x: xs[head], y: clamp(ys[head], box.top, box.bottom), style, name }];
    });
    context.restore();
    if (isByLayer) drawNames(context, box, heads, theme);
    else for (const { x, y, style } of heads) drawMarker(context, x, y, style, theme, 4.5);
  }

  return { node, draw };
}

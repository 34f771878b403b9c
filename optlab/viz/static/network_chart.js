// One of a network's instruments against the step. Dragging over it scrubs.

import { axisOf, drawAxes, fitAxes } from "./axes.js";
import { clamp, element, onDrag, setText, short } from "./dom.js";
import { clipTo, drawLabel, drawLine, drawMarker, drawRunLine, surface, themed } from "./drawing.js";
import { layerNames } from "./network_data.js";
import { isOutdated, readingAt } from "./network_runs.js";

const MOST_DECADES = 7;
const LOSSES = ["loss", "validation"];
const MARKER_GLYPHS = { o: "●", s: "■", "^": "▲", D: "◆" };

/** A run's colour, from pale for its first layer to the text's own for its last. `depth` is from 0 to 1. */
function layerColour(colour, depth, theme) {
  const [other, percent] = depth < 0.5 ? [theme.paper, 100 * (0.5 - depth)] : [theme.ink, 200 * (depth - 0.5)];
  return `color-mix(in srgb, ${colour}, ${other} ${percent}%)`;
}

/** A run's curves, each with its `mark` and `words` in the chart's key. The update ratio has one for each layer. */
function curvesOf(kind, run, scene) {
  const [{ readings }, style] = [run, themed(run.track, scene.theme)];
  if (kind === "update_ratio") {
    return layerNames(scene.task.hidden).map((name, i, { length }) => ({
      readings,
      values: readings.map((reading) => reading[kind][i]),
      style: { colour: layerColour(style.colour, i / (length - 1), scene.theme), dash: [] },
      mark: "▬",
      words: name,
    }));
  }
  const now = readingAt(run, scene.playhead);
  const words = short(now && !isOutdated(now, scene) ? now[kind] : null);
  return [
    { readings, values: readings.map((reading) => reading[kind]), style, mark: MARKER_GLYPHS[style.marker], words },
  ];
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

/** The band between the lowest and the highest of some lines, which share their `xs`. */
function drawBand(context, lines, colour) {
  const points = lines[0].xs.map((x, i) => [x, lines.map(({ ys }) => ys[i]).filter(Number.isFinite)]);
  const edge = (pick, margin) => points.filter(([, ys]) => ys.length).map(([x, ys]) => [x, pick(...ys) + margin]);
  context.beginPath();
  for (const [x, y] of [...edge(Math.min, -1), ...edge(Math.max, 1).reverse()]) context.lineTo(x, y);
  Object.assign(context, { fillStyle: colour, globalAlpha: 0.25 });
  context.fill();
}

function keyEntry({ style, mark, words }) {
  const swatch = element("span", { "aria-hidden": "true" }, mark);
  swatch.style.color = style.colour;
  return element("span", {}, swatch, words);
}

export function instrument(kind, title, scrub) {
  const isByLayer = kind === "update_ratio";
  const canvas = element("canvas", { role: "img", "aria-label": `${title} against step` });
  const [heading, key] = ["title", "key"].map((name) => element("div", { class: `optlab-chart-${name}` }));
  const plot = element("div", { class: "optlab-plot" }, canvas);
  const node = element("div", { class: "optlab-frame optlab-chart" }, heading, key, plot);
  let [horizontal, lastStep, drawn, listed] = [null, 0, [], ""];
  onDrag(canvas, (event) => scrub(clamp(Math.round(horizontal.valueAt(event.offsetX)), 0, lastStep)));

  const curvesIn = (scene) => (isByLayer ? [scene.chosen] : scene.runs).flatMap((run) => curvesOf(kind, run, scene));

  function refresh(scene) {
    const curves = curvesIn(scene);
    setText(heading, isByLayer ? `${title}: ${scene.chosen.track.label}` : title);
    const entries = curves.map(({ style, words }) => `${style.colour} ${words}`).join();
    if (entries !== listed) key.replaceChildren(...curves.map(keyEntry));
    listed = entries;
  }

  function draw(scene) {
    const { runs, chosen, task, theme, playhead } = scene;
    const counts = runs.map((run) => run.readings.length);
    const look = [theme.dark, node.clientWidth, node.clientHeight, devicePixelRatio];
    const wanted = [...runs, ...counts, chosen, playhead, scene.isPlaying, ...look];
    if (wanted.every((each, i) => each === drawn[i])) return;
    [drawn, lastStep] = [wanted, task.steps];

    const curves = curvesIn(scene);
    const { context, width, height } = surface(canvas);
    // All the runs share the axis, and so do the two losses, so that the gaps between them can be seen.
    const kinds = LOSSES.includes(kind) ? LOSSES : [kind];
    const range = rangeOf(kinds.flatMap((each) => runs.flatMap((run) => curvesOf(each, run, scene))));
    const vertical = axisOf("", range, (height - 20) / 28, true);
    horizontal = axisOf("step", [0, task.steps], Math.max(width / 90, 2));
    horizontal.ticks = horizontal.ticks.filter(([step]) => Number.isInteger(step));
    const box = fitAxes(
      context,
      { left: -12, right: width - 10, top: 6, bottom: height },
      horizontal,
      vertical,
      true,
      32,
    );
    drawAxes(context, box, theme, horizontal, vertical);
    if (kind === "validation" && !task.heldOut.length) {
      return drawLabel(context, "nothing is held out", (box.left + box.right) / 2, (box.top + box.bottom) / 2, theme);
    }

    const lineOf = ({ readings, values }) => ({
      xs: readings.map(({ step }) => horizontal.place(step)),
      // What is below the axis, zero included, runs along its foot.
      ys: values.map((value) => vertical.place(Math.max(value, 10 ** range[0]))),
    });
    context.save();
    clipTo(context, box);
    for (const run of isByLayer ? runs.filter((each) => each !== chosen) : []) {
      drawBand(context, curvesOf(kind, run, scene).map(lineOf), themed(run.track, theme).colour);
    }
    context.globalAlpha = 0.45;
    const x = horizontal.place(playhead);
    drawLine(context, box, [x, x], [box.top, box.bottom], 0, 1, { colour: theme.ink, dash: [] }, 1);
    const heads = curves.flatMap((curve) => {
      const { xs, ys } = lineOf(curve);
      const head = curve.readings.findLastIndex(({ step }) => step <= playhead);
      if (head < 0 || Number.isNaN(ys[head])) return [];
      drawRunLine(context, box, xs, ys, head, curve.style);
      return [{ x: xs[head], y: clamp(ys[head], box.top, box.bottom), style: curve.style }];
    });
    context.restore();
    if (!isByLayer) for (const { x, y, style } of heads) drawMarker(context, x, y, style, theme, 4.5);
  }

  return { node, draw, refresh };
}

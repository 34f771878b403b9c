// A network's figure: reads the model, has the runs trained up to the playhead, and redraws once a frame.

import { inputFor } from "./controls.js";
import { element } from "./dom.js";
import { group, shownWhile } from "./inputs.js";
import { instrument } from "./network_chart.js";
import { heldShare } from "./network_data.js";
import { DRAWN, pen } from "./network_pen.js";
import { pointsKey } from "./network_picture.js";
import { runCard, runView } from "./network_run_parts.js";
import { hiddenOf, measuredStep, networkRuns, readingGap } from "./network_runs.js";
import { filledIn, snippet } from "./snippet.js";
import { transport } from "./transport.js";
import { keepDrawn, setTraits } from "./widget.js";

const TRAINING_SECONDS = 5;

/** The Python that trains the same runs. The problem's keywords are those of `Task.options`. */
function trainingSource(spec, get) {
  const listed = (items) => JSON.stringify(items).replaceAll(",", ", ");
  const [points, isDrawn] = [get("points"), get("problem") === DRAWN];
  if (isDrawn && !points.length) return spec.code_without_points;
  const data = `(${listed(points.map(([x, y]) => [x, y]))}, ${listed(points.map((point) => point[2]))})`;
  const options = {
    ...(isDrawn ? { data } : { noise: get("noise") }),
    hidden: listed(hiddenOf(spec, get)),
    activation: listed(get("activation")),
    batch_size: typeof get("batch_size") === "number" ? get("batch_size") : "None",
    validation: isDrawn ? heldShare(spec, points.length) : spec.validation,
    seed: get("seed"),
  };
  const keywords = Object.entries(options).map(([name, value]) => `, ${name}=${value}`);
  return filledIn(spec.code, spec, get, { options: keywords.join(""), every: readingGap(spec, get("steps")) });
}

function taskInputs(spec, { get, set, leap }) {
  function choose(values) {
    if ("problem" in values) leap();
    set(values);
  }
  const menus = spec.menus.map((control) => inputFor(control, get, choose));
  for (const [i, { node }] of menus.entries()) node.title = spec.menus[i].doc;
  const isShown = ({ trait }) => trait !== "noise" || get("problem") !== DRAWN;
  const sliders = spec.sliders.map((control) => shownWhile(() => isShown(control), inputFor(control, get, set)));
  return group([...menus, ...sliders], { class: "optlab-task", role: "group", "aria-label": "problem" });
}

/**
 * Draw the figure for the model's present spec. Gives its `root`, and `stop` to take it down.
 * The host may have `leap()`, to be told just before a change that is worth going back from, and `unfolded`.
 */
export function buildNetwork(model, { leap = () => {}, unfolded = new Set() } = {}) {
  const spec = model.get("_spec");
  const get = (trait) => model.get(trait);
  const figure = { get, set: (values) => setTraits(model, values), leap, unfolded };
  const player = transport(get, figure.set, "Train", TRAINING_SECONDS);
  const [inputs, drawing] = [taskInputs(spec, figure), pen(spec, figure, () => scene.task.window)];
  const views = spec.tracks.map((track) => runView(track, figure.set));
  const runCards = spec.tracks.flatMap((track, i) => runCard(spec, track, figure, () => scene?.runs[i].idle ?? []));
  for (const { plane } of views) drawing.attach(plane);
  const charts = Object.entries(spec.charts).map(([kind, title]) => instrument(kind, title, player.scrub));
  const code = snippet(() => trainingSource(spec, get));
  const row = (name, parts) => element("div", { class: `optlab-${name}` }, ...parts.map((part) => part.node));
  const marks = pointsKey(spec);
  const parts = [
    inputs.node,
    element("div", { class: "optlab-pinned" }, row("driving", [player, drawing]), row("runs", views)),
    row("under-runs", [marks, { node: code.button }]),
    code.panel,
    row("instruments", charts),
    row("cards", runCards),
  ];
  const root = element("div", { class: "optlab optlab-explorer optlab-network" }, ...parts);
  let [scene, isSeen] = [null, false];

  // A worker is asked for more as soon as it answers, and does not wait for the next frame.
  const train = () => isSeen && !document.hidden && scene && trainers.reach(scene.playhead);
  const trainers = networkRuns(spec, get, () => [train(), redraw()]);

  function draw(theme) {
    const { task, runs } = trainers.update();
    const chosen = runs.find(({ track }) => track.label === get("chosen")) ?? runs.at(-1);
    scene = { task, runs, chosen, theme, playhead: measuredStep(task, get("playhead")), isPlaying: player.isPlaying() };
    train();
    // Canvases read their sizes. So all the text goes first, and the page is laid out only once.
    for (const [i, view] of views.entries()) view.refresh(runs[i], scene);
    for (const part of [inputs, drawing, code, ...runCards]) part.refresh();
    for (const part of [marks, ...charts]) part.refresh(scene);
    player.refresh(scene.playhead, task.steps, task.every);
    for (const [i, view] of views.entries()) view.draw(runs[i], scene);
    for (const chart of charts) chart.draw(scene);
  }

  const { redraw, stop } = keepDrawn(draw, model, spec.traits, root);
  const sight = new IntersectionObserver((entries) => {
    isSeen = entries.at(-1).isIntersecting;
    if (!isSeen) player.stop();
    redraw();
  });
  sight.observe(root);
  document.addEventListener("visibilitychange", redraw);
  // The controls take their room at once, so that a page does not jump when its figure is first drawn.
  for (const part of [inputs, drawing, ...runCards]) part.refresh();
  return {
    root,
    stop() {
      for (const end of [stop, player.stop, trainers.stop]) end();
      sight.disconnect();
      document.removeEventListener("visibilitychange", redraw);
    },
  };
}

// The explorer: reads the model, computes the runs that changed, and redraws once a frame.

import { cards } from "./cards.js";
import { chartPanel } from "./chart.js";
import { element, refill, setText } from "./dom.js";
import { legend } from "./legend.js";
import { mapPanel } from "./map.js";
import { compile, objectiveOf, walk } from "./runtime.js";
import { snippet } from "./snippet.js";
import { stateAt, stateTable } from "./state.js";
import { transport } from "./transport.js";
import { keepDrawn, setTraits } from "./widget.js";

/** A function from the model's values to the runs. It keeps any run whose settings are unchanged. */
function runner(spec, get) {
  const kept = new Map();
  return (f, shape) =>
    spec.tracks.map((track) => {
      const { program } = track;
      if (!program || !f) return { track, rows: [], error: "computing…", ...fromKernel(get, track) };
      const variant = program.variants[program.switches.map((trait) => +get(trait)).join("")];
      const h = program.inputs.map(get);
      const options = { start: get("start").flat(), steps: get("steps"), noise: get("noise"), key: spec.key };
      if (track.keys) Object.assign(options, { cut: get("cut"), drop: get("drop") });
      const settings = JSON.stringify([shape, h, program.switches.map(get), options]);
      if (kept.get(track)?.settings !== settings) {
        const walked = walk(variant, h, f, options);
        const { rows, error } = withinLimits(walked, variant, h, options.steps);
        kept.set(track, { ...variant, track, rows, last: walked.last, error, steps: options.steps, settings });
      }
      return kept.get(track);
    });
}

/** The run up to where a schedule leaves its hyperparameter's range, which Python would refuse. */
function withinLimits(rows, { limits }, h, steps) {
  let error = null;
  for (const [rule, source] of limits) {
    const isAllowed = compile(source);
    const step = rows.findIndex((row, i) => i < steps && !isAllowed(row, h)[0]);
    if (step >= 0) [rows, error] = [rows.slice(0, step + 1), `stopped at step ${step}: ${rule}`];
  }
  return { rows, error };
}

/** Whether the kernel has yet to compute the current settings. It may be busy, or gone. */
function isStale(get) {
  const same = ([trait, value]) => JSON.stringify(value) === JSON.stringify(get(trait));
  return !Object.entries(get("_computed").settings ?? {}).every(same);
}

function fromKernel(get, track) {
  const computed = get("_computed").runs?.[track.label];
  return computed && { error: null, ...computed };
}

function noteOn(parts, hasKernel) {
  const reasons = [...new Set(parts.map((part) => part.kernel).filter(Boolean))];
  if (!reasons.length) return "";
  const head = hasKernel
    ? "Computed in the kernel, so it follows the sliders more slowly."
    : "Computed in the kernel before this page was saved, so the settings that it depends on are fixed.";
  return [head, ...reasons].join(" ");
}

/** Draw the figure in `el`. Returns the function that takes it down. */
export function showExplorer(model, el, hasKernel) {
  const get = (trait) => model.get(trait);
  const spec = get("_spec");
  const landscapeNow = () => spec.landscapes[get("problem")];
  const canVary = (part) => hasKernel || Boolean(part.program && landscapeNow().program);
  let chosen = spec.tracks.at(-1);

  function set(values) {
    const followsEnd = "steps" in values && get("playhead") >= Math.min(get("steps"), values.steps);
    setTraits(model, followsEnd ? { ...values, playhead: values.steps } : values);
  }

  const choose = (track) => {
    chosen = track;
    redraw();
  };
  const compute = runner(spec, get);
  const player = transport(get, set);
  const inputs = cards(spec, get, set, canVary);
  const code = snippet(() => [...landscapeNow().code, ...spec.code], get);
  const keys = legend(spec.tracks, spec.map ? choose : null);
  const map = spec.map ? [mapPanel({ set, canMove: spec.tracks.every(canVary) })] : [];
  const charts = Object.entries(spec.charts).map(([kind, label]) => chartPanel(kind, label, player.scrub));
  // The numbers go where a second chart would.
  const table = spec.map && charts.length < 2 ? element("table", { class: "optlab-state" }) : "";
  const note = element("p", { class: "optlab-note", role: "note" });
  const waiting = element("span", { class: "optlab-waiting", role: "status" }, "Waiting for the kernel…");
  const side = element("div", { class: "optlab-side" }, ...charts.map((chart) => chart.node), table);
  const panels = element(
    "div",
    { class: `optlab-panels ${spec.map ? "optlab-with-map" : "optlab-no-map"}` },
    ...map.map((panel) => panel.node),
    side,
    waiting,
  );
  player.node.append(code.button);
  const parts = [keys.node, panels, player.node, note, inputs.node, code.panel];
  const root = element("div", { class: "optlab" }, ...parts);

  function draw(theme) {
    const [landscape, steps] = [landscapeNow(), get("steps")];
    const playhead = Math.min(get("playhead"), steps);
    const h = landscape.program?.inputs.map(get);
    const f = landscape.program && objectiveOf(landscape.program, h);
    const shape = [get("problem"), h];
    const runs = compute(f, shape);
    const state = stateAt(runs[spec.tracks.indexOf(chosen)], playhead);
    const cut = spec.traits.includes("cut") ? get("cut") : Infinity;
    const [start, noise] = [get("start"), get("noise")];
    const scene = { landscape, f, shape, start, noise, runs, steps, playhead, cut, chosen, state, theme };
    Object.assign(scene, { window: get("window"), kind: get("kind"), camera: get("camera"), terrain: spec.terrain });

    // Canvases read their sizes, so they go before anything that would force a new layout.
    for (const panel of [...charts, ...map, keys]) panel.draw(scene);
    const stale = hasKernel && isStale(get);
    root.classList.toggle("optlab-stale", stale);
    setText(note, noteOn([landscape, ...spec.tracks], hasKernel));
    waiting.toggleAttribute("hidden", !stale);
    if (table) refill(table, stateTable(state, chosen.label));
    player.refresh(playhead, steps);
    inputs.refresh(new Set(runs.flatMap((run) => run.idle ?? [])));
    code.refresh();
  }

  el.append(root);
  const resized = charts.map((chart) => chart.node);
  const { redraw, stop } = keepDrawn(draw, model, [...spec.traits, "_computed"], root, resized);
  return () => {
    stop();
    player.stop();
  };
}

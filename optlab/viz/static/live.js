// A live figure: reads the model, runs the function's program, and redraws once a frame.

import { fixedValue, inputFor, roundedTo } from "./controls.js";
import { clamp, element, nearestIndex } from "./dom.js";
import { plotPanel, tablePanel } from "./live_panel.js";
import { partsOf, storedScene } from "./live_scene.js";
import { keepDrawn, setTraits } from "./widget.js";

/** The nearest value that a control can take, to three digits of its range. */
function snapped({ kind, values, low, high, scale, whole }, x) {
  if (kind !== "slider") return values[nearestIndex(values, x)];
  return clamp(whole ? Math.round(x) : scale === "log" ? +x.toPrecision(3) : roundedTo(high - low, x), low, high);
}

/** Draw the figure in `el`. Returns the function that takes it down. */
export function showLive(model, el, hasKernel) {
  const spec = model.get("_spec");
  const get = (name) => model.get(spec.traits[name]);
  const samples = Object.fromEntries(spec.grid);
  let [panels, drawnKinds] = [[], null];

  function set(values) {
    for (const [name, value] of Object.entries(values)) setTraits(model, { [spec.traits[name]]: value });
  }
  const controlOf = (name) => spec.controls.find((control) => control.trait === name);
  const pointer = { get, move: (name, x) => set({ [name]: snapped(controlOf(name), x) }) };

  const inputs = spec.controls.map((control) => {
    const isStuck = spec.sampled && !hasKernel;
    if (isStuck && control.kind === "pattern") return fixedValue(control, get);
    const stored = isStuck && control.kind === "slider" && { kind: "stepped", values: samples[control.trait] };
    return inputFor({ ...control, ...stored }, get, set);
  });
  const isSwitch = (input) => input.node.classList.contains("optlab-switch");
  const rows = inputs.filter((input) => !isSwitch(input)).map((input) => input.node);
  const switches = element("div", { class: "optlab-switches" }, ...inputs.filter(isSwitch).map((input) => input.node));
  const grid = element("div", { class: "optlab-panels" });
  const notes = element("div", { class: "optlab-notes", role: "status" });
  const why = `Computed in Python, because ${spec.sampled}. With no kernel, the sliders stop at stored positions.`;
  const aside = spec.sampled && hasKernel ? element("p", { class: "optlab-note", role: "note" }, why) : "";
  const controls = element("div", { class: "optlab-inputs" }, ...rows, switches);
  const root = element("div", { class: "optlab optlab-live" }, grid, controls, notes, aside);

  /** The kernel's own scene once it has arrived, and until then the stored one. */
  function currentParts() {
    const exact = model.get("_exact");
    const isCurrent = exact?.settings && Object.entries(exact.settings).every(([name, x]) => x === get(name));
    if (isCurrent && exact.scene) return partsOf(exact.scene, exact.pool, []);
    const scene = isCurrent ? exact : storedScene(spec, get);
    if (!scene.error) return partsOf(scene, spec.pool, spec.traced.map(get));
    // The panels stay, empty, so that the controls do not move under the pointer.
    const sound = spec.scenes.find((each) => !each.error);
    const kept = partsOf(sound, spec.pool, []).filter((part) => part.kind);
    const emptied = kept.map((part) => ({ ...part, marks: [], rows: [] }));
    return [...emptied, `At these settings the function raised ${scene.error}`];
  }

  function draw(theme) {
    const parts = currentParts();
    const drawn = parts.filter((part) => typeof part !== "string");
    const kinds = drawn.map((part) => part.kind).join();
    if (kinds !== drawnKinds) {
      drawnKinds = kinds;
      panels = drawn.map((part) => (part.kind === "table" ? tablePanel() : plotPanel(pointer)));
      grid.replaceChildren(...panels.map((panel) => panel.node));
    }
    notes.replaceChildren(...parts.filter((part) => typeof part === "string").map((words) => element("p", {}, words)));
    for (const input of inputs) input.refresh();
    for (const paint of panels.map((panel, i) => panel.prepare(drawn[i], theme))) paint();
  }

  el.append(root);
  return keepDrawn(draw, model, [...Object.values(spec.traits), "_exact"], root).stop;
}

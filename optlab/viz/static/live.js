// A live figure: reads the model, runs the function's program, and redraws once a frame.

import { fixedValue, inputFor, roundedTo } from "./controls.js";
import { clamp, element, nearestIndex, setText } from "./dom.js";
import { screenFitter } from "./live_fit.js";
import { isBlank, plotPanel, tablePanel } from "./live_panel.js";
import { partsOf, storedScene, storedSettings } from "./live_scene.js";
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
  const isStuck = spec.sampled && !hasKernel;
  const usable = spec.controls.map((control) =>
    isStuck && control.kind === "slider" ? { ...control, kind: "stepped", values: samples[control.trait] } : control,
  );
  let [panels, drawnKinds, lastSound] = [[], null, {}];

  function set(values) {
    // A page may have been saved between the stored settings. The first move brings every control to those.
    const all = isStuck ? { ...storedSettings(spec, get), ...values } : values;
    setTraits(model, Object.fromEntries(Object.entries(all).map(([name, value]) => [spec.traits[name], value])));
  }
  const controlOf = (name) => usable.find((control) => control.trait === name);
  const pointer = { get, move: (name, x) => set({ [name]: snapped(controlOf(name), x) }) };
  /** The names of the settings that are not as the controls have them. */
  const differing = (settings) => Object.keys(settings).filter((name) => settings[name] !== get(name));
  const inWords = (names, value) => names.map((name) => `${controlOf(name).label} = ${value(name)}`).join(", ");

  const inputs = usable.map((control) =>
    isStuck && control.kind === "pattern" ? fixedValue(control, get) : inputFor(control, get, set),
  );
  const isSwitch = (input) => input.node.classList.contains("optlab-switch");
  const rows = inputs.filter((input) => !isSwitch(input)).map((input) => input.node);
  const switches = element("div", { class: "optlab-switches" }, ...inputs.filter(isSwitch).map((input) => input.node));
  const grid = element("div", { class: "optlab-panels" });
  const notes = element("div", { class: "optlab-notes", role: "status" });
  const why = `Computed in Python, because ${spec.sampled}. With no kernel, the sliders stop at stored positions.`;
  const aside = spec.sampled && hasKernel ? element("p", { class: "optlab-note", role: "note" }, why) : "";
  const controls = element("div", { class: "optlab-inputs" }, ...rows, switches);
  const behind = element("div", { class: "optlab-behind", role: "status" });
  const root = element("div", { class: "optlab optlab-live" }, behind, grid, controls, notes, aside);
  const fitToScreen = screenFitter(root);

  /** The kernel's own scene once it has arrived, and until then a stored one, marked if its settings differ. */
  function currentParts() {
    const exact = model.get("_exact");
    const isCurrent = exact?.settings && !differing(exact.settings).length;
    const stored = storedSettings(spec, get);
    const others = isCurrent ? "" : inWords(differing(stored), (name) => stored[name]);
    setText(behind, others && `Waiting for the kernel. This is the figure for ${others}.`);
    root.classList.toggle("optlab-live-behind", Boolean(others));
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
    if (!drawn.some(isBlank)) lastSound = Object.fromEntries(usable.map(({ trait }) => [trait, get(trait)]));
    const at = inWords(differing(lastSound), get) || "these settings";
    const painters = panels.map((panel, i) => panel.prepare(drawn[i], theme, at));
    fitToScreen();
    for (const paint of painters) paint();
  }

  el.append(root);
  return keepDrawn(draw, model, [...Object.values(spec.traits), "_exact"], root).stop;
}

// The controls of a live figure. Each is { node, refresh }.

import { checkbox, choice, fixedValue, inputFor } from "./controls.js";
import { element } from "./dom.js";
import { nearestIndex } from "./live_scene.js";

const spaced = (label) => label.replace(/_/g, " ");

/** A slider that stops only at `values`. */
function steppedSlider({ trait, label }, values, get, set) {
  const range = element("input", {
    type: "range",
    min: 0,
    max: values.length - 1,
    "aria-label": label,
    oninput: () => set({ [trait]: values[+range.value] }),
  });
  const shown = element("output", {});
  return {
    node: element("div", { class: "optlab-slider" }, element("span", { class: "optlab-name" }, spaced(label)), range, shown),
    refresh() {
      range.value = nearestIndex(values, get(trait));
      const x = values[+range.value];
      shown.textContent = Number.isInteger(x) ? x : Math.abs(x) < 1e-4 ? (+x.toPrecision(3)).toExponential() : +x.toPrecision(5);
      range.setAttribute("aria-valuetext", shown.textContent);
    },
  };
}

function patternBox({ trait, label, unshared }, get, set) {
  const fault = element("div", { class: "optlab-fault", role: "alert" });
  const box = element("input", { type: "text", class: "optlab-pattern", "aria-label": label, spellcheck: "false" });
  box.addEventListener("input", () => {
    try {
      new RegExp(box.value);
    } catch {
      fault.textContent = "Not yet a regular expression. The figure shows the last one that was.";
      return;
    }
    const found = new RegExp(unshared).exec(box.value);
    fault.textContent = found ? `A browser reads ${found[1]} otherwise than Python. Write the pattern without it.` : "";
    if (!found) set({ [trait]: box.value });
  });
  let shown;
  return {
    node: element("div", { class: "optlab-slider" }, element("span", { class: "optlab-name" }, spaced(label)), box, fault),
    refresh() {
      if (get(trait) !== shown && get(trait) !== box.value) box.value = get(trait);
      shown = get(trait);
    },
  };
}

/** `samples` are a slider's only positions, if no others can be computed. */
export function liveInput(control, samples, canVary, get, set) {
  const { trait, label, kind, values } = control;
  if (kind === "pattern") return canVary ? patternBox(control, get, set) : fixedValue(control, get);
  if (kind === "slider") return canVary ? inputFor(control, "", get, set) : steppedSlider(control, samples, get, set);
  if (values.length === 2 && values.every((x) => typeof x === "boolean")) {
    return checkbox(spaced(label), {}, () => get(trait), (on) => set({ [trait]: on }));
  }
  if (values.every((x) => typeof x === "number")) return steppedSlider(control, values, get, set);
  const options = values.map((x, i) => [i, String(x)]);
  return choice(spaced(label), options, () => values.indexOf(get(trait)), (i) => set({ [trait]: values[+i] }));
}
